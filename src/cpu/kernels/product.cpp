#include "cpu/kernels/product.h"

namespace kiln::cpu {
namespace {

// A patch's rows should stay in L2 while panel after panel passes over them, and so should its sums.
constexpr int64_t kRowBudget = 48 * 1024;  // Elements.
constexpr int64_t kLeastRows = 8 * kTileRows, kMostRows = 16 * kTileRows;
constexpr int64_t kMostColumns = 256;
constexpr int64_t kLongestSum = int64_t{1} << 40;  // Keeps the sizes of patches far from overflow.
constexpr int64_t kPatchesPerThread = 4;
constexpr int64_t kMultipliesPerElement = 8;  // What moving an element costs.

int64_t panel_width_of(const Array& panels, const ProductShape& shape) {
  require(panels.dtype == DType::f32 && panels.rank() == 4, "weights packed in f32 panels");
  const int64_t width = panels.shape[3];
  require(width > 0 && width <= kWidestPanel && width % kPanelStep == 0,
          "panels of a width that it can read");
  const Ints expected = {shape.groups, ceil_div(shape.columns, width),
                         element_count(Ints{shape.piece_count, shape.depth}), width};
  require(panels.shape == expected && (expected[2] == 0 || panels.strides == row_major_strides(expected)),
          "dense panels that match its other operands");
  return width;
}

// The size, a multiple of `unit`, that cuts `total` most evenly into parts of at most about `limit`.
int64_t even_part(int64_t total, int64_t limit, int64_t unit) {
  return std::min(total, round_up(ceil_div(total, ceil_div(total, limit)), unit));
}

Patch choose_patch(const ProductShape& shape, int64_t panel_width, int threads) {
  const int64_t length = element_count(Ints{shape.piece_count, std::max<int64_t>(shape.depth, 1)});
  require(length <= kLongestSum, "sums of at most 2^40 terms");
  const int64_t rows = std::clamp(kRowBudget / length, kLeastRows, kMostRows);
  // A few more rows are better than a second pass over all the weights.
  Patch patch{.rows = shape.rows < 2 * kLeastRows ? shape.rows : even_part(shape.rows, rows, kTileRows)};
  const int64_t bands = shape.groups * ceil_div(shape.rows, patch.rows);
  const int64_t across = threads == 1 ? 1 : ceil_div(threads * kPatchesPerThread, bands);
  const int64_t columns = std::min(kMostColumns, ceil_div(shape.columns, across));
  patch.columns = even_part(shape.columns, columns, panel_width);
  return patch;
}

}  // namespace

Product::Product(Call& call, const ProductShape& shape, std::optional<Factor> factor)
    : shape_(shape),
      factor_(std::move(factor)),
      panels_(call.input(1)),
      panel_width_(factor_ ? routines_.panel_width : panel_width_of(panels_, shape)),
      patch_(choose_patch(shape, panel_width_, call.threads())),
      patches_down_(ceil_div(shape.rows, patch_.rows)),
      patches_across_(ceil_div(shape.columns, patch_.columns)),
      epilogue_(call, shape.column_axis, patch_.rows * patch_.columns),
      pieces_(call.reserve<const float*>(patch_.rows * shape.piece_count)),
      panel_(call.reserve<float>(factor_ ? shape.piece_count * shape.depth * panel_width_ : 0)),
      has_long_byte_sums_(has_byte_factors(call) && shape.piece_count * shape.depth > kExactTerms),
      run_starts_(call.reserve<const float*>(has_long_byte_sums_ ? patch_.rows : 0)),
      totals_(call.reserve<uint32_t>(has_long_byte_sums_ ? patch_.rows * panel_width_ : 0)) {
  divide(shape.groups * patches_down_ * patches_across_,
         patch_.rows * patch_.columns * shape.piece_count * shape.depth / kMultipliesPerElement);
}

void Product::multiply_exactly(const PanelProduct& product, const Destination& to,
                               const Worker& worker) const {
  const float** starts = run_starts_.of(worker);
  uint32_t* totals = totals_.of(worker);  // Unsigned, so that they wrap as a GPU's do.
  const auto for_each_sum = [&](const auto& body) {
    for (int64_t row = 0; row < product.rows; ++row) {
      for (int64_t i = 0; i < product.columns; ++i)
        body(totals[row * panel_width_ + i], to.data[row * to.stride + i]);
    }
  };
  std::fill_n(totals, product.rows * panel_width_, 0);
  for (int64_t piece = 0; piece < product.piece_count; ++piece) {
    for (int64_t done = 0; done < product.depth; done += kExactTerms) {
      for (int64_t row = 0; row < product.rows; ++row)
        starts[row] = product.pieces[row * product.piece_count + piece] + done;
      const float* panel = product.panel + (piece * product.depth + done) * panel_width_;
      routines_.multiply({starts, 1, std::min(kExactTerms, product.depth - done), panel, panel_width_,
                          product.rows, product.columns},
                         to);
      for_each_sum([](uint32_t& total, float sum) { total += static_cast<int32_t>(sum); });
    }
  }
  for_each_sum([](uint32_t total, float& sum) { sum = static_cast<float>(static_cast<int32_t>(total)); });
}

void Product::multiply(int64_t group, const Patch& patch, const Worker& worker) const {
  Patch in_output = patch;
  if (shape_.side_by_side) {
    in_output.column += group * shape_.columns;
  } else {
    in_output.row += group * shape_.rows;
  }
  const Destination to = epilogue_.destination(in_output, worker);
  PanelProduct product{pieces_.of(worker), shape_.piece_count, shape_.depth,
                       panel_.of(worker),  panel_width_,       patch.rows};
  for (int64_t done = 0; done < patch.columns; done += panel_width_) {
    const int64_t column = patch.column + done;
    product.columns = std::min(panel_width_, patch.columns - done);
    if (factor_) {
      factor_->pack_panel(group, column, panel_width_, panel_.of(worker));
    } else {
      product.panel =
          panels_.as<float>() + group * panels_.strides[0] + column / panel_width_ * panels_.strides[1];
      product.next_panel =
          column + panel_width_ < shape_.columns ? product.panel + panels_.strides[1] : nullptr;
    }
    if (has_long_byte_sums_) {
      multiply_exactly(product, to.at(0, done), worker);
    } else {
      routines_.multiply(product, to.at(0, done));
    }
  }
  epilogue_.finish(in_output, worker);
}

void Product::run(int64_t first, int64_t end, const Worker& worker) const {
  // With more weights than rows, neighbouring patches share the weights; else they share the rows.
  const bool down_first = shape_.columns > shape_.rows;
  const int64_t per_group = patches_down_ * patches_across_;
  for (int64_t item = first; item < end; ++item) {
    const int64_t group = item / per_group, index = item % per_group;
    Patch patch{.row = (down_first ? index % patches_down_ : index / patches_across_) * patch_.rows,
                .column = (down_first ? index / patches_down_ : index % patches_across_) * patch_.columns};
    patch.rows = std::min(patch_.rows, shape_.rows - patch.row);
    patch.columns = std::min(patch_.columns, shape_.columns - patch.column);
    locate_rows(group, patch.row, patch.rows, pieces_.of(worker), worker);
    multiply(group, patch, worker);
  }
}

}  // namespace kiln::cpu
