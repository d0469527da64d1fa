// These kernels read packed weights (core/packed_weights.h). The matrix multiplication works on patches of
// the result, as gemm.cpp does. With few rows it decodes the weights in registers, so that it reads each byte
// once. With more, it decodes a panel to scratch memory, where all of a patch's rows share it.

#include "cpu/kernels/gemm/epilogue.h"
#include "cpu/kernels/gemm/tiling.h"
#include "cpu/kernels/gemm/weight_format.h"
#include "cpu/kernels/kernel.h"
#include "cpu/kernels/vector/packed_weights.h"
#include "cpu/kernels/vector/routines.h"

namespace kiln::cpu {
namespace {

class Dequantize final : public PreparedKernel {
 public:
  explicit Dequantize(KernelCall& call)
      : packed_(call.input(0)), output_(call.output()), format_(weight_format_of(call, packed_)) {
    require(output_.rank() >= 2 && output_.shape.back() == format_.k &&
                output_.shape.end()[-2] == format_.columns &&
                element_count(output_.shape) == format_.columns * format_.k,
            "an output of the weights' shape");
    column_ = call.reserve<float>(format_.k);
    divide(format_.columns, format_.k);
  }

 private:
  void run(int64_t first, int64_t end, const Worker& worker) const override {
    for (int64_t column = first; column < end; ++column) {
      unpack_column(format_, packed_.data, column, column_.of(worker));
      copy_line(block_of(column_.of(worker)),
                output_.line(column * output_.strides.end()[-2], output_.strides.back()), format_.k);
    }
  }

  const Array &packed_, &output_;
  WeightFormat format_;
  Scratch<float> column_;
};

class DequantizingMatMul final : public PreparedKernel {
 public:
  DequantizingMatMul(KernelCall& call, const WeightFormat& format, int64_t rows)
      : a_(call.input(0)),
        packed_(call.input(1)),
        format_(format),
        length_(format.blocks() * format.block_size),
        is_direct_(rows <= PackedWeightRoutines::kMostRows),
        width_(is_direct_ ? WeightFormat::kPanel : tile_routines().panel_width),
        a_rows_(a_.shape, axis_range(0, a_.rank() - 1), {a_.strides}),
        tiling_({.groups = 1,
                 .rows = rows,
                 .columns = format.columns,
                 .most_rows = std::min(rows, kMostRows),
                 .most_columns = kMostColumns,
                 .column_unit = width_,
                 .row_cost = tile_routines().lanes},
                call.threads()),
        epilogue_(call, a_.rank() - 1, tiling_.largest(), !is_direct_),
        rows_(call.reserve<float>(tiling_.largest().rows * length_)),
        starts_(call.reserve<const void*>(tiling_.largest().rows)),
        panel_(call.reserve<float>(is_direct_ ? 0 : length_ * width_)) {
    divide(tiling_.count(),
           tiling_.largest().rows * tiling_.largest().columns * length_ / tile_routines().lanes);
  }

 private:
  // This many rows make up for decoding a panel.
  static constexpr int64_t kMostRows = 16 * kTileRows, kMostColumns = 256;

  void run(int64_t first, int64_t end, const Worker& worker) const override {
    for (int64_t item = first; item < end; ++item) {
      const Patch patch = tiling_[item].patch;
      copy_rows(patch, worker);
      const Destination to = epilogue_.destination(patch, worker);
      for (int64_t done = 0; done < patch.columns; done += width_)
        multiply_panel(patch.rows, patch.column + done, std::min(width_, patch.columns - done),
                       to.at(0, done), worker);
      epilogue_.finish(patch, worker);
    }
  }

  void copy_rows(const Patch& patch, const Worker& worker) const {
    for (int64_t i = 0; i < patch.rows; ++i) {
      float* row = rows_.of(worker) + i * length_;
      copy_line(a_.line(a_rows_.offset(0, patch.row + i), a_.strides.back()), block_of(row), format_.k);
      std::fill(row + format_.k, row + length_, 0);
      starts_.of(worker)[i] = row;
    }
  }

  void multiply_panel(int64_t rows, int64_t column, int64_t columns, const Destination& to,
                      const Worker& worker) const {
    const PackedWeightRoutines& routines = packed_weight_routines();
    const auto packed = [&](int64_t first) {
      return packed_.data + first / WeightFormat::kPanel * format_.panel_bytes();
    };
    if (is_direct_)
      return routines.multiply(format_, packed(column), rows_.of(worker), rows, to.data, to.stride);
    float* panel = panel_.of(worker);
    for (int64_t done = 0; done < columns; done += WeightFormat::kPanel)
      routines.unpack(format_, packed(column + done), panel + done, width_);
    tile_routines().multiply({starts_.of(worker), 1, format_.k, panel, width_, rows, columns, nullptr}, to);
  }

  const Array &a_, &packed_;
  WeightFormat format_;
  int64_t length_;  // This is K, padded to whole blocks.
  bool is_direct_;
  int64_t width_;
  Axes a_rows_;
  Tiling tiling_;
  Epilogue epilogue_;
  Scratch<float> rows_;
  Scratch<const void*> starts_;
  Scratch<float> panel_;
};

}  // namespace

std::unique_ptr<PreparedKernel> prepare_dequantize(KernelCall& call) {
  return std::make_unique<Dequantize>(call);
}

std::unique_ptr<PreparedKernel> prepare_dequantizing_matmul(KernelCall& call) {
  const WeightFormat format = weight_format_of(call, call.input(1));
  Ints shape = call.input(0).shape;
  require(shape.size() >= 2 && shape.back() == format.k, "rows as long as the weights' columns");
  shape.back() = format.columns;
  require(shape == call.output().shape, "an output for each row and column");
  return std::make_unique<DequantizingMatMul>(call, format, element_count(shape) / format.columns);
}

}  // namespace kiln::cpu
