#include "core/error.h"

namespace kiln {

void Error::add_context(std::string_view place) {
  if (!place.empty()) message_ = fmt::format("{}: {}", place, message_);
}

void throw_error(ErrorKind kind, fmt::string_view format, fmt::format_args args) {
  throw Error(kind, fmt::vformat(format, args));
}

}  // namespace kiln
