#include "compose/indexing.h"
#include "compose/elementwise.h"
#include "compose/rearrange.h"
#include "compose/reductions.h"
#include "import/onnx/operators.h"

namespace kiln::onnx {
namespace {

using namespace compose;

Combine combination(Call& call) {
  return static_cast<Combine>(call.choice("reduction", {"none", "add", "mul", "max", "min", "mean"}));
}

Expr scatter_along_axis(Call& call) {
  return scatter_elements(call[0], call[1], call[2], call.integer("axis", 0), combination(call));
}

// Each place of the cache looks for the update that falls on it.
Expr scatter_into_cache(Call& call) {
  Composer& composer = call.composer();
  const Expr cache = call[0], update = call[1];
  const int64_t axis = call.integer("axis", -2);
  Expr source = positions(cache, axis);
  if (call.optional(2)) source = source - along_axis(call[2], 0, cache.rank());
  if (call.choice("mode", {"linear", "circular"}))
    source = apply(ScalarOp::mod, {source, size_value(composer, cache.dim(axis))});
  const Expr is_written = less_equal(0, source) & less(source, size_value(composer, update.dim(axis)));
  return where(is_written, gather_elements(update, expand(source, cache.shape()), axis), cache);
}

// The positions of the true elements in the flattened input.
Ints true_positions(Call& call, size_t index, std::string_view what) {
  const std::vector<double> values = call.numbers(index, what);
  Ints found;
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] != 0) found.push_back(static_cast<int64_t>(i));
  }
  return found;
}

Expr non_zero(Call& call) {
  const Ints found = true_positions(call, 0, "input"), sizes = constants(call[0].shape());
  const Ints strides = row_major_strides(sizes);
  Ints coordinates;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    for (const int64_t position : found) coordinates.push_back(position / strides[axis] % sizes[axis]);
  }
  return call.composer().constant(Tensor::of_ints({std::ssize(sizes), std::ssize(found)}, coordinates));
}

Expr compress(Call& call) {
  const Ints found = true_positions(call, 1, "condition");
  const Expr x = call.has("axis") ? call[0] : flatten(call[0], 0, call[0].rank());
  return gather(x, call.composer().constant(Tensor::of_ints({std::ssize(found)}, found)),
                call.integer("axis", 0));
}

Expr reverse_sequence(Call& call) {
  const Expr x = call[0];
  const int64_t time_axis = call.integer("time_axis", 0);
  const Expr time = positions(x, time_axis),
             lengths = along_axis(call[1], call.integer("batch_axis", 1), x.rank());
  return gather_elements(x, expand(where(less(time, lengths), lengths - 1 - time, time), x.shape()),
                         time_axis);
}

Items top_k(Call& call) {
  call.ignore({"sorted"});
  const int64_t axis = call.integer("axis", -1);
  const Dim k = call.has("k") ? call.integer("k") : call.size(1, "K");
  const Expr best = top_positions(call[0], axis, k, call.flag("largest", true));
  return {gather_elements(call[0], best, axis), best};
}

}  // namespace

Family indexing_operators() {
  constexpr std::string_view kScatterLimit =
      "Slow unless the indices are constant and there is no reduction: the updates are sorted.";
  return {
      "Indexing",
      {
          {"Gather", [](Call& call) { return gather(call[0], call[1], call.integer("axis", 0)); }},
          {"GatherElements",
           [](Call& call) { return gather_elements(call[0], call[1], call.integer("axis", 0)); }},
          {"GatherND",
           [](Call& call) {
             return gather_nd(call[0], call[1], static_cast<int>(call.integer("batch_dims", 0)));
           }},
          {"Scatter", scatter_along_axis, kScatterLimit},
          {"ScatterElements", scatter_along_axis, kScatterLimit},
          {"ScatterND", [](Call& call) { return scatter_nd(call[0], call[1], call[2], combination(call)); },
           kScatterLimit},
          {"TensorScatter", scatter_into_cache},
          {"NonZero", non_zero, "Constant input."},
          {"Compress", compress, "Constant `condition`."},
          {"ReverseSequence", reverse_sequence},
          {"TopK", top_k, "`K` known at build time."},
      }};
}

}  // namespace kiln::onnx
