// This stage lists the search space of layout assignment. Each node, and each run of nodes that some tactic
// fuses, is posed in combinations of linear and channels-last operands, and a combination is kept if it has a
// candidate. A second pass adds I/O formats and blocked layouts for the few values that may gain from them. A
// plugin is posed in the combinations that it declares.

#include "builder/layout/node_implementations.h"

#include <algorithm>
#include <map>
#include <set>

#include "builder/tactic/plugin_tactic.h"
#include "builder/tactic/rearrange.h"
#include "ir/control.h"
#include "ops/movement/cache_update.h"
#include "ops/movement/concat.h"
#include "passes/analysis/queries.h"

namespace kiln {
namespace {

constexpr Format kFormats[] = {Format::linear, Format::channels_last};

// Only images and volumes have a second format.
Storage storage_in(const TensorType& type, Format format) {
  return {type.rank() == 4 || type.rank() == 5 ? format : Format::linear};
}

// Returns the leading operands that a node rounds to f16, whatever type they are stored in.
std::span<const ValueId> rounded_operands(const Node& node) {
  return passes::precision_of(node.op) == Precision::fp16 ? passes::multiplied_operands(node)
                                                          : std::span<const ValueId>();
}

// Returns the blocked format that suits a kernel's instructions. Its block is the number of channels that one
// thread, or one row of a tensor core operand, consumes at once.
IOFormat wanted_blocks(const Candidate& reader) {
  const bool on_tensor_cores = reader.unit == Unit::tensor_cores;
  if (reader.precision == to_string(Precision::int8))
    return on_tensor_cores ? IOFormat::chw32 : IOFormat::chw4;
  return !on_tensor_cores && reader.precision == to_string(Precision::fp16) ? IOFormat::chw2
                                                                            : IOFormat::linear;
}

class ImplementationLister {
 public:
  ImplementationLister(const Graph& graph, const IOStorages& io_tensors, const Backend& backend, Tuner& tuner)
      : graph_(graph), uses_(graph), io_tensors_(io_tensors), backend_(backend), tuner_(tuner) {}

  std::vector<std::vector<NodeImplementation>> run() && {
    for (int node = 0; node < graph_.nodes.size(); ++node) {
      implementations_.emplace_back();
      if (graph_.nodes[node].op.as<ops::Plugin>()) {
        offer_plugin(node);
        continue;
      }
      for (const int count : region_lengths(node)) {
        for (NodeImplementation& implementation : storage_combinations(node, count))
          offer(std::move(implementation));
      }
      if (implementations_.back().empty()) {
        fail(ErrorKind::unsupported, "{}: No {} tactic takes its types and sizes.",
             describe(graph_.nodes[node]), backend_.target.architecture);
      }
    }
    const std::multimap<ValueId, Storage> extra = extra_storages();
    for (int node = 0; node < graph_.nodes.size(); ++node) {
      for (const auto side : {&NodeImplementation::inputs, &NodeImplementation::outputs})
        offer_extra_storages(node, side, extra);
    }
    return std::move(implementations_);
  }

 private:
  void offer(NodeImplementation implementation) {
    std::vector<NodeImplementation>& implementations = implementations_[implementation.first];
    const auto same = [&](const NodeImplementation& other) {
      return other.count == implementation.count && other.inputs == implementation.inputs &&
             other.outputs == implementation.outputs;
    };
    if (std::ranges::any_of(implementations, same)) return;
    implementation.tasks = tasks_of(implementation);
    if (std::ranges::all_of(implementation.tasks,
                            [](const TuningTask* task) { return task->winner() != nullptr; }))
      implementations.push_back(std::move(implementation));
  }

  // No cost model can estimate a plugin, so all of its implementations are benchmarked right away.
  void offer_plugin(int index) {
    const Node& node = graph_.nodes[index];
    const std::vector<NodeImplementation>& implementations = implementations_[index];
    for (const plugin::Combination& combination : allowed_combinations(graph_, node))
      offer(plugin_implementation(index, combination));
    if (implementations.empty()) {
      fail(ErrorKind::unsupported, "{}: In each combination, the plugin needs more workspace than the limit.",
           describe(node));
    }
    for (const NodeImplementation& implementation : implementations) {
      while (tuner_.time(implementation.tasks)) continue;
    }
  }

  NodeImplementation plugin_implementation(int index, const plugin::Combination& combination) const {
    std::vector<ValueId> inputs, outputs;
    extract_problem(graph_, uses_, index, 1, inputs, outputs);
    const std::vector<ValueId> io_tensors = ops::io_tensors_of(graph_.nodes[index]);
    const auto stored = [&](ValueId value) -> StoredValue {
      const auto [dtype, format] = combination[std::ranges::find(io_tensors, value) - io_tensors.begin()];
      return {value, {format, dtype == graph_.type(value).dtype ? std::nullopt : std::optional(dtype)}};
    };
    NodeImplementation implementation{index};
    std::ranges::transform(inputs, std::back_inserter(implementation.inputs), stored);
    std::ranges::transform(outputs, std::back_inserter(implementation.outputs), stored);
    return implementation;
  }

  std::set<int> region_lengths(int node) const {
    std::set<int> lengths = {1};
    for (const Tactic& tactic : backend_.tactics) {
      if (tactic.fusable) lengths.insert(std::max(1, tactic.fusable(std::span(graph_.nodes).subspan(node))));
    }
    return lengths;
  }

  // The first input and the outputs take each format independently, and the other inputs follow one of the
  // two. Each combination is also offered with the rounded operands stored as f16.
  std::vector<NodeImplementation> storage_combinations(int first, int count) const {
    std::vector<ValueId> inputs, outputs;
    extract_problem(graph_, uses_, first, count, inputs, outputs);
    const Node& node = graph_.nodes[first];
    const std::span<const ValueId> rounded = rounded_operands(node);
    std::vector<NodeImplementation> implementations;
    const auto add = [&](Format leading, Format others, Format result, bool narrow) {
      NodeImplementation implementation{first, count};
      for (const ValueId value : inputs) {
        Storage storage = storage_in(graph_.type(value), value == inputs.front() ? leading : others);
        if (narrow && graph_.type(value).dtype == DType::f32 && std::ranges::count(rounded, value) > 0)
          storage.dtype = DType::f16;
        implementation.inputs.push_back({value, storage});
      }
      for (const ValueId value : outputs)
        implementation.outputs.push_back({value, storage_in(graph_.type(value), result)});
      implementations.push_back(std::move(implementation));
    };
    for (const Format leading : kFormats) {
      for (const Format result : kFormats) {
        // A reformat can write straight into a concatenation, so mixed formats gain it nothing.
        if (node.op.as<ops::Concat>() && leading != result) continue;
        // A state is linear, and so is whatever shares its memory.
        if (ops::updates_in_place(node.op) && (leading != Format::linear || result != leading)) continue;
        for (const bool narrow : {false, true}) {
          add(leading, result, result, narrow);
          add(leading, leading, result, narrow);
        }
      }
    }
    return implementations;
  }

  // Returns the most promising candidate for the unfused node if its tactic takes blocked layouts, or else
  // null.
  const Candidate* best_if_it_takes_blocks(int node) const {
    const TunedCandidate* best = nullptr;
    for (const NodeImplementation& implementation : implementations_[node]) {
      const TunedCandidate* winner = implementation.count == 1 && !implementation.tasks.empty()
                                         ? implementation.tasks[0]->winner()
                                         : nullptr;
      if (winner && (!best || winner->microseconds() < best->microseconds())) best = winner;
    }
    return best && best->tactic && best->tactic->takes_blocks ? &best->candidate : nullptr;
  }

  // Returns the storages, beyond the two plain formats, in which kernels might hold a value: its I/O format,
  // and the blocked format that its only reader prefers. Offering every blocked format everywhere would
  // multiply the build time.
  std::multimap<ValueId, Storage> extra_storages() const {
    std::multimap<ValueId, Storage> storages;
    const auto add = [&](ValueId value, Storage storage) {
      const Shape& shape = graph_.type(value).shape;
      if (storage.packing == IOFormat::linear) return;
      if (!storage.is_blocked() || (channel_axis(storage.packing, shape) == 1 && shape[1].is_constant()))
        storages.emplace(value, storage);
    };
    for (const auto* io_tensors : {&io_tensors_.inputs, &io_tensors_.outputs}) {
      for (const StoredIO& io : *io_tensors) add(io.stored.value, io.stored.storage);
    }
    for (int node = 0; node < graph_.nodes.size(); ++node) {
      const ValueId value = graph_.nodes[node].outputs[0];
      if (!uses_.has_one_reader(value) || !best_if_it_takes_blocks(node)) continue;
      const int reader = uses_.readers[value][0];
      const Candidate* kernel = best_if_it_takes_blocks(reader);
      if (kernel && graph_.nodes[reader].inputs[0] == value) add(value, {.packing = wanted_blocks(*kernel)});
    }
    return storages;
  }

  // Offers each of a node's implementations again, with its first input or first output in an extra storage.
  void offer_extra_storages(int node, std::vector<StoredValue> NodeImplementation::*side,
                            const std::multimap<ValueId, Storage>& extra) {
    const Op& op = graph_.nodes[node].op;
    if (op.traits().aliases || op.as<ops::Plugin>()) return;
    std::vector<NodeImplementation> plain = implementations_[node];
    for (NodeImplementation& implementation : plain) {
      if ((implementation.*side).empty()) continue;
      const auto [first, end] = extra.equal_range((implementation.*side)[0].value);
      for (auto entry = first; entry != end; ++entry) {
        (implementation.*side)[0].storage = entry->second;
        offer(implementation);
      }
    }
  }

  std::vector<TuningTask*> tasks_of(const NodeImplementation& implementation) {
    const Node& node = graph_.nodes[implementation.first];
    if (node.op.traits().effect == Effect::variable) return {};  // Each is one copy at most, in any format.
    std::vector<Copy> copies;
    if (const auto* view = node.op.as<ops::View>()) {
      copies = copies_of(*view, node, implementation);
    } else if (const auto* concat = node.op.as<ops::Concat>()) {
      copies = copies_of(*concat, node, implementation);
    } else {
      return {&tuner_.task_for(problem_of(graph_, uses_, implementation))};
    }
    std::vector<TuningTask*> tasks;
    for (const Copy& copy : copies)
      tasks.push_back(&tuner_.task_for(copy_problem(copy.from, copy.to, graph_.symbols)));
    return tasks;
  }

  std::vector<Copy> copies_of(const ops::View& view, const Node& node,
                              const NodeImplementation& implementation) const {
    const Storage source = implementation.inputs.empty() ? Storage{} : implementation.inputs[0].storage;
    const Layout operand = dense_layout(graph_.type(node.inputs[0]), source);
    const Layout result = dense_layout(graph_.type(node.outputs[0]), implementation.outputs[0].storage);
    const bool forward = !uses_.is_output[node.outputs[0]];
    const std::optional<Layout> shared =
        forward ? result_in_place(view, operand) : operand_in_place(view, operand.shape, result);
    const Format format = forward ? implementation.outputs[0].storage.format : source.format;
    if (shared && can_lie_as(*shared, format, is_read_by_rows(graph_, uses_, node.outputs[0]))) return {};
    return view_copies(view, operand, result);
  }

  std::vector<Copy> copies_of(const ops::Concat& concat, const Node& node,
                              const NodeImplementation& implementation) const {
    const Storage storage = implementation.outputs[0].storage;
    const Layout result = dense_layout(graph_.type(node.outputs[0]), storage);
    std::vector<Shape> shapes;
    for (const ValueId value : node.inputs) shapes.push_back(graph_.type(value).shape);
    const std::vector<Layout> parts = concat_parts(result, concat.axis, shapes);
    std::vector<Copy> copies;
    for (size_t i = 0; i < parts.size(); ++i) {
      const ValueId value = node.inputs[i];
      if (uses_.producer[value] >= 0 && is_writable_in_place(parts[i], result, concat.axis, storage.format))
        continue;
      copies.push_back(
          {dense_layout(graph_.type(value), graph_.constant(value) ? Storage{} : storage), parts[i]});
    }
    return copies;
  }

  const Graph& graph_;
  const Uses uses_;
  const IOStorages& io_tensors_;
  const Backend& backend_;
  Tuner& tuner_;
  std::vector<std::vector<NodeImplementation>> implementations_;
};

}  // namespace

IOStorages::IOStorages(const Graph& graph, const TuningOptions& options) {
  const auto storages = [&](const std::vector<GraphIO>& graph_ios, const std::vector<IOEncoding>& forms) {
    std::vector<StoredIO> io_tensors;
    for (size_t i = 0; i < graph_ios.size(); ++i) {
      const ValueId value = graph_ios[i].value;
      const IOEncoding form = forms.empty() ? IOEncoding{} : forms[i];
      io_tensors.push_back({{value, storage_with(graph.type(value), form.packing)}, form});
    }
    return io_tensors;
  };
  inputs = storages(graph.inputs, options.inputs);
  outputs = storages(graph.outputs, options.outputs);
}

std::vector<std::vector<NodeImplementation>> list_implementations(const Graph& graph,
                                                                  const IOStorages& io_tensors,
                                                                  const Backend& backend, Tuner& tuner) {
  return ImplementationLister(graph, io_tensors, backend, tuner).run();
}

Problem problem_of(const Graph& graph, const Uses& uses, const NodeImplementation& implementation) {
  std::vector<ValueId> inputs, outputs;
  Problem problem = extract_problem(graph, uses, implementation.first, implementation.count, inputs, outputs);
  const auto store = [&](const std::vector<GraphIO>& graph_ios, const std::vector<StoredValue>& stored) {
    for (size_t i = 0; i < stored.size(); ++i) {
      problem.set_layout(graph_ios[i].value, dense_layout(graph.type(stored[i].value), stored[i].storage));
    }
  };
  store(problem.graph.inputs, implementation.inputs);
  store(problem.graph.outputs, implementation.outputs);
  return problem;
}

}  // namespace kiln
