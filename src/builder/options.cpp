#include "builder/options.h"

#include <algorithm>
#include <set>

#include "builder/plugin_tactic.h"
#include "builder/rearrange.h"
#include "ops/concat.h"
#include "passes/queries.h"

namespace kiln {
namespace {

constexpr Format kFormats[] = {Format::linear, Format::channels_last};

// Only images and volumes have a second format.
Storage storage_in(const TensorType& type, Format format) {
  return {type.rank() == 4 || type.rank() == 5 ? format : Format::linear};
}

// The leading operands that a node rounds to f16, whatever they are stored as.
std::span<const ValueId> rounded_operands(const Node& node) {
  return passes::precision_of(node.op) == Precision::fp16 ? passes::factors_of(node)
                                                          : std::span<const ValueId>();
}

void add_if_new(std::vector<Option>& options, Option option) {
  const auto same = [&](const Option& other) {
    return other.inputs == option.inputs && other.outputs == option.outputs;
  };
  if (std::ranges::none_of(options, same)) options.push_back(std::move(option));
}

class OptionLister {
 public:
  OptionLister(const Graph& graph, const PortStorages& ports, const Backend& backend, Tuner& tuner)
      : graph_(graph), uses_(graph), ports_(ports), backend_(backend), tuner_(tuner) {}

  std::vector<Option> starting_at(int node) {
    if (graph_.nodes[node].op.as<ops::Plugin>()) return plugin_options(node);
    std::vector<Option> options;
    for (const int count : region_lengths(node)) {
      for (Option& option : storage_combinations(node, count)) {
        option.contests = contests_of(option);
        const auto is_solvable = [](const Contest* contest) { return contest->winner() != nullptr; };
        if (std::all_of(option.contests.begin(), option.contests.end(), is_solvable)) {
          options.push_back(std::move(option));
        }
      }
    }
    return options;
  }

 private:
  // No cost model knows a plugin, so all of them are timed at once.
  std::vector<Option> plugin_options(int index) {
    const Node& node = graph_.nodes[index];
    std::vector<Option> options;
    for (const plugin::Combination& combination : allowed_combinations(graph_, node))
      add_if_new(options, plugin_option(index, combination));
    for (Option& option : options) option.contests = contests_of(option);
    std::erase_if(options, [](const Option& option) { return !option.contests[0]->winner(); });
    if (options.empty()) {
      fail(ErrorKind::unsupported, "{}: In each combination, the plugin needs more workspace than the limit.",
           describe(node));
    }
    for (const Option& option : options) {
      while (tuner_.time(option.contests)) continue;
    }
    return options;
  }

  Option plugin_option(int index, const plugin::Combination& combination) const {
    std::vector<ValueId> inputs, outputs;
    extract_problem(graph_, uses_, index, 1, inputs, outputs);
    const std::vector<ValueId> ports = ops::ports_of(graph_.nodes[index]);
    const auto stored = [&](ValueId value) -> StoredValue {
      const auto [dtype, format] = combination[std::ranges::find(ports, value) - ports.begin()];
      return {value, {format, dtype == graph_.type(value).dtype ? std::nullopt : std::optional(dtype)}};
    };
    Option option{index};
    std::ranges::transform(inputs, std::back_inserter(option.inputs), stored);
    std::ranges::transform(outputs, std::back_inserter(option.outputs), stored);
    return option;
  }

  std::set<int> region_lengths(int node) const {
    std::set<int> lengths = {1};
    for (const Tactic& tactic : backend_.tactics) {
      if (tactic.fusable) lengths.insert(std::max(1, tactic.fusable(std::span(graph_.nodes).subspan(node))));
    }
    return lengths;
  }

  // The first input and the outputs take each format, and the other inputs follow one of the two.
  std::vector<Option> storage_combinations(int first, int count) const {
    std::vector<ValueId> inputs, outputs;
    extract_problem(graph_, uses_, first, count, inputs, outputs);
    const Node& node = graph_.nodes[first];
    const std::span<const ValueId> rounded = rounded_operands(node);
    std::vector<Option> options;
    const auto add = [&](Format leading, Format others, Format result, bool narrow) {
      Option option{first, count};
      for (const ValueId value : inputs) {
        Storage storage = storage_in(graph_.type(value), value == inputs.front() ? leading : others);
        if (narrow && graph_.type(value).dtype == DType::f32 && std::ranges::count(rounded, value) > 0)
          storage.dtype = DType::f16;
        option.inputs.push_back({value, storage});
      }
      for (const ValueId value : outputs)
        option.outputs.push_back({value, storage_in(graph_.type(value), result)});
      add_if_new(options, std::move(option));
    };
    for (const Format leading : kFormats) {
      for (const Format result : kFormats) {
        // A reformat can write straight into a concatenation, so mixed formats gain it nothing.
        if (node.op.as<ops::Concat>() && leading != result) continue;
        for (const bool narrow : {false, true}) {
          add(leading, result, result, narrow);
          add(leading, leading, result, narrow);
        }
      }
    }
    if (!node.op.as<ops::View>() && !node.op.as<ops::Concat>()) add_packed_combinations(options);
    return options;
  }

  // The storages beyond the two formats in which a kernel might read or write the value.
  std::vector<Storage> packed_storages(ValueId value) const {
    std::vector<Storage> storages;
    for (const auto* ports : {&ports_.inputs, &ports_.outputs}) {
      for (const StoredPort& port : *ports) {
        const auto& [held, storage] = port.stored;
        if (held == value && storage.packing != Packing::linear && !storage.is_blocked())
          storages.push_back(storage);
      }
    }
    return storages;
  }

  // Varies the first input and the first output of each option.
  void add_packed_combinations(std::vector<Option>& options) const {
    for (const auto side : {&Option::inputs, &Option::outputs}) {
      if ((options[0].*side).empty()) continue;
      const size_t count = options.size();
      for (const Storage storage : packed_storages((options[0].*side)[0].value)) {
        for (size_t i = 0; i < count; ++i) {
          Option option = options[i];
          (option.*side)[0].storage = storage;
          add_if_new(options, std::move(option));
        }
      }
    }
  }

  std::vector<Contest*> contests_of(const Option& option) {
    const Node& node = graph_.nodes[option.first];
    std::vector<Copy> copies;
    if (const auto* view = node.op.as<ops::View>()) {
      copies = copies_of(*view, node, option);
    } else if (const auto* concat = node.op.as<ops::Concat>()) {
      copies = copies_of(*concat, node, option);
    } else {
      return {&tuner_.contest_for(problem_of(graph_, uses_, option))};
    }
    std::vector<Contest*> contests;
    for (const Copy& copy : copies)
      contests.push_back(&tuner_.contest_for(copy_problem(copy.from, copy.to, graph_.symbols)));
    return contests;
  }

  std::vector<Copy> copies_of(const ops::View& view, const Node& node, const Option& option) const {
    const Storage source = option.inputs.empty() ? Storage{} : option.inputs[0].storage;
    const Layout operand = dense_layout(graph_.type(node.inputs[0]), source);
    const Layout result = dense_layout(graph_.type(node.outputs[0]), option.outputs[0].storage);
    const bool forward = !uses_.is_output[node.outputs[0]];
    const std::optional<Layout> shared =
        forward ? result_in_place(view, operand) : operand_in_place(view, operand.shape, result);
    const Format format = forward ? option.outputs[0].storage.format : source.format;
    if (shared && can_lie_as(*shared, format, is_read_by_rows(graph_, uses_, node.outputs[0]))) return {};
    return view_copies(view, operand, result);
  }

  std::vector<Copy> copies_of(const ops::Concat& concat, const Node& node, const Option& option) const {
    const Storage storage = option.outputs[0].storage;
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
  const PortStorages& ports_;
  const Backend& backend_;
  Tuner& tuner_;
};

}  // namespace

PortStorages::PortStorages(const Graph& graph, const BuildOptions& options) {
  const auto storages = [&](const std::vector<Terminal>& terminals, const std::vector<PortForm>& forms) {
    std::vector<StoredPort> ports;
    for (size_t i = 0; i < terminals.size(); ++i) {
      const ValueId value = terminals[i].value;
      const PortForm form = forms.empty() ? PortForm{} : forms[i];
      ports.push_back({{value, storage_with(graph.type(value), form.packing)}, form});
    }
    return ports;
  };
  inputs = storages(graph.inputs, options.inputs);
  outputs = storages(graph.outputs, options.outputs);
}

std::vector<std::vector<Option>> list_options(const Graph& graph, const PortStorages& ports,
                                              const Backend& backend, Tuner& tuner) {
  OptionLister lister(graph, ports, backend, tuner);
  std::vector<std::vector<Option>> options;
  for (int node = 0; node < graph.nodes.size(); ++node) {
    options.push_back(lister.starting_at(node));
    if (options.back().empty()) {
      fail(ErrorKind::unsupported, "{}: No {} tactic takes its types and sizes.", describe(graph.nodes[node]),
           backend.target.architecture);
    }
  }
  return options;
}

Problem problem_of(const Graph& graph, const Uses& uses, const Option& option) {
  std::vector<ValueId> inputs, outputs;
  Problem problem = extract_problem(graph, uses, option.first, option.count, inputs, outputs);
  const auto store = [&](const std::vector<Terminal>& terminals, const std::vector<StoredValue>& stored) {
    for (size_t i = 0; i < stored.size(); ++i) {
      problem.set_layout(terminals[i].value, dense_layout(graph.type(stored[i].value), stored[i].storage));
    }
  };
  store(problem.graph.inputs, option.inputs);
  store(problem.graph.outputs, option.outputs);
  return problem;
}

}  // namespace kiln
