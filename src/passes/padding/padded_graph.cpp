#include "passes/padding/padded_graph.h"

#include <algorithm>
#include <numeric>

#include "core/shape/dim_program.h"
#include "ops/dim_values.h"
#include "ops/movement/gather.h"
#include "ops/movement/view.h"
#include "ops/pointwise.h"

namespace kiln::passes {

bool PaddedGraph::is_ragged(const Shape& shape) const {
  return std::ranges::any_of(shape, [&](const Dim& size) { return is_ragged(size); });
}

Shape PaddedGraph::padded(Shape shape) const {
  for (Dim& size : shape) size = padded(size);
  return shape;
}

bool PaddedGraph::is_bound(const Dim& size) const {
  std::vector<bool> is_unbound = is_ragged_;
  for (const auto& [symbol, scalar] : scalars_) is_unbound[symbol] = false;
  return !mentions(size, is_unbound);
}

ValueId PaddedGraph::reshaped(ValueId value, const Shape& shape) {
  return this->shape(value) == shape ? value : add(ops::View{{ops::Reshape{shape}}}, {value});
}

ValueId PaddedGraph::sliced(ValueId value, int axis, const Dim& start, const Dim& size, int64_t step) {
  const Shape whole = shape(value);
  ops::Slice slice{Shape(whole.size()), whole, Ints(whole.size(), 1)};
  slice.starts[axis] = start, slice.sizes[axis] = size, slice.steps[axis] = step;
  return start == 0 && size == whole[axis] && step == 1 ? value : add(ops::View{{slice}}, {value});
}

// A gather clamps its indices, so it extends an axis with copies of the last element.
ValueId PaddedGraph::fitted(ValueId value, int axis, const Dim& length) {
  if ((shape(value)[axis] - length).lower() >= 0) return sliced(value, axis, 0, length);
  return add(ops::Gather{axis}, {value, iota(length)});
}

ValueId PaddedGraph::fitted(ValueId value, const Shape& shape) {
  for (int axis = 0; axis < shape.size(); ++axis) value = fitted(value, axis, shape[axis]);
  return value;
}

ValueId PaddedGraph::masked(ValueId value, const Shape& sizes, double filler) {
  if (!is_ragged(sizes)) return value;
  Formula formula(*this, static_cast<int>(sizes.size()));
  return formula.finish(formula(ScalarOp::select, {formula.is_within(sizes), formula.tensor(value),
                                                   formula.filler(filler, dtype(value))}));
}

ValueId PaddedGraph::iota(const Dim& length) {
  constexpr int64_t kLongestTable = 1 << 22;
  if (length.upper() > kLongestTable) fail(ErrorKind::unsupported, "An axis is too long to be padded.");
  const auto [table, is_new] = iotas_.try_emplace(length.upper());
  if (is_new) {
    Ints numbers(length.upper());
    std::iota(numbers.begin(), numbers.end(), 0);
    table->second = graph_.add_constant(Tensor::of_ints({length.upper()}, numbers));
  }
  return sliced(table->second, 0, 0, length);
}

int PaddedGraph::Formula::tensor(ValueId value) {
  operands_.push_back(graph_.shape(value).size() == rank_ ? value : graph_.reshaped(value, Shape(rank_, 1)));
  return program_.input(static_cast<int>(operands_.size()) - 1, graph_.dtype(value));
}

int PaddedGraph::Formula::size(const Dim& dim) {
  if (dim.is_constant()) return program_.integer(dim.constant(), DType::i64);
  if (!graph_.is_ragged(dim)) return tensor(graph_.add(ops::DimValues{Ints(rank_, 1), {dim}}, {}));
  const Program program = dim_program(dim);
  std::vector<int> symbols(graph_.graph_.symbols.size(), -1);
  for (const Instruction& instruction : program.code()) {
    if (instruction.op != ScalarOp::input) continue;
    const int symbol = instruction.args[0];
    symbols[symbol] = graph_.is_ragged_[symbol] ? tensor(graph_.scalars_.at(symbol))
                                                : size(Dim::symbol(symbol, graph_.graph_.symbols[symbol]));
  }
  return program_.inline_program(program, symbols);
}

int PaddedGraph::Formula::filler(double value, DType dtype) {
  if (is_float(dtype)) return program_.constant(value, dtype);
  if (dtype == DType::boolean) return program_.integer(value > 0, dtype);
  return program_.cast(program_.constant(value, DType::f64), dtype);  // The cast saturates.
}

int PaddedGraph::Formula::position(int axis, const Dim& length) {
  Shape shape(rank_, 1);
  shape[axis] = length;
  return tensor(graph_.reshaped(graph_.iota(length), shape));
}

int PaddedGraph::Formula::is_within(const Shape& sizes) {
  std::optional<int> all;
  for (int axis = 0; axis < sizes.size(); ++axis) {
    if (!graph_.is_ragged(sizes[axis])) continue;
    const int one = (*this)(ScalarOp::less, {position(axis, graph_.padded(sizes[axis])), size(sizes[axis])});
    all = all ? (*this)(ScalarOp::bit_and, {*all, one}) : one;
  }
  return all ? *all : program_.integer(1, DType::boolean);
}

ValueId PaddedGraph::Formula::finish(int result) {
  return graph_.add(ops::Pointwise{program_.pruned(result)}, operands_);
}

}  // namespace kiln::passes
