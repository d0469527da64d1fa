// This pass finds the keys that an Attention's mask hides, so that kernels can skip them.
//   - A mask that the positions decide becomes the op's diagonals: a causal mask, or a sliding window.
//   - What is left is measured by a KeyMargins node, at run time unless it is constant. Layers with the same
//     mask share that node. It turns padding into lengths, and finds what a stored mask hides.
//
// Many models hide a key by a large finite number instead of -inf. That gives the key a weight of exactly 0
// as long as the query sees some other key, and its scores differ by less than kHidingGap. A query that sees
// no key keeps all of them, with the model's own arithmetic.

#include <algorithm>
#include <cmath>
#include <set>

#include "ops/contraction/attention.h"
#include "ops/reduction/reduce.h"
#include "passes/analysis/partial_evaluation.h"
#include "passes/analysis/scalar_match.h"
#include "passes/attention/mask_tracing.h"
#include "passes/attention/score_bias.h"
#include "passes/canonicalize/view_chain.h"
#include "passes/passes.h"

namespace kiln::passes {
namespace {

constexpr int64_t kFewestKeys = 65;  // Fewer fit in one tile, which no kernel skips.

// A Band is the diagonals from the greatest of `firsts` to the least of `lasts`. Bounds can be proved for
// each of those where they cannot for a maximum. The first entry of each is the corner of the scores.
struct Band {
  explicit Band(const Shape& scores) : firsts{1 - scores[2]}, lasts{scores[3] - 1} {}

  // Returns the program as it is within the band.
  Program apply(const TracedMask& mask) const {
    std::map<int, double> known;
    for (const DiagonalTest& test : mask.tests) {
      if (ends_by(test.last)) known[test.instruction] = test.holds_below;
      if (starts_after(test.last)) known[test.instruction] = !test.holds_below;
    }
    return partially_evaluated(mask.program.code, known);
  }
  bool ends_by(const Dim& diagonal) const {
    return std::ranges::any_of(lasts, [&](const Dim& last) { return (diagonal - last).lower() >= 0; });
  }
  bool starts_after(const Dim& diagonal) const {
    return std::ranges::any_of(firsts, [&](const Dim& first) { return (first - diagonal).lower() > 0; });
  }

  // Returns true if the first query, the last one and all between them see some key.
  bool leaves_each_query_a_key() const {
    const auto all_reach = [&](const Dim& least) {
      return std::all_of(lasts.begin() + 1, lasts.end(),
                         [&](const Dim& last) { return (last - least).lower() >= 0; });
    };
    return all_reach(0) && std::all_of(firsts.begin() + 1, firsts.end(), [&](const Dim& first) {
             return all_reach(first) && (lasts[0] + firsts[0] - first).lower() >= 0;
           });
  }

  Shape firsts, lasts;
};

// Returns the band outside which the program adds less than `least_visible` to every score.
Band visible_band(const TracedMask& mask, const Shape& scores, double least_visible) {
  Band band(scores);
  // Cutting one side off may show that the other is hidden too.
  for (int sweep = 0; sweep < 2; ++sweep) {
    for (const DiagonalTest& test : mask.tests) {
      if (band.ends_by(test.last) || band.starts_after(test.last)) continue;
      Band below = band, above = band;
      below.lasts.push_back(test.last);
      above.firsts.push_back(test.last + 1);
      if (constant_bias(above.apply(mask)) < least_visible) {
        band = below;
      } else if (constant_bias(below.apply(mask)) < least_visible) {
        band = above;
      }
    }
  }
  return band;
}

Band hiding_band(const TracedMask& mask, const Shape& scores) {
  Band finite = visible_band(mask, scores, -kHidingGap);
  if (finite.leaves_each_query_a_key() && constant_bias(finite.apply(mask)) >= 0) return finite;
  return visible_band(mask, scores, std::numeric_limits<double>::lowest());
}

class MaskRecognizer {
 public:
  MaskRecognizer(Rewriter& rewriter, const Node& node)
      : rewriter_(rewriter),
        node_(node),
        op_(*node.op.as<ops::Attention>()),
        scores_(ops::scores_shape(rewriter.shape(node.inputs[0]), rewriter.shape(node.inputs[1]))) {}

  Replacement run() {
    const auto first_operand = node_.inputs.begin() + ops::Attention::kContractionOperands;
    const ScoreProgram given{
        op_.scores, {first_operand, node_.inputs.begin() + op_.end_of_score_operands(node_.inputs.size())}};
    if (given.operands.empty()) return std::nullopt;
    if (op_.blank == ops::Attention::Blank::flagged) op_.blank = simplest_blank(given, node_.inputs.back());

    const TracedMask mask = trace_mask(rewriter_, given, scores_);
    const Band band = hiding_band(mask, scores_);
    for (size_t i = 1; i < band.firsts.size(); ++i)
      op_.first_diagonal = max(op_.first_diagonal.value_or(band.firsts[i]), band.firsts[i]);
    for (size_t i = 1; i < band.lasts.size(); ++i)
      op_.last_diagonal = min(op_.last_diagonal.value_or(band.lasts[i]), band.lasts[i]);
    const bool gains =
        !mask.tests.empty() || (given.reads_matrix(rewriter_) && !mask.program.reads_matrix(rewriter_));
    const ScoreProgram rest =
        gains ? outline_operands(rewriter_, {band.apply(mask), mask.program.operands}, node_.layers) : given;
    op_.scores = rest.code;

    std::vector<ValueId> operands(node_.inputs.begin(), first_operand);
    operands.insert(operands.end(), rest.operands.begin(), rest.operands.end());
    if (const Replacement margins = add_margins(rest)) {
      operands.push_back(*margins);
      op_.has_margins = true;
    }
    if (op_.blank == ops::Attention::Blank::flagged) operands.push_back(node_.inputs.back());
    if (operands == node_.inputs) return std::nullopt;
    return rewriter_.add(op_, operands, node_.layers);
  }

 private:
  ValueId before_reshapes(ValueId value) const {
    const ViewChain chain(rewriter_, value);
    return chain.steps.size() == 1 && std::holds_alternative<ops::Reshape>(chain.steps[0]) ? chain.source
                                                                                           : value;
  }

  // Flags that mark the rows in which the added mask is all -inf would keep that mask stored.
  ops::Attention::Blank simplest_blank(const ScoreProgram& program, ValueId flags) const {
    using enum ops::Attention::Blank;
    if (const std::optional<Tensor> constant = rewriter_.constant(flags))
      return std::ranges::count(constant->values<bool>(), true) == 0 ? none : flagged;
    const ValueId largest =
        ScalarMatch(rewriter_, before_reshapes(flags)).with_literal(ScalarOp::equal, -INFINITY);
    const auto* reduce = largest < 0 ? nullptr : rewriter_.producer_as<ops::Reduce>(largest);
    if (!reduce || reduce->kind != ops::Reduce::Kind::max || program.operands.size() != 1) return flagged;
    const ValueId mask = rewriter_.producer(largest)->inputs[0];
    Shape rows = rewriter_.shape(program.operands[0]);
    const bool has_same_rows = reduce->axes == Ints{std::ssize(rewriter_.shape(mask)) - 1} &&
                               std::exchange(rows[3], 1) == rewriter_.shape(mask).back() &&
                               rows == rewriter_.shape(flags);
    const Instruction& sum = program.code.code().back();
    const bool adds_mask =
        sum.op == ScalarOp::add && program.code.code()[sum.args[1]].op == ScalarOp::input &&
        !reads_operands(program.code.pruned(sum.args[0])) && !is_score(program.code.code()[sum.args[1]]);
    return has_same_rows && adds_mask && before_reshapes(mask) == before_reshapes(program.operands[0])
               ? empty
               : flagged;
  }

  // An operand that differs between the heads is a bias, which would cost as much to measure as to apply.
  Replacement add_margins(const ScoreProgram& program) {
    const auto varies_along = [&](int axis) {
      return std::ranges::any_of(program.operands,
                                 [&](ValueId operand) { return rewriter_.shape(operand)[axis] != 1; });
    };
    const std::optional<Bias> bias = bias_of(program.code);
    if (!bias || varies_along(1) || !varies_along(3) || scores_[3].upper() < kFewestKeys) return std::nullopt;
    // A finite mask may be all that a query has left between the diagonals.
    const ops::KeyMargins op{bias->code, op_.has_band() ? INFINITY : kHidingGap, bias->only_adds};
    const ValueId margins = rewriter_.add(op, program.operands, node_.layers);
    const std::optional<Tensor> constant = rewriter_.constant(margins);
    return !constant || saves_work(*constant) ? Replacement(margins) : std::nullopt;
  }

  // Returns true if at least a quarter of the scores are hidden or need no program.
  bool saves_work(const Tensor& margins) const {
    using enum ops::Attention::Margin;
    const std::span<const int32_t> counts = margins.values<int32_t>();
    int64_t adjusted = 0;
    for (size_t row = 0; row < counts.size(); row += kMargins)
      adjusted += std::max(counts[row + kAdjusted] - counts[row + kHiddenAfter], 0);
    return 4 * adjusted <= 3 * scores_[3].upper() * margins.size() / kMargins;
  }

  Rewriter& rewriter_;
  const Node& node_;
  ops::Attention op_;
  Shape scores_;
};

}  // namespace

void recognize_masks(Graph& graph) {
  std::set<ValueId> finished;
  rewrite(graph, {[&](Rewriter& rewriter, const Node& node) -> Replacement {
            const auto* op = node.op.as<ops::Attention>();
            if (!op || op->has_band() || op->has_margins || !finished.insert(node.outputs[0]).second)
              return std::nullopt;
            const Replacement result = MaskRecognizer(rewriter, node).run();
            if (result) finished.insert(*result);
            return result;
          }});
}

}  // namespace kiln::passes
