#include "precision/groups.h"

#include <algorithm>
#include <numeric>

#include "ops/view.h"
#include "passes/queries.h"

namespace kiln::precision {
namespace {

class Partition {
 public:
  explicit Partition(size_t size) : parents_(size) { std::iota(parents_.begin(), parents_.end(), 0); }

  int root(int member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }
  void join(int a, int b) { parents_[root(a)] = root(b); }

 private:
  std::vector<int> parents_;
};

class GroupFinder {
 public:
  GroupFinder(const Graph& graph, const std::set<ValueId>& products, const PrecisionPlan& plan)
      : graph_(graph),
        uses_(graph),
        products_(products),
        plan_(plan),
        groups_(graph.values.size()),
        families_(graph.values.size()) {}

  std::vector<Group> run() {
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) visit(*node);
    std::map<int, Group> by_root;
    for (const ValueId member : members_) add_to(by_root[groups_.root(member)], member);
    std::vector<Group> groups;
    for (auto& [root, group] : by_root) {
      group.axis = shared_axis(group);
      group.family = families_.root(root);
      groups.push_back(std::move(group));
    }
    return groups;
  }

 private:
  bool is_free(ValueId value) const { return !graph_.constant(value) && !plan_.grids.contains(value); }

  void visit(const Node& node) {
    const ValueId result = node.outputs[0];
    if (products_.contains(result)) {
      if (is_free(node.inputs[0])) members_.insert(node.inputs[0]);
      for (const ValueId operand : std::span(node.inputs).subspan(passes::kFactorCount)) {
        if (graph_.type(operand).shape != graph_.type(result).shape) continue;
        if (products_.contains(operand) && is_free(operand) && !uses_.is_output[operand])
          members_.insert(operand);
        families_.join(operand, result);
      }
    } else if (members_.contains(result) && passes::can_carry_codes(node.op) &&
               std::ranges::all_of(node.inputs, [&](ValueId value) { return is_free(value); })) {
      for (const ValueId operand : node.inputs) {
        members_.insert(operand);
        groups_.join(operand, result);
        families_.join(operand, result);
      }
    }
  }

  void add_to(Group& group, ValueId member) const {
    group.members.push_back(member);
    bool is_read = false;
    for (const int reader : uses_.readers[member]) {
      const Node& node = graph_.nodes[reader];
      is_read |= passes::program_of(node.op) != nullptr;
      if (products_.contains(node.outputs[0]) && node.inputs[0] == member) group.products.push_back(&node);
    }
    if (is_read) group.read.push_back(member);
  }

  int shared_axis(const Group& group) const {
    // Without products, the group is one residual.
    const std::vector<const Node*> products =
        group.products.empty() ? std::vector{&graph_.nodes[uses_.producer[group.members[0]]]}
                               : group.products;
    const int axis = passes::channel_axis(graph_, *products[0]);
    const auto agrees = [&](const Node* product) { return passes::channel_axis(graph_, *product) == axis; };
    const auto keeps_channels = [&](ValueId member) {
      const Node* producer = uses_.producer[member] < 0 ? nullptr : &graph_.nodes[uses_.producer[member]];
      if (!producer || !passes::can_carry_codes(producer->op)) return true;
      return axis == 1 && !producer->op.as<ops::View>() &&
             graph_.type(producer->inputs[0]).shape[1] == graph_.type(member).shape[1];
    };
    const bool is_shared =
        std::ranges::all_of(products, agrees) && std::ranges::all_of(group.members, keeps_channels);
    return is_shared && graph_.type(group.members[0]).shape[axis].is_constant() ? axis : -1;
  }

  const Graph& graph_;
  const Uses uses_;
  const std::set<ValueId>& products_;
  const PrecisionPlan& plan_;
  std::set<ValueId> members_;
  Partition groups_, families_;
};

}  // namespace

std::vector<Group> find_groups(const Graph& graph, const std::set<ValueId>& products,
                               const PrecisionPlan& plan) {
  return GroupFinder(graph, products, plan).run();
}

}  // namespace kiln::precision
