#include "passes/analysis/half_safety.h"

#include <algorithm>
#include <cmath>

#include "ir/control.h"
#include "ops/contraction/attention.h"
#include "ops/contraction/dequantize.h"
#include "ops/movement/pad.h"
#include "ops/reduction/fused_reduce.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/softmax.h"
#include "passes/analysis/queries.h"
#include "passes/analysis/range_analysis.h"
#include "support/os/paging.h"
#include "support/parallel.h"

namespace kiln::passes {
namespace {

// A sum of at most this many terms is stored in f32, but is assumed to stay in range, like a chain of
// additions.
constexpr int64_t kShortSum = 16;

double largest_finite(const Tensor& tensor) {
  constexpr int64_t kPiece = 1 << 20;
  const Tensor floats = tensor.converted(DType::f32);
  std::vector<float> of_pieces(ceil_div(floats.size(), kPiece) + 1);
  parallel_for_each(std::ssize(of_pieces) - 1, [&](int64_t piece) {
    float largest = 0;
    for (const float value :
         floats.values<float>().subspan(piece * kPiece, std::min(kPiece, floats.size() - piece * kPiece))) {
      if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
    }
    of_pieces[piece] = largest;
  });
  release_mapped_pages();
  return std::ranges::max(of_pieces);
}

bool only_moves_elements(const Op& op) { return op.traits().pattern == Pattern::injective; }

// Returns the node's program with a single input instruction for each distinct value, so that x * x is
// recognized as a square.
Program with_operands_merged(const Node& node) {
  if (is_contraction(node.op)) return *epilogue_of(node.op);
  Program merged;
  for (Instruction instruction : program_of(node.op)->code()) {
    if (instruction.op == ScalarOp::input) {
      instruction.args[0] = static_cast<int>(std::ranges::find(node.inputs, operand_read(node, instruction)) -
                                             node.inputs.begin());
    }
    merged.append(instruction);
  }
  return merged.pruned(merged.result());
}

class Analysis {
 public:
  Analysis(const Graph& graph, HalfSafety& result)
      : graph_(graph),
        result_(result),
        ranges_(graph.values.size(), Range::ordinary),
        amplified_(graph.values.size()),
        summed_(graph.values.size()),
        indexes_(graph.values.size()),
        exposed_(graph.values.size()) {}

  void run() {
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) note_uses(*node);
    for (ValueId value = 0; value < graph_.values.size(); ++value) {
      if (const Tensor* tensor = graph_.constant(value))
        ranges_[value] = range_of_constant(largest_finite(*tensor));
    }
    for (const Node& node : graph_.nodes) estimate_results(node);
    for (const GraphIO& output : graph_.outputs) exposed_[output.value] = true;
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) widen_tiny_values(*node);
  }

 private:
  // This backward step marks the operands that flow into a sum or into an index.
  void note_uses(const Node& node) {
    const ValueId result = node.outputs[0];
    if (program_of(node.op)) return note_program_uses(node);
    for (const ValueId value : node.inputs) {
      if (node.op.traits().sums || (only_moves_elements(node.op) && summed_[result])) summed_[value] = true;
      if (indexes_[result] && is_float(graph_.type(result).dtype)) indexes_[value] = true;
    }
  }

  void note_program_uses(const Node& node) {
    const Program& program = *program_of(node.op);
    std::vector<bool> indexes(program.code().size());
    indexes.back() = indexes_[node.outputs[0]];
    for (int i = program.result(); i >= 0; --i) {
      const Instruction& instruction = program.code()[i];
      if (is_float(instruction.type) ? !indexes[i] : !is_wide_integer(instruction.type)) continue;
      for (const int argument : arguments(instruction)) indexes[argument] = true;
      if (instruction.op == ScalarOp::input && operand_read(node, instruction) >= 0) {
        indexes_[operand_read(node, instruction)] = true;
      }
    }
  }

  void estimate_results(const Node& node) {
    bool needs_f32 = false;
    Estimate estimate =
        program_of(node.op) ? estimate_program(node, needs_f32) : estimate_op(node, needs_f32);
    for (const ValueId value : node.outputs) {
      if (estimate.amplified && summed_[value]) estimate.range = Range::unbounded;
      ranges_[value] = estimate.range;
      amplified_[value] = estimate.amplified;
      const bool may_overflow = estimate.range == Range::statistic || estimate.range == Range::unbounded;
      result_.needs_f32_storage[value] = needs_f32 || indexes_[value] || may_overflow;
    }
  }

  // This backward step keeps a tiny value in f32, unless it is only ever added to ordinary values.
  void widen_tiny_values(const Node& node) {
    for (const ValueId value : node.outputs) {
      if (ranges_[value] == Range::tiny && exposed_[value]) result_.needs_f32_storage[value] = true;
    }
    check_contraction_operands(node);
    if (only_moves_elements(node.op) && !exposed_[node.outputs[0]]) return;
    for (const ValueId value : program_of(node.op) ? multiplied_operands(node) : node.inputs)
      exposed_[value] = true;
  }

  // Marks the operands that the program uses for anything but an addition to an ordinary value.
  void note_exposed_operands(const Node& node, const Program& program,
                             const std::vector<Estimate>& estimates) {
    const auto expose = [&](int index) {
      const Instruction& source = program.code()[index];
      if (source.op == ScalarOp::input && operand_read(node, source) >= 0)
        exposed_[operand_read(node, source)] = true;
    };
    for (int i = 0; i <= program.result(); ++i) {
      const Instruction& instruction = program.code()[i];
      const bool adds = instruction.op == ScalarOp::add || instruction.op == ScalarOp::sub;
      if (!adds || estimates[i].range != Range::ordinary)
        std::ranges::for_each(arguments(instruction), expose);
    }
    expose(program.result());
  }

  // A tiny operand does no harm where the epilogue, or every reader of a tiny result, adds something larger.
  void check_contraction_operands(const Node& contraction) {
    const ValueId result = contraction.outputs[0];
    const bool is_swamped =
        ranges_[result] == Range::ordinary || (ranges_[result] == Range::tiny && !exposed_[result]);
    for (const ValueId operand : multiplied_operands(contraction)) {
      if (ranges_[operand] == Range::unbounded || (ranges_[operand] == Range::tiny && !is_swamped)) {
        result_.needs_f32_operands[result] = result_.needs_f32_storage[result] = true;
      }
    }
  }

  Estimate estimate_op(const Node& node, bool& needs_f32) const {
    if (node.op.as<ops::Softmax>() && !node.op.as<ops::Softmax>()->log) return {};
    if (const auto* weights = node.op.as<ops::Dequantize>()) return {range_of_constant(weights->largest)};
    if (node.op.as<ops::Attention>()) return {ranges_[node.inputs[2]]};
    if (const auto* fused = node.op.as<ops::FusedReduce>())
      return estimate_group(node, fused->program, needs_f32);
    // A later loop iteration may store values that the analysis has not seen.
    if (node.op.as<Load>()) needs_f32 = true;
    Estimate estimate{node.op.as<Load>() ? Range::ordinary : Range::constant};
    for (const ValueId value : node.inputs) {
      if (is_float(graph_.type(value).dtype)) estimate.range = std::max(estimate.range, ranges_[value]);
    }
    if (const auto* pad = node.op.as<ops::Pad>(); pad && range_of_constant(pad->value) == Range::unbounded)
      return {Range::unbounded};
    if (node.op.traits().grows) return {Range::unbounded};
    const auto* reduce = node.op.as<ops::Reduce>();
    if (reduce && reduce->kind == ops::Reduce::Kind::sum) {
      needs_f32 = true;
      double terms = 1;
      for (const int64_t axis : reduce->axes) terms *= graph_.type(node.inputs[0]).shape[axis].upper();
      if (terms > kShortSum) return {Range::unbounded};
    }
    return estimate;
  }

  Estimate estimate_program(const Node& node, bool& needs_f32) {
    const Program program = with_operands_merged(node);
    std::vector<Estimate> estimates;
    for (const Instruction& instruction : program.code()) {
      const bool is_input = instruction.op == ScalarOp::input;
      estimates.push_back(is_input ? estimate_input(node, operand_read(node, instruction))
                                   : estimate_instruction(program, instruction, estimates));
      if (instruction.op == ScalarOp::constant && estimates.back().range == Range::unbounded)
        needs_f32 = true;
    }
    note_exposed_operands(node, program, estimates);
    return estimates.back();
  }

  // The program is estimated as its nodes would be before they were fused.
  Estimate estimate_group(const Node& node, const ReductionProgram& program, bool& needs_f32) const {
    std::vector<Estimate> estimates;
    for (const Instruction& instruction : program.code.code()) {
      const int read = program.statistic_read(instruction);
      if (read >= 0) {
        const auto [kind, term] = program.statistics[read];
        const bool grows =
            kind == Statistic::Kind::sum || (kind == Statistic::Kind::mean && estimates[term].amplified);
        estimates.push_back({grows ? Range::unbounded : estimates[term].range});
      } else {
        estimates.push_back(instruction.op == ScalarOp::input
                                ? estimate_input(node, node.inputs[instruction.args[0]])
                                : estimate_instruction(program.code, instruction, estimates));
      }
      needs_f32 |= instruction.op == ScalarOp::constant && estimates.back().range == Range::unbounded;
    }
    return estimates[program.results[0]];
  }

  Estimate estimate_input(const Node& node, ValueId value) const {
    if (value >= 0) return {ranges_[value], amplified_[value]};
    // The input is a contraction's accumulator. A large activation is not propagated through it, because that
    // would widen the whole network.
    for (const ValueId operand : std::span(node.inputs).first(kContractionOperands)) {
      if (graph_.constant(operand) && ranges_[operand] != Range::constant) return {ranges_[operand]};
    }
    const bool has_tiny_operand =
        ranges_[node.inputs[0]] == Range::tiny || ranges_[node.inputs[1]] == Range::tiny;
    return {has_tiny_operand ? Range::tiny : Range::ordinary};
  }

  const Graph& graph_;
  HalfSafety& result_;
  std::vector<Range> ranges_;
  std::vector<bool> amplified_, summed_, indexes_;
  std::vector<bool> exposed_;  // Some reader would notice if the value were rounded to a subnormal f16.
};

}  // namespace

HalfSafety::HalfSafety(const Graph& graph)
    : needs_f32_storage(graph.values.size()), needs_f32_operands(graph.values.size()) {
  Analysis(graph, *this).run();
}

}  // namespace kiln::passes
