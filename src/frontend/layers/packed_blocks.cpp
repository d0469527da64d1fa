#include "frontend/layers/packed_blocks.h"

#include <algorithm>
#include <cmath>

#include "core/scalar/convert.h"
#include "frontend/layers/rearrange.h"
#include "ops/contraction/dequantize.h"

namespace kiln::frontend {
namespace {

// Reads a constant of rank 0 or 2 by column and by position along K. Axes of size 1 broadcast.
class ColumnView {
 public:
  ColumnView(Tensor tensor, int k_axis) : tensor_(std::move(tensor)) {
    if (tensor_.rank() != 2) return;
    const Ints& shape = tensor_.shape();
    const int64_t strides[] = {shape[0] == 1 ? 0 : shape[1], shape[1] == 1 ? 0 : 1};
    column_stride_ = strides[1 - k_axis];
    k_stride_ = strides[k_axis];
  }

  template <class T>
  T at(int64_t column, int64_t position) const {
    return tensor_.values<T>()[column * column_stride_ + position * k_stride_];
  }

 private:
  Tensor tensor_;
  int64_t column_stride_ = 0, k_stride_ = 0;
};

struct CodeRange {
  float least = 0, most = 0;
  bool is_whole = true;

  template <class T>
  void add(std::span<const T> values) {
    if (values.empty()) return;
    const auto [low, high] = std::ranges::minmax(values);
    least = std::min<float>(least, low);
    most = std::max<float>(most, high);
    if constexpr (std::is_floating_point_v<T>)
      is_whole = is_whole && std::ranges::all_of(values, [](T x) { return x == std::round(x); });
  }
};

bool has_one_for_each_block(const Tensor& parameter, const WeightFormat& format, int k_axis) {
  if (parameter.rank() != 2) return parameter.rank() == 0;
  const int64_t columns = parameter.shape()[1 - k_axis];
  return parameter.shape()[k_axis] == format.blocks() && (columns == 1 || columns == format.columns);
}

// Holds a matrix's constants, and chooses the narrowest format that represents them exactly.
class Packer {
 public:
  Packer(WeightFormat shape, int k_axis, int64_t bits, const Tensor& values, const Tensor& scales,
         const Tensor& zero_points)
      : format_(shape),
        k_axis_(k_axis),
        bits_(static_cast<int>(bits)),
        values_(is_float(values.dtype()) ? values.converted(DType::f32) : values),
        scales_(scales.converted(DType::f32)),
        zero_points_(zero_points.converted(DType::f32)) {}

  std::optional<ops::Dequantize> choose_format() {
    const std::span<const float> scales = scales_.values<float>(), zero_points = zero_points_.values<float>();
    if (!std::ranges::all_of(scales, [](float x) { return std::isfinite(x); }) || !find_range()) return {};
    const bool has_one_zero = std::ranges::count(zero_points, zero_points[0]) == std::ssize(zero_points);
    if (is_float(values_.dtype())) {
      if (!has_one_zero || zero_points[0] != 0) return {};
      format_.code = WeightCode::fp8;
    } else {
      range_.add(zero_points);
      if (!range_.is_whole || range_.most - range_.least > UINT8_MAX) return {};
      format_.code = range_.most - range_.least < 16 ? WeightCode::uint4 : WeightCode::uint8;
      format_.zero_point =
          has_one_zero ? std::lround(zero_points[0] - range_.least) : WeightFormat::kPerBlock;
    }
    format_.has_half_scales =
        std::ranges::all_of(scales, [](float x) { return half_to_float(float_to_half(x)) == x; });
    const float largest_scale = std::abs(std::ranges::max(scales, {}, [](float x) { return std::abs(x); }));
    return ops::Dequantize{.format = format_, .largest = largest_scale * (range_.most - range_.least)};
  }

  Tensor pack() const {
    const ColumnView values(values_, k_axis_), scales(scales_, k_axis_), zero_points(zero_points_, k_axis_);
    return pack_weights(format_, [&](int64_t column, const WeightColumn& to) {
      for (int64_t i = 0; i < format_.k; ++i) to.codes[i] = code_at(values, column, i);
      for (int64_t block = 0; block < format_.blocks(); ++block) {
        to.scales[block] = scales.at<float>(column, block);
        if (format_.zero_point == WeightFormat::kPerBlock)
          to.zero_points[block] = static_cast<uint8_t>(zero_points.at<float>(column, block) - range_.least);
      }
    });
  }

 private:
  bool find_range() {
    if (bits_ < 8) {
      range_.most = static_cast<float>((1 << bits_) - 1);
      return values_.dtype() == DType::u8 && 8 % bits_ == 0 && k_axis_ == 1 &&
             values_.shape()[1] * 8 >= format_.k * bits_;
    }
    switch (values_.dtype()) {
      case DType::u8: range_.add(values_.values<uint8_t>()); return true;
      case DType::i8: range_.add(values_.values<int8_t>()); return true;
      case DType::f32:
        range_.add(values_.values<float>());
        return std::ranges::all_of(values_.values<float>(),
                                   [](float x) { return fp8_to_float(float_to_fp8(x)) == x; });
      default: return false;
    }
  }

  uint8_t code_at(const ColumnView& values, int64_t column, int64_t position) const {
    if (format_.code == WeightCode::fp8) return float_to_fp8(values.at<float>(column, position));
    const int least = static_cast<int>(range_.least);
    if (values_.dtype() == DType::i8) return values.at<int8_t>(column, position) - least;
    const int64_t bit = position * bits_;
    return (values.at<uint8_t>(column, bit / 8) >> bit % 8 & ((1 << bits_) - 1)) - least;
  }

  WeightFormat format_;
  int k_axis_, bits_;
  Tensor values_, scales_, zero_points_;
  CodeRange range_;  // This covers the values, the zero points and 0.
};

// Packs matrices [groups, N, K] as one of groups * N columns.
Expr dequantize_packed_table(BlockQuantized tensor) {
  const Shape leading = {tensor.values.dim(0), tensor.values.dim(1)};
  if (normalize_axis(tensor.axis, 3) != 2 || !leading[1].is_multiple_of(WeightFormat::kPanel)) return {};
  for (Expr* part : {&tensor.values, &tensor.scales, &tensor.zero_points}) {
    if (!*part || part->rank() == 0) continue;
    const std::optional<Tensor> values = part->constant();
    if (!values || part->rank() != 3 || part->dim(0) != leading[0] || part->dim(1) != leading[1]) return {};
    *part = part->builder().constant(
        values->reshaped({values->shape()[0] * values->shape()[1], values->shape()[2]}));
  }
  tensor.axis = 1;
  const Expr matrix = dequantize_packed(tensor);
  return matrix ? split_axis(matrix, 0, leading) : Expr();
}

}  // namespace

Expr dequantize_packed(const BlockQuantized& tensor) {
  if (tensor.values.rank() == 3) return dequantize_packed_table(tensor);
  if (tensor.values.rank() != 2 || tensor.codebook || tensor.bits < 1 || tensor.bits > 8) return {};
  const int k_axis = normalize_axis(tensor.axis, 2);
  const std::optional<Tensor> values = tensor.values.constant(), scales = tensor.scales.constant();
  const std::optional<Tensor> zero_points =
      tensor.zero_points ? tensor.zero_points.constant() : Tensor(DType::f32, {});
  if (!values || !scales || !zero_points || (tensor.bits < 8 && !tensor.length.is_constant())) return {};

  WeightFormat shape{.columns = values->shape()[1 - k_axis],
                     .k = tensor.bits < 8 ? tensor.length.constant() : values->shape()[k_axis]};
  shape.block_size = tensor.block_size < shape.k ? tensor.block_size : round_up(shape.k, WeightFormat::kStep);
  if (!shape.is_valid() || !has_one_for_each_block(*scales, shape, k_axis) ||
      !has_one_for_each_block(*zero_points, shape, k_axis))
    return {};
  Packer packer(shape, k_axis, tensor.bits, *values, *scales, *zero_points);
  const std::optional<ops::Dequantize> op = packer.choose_format();
  if (!op) return {};
  GraphBuilder& builder = tensor.values.builder();
  const Expr weights = builder.node(*op, {builder.constant(packer.pack())});
  return k_axis == 1 ? weights : transpose(weights, {1, 0});
}

}  // namespace kiln::frontend
