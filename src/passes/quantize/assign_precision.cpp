// This pass applies a PrecisionPlan. It sets the precision of each contraction, quantizes what the plan asks
// for, and chooses the storage type of each float value. Kernels convert as they load and store, so a copy is
// inserted only where one value would need two storage types.

#include <utility>

#include <algorithm>

#include "ops/movement/concat.h"
#include "ops/movement/view.h"
#include "ops/plugin.h"
#include "ops/pointwise.h"
#include "passes/analysis/comparisons.h"
#include "passes/analysis/half_safety.h"
#include "passes/analysis/queries.h"
#include "passes/analysis/scalar_match.h"
#include "passes/passes.h"
#include "support/os/paging.h"

namespace kiln::passes {
namespace {

bool is_adjustable(const Graph& graph, ValueId value) {
  const DType dtype = graph.type(value).dtype;
  return compute_type(dtype) == DType::f32 && dtype != DType::f8;
}

// The builder may place the operands and the result of such a node in the same memory.
bool shares_storage(const Graph& graph, const Node& node) {
  return node.op.traits().aliases && is_adjustable(graph, node.outputs[0]);
}

// StorageGroups is a union-find structure over values that must have the same storage type. Each set records
// the type that one of its values demands, if any.
class StorageGroups {
 public:
  std::optional<DType>& demand(ValueId value) { return demands_[root(value)]; }

  // Returns false, and joins nothing, if the two sets demand different types.
  bool join(ValueId a, ValueId b) {
    const std::optional<DType> first = demand(a), second = demand(b);
    if (first && second && first != second) return false;
    const ValueId kept = root(a), other = root(b);
    parents_[other] = kept;
    demands_[kept] = first ? first : second;
    return true;
  }

 private:
  ValueId root(ValueId value) {
    while (parents_.size() <= value) parents_.push_back(static_cast<ValueId>(parents_.size()));
    demands_.resize(parents_.size());
    while (parents_[value] != value) value = parents_[value] = parents_[parents_[value]];
    return value;
  }

  std::vector<ValueId> parents_;
  std::vector<std::optional<DType>> demands_;
};

class StorageAssigner {
 public:
  StorageAssigner(Graph& graph, std::vector<bool> needs_f32, std::map<ValueId, DType> asked)
      : graph_(graph), needs_f32_(std::move(needs_f32)), asked_(std::move(asked)) {}

  void run(DType preferred) {
    demand_io_types();
    for (const Node& node : graph_.nodes) {
      if (shares_storage(graph_, node)) continue;
      for (const ValueId value : node.outputs) {
        if (needs_f32_[value] && !groups_.demand(value)) groups_.demand(value) = DType::f32;
        if (asked_.contains(value) && !groups_.demand(value)) groups_.demand(value) = asked_.at(value);
      }
    }
    for (ValueId value = 0; value < graph_.values.size(); ++value) {
      if (graph_.constant(value) && !groups_.demand(value)) groups_.demand(value) = DType::f32;
    }
    for (Node& node : std::exchange(graph_.nodes, {})) {
      if (shares_storage(graph_, node)) join_operands(node);
      graph_.nodes.push_back(std::move(node));
    }
    narrow_tables(preferred);
    const Uses uses(graph_);
    for (ValueId id = 0; id < graph_.values.size(); ++id) {
      if (!is_adjustable(graph_, id) ||
          (graph_.constant(id) && uses.readers[id].empty() && !uses.is_output[id]))
        continue;
      Value& value = graph_.values[id];
      value.type.dtype = groups_.demand(id).value_or(preferred);
      if (value.constant) value.constant = paged_out(value.constant->converted(value.type.dtype));
    }
  }

 private:
  void demand_io_types() {
    for (const auto* graph_ios : {&graph_.inputs, &graph_.outputs}) {
      for (const GraphIO& graph_io : *graph_ios)
        groups_.demand(graph_io.value) = graph_.type(graph_io.value).dtype;
    }
    // A value that is only rearranged into an output loses nothing by having the output's type from the
    // start.
    const Uses uses(graph_);
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      const std::optional<DType> type = groups_.demand(node->outputs[0]);
      if (!type || !shares_storage(graph_, *node)) continue;
      for (const ValueId value : node->inputs) {
        if (uses.has_one_reader(value) && uses.producer[value] >= 0) groups_.demand(value) = type;
      }
    }
  }

  // A constant that is looked up by index, such as an embedding table, needs no more bits than it came with,
  // or than its result is stored in. Its other readers keep the original.
  void narrow_tables(DType preferred) {
    std::map<std::pair<ValueId, DType>, ValueId> copies;
    for (Node& node : graph_.nodes) {
      const Traits traits = node.op.traits();
      if (!traits.selects || traits.index_operands == 0) continue;
      ValueId& table = node.inputs[0];
      if (!graph_.constant(table) || !is_adjustable(graph_, table)) continue;
      const DType given = graph_.type(table).dtype;
      const DType held = given != DType::f32 ? given : groups_.demand(node.outputs[0]).value_or(preferred);
      if (held == DType::f32 || !is_adjustable(graph_, node.outputs[0])) continue;
      const auto [copy, is_new] = copies.try_emplace({table, held});
      if (is_new) groups_.demand(copy->second = own_constant(table, false)) = held;
      table = copy->second;
    }
  }

  void join_operands(Node& node) {
    const ValueId result = node.outputs[0];
    for (ValueId& operand : node.inputs) {
      if (graph_.constant(operand)) operand = own_constant(operand, needs_f32_[result]);
    }
    if (!groups_.demand(result) && operands_disagree(node)) groups_.demand(result) = DType::f32;
    for (ValueId& operand : node.inputs) {
      if (groups_.join(result, operand)) continue;
      operand = graph_.constant(operand)
                    ? graph_.add_constant(*graph_.constant(operand))
                    : graph_.add_node(ops::Pointwise{Program::identity(DType::f32)}, {operand}, node.layers);
      groups_.join(result, operand);
    }
  }

  // Copies a constant, because it may be narrowed with its group and its other readers must not see that.
  ValueId own_constant(ValueId shared, bool needs_f32) {
    const ValueId copy = graph_.add_constant(*graph_.constant(shared), graph_.values[shared].name);
    if (needs_f32) groups_.demand(copy) = DType::f32;
    return copy;
  }

  bool operands_disagree(const Node& node) {
    std::optional<DType> seen;
    for (const ValueId operand : node.inputs) {
      const std::optional<DType> type = groups_.demand(operand);
      if (type && seen && type != seen) return true;
      if (type) seen = type;
    }
    return false;
  }

  Graph& graph_;
  std::vector<bool> needs_f32_;
  std::map<ValueId, DType> asked_;  // The plan asks for these types for individual nodes.
  StorageGroups groups_;
};

DType storage_type(const PrecisionPlan& plan, Precision precision) {
  if (!plan.narrows_storage) return DType::f32;
  return precision == Precision::fp16 ? DType::f16 : precision == Precision::bf16 ? DType::bf16 : DType::f32;
}

void add_observations(const Graph& graph, const std::set<ValueId>& beyond_half, HalfSafety& safety) {
  for (const Node& node : graph.nodes) {
    for (const ValueId value : node.outputs) {
      if (beyond_half.contains(value)) safety.needs_f32_storage[value] = true;
    }
    for (const ValueId operand : multiplied_operands(node)) {
      if (beyond_half.contains(operand)) safety.needs_f32_operands[node.outputs[0]] = true;
    }
  }
}

// If a 16-bit output must stay wide for a comparison, it is computed in f32 and the caller gets a narrow
// copy.
void narrow_outputs_apart(Graph& graph, const std::vector<bool>& stays_wide) {
  const Uses uses(graph);
  std::map<ValueId, ValueId> copies;
  for (GraphIO& output : graph.outputs) {
    const ValueId value = output.value;
    const DType dtype = graph.type(value).dtype;
    if (!copies.contains(value) && stays_wide[value] && uses.producer[value] >= 0 &&
        compute_type(dtype) != dtype) {
      graph.values[value].type.dtype = DType::f32;
      copies[value] = graph.add_node(ops::Pointwise{Program::identity(DType::f32)}, {value}, {output.name});
      graph.values[copies[value]].type.dtype = dtype;
    }
    if (copies.contains(value)) output.value = copies[value];
  }
}

// A plugin's floats stay in f32 if any of them might not fit in f16, unless the user set its precision.
Op narrowed_plugin(const PrecisionPlan& plan, const Node& node, Precision precision, bool is_named,
                   const HalfSafety& safety) {
  const auto needs_f32 = [&](ValueId value) -> bool { return safety.needs_f32_storage[value]; };
  const bool is_unsafe =
      precision == Precision::fp16 && !is_named && std::ranges::any_of(ops::io_tensors_of(node), needs_f32);
  ops::Plugin op = *node.op.as<ops::Plugin>();
  op.narrow_type = is_unsafe ? DType::f32 : storage_type(plan, precision);
  op.must_narrow = is_named;
  return op;
}

// A 16-bit model rounds its outputs by a cast, which only copies an operand that is stored in that type.
Replacement drop_stored_cast(Rewriter& rewriter, const Node& node) {
  const ScalarMatch match(&node);
  if (match.op != ScalarOp::cast || match.args[0].value < 0) return std::nullopt;
  const DType dtype = program_of(node.op)->code().back().type;
  const bool is_stored =
      rewriter.dtype(match.args[0].value) == dtype && rewriter.dtype(node.outputs[0]) == dtype;
  return is_stored ? Replacement(match.args[0].value) : std::nullopt;
}

}  // namespace

QuantizedValues assign_precision(Graph& graph, const PrecisionPlan& plan) {
  std::vector<bool> stays_wide = ComparedValues(graph).must_stay_wide;
  narrow_outputs_apart(graph, stays_wide);
  stays_wide.resize(graph.values.size());
  // The range analysis runs before quantization, whose scales say nothing about the sizes of the values.
  HalfSafety safety(graph);
  for (ValueId value = 0; value < stays_wide.size(); ++value) {
    if (stays_wide[value]) safety.needs_f32_storage[value] = true;
  }
  add_observations(graph, plan.beyond_half, safety);
  std::map<ValueId, DType> stored;
  for (Node& node : graph.nodes) {
    const ValueId result = node.outputs[0];
    const auto named = plan.nodes.find(result);
    const bool is_named = named != plan.nodes.end() && !is_quantized(named->second);
    Precision precision = is_named ? named->second : plan.floats;
    if (!shares_storage(graph, node) && is_named) stored[result] = storage_type(plan, precision);
    if (node.op.as<ops::Plugin>()) node.op = narrowed_plugin(plan, node, precision, is_named, safety);
    if (multiplied_operands(node).empty() || !is_float(graph.type(node.inputs[0]).dtype)) continue;
    // TF32 has the range of FP32 and the mantissa of FP16, so it keeps the contraction on tensor cores.
    if (precision == Precision::fp16 && safety.needs_f32_operands[result]) precision = Precision::tf32;
    node.op = with_precision(node.op, precision);
  }
  QuantizedValues quantized = quantize(graph, plan, stays_wide);
  std::vector<bool> needs_f32 = safety.needs_f32_storage;
  // Without this, a value could be narrowed because a view of it is a narrow output.
  if (storage_type(plan, plan.floats) == DType::f32) {
    for (ValueId id = 0; id < needs_f32.size(); ++id) needs_f32[id] = needs_f32[id] || !stored.contains(id);
  }
  needs_f32.resize(graph.values.size(), true);  // A float value that `quantize` added is an accumulator.
  StorageAssigner(graph, needs_f32, stored).run(storage_type(plan, plan.floats));
  rewrite(graph, {drop_stored_cast});
  return quantized;
}

}  // namespace kiln::passes
