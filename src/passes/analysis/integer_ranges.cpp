#include "passes/analysis/integer_ranges.h"

#include <algorithm>
#include <limits>

#include "ops/dim_values.h"
#include "ops/movement/concat.h"
#include "ops/movement/gather.h"
#include "ops/movement/view.h"
#include "ops/pointwise.h"
#include "ops/reduction/ordering.h"
#include "ops/reduction/reduce.h"
#include "passes/analysis/queries.h"

namespace kiln::passes {
namespace {

IntegerRange range_of_type(DType dtype) {
  return visit_compute_type(dtype, []<class T>(T) -> IntegerRange {
    if constexpr (std::is_floating_point_v<T> || sizeof(T) == 8) {
      return {};
    } else {
      return {std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};
    }
  });
}

// Returns the smallest interval around some results, which are computed in double so that they cannot
// overflow. It returns the range of the whole type if they may have wrapped around or been rounded.
IntegerRange hull(std::initializer_list<double> results, DType dtype) {
  constexpr double kExactInDouble = int64_t{1} << 53;
  IntegerRange all = range_of_type(dtype);
  const auto [least, most] = std::minmax(results);
  if (std::max(-least, most) >= kExactInDouble || least < static_cast<double>(all.least) ||
      most > static_cast<double>(all.most))
    return all;
  return {static_cast<int64_t>(least), static_cast<int64_t>(most)};
}

IntegerRange either(const IntegerRange& a, const IntegerRange& b) {
  return {std::min(a.least, b.least), std::max(a.most, b.most), a.below == b.below ? a.below : std::nullopt};
}

IntegerRange range_of_function(ScalarOp op, DType dtype, const IntegerRange& a, const IntegerRange& b) {
  const auto low_a = static_cast<double>(a.least), high_a = static_cast<double>(a.most);
  const auto low_b = static_cast<double>(b.least), high_b = static_cast<double>(b.most);
  switch (op) {
    case ScalarOp::add: return hull({low_a + low_b, high_a + high_b}, dtype);
    case ScalarOp::sub: return hull({low_a - high_b, high_a - low_b}, dtype);
    case ScalarOp::mul: return hull({low_a * low_b, low_a * high_b, high_a * low_b, high_a * high_b}, dtype);
    case ScalarOp::neg: return hull({-low_a, -high_a}, dtype);
    case ScalarOp::abs: return hull({std::max({low_a, -high_a, 0.0}), std::max(-low_a, high_a)}, dtype);
    case ScalarOp::relu: return {std::max<int64_t>(a.least, 0), std::max<int64_t>(a.most, 0)};
    case ScalarOp::min:
      return {std::min(a.least, b.least), std::min(a.most, b.most), a.below ? a.below : b.below};
    case ScalarOp::max: return {std::max(a.least, b.least), std::max(a.most, b.most)};
    case ScalarOp::div:
      if (b.least < 1) break;
      return {std::min(a.least / b.least, a.least / b.most), std::max(a.most / b.least, a.most / b.most)};
    case ScalarOp::mod:
    case ScalarOp::fmod:
      if (b.least < 1) break;
      return {op == ScalarOp::mod || a.least >= 0 ? 0 : 1 - b.most, b.most - 1};
    default: break;
  }
  return range_of_type(dtype);
}

constexpr int64_t kMostScannedBytes = 1 << 20;

class RangeAnalysis {
 public:
  explicit RangeAnalysis(const Graph& graph) : graph_(graph) {}

  std::vector<IntegerRange> run() && {
    for (const Value& value : graph_.values) {
      IntegerRange& range = ranges_.emplace_back(range_of_type(value.type.dtype));
      if (!value.constant || value.constant->size() == 0 || !is_tracked(value.type.dtype)) continue;
      // So many bytes are quantized weights, which take long to scan and fill their type's range.
      if (size_of(value.type.dtype) == 1 && value.constant->size() > kMostScannedBytes) continue;
      visit_compute_type(value.type.dtype, [&]<class T>(T) {
        const auto [least, most] = std::ranges::minmax(value.constant->values<T>());
        range = {static_cast<int64_t>(least), static_cast<int64_t>(most)};
      });
    }
    for (const Node& node : graph_.nodes) {
      if (!is_tracked(graph_.type(node.outputs[0]).dtype)) continue;
      if (const std::optional<IntegerRange> range = range_of_result(node)) ranges_[node.outputs[0]] = *range;
    }
    return std::move(ranges_);
  }

 private:
  // An IntegerRange cannot represent the upper half of u64.
  static bool is_tracked(DType dtype) { return !is_float(dtype) && dtype != DType::u64; }

  static IntegerRange positions_in(const Dim& size) {
    return {0, std::max<int64_t>(size.upper() - 1, 0), size};
  }

  IntegerRange range_of_program(const Node& node, const Program& program) const {
    std::vector<IntegerRange> ranges;
    for (const Instruction& instruction : program.code()) {
      const std::span<const int> args = arguments(instruction);
      IntegerRange range = range_of_type(instruction.type);
      const auto is_known = [&](int arg) { return is_tracked(program.type_of(arg)); };
      if (!is_tracked(instruction.type) || !std::ranges::all_of(args, is_known)) {
        // Nothing is known beyond the range of the type.
      } else if (instruction.op == ScalarOp::input) {
        range = ranges_[operand_read(node, instruction)];
      } else if (instruction.op == ScalarOp::constant) {
        range = {instruction.integer, instruction.integer};
      } else if (instruction.op == ScalarOp::select) {
        range = either(ranges[args[1]], ranges[args[2]]);
      } else if (instruction.op == ScalarOp::cast) {
        if (ranges[args[0]].least >= range.least && ranges[args[0]].most <= range.most)
          range = ranges[args[0]];
      } else {
        range =
            range_of_function(instruction.op, instruction.type, ranges[args.front()], ranges[args.back()]);
      }
      ranges.push_back(range);
    }
    return ranges.back();
  }

  // Bounds a sum of up to `terms` elements of the first operand.
  IntegerRange range_of_sum(const Node& node, const Dim& terms) const {
    const IntegerRange& one = ranges_[node.inputs[0]];
    const auto count = static_cast<double>(terms.upper());
    return hull({0, count * static_cast<double>(one.least), count * static_cast<double>(one.most)},
                graph_.type(node.outputs[0]).dtype);
  }

  std::optional<IntegerRange> range_of_reduction(const Node& node, const ops::Reduce& reduce) const {
    using enum ops::Reduce::Kind;
    Dim terms = 1;
    for (const int64_t axis : reduce.axes) terms = terms * graph_.type(node.inputs[0]).shape[axis];
    if (reduce.kind == arg_max || reduce.kind == arg_min) return positions_in(terms);
    if (reduce.kind == sum) return range_of_sum(node, terms);
    if ((reduce.kind == max || reduce.kind == min) && terms.lower() > 0) return ranges_[node.inputs[0]];
    return std::nullopt;
  }

  std::optional<IntegerRange> range_of_result(const Node& node) const {
    const Op& op = node.op;
    if (const auto* pointwise = op.as<ops::Pointwise>()) return range_of_program(node, pointwise->program);
    if (const auto* reduce = op.as<ops::Reduce>()) return range_of_reduction(node, *reduce);
    if (const auto* sizes = op.as<ops::DimValues>(); sizes && !sizes->values.empty()) {
      IntegerRange range{INT64_MAX, INT64_MIN};
      for (const Dim& size : sizes->values) range = either(range, {size.lower(), size.upper()});
      return range;
    }
    if (op.as<ops::View>() || op.as<ops::Gather>()) return ranges_[node.inputs[0]];
    if (op.as<ops::Concat>()) {
      IntegerRange range = ranges_[node.inputs[0]];
      for (const ValueId part : node.inputs) range = either(range, ranges_[part]);
      return range;
    }
    if (op.as<ops::Sort>()) return positions_in(graph_.type(node.inputs[0]).shape[1]);
    if (const auto* scan = op.as<ops::Scan>(); scan && !scan->multiplies)
      return range_of_sum(node, graph_.type(node.inputs[0]).shape[scan->axis]);
    return std::nullopt;
  }

  const Graph& graph_;
  std::vector<IntegerRange> ranges_;
};

}  // namespace

std::vector<IntegerRange> integer_ranges(const Graph& graph) { return RangeAnalysis(graph).run(); }

}  // namespace kiln::passes
