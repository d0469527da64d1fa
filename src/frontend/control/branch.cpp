#include <algorithm>

#include "frontend/control/control.h"
#include "frontend/control/variables.h"
#include "frontend/data_sizes.h"
#include "frontend/layers/elementwise.h"
#include "frontend/layers/rearrange.h"
#include "ops/movement/concat.h"

namespace kiln::frontend {
namespace {

// A result starts with a prefix if it is a value from before the branch, or has something appended to one.
struct Prefix {
  ValueId value = -1;
  std::optional<int> axis;  // This is absent if nothing is appended.
};
using Prefixes = std::vector<std::optional<Prefix>>;

struct Side {
  std::vector<TensorType> types;
  Prefixes prefixes;
};

std::optional<Prefix> prefix_of(Expr result, const GraphBuilder::Mark& start) {
  const auto is_older = [&](ValueId value) { return std::cmp_less(value, start.values); };
  if (is_older(result.id())) return Prefix{result.id()};
  const Node* node = result.builder().producer(result.id());
  const auto* joined = node ? node->op.as<ops::Concat>() : nullptr;
  if (!joined || node->inputs.size() < 2 || !is_older(node->inputs[0])) return std::nullopt;
  return Prefix{node->inputs[0], joined->axis};
}

Expr after_prefix(Expr result, const Prefix& prefix) {
  const int axis = prefix.axis.value();
  if (result.id() == prefix.value) return slice(result, axis, 0, 0);
  Exprs parts;
  for (const ValueId part : std::span(result.builder().producer(result.id())->inputs).subspan(1))
    parts.emplace_back(result.builder(), part, result.dtype());
  return concat(parts, axis);
}

// Builds one side of a branch. It stores each result without the prefix that `left_out` has for it.
Side build_side(GraphBuilder& builder, const Dim& condition, const std::function<Exprs()>& body,
                const Prefixes& left_out, std::vector<Variable>& variables) {
  const GraphBuilder::Mark start = builder.mark();
  Side side;
  Exprs results = body();
  for (size_t i = 0; i < results.size(); ++i) {
    side.prefixes.push_back(prefix_of(results[i], start));
    if (i < left_out.size() && left_out[i]) results[i] = after_prefix(results[i], *left_out[i]);
  }
  variables.resize(std::max(variables.size(), results.size()), Variable(builder));
  for (size_t i = 0; i < results.size(); ++i) {
    variables[i].store(results[i]);
    side.types.push_back({results[i].dtype(), results[i].shape()});
  }
  builder.enclose(start, condition, false);
  return side;
}

// Returns the prefixes to which one side appends, while the other does so along the same axis or not at all.
Prefixes shared_prefixes(const Side& first, const Side& second) {
  Prefixes shared(first.prefixes.size());
  for (size_t i = 0; i < shared.size(); ++i) {
    const std::optional<Prefix>&a = first.prefixes[i], &b = second.prefixes[i];
    if (!a || !b || a->value != b->value) continue;
    if (a->axis && b->axis ? a->axis == b->axis : a->axis || b->axis) shared[i] = a->axis ? a : b;
  }
  return shared;
}

void adapt_placeholder(TensorType& type, const TensorType& other) {
  if (type.shape != Shape{0} || other.shape.empty()) return;
  type = {other.dtype, Shape(other.rank(), 0)};
  for (int axis = 1; axis < other.rank(); ++axis) {
    if (other.shape[axis].is_constant()) type.shape[axis] = other.shape[axis];
  }
}

// The sizes of the branch that was not taken may be anything, but they are then ignored.
TensorType joined_type(GraphBuilder& builder, Assignments& sizes, const Dim& condition, TensorType a,
                       TensorType b) {
  adapt_placeholder(a, b);
  adapt_placeholder(b, a);
  if (a.dtype != b.dtype) {
    fail(ErrorKind::invalid_model, "Its branches give the types {} and {}.", to_string(a.dtype),
         to_string(b.dtype));
  }
  if (a.rank() != b.rank()) {
    fail(ErrorKind::unsupported, "Its branches give the shapes {} and {}, which differ in rank.",
         to_string(a.shape), to_string(b.shape));
  }
  for (int axis = 0; axis < a.rank(); ++axis) {
    const Dim &x = a.shape[axis], &y = b.shape[axis];
    if (x == y) continue;
    const Dim value = condition * x + (1 - condition) * y;
    const Dim size =
        later_size(builder, std::max<int64_t>(std::min(x.lower(), y.lower()), 0), value.typical(),
                   std::max(x.upper(), y.upper()), std::max(x.growth(), y.growth()));
    sizes.add(size, value, "result's size");
    a.shape[axis] = size;
  }
  return a;
}

// A prefix that both sides share is joined on after the branch. A loop around it then sees a value that is
// only appended to, which it need not copy. Such prefixes show only once both sides are built, so that is
// done again.
Exprs branch_without(const Prefixes& left_out, GraphBuilder& builder, const Dim& condition,
                     const std::function<Exprs()>& if_true, const std::function<Exprs()>& if_false) {
  const GraphBuilder::Mark start = builder.mark();
  std::vector<Variable> variables;
  const Side first = build_side(builder, condition, if_true, left_out, variables),
             second = build_side(builder, 1 - condition, if_false, left_out, variables);
  if (first.types.size() != second.types.size())
    fail(ErrorKind::invalid_model, "Its branches differ in their number of outputs.");
  if (const Prefixes shared = shared_prefixes(first, second);
      left_out.empty() && std::ranges::any_of(shared, &std::optional<Prefix>::has_value)) {
    builder.roll_back(start);
    return branch_without(shared, builder, condition, if_true, if_false);
  }
  Assignments sizes(builder);
  std::vector<TensorType> types;
  for (size_t i = 0; i < variables.size(); ++i)
    types.push_back(joined_type(builder, sizes, condition, first.types[i], second.types[i]));
  sizes.apply();
  Exprs results;
  for (size_t i = 0; i < variables.size(); ++i) {
    const Expr rest = variables[i].load(types[i].dtype, types[i].shape);
    const std::optional<Prefix> prefix = left_out.empty() ? std::nullopt : left_out[i];
    results.push_back(
        prefix ? concat({Expr(builder, prefix->value, rest.dtype()), rest}, prefix->axis.value()) : rest);
  }
  return results;
}

}  // namespace

Dim truth_of(Expr condition) {
  if (element_count(condition.shape()) != 1)
    fail(ErrorKind::invalid_model, "A condition must be one value, not {}.", to_string(condition.shape()));
  return read_count(cast(condition, DType::boolean), 1, "condition");
}

Exprs branch(GraphBuilder& builder, const Dim& condition, const std::function<Exprs()>& if_true,
             const std::function<Exprs()>& if_false) {
  return branch_without({}, builder, condition, if_true, if_false);
}

}  // namespace kiln::frontend
