#include "import/wire.h"

namespace kiln {
namespace {

using protozero::pbf_wire_type;

[[noreturn]] void fail_malformed() {
  fail(ErrorKind::invalid_model, "The file is damaged, or is not a model: its encoding is malformed.");
}

template <class Body>
auto guarded(Body&& body) {
  try {
    return body();
  } catch (const protozero::end_of_buffer_exception&) {
    fail(ErrorKind::invalid_model,
         "The file is cut short or damaged, or is not a model: a field runs past its end.");
  } catch (const protozero::exception&) {
    fail_malformed();
  }
}

}  // namespace

bool WireReader::next() {
  unread_ = guarded([&] {
    if (unread_) reader_.skip();
    return reader_.next();
  });
  field_ = reader_.tag();
  return unread_;
}

void WireReader::take(pbf_wire_type type) {
  if (reader_.wire_type() != type) fail_malformed();
  unread_ = false;
}

int64_t WireReader::integer() {
  take(pbf_wire_type::varint);
  return guarded([&] { return reader_.get_int64(); });
}

float WireReader::real() {
  take(pbf_wire_type::fixed32);
  return guarded([&] { return reader_.get_float(); });
}

std::string_view WireReader::bytes() {
  take(pbf_wire_type::length_delimited);
  const protozero::data_view view = guarded([&] { return reader_.get_view(); });
  return {view.data(), view.size()};
}

void WireReader::append_integers(std::vector<int64_t>& values) {
  if (reader_.wire_type() == pbf_wire_type::varint) return values.push_back(integer());
  take(pbf_wire_type::length_delimited);
  guarded([&] {
    for (const int64_t value : reader_.get_packed_int64()) values.push_back(value);
  });
}

std::string_view WireReader::fixed_values(size_t width) {
  if (reader_.wire_type() == pbf_wire_type::length_delimited) {
    const std::string_view packed = bytes();
    if (packed.size() % width != 0) fail_malformed();
    return packed;
  }
  take(width == 4 ? pbf_wire_type::fixed32 : pbf_wire_type::fixed64);
  const char* start = reader_.data().data();
  guarded([&] { reader_.skip(); });
  return {start, width};
}

}  // namespace kiln
