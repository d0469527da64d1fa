// This pass removes the readbacks of a graph whose outputs have sizes that do not depend on data, such as a
// detector that selects boxes, suppresses some and pads the rest to a fixed number. It works like XLA's
// dynamic padder: a tensor whose size comes from data gets its largest size, and the real one stays on the
// device.
//   n = read_sizes(count); y = sum(x[0:n])  ->  y = sum(select(iota < count, x, 0))
// What the host would have checked about such sizes becomes run-time checks on the device.

#include <algorithm>

#include "ir/control.h"
#include "ir/read_sizes.h"
#include "ops/check.h"
#include "passes/padding/padded_ops.h"
#include "passes/passes.h"

namespace kiln::passes {
namespace {

// A readback takes about as long as kernels need for this many elements in all.
constexpr int64_t kElementsPerReadback = int64_t{1} << 23;

class Padder {
 public:
  Padder(Graph& graph, const std::vector<bool>& is_read) : graph_(graph), padded_(graph, is_read) {}

  // Throws `unsupported` if the graph must keep its readbacks.
  void run() {
    for (const GraphIO& output : graph_.outputs) require(!padded_.is_ragged(graph_.type(output.value).shape));
    for (Constraint& rule : std::exchange(graph_.constraints.list, {})) {
      (padded_.is_ragged(Shape{rule.left, rule.right}) ? unchecked_ : graph_.constraints.list)
          .push_back(std::move(rule));
    }
    const size_t host_constraints = graph_.constraints.list.size();
    for (Node& node : std::exchange(graph_.nodes, {})) {
      padded_.set_layers(node.layers);
      if (const auto* read = node.op.as<ReadSizes>()) {
        keep_on_device(*read, node.inputs[0]);
      } else if (involves_ragged_sizes(node)) {
        pad(node);
      } else {
        graph_.nodes.push_back(std::move(node));
      }
    }
    require(spare_elements_ >= 0);
    // A new constraint, such as that a gathered axis is not empty, could refuse shapes that ran before.
    for (const Constraint& added : std::span(graph_.constraints.list).subspan(host_constraints)) {
      require(std::ranges::any_of(std::span(graph_.constraints.list).first(host_constraints),
                                  [&](const Constraint& known) {
                                    return known.left == added.left && known.right == added.right &&
                                           known.allows_greater <= added.allows_greater;
                                  }));
    }
  }

 private:
  using enum ScalarOp;

  static void require(bool can_pad) {
    if (!can_pad) fail(ErrorKind::unsupported, "The graph needs its readbacks.");
  }

  bool involves_ragged_sizes(const Node& node) const {
    const auto is_ragged = [&](ValueId value) { return padded_.is_ragged(graph_.type(value).shape); };
    if (std::ranges::any_of(node.inputs, is_ragged) || std::ranges::any_of(node.outputs, is_ragged))
      return true;
    if (!node.op.traits().has_symbols) return false;
    // Only the op knows its attributes, but their text names each symbol.
    const std::string attributes = node.op.attributes();
    return std::ranges::any_of(
        read_names_, [&](const std::string& name) { return attributes.find(name) != std::string::npos; });
  }

  // Nothing may need a checked scalar, so each value that leaves the padded part is made to depend on it.
  ValueId add_check(ValueId scalar, const Dim& least, const Dim& most, std::string subject) {
    const ValueId checked =
        padded_.add(ops::Check{ops::Check::Kind::range, least, most, std::move(subject)}, {scalar});
    PaddedGraph::Formula f(padded_, 1);
    const int holds = f(less_equal, {f.tensor(checked), f.size(most)});
    is_valid_ = f.finish(is_valid_ ? f(bit_and, {f.tensor(*is_valid_), holds}) : holds);
    return checked;
  }

  void keep_on_device(const ReadSizes& read, ValueId values) {
    spare_elements_ += kElementsPerReadback;
    for (int i = 0; i < read.sizes.size(); ++i) {
      const Dim& size = read.sizes[i];
      require(size.symbol_index() >= 0 && size.growth() != Growth::open);
      read_names_.push_back(graph_.symbols[size.symbol_index()].name);
      padded_.bind(size,
                   add_check(padded_.sliced(values, 0, i, 1), size.lower(), size.upper(), read.meanings[i]));
    }
    std::erase_if(unchecked_, [&](const Constraint& rule) {
      if (!padded_.is_bound(rule.left) || !padded_.is_bound(rule.right)) return false;
      PaddedGraph::Formula f(padded_, 1);
      const int difference = f(sub, {f.size(rule.right), f.size(rule.left)});
      add_check(f.finish(rule.allows_greater ? f(max, {difference, f.size(0)}) : difference), 0, 0,
                rule.what.ends_with('.') ? rule.what + " The mismatch" : "The mismatch in " + rule.what);
      return true;
    });
  }

  void pad(const Node& node) {
    std::vector<Padded> operands;
    for (const ValueId value : node.inputs) {
      const auto found = padded_values_.find(value);
      operands.push_back({found == padded_values_.end() ? value : found->second, padded_.shape(value)});
    }
    const ValueId result = node.outputs[0];
    const Shape sizes = padded_.shape(result);
    require(std::ranges::none_of(padded_.padded(sizes), [](const Dim& size) { return size == 0; }));
    const ValueId value = add_padded_op(padded_, node.op, operands, sizes);
    if (padded_.is_ragged(sizes)) {
      if (!node.op.traits().aliases)
        spare_elements_ -= std::min(element_count(padded_.padded(sizes)).upper(), kElementsPerReadback << 10);
      padded_values_[result] = value;
      return;
    }
    PaddedGraph::Formula f(padded_, static_cast<int>(sizes.size()));
    f.finish(f(select, {f.tensor(is_valid_.value()), f.tensor(value), f.filler(0, padded_.dtype(value))}));
    graph_.nodes.back().outputs = {result};
  }

  Graph& graph_;
  PaddedGraph padded_;
  std::map<ValueId, ValueId> padded_values_;
  std::vector<Constraint> unchecked_;
  std::vector<std::string> read_names_;
  std::optional<ValueId> is_valid_;
  int64_t spare_elements_ = 0;
};

}  // namespace

void pad_data_sizes(Graph& graph) {
  std::vector<bool> is_read(graph.symbols.size());
  const Node* last_read = nullptr;
  for (const Node& node : graph.nodes) {
    const auto* read = node.op.as<ReadSizes>();
    if (!read && has_effect(node.op)) return;
    if (!read) continue;
    last_read = &node;
    for (const Dim& size : read->sizes) {
      if (size.symbol_index() >= 0) is_read[size.symbol_index()] = true;
    }
  }
  if (!last_read) return;
  Graph padded = graph;
  try {
    Padder(padded, is_read).run();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::unsupported) throw;
    return;
  }
  // Symbols keep their numbers. One that has a single value needs nothing to bind it.
  for (size_t i = 0; i < is_read.size(); ++i) {
    if (!is_read[i]) continue;
    padded.symbols[i] = {padded.symbols[i].name};
    for (std::vector<Symbol>& profile : padded.profiles) profile[i] = padded.symbols[i];
  }
  padded.rewrites.spend_on(*last_read);
  graph = std::move(padded);
  for (const auto tidy :
       {remove_dead_code, fold_constants, merge_views, merge_common_subexpressions, simplify_checks})
    tidy(graph);
}

}  // namespace kiln::passes
