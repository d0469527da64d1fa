#include "cuda/gemv/weights.h"

#include <algorithm>

#include "core/scalar/convert.h"
#include "cuda/gemm/gemm_index_maps.h"
#include "ops/contraction/matmul.h"
#include "support/parallel.h"

namespace kiln::cuda {
namespace {

// A band of this many columns is read in whole cache lines, and then fits in the cache.
constexpr int64_t kBandColumns = 32;

Tensor to_k_major(const Tensor& matrix, bool is_transposed, Precision precision) {
  const int64_t columns = matrix.shape().end()[is_transposed ? -2 : -1],
                k = matrix.shape().end()[is_transposed ? -1 : -2];
  const int64_t groups = matrix.size() / columns / k, bands = ceil_div(columns, kBandColumns);
  const int64_t stored_columns = groups == 1 ? columns : round_up(columns, WeightFormat::kPanel);
  const DType element = element_of(precision);
  const int64_t pitch = round_up(k, kVectorBytes / size_of(element));
  Tensor result(element, {groups * stored_columns, pitch});
  std::byte* const all = result.mutable_data();
  parallel_for_each(groups * bands, [&](int64_t band) {
    const int64_t group = band / bands, first = band % bands * kBandColumns,
                  count = std::min(kBandColumns, columns - first);
    const std::byte* const from = matrix.bytes().data() + group * columns * k * size_of(matrix.dtype());
    std::byte* const to = all + group * stored_columns * pitch * size_of(element);
    const auto widen = [&](int64_t at, float* floats, int64_t length) {
      convert(from + at * size_of(matrix.dtype()), matrix.dtype(), floats, DType::f32, length);
    };
    std::vector<float> stored(count * k), column(k);
    if (is_transposed) widen(first * k, stored.data(), count * k);
    for (int64_t i = 0; !is_transposed && i < k; ++i) widen(i * columns + first, &stored[i * count], count);
    for (int64_t j = 0; j < count; ++j) {
      for (int64_t i = 0; i < k; ++i) column[i] = stored[is_transposed ? j * k + i : i * count + j];
      if (precision == Precision::tf32) std::ranges::transform(column, column.begin(), round_to_tf32);
      convert(column.data(), DType::f32, to + (first + j) * pitch * size_of(element), element, k);
    }
  });
  return result;
}

}  // namespace

void write_weight_format(KernelWriter& kernel, const WeightFormat& format) {
  kernel.alias("Scale", format.has_half_scales ? "half" : "float");
  kernel.constants({{"kBits", format.bits()},
                    {"kIsFp8", format.code == WeightCode::fp8},
                    {"kBlockSize", format.block_size},
                    {"kBlocks", format.blocks()},
                    {"kZeroPoint", format.zero_point}});
}

bool has_float_matrix(const Graph& graph, const Node& node) {
  const auto* matmul = node.op.as<ops::MatMul>();
  if (!matmul || matmul->precision == Precision::int8 || matmul->precision == Precision::fp8) return false;
  const Tensor* b = graph.constant(node.inputs[1]);
  return b && b->size() == b->shape().end()[-2] * b->shape().back();
}

BufferView k_major_weights(Emitter& emitter, ValueId b, bool is_transposed, Precision precision) {
  return emitter.derived(b, fmt::format("k-major {} {}", to_string(precision), is_transposed), [&] {
    return to_k_major(*emitter.problem().graph.constant(b), is_transposed, precision);
  });
}

}  // namespace kiln::cuda
