// This kernel multiplies each row by the matrix of its own group, as a mixture of experts does. A work item
// is some columns of one group. It collects that group's rows, so each matrix is read once for all of them,
// and those of the groups that no row chose are not read at all. The indices are the last input, and
// broadcast to the output as the epilogue's operands do.

#include "cpu/kernels/gemm/epilogue.h"
#include "cpu/kernels/gemm/panels.h"
#include "cpu/kernels/gemm/weight_format.h"
#include "cpu/kernels/kernel.h"
#include "cpu/kernels/vector/packed_weights.h"
#include "cpu/kernels/vector/routines.h"
#include "cpu/kernels/vector/row_products.h"

namespace kiln::cpu {
namespace {

class GroupedMatMul final : public PreparedKernel {
 public:
  GroupedMatMul(KernelCall& call, int64_t groups, const std::optional<WeightFormat>& format)
      : a_(call.input(0)),
        table_(call.input(1)),
        indices_(call.inputs().back()),
        format_(format),
        groups_(groups),
        columns_(call.output().shape.back()),
        k_(a_.shape.back()),
        length_(format ? format->blocks() * format->block_size : k_),
        width_(tile_routines().panel_width),
        rows_(row_axes(call)),
        most_rows_(std::min(rows_.count(), kMostRows)),
        epilogue_(call, a_.rank() - 1, {0, 1, 0, kColumns}, false),
        members_(call.reserve<int64_t>(most_rows_)),
        copies_(call.reserve<float>(most_rows_ * length_)),
        starts_(call.reserve<const void*>(most_rows_)),
        panel_(call.reserve<float>(length_ * width_)),
        sums_(call.reserve<float>(most_rows_ * kColumns + kPanelStep)) {
    if (!format) matrices_.emplace(GemmOperand::of_matrices(table_, true, {groups}));
    divide(groups * ceil_div(columns_, kColumns), kColumns * length_ / tile_routines().lanes);
  }

 private:
  static constexpr int64_t kMostRows = 16 * kTileRows, kColumns = kWidestPanel;

  // The first array is A, and the second the indices.
  static Axes row_axes(const KernelCall& call) {
    Ints shape = call.output().shape;
    shape.back() = call.input(0).shape.back();
    return {shape,
            axis_range(0, call.output().rank() - 1),
            {broadcast_strides(call.input(0), shape), broadcast_strides(call.inputs().back(), shape)}};
  }

  int64_t group_of(int64_t row) const {
    const int64_t at = rows_.offset(1, row);
    const int64_t index =
        indices_.dtype == DType::i32 ? indices_.as<int32_t>()[at] : indices_.as<int64_t>()[at];
    return std::clamp<int64_t>(index < 0 ? index + groups_ : index, 0, groups_ - 1);
  }

  void run(int64_t first, int64_t end, const Worker& worker) const override {
    for (int64_t item = first; item < end; ++item) {
      const int64_t group = item % groups_, column = item / groups_ * kColumns;
      int64_t count = 0;
      for (int64_t row = 0; row < rows_.count(); ++row) {
        if (group_of(row) == group) members_.of(worker)[count++] = row;
        if (count == most_rows_) multiply(group, column, std::exchange(count, 0), worker);
      }
      if (count > 0) multiply(group, column, count, worker);
    }
  }

  void multiply(int64_t group, int64_t column, int64_t count, const Worker& worker) const {
    const int64_t* members = members_.of(worker);
    for (int64_t i = 0; i < count; ++i) {
      float* row = copies_.of(worker) + i * length_;
      copy_line(a_.line(rows_.offset(0, members[i]), a_.strides.back()), block_of(row), k_);
      std::fill(row + k_, row + length_, 0);
      starts_.of(worker)[i] = row;
    }
    const int64_t columns = std::min(kColumns, columns_ - column);
    count <= PackedWeightRoutines::kMostRows ? multiply_in_place(group, column, columns, count, worker)
                                             : multiply_by_panels(group, column, columns, count, worker);
    for (int64_t i = 0; i < count; ++i)
      epilogue_.apply({members[i], 1, column, columns}, sums_.of(worker) + i * kColumns, kColumns, worker);
  }

  const std::byte* packed_panel(const WeightFormat& format, int64_t group, int64_t column) const {
    return table_.data + (group * columns_ + column) / WeightFormat::kPanel * format.panel_bytes();
  }

  void multiply_in_place(int64_t group, int64_t column, int64_t columns, int64_t count,
                         const Worker& worker) const {
    float *const rows = copies_.of(worker), *const sums = sums_.of(worker);
    if (format_) {
      for (int64_t done = 0; done < columns; done += WeightFormat::kPanel) {
        packed_weight_routines().multiply(*format_, packed_panel(*format_, group, column + done), rows, count,
                                          sums + done, kColumns);
      }
      return;
    }
    const RowMatrix weights{table_.as<float>() + (group * columns_ + column) * k_, columns, k_, k_};
    for (int64_t i = 0; i < count; ++i)
      row_products().dot_rows(weights, rows + i * length_, sums + i * kColumns);
  }

  void multiply_by_panels(int64_t group, int64_t column, int64_t columns, int64_t count,
                          const Worker& worker) const {
    float* const panel = panel_.of(worker);
    for (int64_t done = 0; done < columns; done += width_) {
      const int64_t own = std::min(width_, columns - done);
      if (matrices_) matrices_->pack_panel(group, column + done, width_, panel);
      for (int64_t i = 0; format_ && i < own; i += WeightFormat::kPanel)
        packed_weight_routines().unpack(*format_, packed_panel(*format_, group, column + done + i), panel + i,
                                        width_);
      tile_routines().multiply({starts_.of(worker), 1, k_, panel, width_, count, own, nullptr},
                               Destination::of_accumulators(sums_.of(worker) + done, kColumns));
    }
  }

  const Array &a_, &table_, &indices_;
  std::optional<WeightFormat> format_;  // One of these two is set.
  std::optional<GemmOperand> matrices_;
  int64_t groups_, columns_, k_;
  int64_t length_;  // This is K, padded to whole blocks.
  int64_t width_;
  Axes rows_;
  int64_t most_rows_;
  Epilogue epilogue_;
  Scratch<int64_t> members_;
  Scratch<float> copies_;
  Scratch<const void*> starts_;
  Scratch<float> panel_, sums_;
};

}  // namespace

std::unique_ptr<PreparedKernel> prepare_grouped_matmul(KernelCall& call) {
  const Array &a = call.input(0), &table = call.input(1), &indices = call.inputs().back();
  require(a.rank() >= 2 && a.rank() == call.output().rank() && a.shape.back() > 0, "matrices of one rank");
  require(call.inputs().size() > 2 && (indices.dtype == DType::i32 || indices.dtype == DType::i64) &&
              indices.rank() == a.rank() && indices.shape.back() == 1,
          "an index for each row");
  const Ints shape = {call.integer("groups", 1, INT32_MAX), call.output().shape.back(), a.shape.back()};
  if (!call.has_attribute("code")) {
    require(table.dtype == DType::f32 && table.shape == shape && table.strides == row_major_strides(shape),
            "a dense f32 matrix for each group");
    return std::make_unique<GroupedMatMul>(call, shape[0], std::nullopt);
  }
  const WeightFormat format = weight_format_of(call, table);
  require(shape[1] % WeightFormat::kPanel == 0 && format.columns % shape[0] == 0 &&
              format.columns / shape[0] == shape[1] && format.k == shape[2],
          "whole panels of packed weights for each group");
  return std::make_unique<GroupedMatMul>(call, shape[0], format);
}

}  // namespace kiln::cpu
