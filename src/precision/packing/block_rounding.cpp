// Eight bits are symmetric, in blocks of 128. Four bits have a zero point and blocks of 32, and each block's
// range is clipped as far as that lowers its squared error. With the inputs' moments, that error is weighted
// by each term's importance, and the weights are then rounded with error feedback on those fixed grids.

#include "precision/packing/block_rounding.h"

#include <atomic>
#include <bit>
#include <cmath>
#include <limits>

#include "core/scalar/convert.h"
#include "support/os/paging.h"
#include "support/parallel.h"

namespace kiln::precision {
namespace {

static_assert(kLanes == WeightFormat::kPanel);

// This holds one block's grid for each column of a panel.
struct BlockGrids {
  Lanes scales = {}, zero_points = {};
};

// Unlike std::rint and std::clamp, this vectorizes on every processor. Floats near 2^23 are whole numbers.
float nearest_code(float x, float most) {
  const float low = x > 0 ? x : 0, clamped = low < most ? low : most;
  return clamped + 0x1p23f - 0x1p23f;
}

void widen_part(const Tensor& tensor, int64_t first, int64_t count, float* floats) {
  convert(tensor.bytes().data() + first * size_of(tensor.dtype()), tensor.dtype(), floats, DType::f32, count);
}

// Returns nothing if a weight is not finite.
std::optional<float> largest_weight(const Tensor& matrix) {
  constexpr int64_t kPart = 1 << 16;
  // The bits of a magnitude are ordered as its values are, and those of infinity and NaN come last.
  std::vector<uint32_t> largest(ceil_div(matrix.size(), kPart));
  parallel_for_each(std::ssize(largest), [&](int64_t part) {
    std::vector<float> floats(std::min(kPart, matrix.size() - part * kPart));
    widen_part(matrix, part * kPart, std::ssize(floats), floats.data());
    uint32_t most = 0;
    for (const float x : floats) most = std::max(most, std::bit_cast<uint32_t>(std::abs(x)));
    largest[part] = most;
  });
  const auto result = std::bit_cast<float>(std::ranges::max(largest));
  return std::isfinite(result) ? std::optional(result) : std::nullopt;
}

// The columns of a panel are the lanes of every loop.
class MatrixQuantizer {
 public:
  MatrixQuantizer(Tensor matrix, bool is_transposed, const WeightFormat& format,
                  std::span<const TermSpan> spans)
      : matrix_(std::move(matrix)),
        is_transposed_(is_transposed),
        format_(format),
        spans_(spans),
        importance_(format.k, 1),
        panels_(format.panels()) {
    for (const TermSpan& span : spans) {
      for (int64_t i = 0; i < std::ssize(span.terms); ++i)
        importance_[span.terms[i]] = span.feedback.importance(i);
    }
  }

  // Returns nothing if a scale does not suit the format's type.
  std::optional<Tensor> run() {
    std::atomic<bool> has_failed = false;
    parallel_for_each(format_.panels(), [&](int64_t panel) {
      if (!has_failed && !quantize(read_panel(panel * kLanes), panels_[panel])) has_failed = true;
    });
    if (has_failed) return {};
    return pack_weights(format_, [&](int64_t column, const WeightColumn& to) {
      const auto& [grids, codes] = panels_[column / kLanes];
      const int64_t lane = column % kLanes;
      std::ranges::transform(codes, to.codes.begin(), [=](const Codes& of_term) { return of_term[lane]; });
      for (size_t block = 0; block < grids.size(); ++block) {
        to.scales[block] = grids[block].scales[lane];
        to.zero_points[block] = static_cast<uint8_t>(grids[block].zero_points[lane]);
      }
    });
  }

 private:
  using Codes = std::array<uint8_t, kLanes>;
  struct QuantizedPanel {
    std::vector<BlockGrids> grids;
    std::vector<Codes> codes;
  };

  // Columns beyond the matrix are zeros.
  std::vector<Lanes> read_panel(int64_t first_column) const {
    const int64_t k = format_.k, lanes = std::min(kLanes, format_.columns - first_column);
    std::vector<Lanes> weights(k);
    if (!is_transposed_) {
      for (int64_t i = 0; i < k; ++i)
        widen_part(matrix_, i * format_.columns + first_column, lanes, weights[i].data());
      return weights;
    }
    std::vector<float> column(k);
    for (int64_t lane = 0; lane < lanes; ++lane) {
      widen_part(matrix_, (first_column + lane) * k, k, column.data());
      for (int64_t i = 0; i < k; ++i) weights[i][lane] = column[i];
    }
    return weights;
  }

  bool quantize(const std::vector<Lanes>& weights, QuantizedPanel& panel) const {
    for (int64_t first = 0; first < format_.k; first += format_.block_size) {
      const std::optional<BlockGrids> grids =
          grids_for(std::span(weights).subspan(first, std::min(format_.block_size, format_.k - first)),
                    &importance_[first]);
      if (!grids) return false;
      panel.grids.push_back(*grids);
    }
    panel.codes.resize(format_.k);
    const auto round_term = [&](int64_t term, const Lanes& feedback) {
      return round(weights[term], feedback, panel.grids[term / format_.block_size], panel.codes[term]);
    };
    for (int64_t term = 0; spans_.empty() && term < format_.k; ++term) round_term(term, {});
    for (const TermSpan& span : spans_)
      span.feedback.round(
          [&](int64_t i, const Lanes& feedback) { return round_term(span.terms[i], feedback); });
    return true;
  }

  // Returns by how much the weights exceed the rounded ones.
  Lanes round(const Lanes& weights, const Lanes& feedback, const BlockGrids& grids, Codes& codes) const {
    const auto most = static_cast<float>((1 << format_.bits()) - 1);
    Lanes steps, errors;
    for (int64_t i = 0; i < kLanes; ++i)
      steps[i] = (weights[i] + feedback[i]) / grids.scales[i] + grids.zero_points[i];
    if (format_.code == WeightCode::fp8) {
      std::ranges::transform(steps, codes.begin(), float_to_fp8);
      std::ranges::transform(codes, steps.begin(), fp8_to_float);
    } else {
      for (float& step : steps) step = nearest_code(step, most);
      for (int64_t i = 0; i < kLanes; ++i) codes[i] = static_cast<uint8_t>(steps[i]);
    }
    for (int64_t i = 0; i < kLanes; ++i)
      errors[i] = weights[i] - (steps[i] - grids.zero_points[i]) * grids.scales[i];
    return errors;
  }

  std::optional<BlockGrids> grids_for(std::span<const Lanes> block, const float* importance) const {
    Lanes least = {}, most = {};
    for (const Lanes& weights : block) {
      for (int64_t i = 0; i < kLanes; ++i) {
        least[i] = weights[i] < least[i] ? weights[i] : least[i];
        most[i] = weights[i] > most[i] ? weights[i] : most[i];
      }
    }
    if (format_.code == WeightCode::uint4) return clipped_grids(block, importance, least, most);
    BlockGrids grids;
    grids.zero_points.fill(static_cast<float>(format_.zero_point));
    const float steps = format_.code == WeightCode::fp8 ? kFp8Max : 127.f;
    for (int64_t i = 0; i < kLanes; ++i)
      grids.scales[i] = std::max(std::max(-least[i], most[i]) / steps, kLeastScale);
    return grids;
  }

  std::optional<BlockGrids> clipped_grids(std::span<const Lanes> block, const float* importance,
                                          const Lanes& least, const Lanes& most) const {
    constexpr float kLeastHalfScale = 0x1p-17f;
    Lanes whole, least_errors = {};
    for (int64_t i = 0; i < kLanes; ++i) {
      whole[i] = std::max(most[i] / 15 - least[i] / 15, kLeastScale);
      if (format_.has_half_scales && least[i] != most[i] &&
          (whole[i] < kLeastHalfScale || whole[i] > kHalfMax))
        return {};
    }
    BlockGrids best;
    for (const float share : {1.f, 0.95f, 0.9f}) {
      BlockGrids grids;
      for (int64_t i = 0; i < kLanes; ++i) {
        const float scale = whole[i] * share;
        grids.scales[i] =
            std::max(format_.has_half_scales ? half_to_float(float_to_half(scale)) : scale, kLeastScale);
        grids.zero_points[i] = nearest_code(-least[i] * share / grids.scales[i], 15);
      }
      // The error is counted in steps of the grid, where its square can neither overflow nor vanish.
      Lanes errors = {};
      for (size_t term = 0; term < block.size(); ++term) {
        for (int64_t i = 0; i < kLanes; ++i) {
          const float steps = block[term][i] / grids.scales[i] + grids.zero_points[i];
          const float error = nearest_code(steps, 15) - steps;
          errors[i] += importance[term] * error * error;
        }
      }
      for (int64_t i = 0; i < kLanes; ++i) {
        const float unit = grids.scales[i] / whole[i], error = errors[i] * unit * unit;
        if (share < 1 && error >= least_errors[i]) continue;
        least_errors[i] = error;
        best.scales[i] = grids.scales[i];
        best.zero_points[i] = grids.zero_points[i];
      }
    }
    return best;
  }

  // Such a small scale keeps a block of zeros at zero, whatever the feedback.
  static constexpr float kLeastScale = std::numeric_limits<float>::min();

  Tensor matrix_;
  bool is_transposed_;
  WeightFormat format_;
  std::span<const TermSpan> spans_;
  std::vector<float> importance_;
  std::vector<QuantizedPanel> panels_;
};

}  // namespace

std::optional<ops::Dequantize> packing_of(const Tensor& matrix, bool is_transposed, WeightCode code) {
  const Ints& shape = matrix.shape();
  WeightFormat format{code, shape.end()[is_transposed ? -2 : -1], shape.end()[is_transposed ? -1 : -2]};
  format.block_size =
      code == WeightCode::uint4 ? 32 : std::min<int64_t>(128, round_up(format.k, WeightFormat::kStep));
  format.zero_point = code == WeightCode::uint4   ? WeightFormat::kPerBlock
                      : code == WeightCode::uint8 ? 128
                                                  : 0;
  const std::optional<float> largest = format.is_valid() ? largest_weight(matrix) : std::nullopt;
  if (!largest) return {};
  return ops::Dequantize{format, matrix.rank(), *largest};
}

PackedMatrix round_to_blocks(const Tensor& matrix, bool is_transposed, ops::Dequantize op,
                             std::span<const TermSpan> spans) {
  op.format.has_half_scales = op.format.code == WeightCode::uint4;
  for (;; op.format.has_half_scales = false) {
    if (const std::optional<Tensor> packed = MatrixQuantizer(matrix, is_transposed, op.format, spans).run())
      return {op, paged_out(*packed)};
  }
}

}  // namespace kiln::precision
