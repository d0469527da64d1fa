#include "import/onnx/side_files.h"

#include <algorithm>

#include "core/error.h"
#include "core/files.h"
#include "core/system.h"

namespace kiln::onnx {
namespace {

namespace fs = std::filesystem;

bool stays_below(const fs::path& relative) {
  return !relative.empty() && !relative.has_root_path() && *relative.begin() != "..";
}

// A model hub's cache makes each of a model's files a link into one store, which is then the model's folder
// too.
bool stores_model(const fs::path& store, const Bytes& model, const fs::path& folder) {
  std::error_code error, ignored;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    const fs::path real = fs::canonical(entry->path(), ignored);
    if (real.parent_path() == store && fs::file_size(real, ignored) == model.size() &&
        map_file(system::text_of(real)).text() == model.text())
      return true;
  }
  return false;
}

}  // namespace

std::string side_file_path(const Bytes& model, const std::string& folder, const std::string& location) {
  std::string portable = location;
  std::ranges::replace(portable, '\\', '/');
  const fs::path home = system::path_of(folder), relative = system::path_of(portable).lexically_normal();
  if (!stays_below(relative) || portable.find('\0') != std::string::npos)
    fail(ErrorKind::invalid_model, "Its side file '{}' must lie inside the model's folder.", location);
  std::string path = system::text_of(home / relative);
  std::error_code ignored;
  const fs::path real = fs::canonical(home / relative, ignored);
  if (!fs::is_regular_file(real, ignored))
    fail(ErrorKind::io, "Its side file '{}' is missing. Copy it along with the model.", path);
  if (!stays_below(real.lexically_relative(fs::canonical(home, ignored))) &&
      !stores_model(real.parent_path(), model, home)) {
    fail(ErrorKind::invalid_model,
         "Its side file '{}' is a link that leads out of the model's folder. Put the file itself there.",
         location);
  }
  return path;
}

}  // namespace kiln::onnx
