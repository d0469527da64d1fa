#include "core/dtype.h"

#include <iterator>

namespace kiln {
namespace {

struct DTypeInfo {
  std::string_view name;
  int size;
  bool is_float, is_signed;
};

constexpr DTypeInfo kDTypes[] = {
    {"f32", 4, true, true},    {"f16", 2, true, true},   {"bf16", 2, true, true}, {"f64", 8, true, true},
    {"i8", 1, false, true},    {"u8", 1, false, false},  {"i16", 2, false, true}, {"u16", 2, false, false},
    {"i32", 4, false, true},   {"u32", 4, false, false}, {"i64", 8, false, true}, {"u64", 8, false, false},
    {"bool", 1, false, false}, {"f8", 1, true, true},
};
static_assert(std::size(kDTypes) == kDTypeCount);

const DTypeInfo& info(DType dtype) {
  const int index = static_cast<int>(dtype);
  KILN_ASSERT(index < kDTypeCount);
  return kDTypes[index];
}

}  // namespace

int size_of(DType dtype) { return info(dtype).size; }
bool is_float(DType dtype) { return info(dtype).is_float; }
bool is_signed(DType dtype) { return info(dtype).is_signed; }

DType compute_type(DType dtype) { return is_float(dtype) && dtype != DType::f64 ? DType::f32 : dtype; }

std::string_view to_string(DType dtype) { return info(dtype).name; }

std::string_view to_string(Precision precision) {
  switch (precision) {
    case Precision::fp32: return "fp32";
    case Precision::tf32: return "tf32";
    case Precision::fp16: return "fp16";
    case Precision::bf16: return "bf16";
    case Precision::int8: return "int8";
    case Precision::fp8: return "fp8";
  }
  fail(ErrorKind::internal, "Precision {} does not exist.", static_cast<int>(precision));
}

}  // namespace kiln
