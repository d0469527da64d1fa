#include "cpu/kernels/gemm/panels.h"

#include <algorithm>

#include "cpu/kernels/vector/routines.h"

namespace kiln::cpu {
namespace {

void require_dense(const Array& panels, const Ints& shape) {
  require(panels.shape == shape && (shape[2] == 0 || panels.strides == row_major_strides(shape)),
          "dense panels that match its other operands");
}

}  // namespace

GemmOperand::GemmOperand(const Array& array, Axes groups, Axes taps, int64_t columns, int column_axis,
                         int k_axis)
    : array_(array),
      groups_(std::move(groups)),
      taps_(std::move(taps)),
      columns_(columns),
      column_stride_(array.strides[column_axis]),
      k_size_(array.shape[k_axis]),
      k_stride_(array.strides[k_axis]) {}

GemmOperand GemmOperand::of_filters(const Array& weights, int64_t groups) {
  const int64_t columns = weights.shape[0] / groups;
  return {weights,
          Axes({groups}, {0}, {Ints{columns * weights.strides[0]}}),
          Axes(weights.shape, axis_range(2, weights.rank()), {weights.strides}),
          columns,
          0,
          1};
}

GemmOperand GemmOperand::of_matrices(const Array& matrices, bool transposed, const Ints& batch) {
  const int leading = static_cast<int>(batch.size()), column_axis = leading + (transposed ? 0 : 1);
  Ints shape = batch;
  shape.insert(shape.end(), matrices.shape.end() - 2, matrices.shape.end());
  return {matrices,
          Axes(shape, axis_range(0, leading), {broadcast_strides(matrices, shape)}),
          Axes(shape, {}, {matrices.strides}),
          matrices.shape[column_axis],
          column_axis,
          leading + (transposed ? 1 : 0)};
}

GemmOperand GemmOperand::of_heads(const Array& heads, bool transposed) {
  const int column_axis = transposed ? 1 : 3;
  return {heads,
          Axes(heads.shape, {0, 2}, {heads.strides}),
          Axes(heads.shape, {}, {heads.strides}),
          heads.shape[column_axis],
          column_axis,
          transposed ? 3 : 1};
}

void GemmOperand::pack_rows(int64_t group, int64_t first_column, int64_t width, int64_t first_row,
                            int64_t rows, float* panel) const {
  const int64_t columns = std::min(width, columns_ - first_column);
  if (columns < width) std::fill_n(panel, taps_.count() * rows * width, 0.0f);
  const int64_t start = groups_.offset(0, group) + first_column * column_stride_ + first_row * k_stride_;
  for (int64_t tap = 0; tap < taps_.count(); ++tap) {
    copy_block(array_.block(start + taps_.offset(0, tap), k_stride_, column_stride_),
               block_of(panel + tap * rows * width, width), rows, columns);
  }
}

Tensor GemmOperand::packed(int64_t width) const {
  const int64_t panels = ceil_div(columns_, width), rows = taps_.count() * k_size_;
  Tensor result(DType::f32, {groups_.count(), panels, rows, width});
  for (int64_t i = 0; i < groups_.count() * panels; ++i) {
    pack_panel(i / panels, i % panels * width, width,
               result.mutable_values<float>().data() + i * rows * width);
  }
  return result;
}

Tensor GemmOperand::packed_pairs(int64_t width) const {
  const int64_t panels = ceil_div(columns_, width), taps = taps_.count(), pairs = ceil_div(k_size_, 2);
  Tensor result(DType::bf16, {groups_.count(), panels, taps * pairs, width, 2});
  std::vector<float> panel(taps * k_size_ * width);
  for (int64_t i = 0; i < groups_.count() * panels; ++i) {
    pack_panel(i / panels, i % panels * width, width, panel.data());
    for (int64_t row = 0; row < taps * k_size_; ++row) {
      const int64_t k = row % k_size_, pair = (i * taps + row / k_size_) * pairs + k / 2;
      std::byte* first = result.mutable_data() + (pair * width * 2 + k % 2) * size_of(DType::bf16);
      copy_line(block_of(&panel[row * width]), {first, DType::bf16, 0, 2}, width);
    }
  }
  return result;
}

Tensor GemmOperand::packed_bytes() const {
  const int64_t panels = ceil_div(columns_, kPanelStep), quads = ceil_div(k_size_, kQuad);
  Tensor result(DType::i8, {groups_.count(), panels, taps_.count() * quads, kPanelStep, kQuad});
  int8_t* to = result.mutable_values<int8_t>().data();
  const int64_t k_size = k_size_, k_stride = k_stride_;
  for (int64_t i = 0; i < groups_.count() * panels; ++i) {
    const int64_t first = i % panels * kPanelStep, columns = std::min<int64_t>(kPanelStep, columns_ - first);
    for (int64_t tap = 0; tap < taps_.count(); ++tap, to += quads * kPanelStep * kQuad) {
      for (int64_t column = 0; column < columns; ++column) {
        const int8_t* from = array_.as<int8_t>() + groups_.offset(0, i / panels) + taps_.offset(0, tap) +
                             (first + column) * column_stride_;
        for (int64_t k = 0; k < k_size; ++k)
          to[(k / kQuad * kPanelStep + column) * kQuad + k % kQuad] = from[k * k_stride];
      }
    }
  }
  return result;
}

int64_t panel_width_of(const Array& panels, int64_t groups, int64_t columns, int64_t length, DType dtype) {
  require(panels.dtype == dtype && panels.rank() >= 4,
          fmt::format("weights packed in {} panels", to_string(dtype)));
  const int64_t width = panels.shape[3];
  require(width > 0 && width <= kWidestPanel && width % kPanelStep == 0,
          "panels of a width that it can read");
  Ints shape = {groups, ceil_div(columns, width), length, width};
  if (dtype == DType::bf16) shape.push_back(2);
  require_dense(panels, shape);
  return width;
}

void check_integer_panels(const Array& panels, DType dtype, int64_t groups, int64_t columns, int64_t length) {
  require(panels.dtype == dtype, fmt::format("weights packed in {} panels", to_string(dtype)));
  require_dense(panels, {groups, ceil_div(columns, kPanelStep), length, kPanelStep, kQuad / size_of(dtype)});
}

}  // namespace kiln::cpu
