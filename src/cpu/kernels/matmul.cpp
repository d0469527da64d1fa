#include "cpu/kernels/product.h"

namespace kiln::cpu {
namespace {

Axes rows_of(const Array& left, const Array& output) {
  Ints shape = output.shape;
  shape.back() = left.shape.back();
  return {shape, axis_range(0, output.rank() - 1), {broadcast_strides(left, shape)}};
}

class MatMul final : public Product {
 public:
  MatMul(Call& call, const ProductShape& shape, std::optional<Factor> factor)
      : Product(call, shape, std::move(factor)),
        left_(call.input(0)),
        rows_(rows_of(left_, call.output())),
        in_place_(left_.has_float_lines(left_.rank() - 1)),
        copies_(call.reserve<float>(in_place_ ? 0 : patch_rows() * shape.depth)) {}

 private:
  void locate_rows(int64_t group, int64_t first, int64_t count, const float** pieces,
                   const Worker& worker) const override {
    const int64_t depth = shape().depth, step = rows_.step(0);
    for (int64_t done = 0; done < count;) {
      const int64_t row = group * shape().rows + first + done, offset = rows_.offset(0, row);
      const int64_t run = std::min(rows_.run(row), count - done);
      float* start = in_place_ ? left_.as<float>() + offset : copies_.of(worker) + done * depth;
      if (!in_place_)
        copy_block(left_.block(offset, step, left_.strides.back()), block_of(start, depth), run, depth);
      for (int64_t i = 0; i < run; ++i) pieces[done++] = start + i * (in_place_ ? step : depth);
    }
  }

  const Array& left_;
  Axes rows_;
  bool in_place_;
  Scratch<float> copies_;
};

// One product of all the rows, as when every matrix of the batch has the same right-hand side.
ProductShape as_one_product(const Call& call) {
  const Array &left = call.input(0), &output = call.output();
  require(output.rank() >= 2 && left.rank() == output.rank(), "matrices of one rank");
  return {.groups = 1,
          .rows = element_count(output.shape) / output.shape.back(),
          .columns = output.shape.back(),
          .piece_count = 1,
          .depth = left.shape.back(),
          .column_axis = output.rank() - 1,
          .side_by_side = false};
}

}  // namespace

std::unique_ptr<Job> prepare_matmul(Call& call) {
  ProductShape shape = as_one_product(call);
  const Array &right = call.input(1), &output = call.output();
  require(right.rank() == output.rank(), "matrices of one rank");
  Ints batch(right.shape.begin(), right.shape.end() - 2);
  if (element_count(batch) != 1) batch.assign(output.shape.begin(), output.shape.end() - 2);
  shape.groups = element_count(batch);
  shape.rows /= shape.groups;
  const Factor factor = Factor::of_matrices(right, call.integer("transpose_b", 0, 1), batch);
  require(factor.depth() == shape.depth && factor.columns() == shape.columns, "matrices whose sizes match");
  return std::make_unique<MatMul>(call, shape, factor);
}

std::unique_ptr<Job> prepare_packed_matmul(Call& call) {
  return std::make_unique<MatMul>(call, as_one_product(call), std::nullopt);
}

}  // namespace kiln::cpu
