#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "ir/graph.h"

namespace kiln::passes {

class Rewriter;

// What replaces a node's result, or nothing to keep the node.
using Replacement = std::optional<ValueId>;
using Rule = std::function<Replacement(Rewriter& rewriter, const Node& node)>;

// Offers each node in order to the rules, until a sweep changes nothing. A replacement is ignored unless it
// has the shape of the result, and the type too where that is an output. So a rule may simply try one.
void rewrite(Graph& graph, const std::vector<Rule>& rules);

// Both lists of layers, each name once.
std::vector<std::string> joined_layers(std::vector<std::string> layers, const std::vector<std::string>& more);

// A rule's view of the graph: the nodes before the offered one are already rewritten.
class Rewriter {
 public:
  const Graph& graph() const { return graph_; }
  // Copies, since adding a value moves the others.
  Shape shape(ValueId value) const { return graph_.type(value).shape; }
  DType dtype(ValueId value) const { return graph_.type(value).dtype; }
  std::optional<Tensor> constant(ValueId value) const { return graph_.values[value].constant; }

  // Null for inputs and constants. The pointer lasts as long as the sweep.
  const Node* producer(ValueId value) const;
  template <class T>
  const T* producer_as(ValueId value) const {
    return producer(value) ? producer(value)->op.as<T>() : nullptr;
  }

  // True if the value is no output, and no other node reads it.
  bool only_read_by(const Node& node, ValueId value) const;
  // The nodes on the longest path from an input.
  int depth(ValueId value) const { return states_[value].depth; }

  ValueId add_constant(Tensor tensor);
  // Adds a node before the offered one, or its result if that is known at build time.
  ValueId add(const Op& op, const std::vector<ValueId>& operands, std::vector<std::string> layers = {});
  // The node's result as a constant, if it is known at build time.
  Replacement fold(const Node& node);

 private:
  friend void rewrite(Graph& graph, const std::vector<Rule>& rules);

  struct State {
    int producer = -1, depth = 0;
    int references = 0;  // Operands of live nodes, and outputs.
    bool is_output = false;
    ValueId replacement = -1;
  };

  explicit Rewriter(Graph& graph);
  bool sweep(const std::vector<Rule>& rules);
  bool try_rule(const Rule& rule, const Node& node);
  bool replace(ValueId old_value, ValueId new_value, bool is_fresh);
  void append(Node node);
  void release(std::vector<ValueId> values);
  ValueId current(ValueId value) const;

  Graph& graph_;
  std::deque<Node> nodes_;
  std::vector<State> states_;
};

}  // namespace kiln::passes
