#include "cuda/codegen/wgmma_code.h"

#include "cuda/gemm/gemm_index_maps.h"
#include "cuda/gemm/implicit_gemm.h"

namespace kiln::cuda {
namespace {

const char* wgmma_types(Precision precision) {
  switch (precision) {
    case Precision::fp16: return "f32.f16.f16";
    case Precision::bf16: return "f32.bf16.bf16";
    case Precision::int8: return "s32.s8.s8";
    case Precision::fp8: return "f32.e4m3.e4m3";
    default: return "f32.tf32.tf32";
  }
}

// Float instructions take a sign for each operand. The 16-bit ones also take a transpose flag for each
// operand that is in shared memory.
const char* wgmma_modifiers(Precision precision, bool left_in_registers) {
  if (precision == Precision::int8) return "";
  if (precision != Precision::fp16 && precision != Precision::bf16) return ", 1, 1";
  return left_in_registers ? ", 1, 1, 0" : ", 1, 1, 0, 0";
}

// PTX names every accumulator register, so the instruction is generated for each N.
std::string any_wgmma_function(std::string_view name, Precision precision, int columns,
                               bool left_in_registers, bool is_sparse) {
  const int count = columns / 2, first_left = count + 2;
  std::string registers, bindings;
  for (int i = 0; i < count; ++i) {
    registers += fmt::format("{}%{}", i ? ", " : "", i);
    bindings += fmt::format("{}\"+{}\"(acc[{}])", i ? ", " : "", precision == Precision::int8 ? 'r' : 'f', i);
  }
  const std::string left = left_in_registers ? fmt::format("{{%{}, %{}, %{}, %{}}}", first_left,
                                                           first_left + 1, first_left + 2, first_left + 3)
                                             : fmt::format("%{}", first_left);
  const std::string instruction = fmt::format(
      "wgmma.mma_async{}.sync.aligned.m64n{}k{}.{} {{{}}}, {}, %{}{}, p{};", is_sparse ? ".sp" : "", columns,
      (is_sparse ? 64 : 32) / size_of(element_of(precision)), wgmma_types(precision), registers, left, count,
      is_sparse ? fmt::format(", %{}, 0", first_left + 1) : "",
      wgmma_modifiers(precision, left_in_registers));
  return fmt::format(
      "inline void {}(Accumulator (&acc)[{}], {} left, u64 right, {}bool accumulate) {{\n"
      "  asm volatile(\"{{ .reg .pred p; setp.ne.b32 p, %{}, 0; {} }}\"\n"
      "    : {} : \"l\"(right), \"r\"(int(accumulate)), {}{});\n}}",
      name, count, left_in_registers ? "const u32*" : "u64", is_sparse ? "u32 metadata, " : "", count + 1,
      instruction, bindings,
      left_in_registers ? R"("r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]))" : R"("l"(left))",
      is_sparse ? R"(, "r"(metadata))" : "");
}

}  // namespace

std::string wgmma_function(std::string_view name, Precision precision, int columns, bool left_in_registers) {
  return any_wgmma_function(name, precision, columns, left_in_registers, false);
}

std::string sparse_wgmma_function(std::string_view name, Precision precision, int columns) {
  return any_wgmma_function(name, precision, columns, false, true);
}

TensorMapArgument rows_map(const Layout& pixels, int64_t row_bytes, int64_t rows) {
  const int element = size_of(pixels.dtype);
  return {.sizes = {pixels.shape[1],
                    element_count(Shape(pixels.shape.begin() + 2, pixels.shape.end())) * pixels.shape[0]},
          .byte_strides = {pixel_stride(pixels).value_or(0) * element},
          .box = {row_bytes / element, rows},
          .element_strides = {1, 1},
          .swizzle_bytes = static_cast<int>(row_bytes)};
}

TensorMapArgument image_map(const Layout& pixels, int64_t row_bytes, int64_t width, int64_t height) {
  const int element = size_of(pixels.dtype);
  TensorMapArgument map{.sizes = {pixels.shape[1]},
                        .box = {row_bytes / element, width, height},
                        .element_strides = Ints(pixels.rank(), 1),
                        .swizzle_bytes = static_cast<int>(row_bytes)};
  map.box.resize(pixels.rank(), 1);
  for (int axis = pixels.rank() - 1; axis >= 0; --axis) {
    if (axis == 1) continue;
    map.sizes.push_back(pixels.shape[axis]);
    map.byte_strides.push_back(pixels.strides[axis] * element);
  }
  return map;
}

}  // namespace kiln::cuda
