#include "cuda/gemm/sparse_weights.h"

#include <array>
#include <cstring>
#include <limits>

#include "ops/contraction/conv.h"
#include "ops/contraction/matmul.h"
#include "ops/contraction/sparsity.h"

namespace kiln::cuda {
namespace {

using ops::kSparsityGroup;

// Filters describes the weights as the model stores them. A filter's taps are adjacent.
struct Filters {
  int64_t columns, channels, taps, column_stride, channel_stride;
};

Filters filters_of(const Node& node, const Tensor& weights) {
  const Ints& sizes = weights.shape();
  const auto* matmul = node.op.as<ops::MatMul>();
  if (!matmul) {
    const int64_t taps = weights.size() / sizes[0] / sizes[1];
    return {sizes[0], sizes[1], taps, sizes[1] * taps, taps};
  }
  const int64_t outer = sizes[sizes.size() - 2], inner = sizes.back();
  return matmul->transpose_b ? Filters{outer, inner, 1, inner, 1} : Filters{inner, outer, 1, 1, inner};
}

// A Compressor packs weights whose bits are a T.
template <class T>
class Compressor {
 public:
  Compressor(const Tensor& dense, const Filters& filters, const SparsePacking& packing)
      : dense_(dense.values<T>()),
        filters_(filters),
        packing_(packing),
        magnitude_(std::numeric_limits<T>::max() >> (is_float(packing.element) ? 1 : 0)),
        tap_pitch_(round_up(filters.channels, packing.channel_multiple)),
        pitch_(packing.pitch(filters.columns)),
        block_bytes_(16 * packing.warps * sparse_column_bytes(packing.element)) {}

  Tensor packed() const {
    constexpr int64_t kWidestSparseTile = 256;
    const int64_t steps = ceil_div(filters_.taps * tap_pitch_, kGroupsPerStep * kSparsityGroup);
    const int64_t blocks = ((steps + 1) * pitch_ + kWidestSparseTile) / (16 * packing_.warps);
    Tensor result(packing_.element, {blocks, block_bytes_ / size_of(packing_.element)});
    for (int64_t block = 0; block < blocks; ++block)
      pack_block(block, result.mutable_data() + block * block_bytes_);
    return result;
  }

 private:
  static constexpr int64_t kGroupsPerStep = kSparseStepBytes / sizeof(T) / kSparsityGroup;
  static constexpr int64_t kKeptBytes = kSparseStepBytes / 2, kWarpMetadataBytes = 16 * kGroupsPerStep / 2;

  struct Group {
    std::array<T, ops::kKeptInGroup> kept = {};
    int positions = 0;  // This has two bits for each kept weight. The instructions need them to ascend.
  };

  // Zeros are kept only as far as the group has too few others.
  Group group_at(int64_t column, int64_t tap, int64_t channel) const {
    const bool exists = column < filters_.columns && tap < filters_.taps;
    Group group;
    int count = 0;
    for (int i = 0; i < kSparsityGroup; ++i) {
      const T weight =
          exists && channel + i < filters_.channels
              ? dense_[column * filters_.column_stride + (channel + i) * filters_.channel_stride + tap]
              : 0;
      if ((weight & magnitude_) == 0 && kSparsityGroup - i > ops::kKeptInGroup - count) continue;
      KILN_ASSERT(count < ops::kKeptInGroup);
      group.kept[count] = weight;
      group.positions |= i << 2 * count++;
    }
    return group;
  }

  // Returns the position, in units of 4 bits, of a group's metadata among that of a warp's 16 rows. Four
  // lanes share rows r and r + 8. Each has a word for each of the step's two instructions, and those lie side
  // by side.
  static int64_t metadata_position(int64_t row, int64_t group) {
    const int64_t instruction = group / (kGroupsPerStep / 2), within = group % (kGroupsPerStep / 2);
    // With bytes, a lane has 8 groups of one row. Otherwise two of the lanes have 4 groups of both rows.
    if (sizeof(T) == 1) return ((row % 8 * 4 + within / 8 * 2 + row / 8) * 2 + instruction) * 8 + within % 8;
    return ((row % 8 * 2 + within / 4) * 2 + instruction) * 8 + row / 8 * 4 + within % 4;
  }

  void pack_block(int64_t block, std::byte* to) const {
    const int64_t rows = 16 * packing_.warps, stack = packing_.stack;
    const int64_t step = block / (pitch_ / rows), in_step = block % (pitch_ / rows);
    for (int64_t i = 0; i < kGroupsPerStep; ++i) {
      const int64_t k = (step * kGroupsPerStep + i) * kSparsityGroup, tap = k / tap_pitch_,
                    channel = k % tap_pitch_;
      for (int64_t row = 0; row < rows; ++row) {
        // The accumulators of rows r and r + 8 of a warp's 16 go to the lanes 4 r to 4 r + 3.
        const int64_t warp = in_step / stack * packing_.warps + row / 16;
        const int64_t column = (warp * 8 + row % 8) * 2 * stack + in_step % stack * 2 + row / 8 % 2;
        const Group group = group_at(column, tap, channel);
        const int64_t byte = i * static_cast<int64_t>(sizeof(group.kept));
        std::memcpy(to + row * kKeptBytes + (byte ^ row / 2 % 4 * kVectorBytes), &group.kept,
                    sizeof(group.kept));
        const int64_t position = metadata_position(row % 16, i);
        to[rows * kKeptBytes + row / 16 * kWarpMetadataBytes + position / 2] |=
            static_cast<std::byte>(group.positions << position % 2 * 4);
      }
    }
  }

  std::span<const T> dense_;
  Filters filters_;
  SparsePacking packing_;
  T magnitude_;  // A weight is zero if it has none of these bits.
  int64_t tap_pitch_, pitch_, block_bytes_;
};

}  // namespace

bool has_sparse_weights(const Node& node) {
  const auto* conv = node.op.as<ops::Conv>();
  const auto* matmul = node.op.as<ops::MatMul>();
  return conv ? conv->has_sparse_weights : matmul && matmul->has_sparse_weights;
}

BufferView sparse_weights(Emitter& emitter, const SparsePacking& packing) {
  const Problem& problem = emitter.problem();
  const Tensor& source = *problem.graph.constant(problem.input(1));
  const Filters filters = filters_of(problem.node(), source);
  const std::string name =
      fmt::format("sparse {} {} {} {} {}", to_string(packing.element), packing.channel_multiple,
                  packing.warps, packing.stack, filters.column_stride);
  return emitter.derived(problem.input(1), name, [&] {
    const Tensor dense = source.converted(packing.element);
    if (size_of(packing.element) == 1) return Compressor<uint8_t>(dense, filters, packing).packed();
    return Compressor<uint16_t>(dense, filters, packing).packed();
  });
}

}  // namespace kiln::cuda
