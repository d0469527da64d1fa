#include "frontend/layers/indexing.h"
#include "frontend/checks.h"
#include "frontend/data_sizes.h"
#include "frontend/layers/elementwise.h"
#include "frontend/layers/rearrange.h"
#include "frontend/layers/reductions.h"
#include "import/onnx/operators.h"

namespace kiln::onnx {
namespace {

using namespace frontend;

Combine combination(NodeContext& call) {
  return static_cast<Combine>(call.choice("reduction", {"none", "add", "mul", "max", "min", "mean"}));
}

Expr indices_along_axis(NodeContext& call) {
  return check_indices(call[1], call[0].dim(call.integer("axis", 0)));
}

Expr gather_by_coordinates(NodeContext& call) {
  const auto batch_axes = static_cast<int>(call.integer("batch_dims", 0));
  return gather_nd(call[0], check_coordinates(call[0], call[1], batch_axes), batch_axes);
}

Expr scatter_by_coordinates(NodeContext& call) {
  return scatter_nd(call[0], check_coordinates(call[0], call[1], 0), call[2], combination(call));
}

Expr scatter_along_axis(NodeContext& call) {
  return scatter_elements(call[0], indices_along_axis(call), call[2], call.integer("axis", 0),
                          combination(call));
}

Expr scatter_into_cache(NodeContext& call) {
  const Expr cache = call[0], update = call[1];
  const int64_t axis = call.integer("axis", -2);
  const bool is_circular = call.choice("mode", {"linear", "circular"});
  // This comes before the check of the indices, which would only report that they have no range.
  call.builder().constraints().require_at_least(cache.dim(axis), update.dim(axis),
                                                "the length of the cache that is updated");
  Expr starts = call.optional(2) ? call[2] : call.builder().scalar(0, DType::i64);
  if (call.optional(2) && !is_circular)
    starts = check_range(starts, 0, cache.dim(axis) - update.dim(axis), "A write index");
  return update_cache(cache, update, starts, axis, is_circular);
}

Expr non_zero(NodeContext& call) {
  const Expr x = call[0];
  Expr rest = nonzero_positions(x);
  if (x.rank() == 0) return expand(rest, {0, 1});
  std::vector<Expr> coordinates(x.rank());
  for (int axis = x.rank() - 1; axis > 0; --axis) {
    const Expr size = size_value(call.builder(), max(x.dim(axis), 1));
    coordinates[axis] = apply(ScalarOp::mod, {rest, size});
    rest = rest / size;
  }
  coordinates[0] = rest;
  return stack(coordinates, 0);
}

// These operators work along an axis, or else on the flattened input.
Expr flattened_without_axis(NodeContext& call) {
  return call.has("axis") ? call[0] : flatten(call[0], 0, call[0].rank());
}

Expr compress(NodeContext& call) {
  const Expr x = flattened_without_axis(call);
  const int64_t axis = call.integer("axis", 0);
  return gather(x, nonzero_positions(slice(call[1], 0, 0, min(call[1].dim(0), x.dim(axis)))), axis);
}

OnnxValues unique(NodeContext& call) {
  const Expr x = flattened_without_axis(call);
  const int64_t axis = call.integer("axis", 0);
  const Distinct found = distinct_slices(x, axis, call.flag("sorted", true));
  return {gather(x, found.firsts, axis), found.firsts, found.groups, found.counts};
}

Expr reverse_sequence(NodeContext& call) {
  const Expr x = call[0];
  const int64_t time_axis = call.integer("time_axis", 0), batch_axis = call.integer("batch_axis", 1);
  if (x.rank() < 2 || std::min(time_axis, batch_axis) != 0 || std::max(time_axis, batch_axis) != 1)
    fail(ErrorKind::invalid_model, "Its time and batch axes must be the first two of its input's.");
  const Expr time = along_axis(iota(call.builder(), x.dim(time_axis)), time_axis, 2),
             batch = along_axis(iota(call.builder(), x.dim(batch_axis)), batch_axis, 2),
             lengths =
                 along_axis(check_range(call[1], 0, x.dim(time_axis), "A sequence length"), batch_axis, 2);
  const Expr source = where(less(time, lengths), lengths - 1 - time, time),
             width = size_value(call.builder(), x.dim(1));
  return gather(flatten(x, 0, 2), time_axis == 0 ? source * width + batch : batch * width + source, 0);
}

OnnxValues top_k(NodeContext& call) {
  call.ignore({"sorted"});
  const int64_t axis = call.integer("axis", -1);
  const Dim k = call.has("k") ? call.integer("k") : read_count(call[1], call[0].dim(axis), "K");
  const Expr best = top_positions(call[0], axis, k, call.flag("largest", true));
  return {gather_elements(call[0], best, axis), best};
}

}  // namespace

Family indexing_operators() {
  return {"Indexing",
          {
              {"Gather",
               [](NodeContext& call) {
                 return gather(call[0], indices_along_axis(call), call.integer("axis", 0));
               }},
              {"GatherElements",
               [](NodeContext& call) {
                 return gather_elements(call[0], indices_along_axis(call), call.integer("axis", 0));
               }},
              {"GatherND", gather_by_coordinates},
              {"Scatter", scatter_along_axis},
              {"ScatterElements", scatter_along_axis},
              {"ScatterND", scatter_by_coordinates},
              {"TensorScatter", scatter_into_cache},
              {"NonZero", non_zero},
              {"Compress", compress},
              {"Unique", unique, "With `axis`, slices of a fixed size, 64 elements at most."},
              {"ReverseSequence", reverse_sequence},
              {"TopK", top_k},
          }};
}

}  // namespace kiln::onnx
