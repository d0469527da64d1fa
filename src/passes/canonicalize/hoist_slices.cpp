// This pass moves a slice above the op that produces its operand, so that only the rows that are read are
// computed. A transformer's class token is the typical case:
//   slice(matmul(x, w))  ->  matmul(slice(x), w)

#include <algorithm>

#include "ops/contraction/attention.h"
#include "ops/contraction/matmul.h"
#include "ops/movement/order.h"
#include "ops/pointwise.h"
#include "ops/reduction/fused_reduce.h"
#include "passes/canonicalize/view_chain.h"
#include "passes/passes.h"

namespace kiln::passes {
namespace {

// Slicing the operands may need copies, so a slice is hoisted only if it shrinks the result by this factor.
constexpr int64_t kLeastGain = 4;
constexpr int kMostRounds = 8;

// Followers maps each axis of a result to the corresponding axis of an operand, or to -1.
using Followers = Ints;

// Hoisting turns one slice(op(x)) into op(slice(x)).
class Hoisting {
 public:
  Hoisting(Rewriter& rewriter, const Node& producer, const ops::Slice& slice)
      : rewriter_(rewriter),
        producer_(producer),
        slice_(slice),
        shape_(rewriter.shape(producer.outputs[0])) {}

  Replacement run() {
    const int rank = static_cast<int>(shape_.size());
    const auto* view = producer_.op.as<ops::View>();
    if (view) return through_reshape(*view);
    if (rank < 2 || cuts(rank - 1) || !keeps_rows_apart()) return std::nullopt;
    std::vector<ValueId> operands;
    for (size_t i = 0; i < producer_.inputs.size(); ++i)
      operands.push_back(sliced(producer_.inputs[i], followers(i)));
    return rewriter_.add(op_of_slice(), operands, producer_.layers);
  }

 private:
  bool cuts(int axis) const { return slice_.sizes[axis] != shape_[axis] || slice_.steps[axis] != 1; }

  bool keeps_rows_apart() const {
    if (const auto* fused = producer_.op.as<ops::FusedReduce>()) {
      for (int axis = 0; axis < std::ssize(shape_); ++axis) {
        if (fused->extents[axis] != 1 && cuts(axis)) return false;
      }
      return true;
    }
    if (const auto* attention = producer_.op.as<ops::Attention>())
      return !cuts(2) && (!attention->has_band() || slice_.steps[1] == 1);
    return producer_.op.as<ops::Pointwise>() || producer_.op.as<ops::MatMul>();
  }

  // An Attention's diagonals count from its first query.
  Op op_of_slice() const {
    if (!producer_.op.as<ops::Attention>()) return producer_.op;
    ops::Attention attention = *producer_.op.as<ops::Attention>();
    for (std::optional<Dim>* diagonal : {&attention.first_diagonal, &attention.last_diagonal}) {
      if (*diagonal) *diagonal = **diagonal + slice_.starts[1];
    }
    return attention;
  }

  Followers followers(size_t operand) const {
    Followers axes = ops::identity_order(static_cast<int>(shape_.size()));
    if (producer_.op.as<ops::Attention>() && operand > 0)
      return operand < ops::Attention::kContractionOperands ? Followers{0, -1} : Followers{0, 2};
    if (producer_.op.as<ops::MatMul>() && operand == 1) axes.resize(axes.size() - 2);
    return axes;
  }

  // An axis along which the operand broadcasts is not sliced.
  ValueId sliced(ValueId operand, const Followers& axes) const {
    const Shape sizes = rewriter_.shape(operand);
    ops::Slice slice{Shape(sizes.size()), sizes, Ints(sizes.size(), 1)};
    for (int axis = 0; axis < axes.size(); ++axis) {
      if (axes[axis] < 0 || !cuts(axis) || sizes[axes[axis]] == 1) continue;
      slice.starts[axes[axis]] = slice_.starts[axis];
      slice.sizes[axes[axis]] = slice_.sizes[axis];
      slice.steps[axes[axis]] = slice_.steps[axis];
    }
    const Steps steps = simplified({slice}, sizes);
    return steps.empty() ? operand : rewriter_.add(ops::View{steps}, {operand}, producer_.layers);
  }

  // A slice can pass a reshape that leaves the sliced axes alone, such as the one that merges attention
  // heads.
  Replacement through_reshape(const ops::View& view) const {
    if (view.steps.size() != 1 || !std::holds_alternative<ops::Reshape>(view.steps[0])) return std::nullopt;
    const Shape before = rewriter_.shape(producer_.inputs[0]);
    const auto kept = static_cast<int>(std::ranges::mismatch(shape_, before).in1 - shape_.begin());
    for (int axis = kept; axis < shape_.size(); ++axis) {
      if (cuts(axis)) return std::nullopt;
    }
    const ValueId part = sliced(producer_.inputs[0], ops::identity_order(kept));
    return rewriter_.add(ops::View{{ops::Reshape{slice_.sizes}}}, {part}, producer_.layers);
  }

  Rewriter& rewriter_;
  const Node& producer_;
  const ops::Slice& slice_;
  Shape shape_;
};

Replacement hoist_slice(Rewriter& rewriter, const Node& node) {
  const auto* view = node.op.as<ops::View>();
  const auto* slice = view && !view->steps.empty() ? std::get_if<ops::Slice>(&view->steps.front()) : nullptr;
  const Node* producer = slice ? rewriter.producer(node.inputs[0]) : nullptr;
  if (!producer || !rewriter.only_read_by(node, node.inputs[0]) ||
      element_count(slice->sizes).typical() * kLeastGain >
          element_count(rewriter.shape(node.inputs[0])).typical()) {
    return std::nullopt;
  }
  const Replacement part = Hoisting(rewriter, *producer, *slice).run();
  if (!part || view->steps.size() == 1) return part;
  return rewriter.add(ops::View{Steps(view->steps.begin() + 1, view->steps.end())}, {*part}, node.layers);
}

}  // namespace

// A residual has two readers, which stops the hoisting until their equal slices are merged. The pass
// therefore alternates with common subexpression elimination.
void hoist_slices(Graph& graph) {
  for (int round = 0; round < kMostRounds; ++round) {
    const size_t values = graph.values.size();
    rewrite(graph, {hoist_slice});
    if (graph.values.size() == values) return;
    merge_common_subexpressions(graph);
  }
}

}  // namespace kiln::passes
