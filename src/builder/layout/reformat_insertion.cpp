// Reformat insertion walks the assigned implementations in order, and gives each result a slot in the storage
// that its implementation writes. A reader that wants another storage gets a reformat from that slot, which
// later readers reuse. A change from one blocked layout to another passes through the linear one.

#include "builder/layout/reformat_insertion.h"

#include "builder/tactic/rearrange.h"
#include "ir/control.h"
#include "ops/movement/cache_update.h"
#include "ops/movement/concat.h"
#include "plan/growth.h"
#include "plan/state.h"

namespace kiln {
namespace {

class ReformatInserter {
 public:
  ReformatInserter(const Graph& graph, PlanBuilder& plan_builder)
      : graph_(graph), uses_(graph), plan_builder_(plan_builder) {}

  SlotGraph run(const IOStorages& io_tensors, const LayoutAssignment& assignment) && {
    for (size_t i = 0; i < io_tensors.inputs.size(); ++i) {
      const auto& [stored, form] = io_tensors.inputs[i];
      slot_graph_.inputs.push_back(open_io(graph_.inputs[i], form, Buffer::Kind::input, write(stored)));
      if (form.capacity > 0) open_appended_state(stored, form);
    }
    add_variables();
    for (const NodeImplementation* implementation : assignment.implementations) add(*implementation);
    for (size_t i = 0; i < io_tensors.outputs.size(); ++i)
      add_output(graph_.outputs[i], io_tensors.outputs[i]);
    return std::move(slot_graph_);
  }

 private:
  IOTensor open_io(const GraphIO& graph_io, IOEncoding form, Buffer::Kind kind, int slot) {
    const TensorType& type = graph_.type(graph_io.value);
    const Layout padded = dense_layout(type.dtype, stored_shape(form, type.shape), Format::linear);
    slot_graph_.slots[slot].buffer = plan_builder_.add_buffer(kind, padded);
    return {graph_io.name, type.dtype, type.shape, slot_graph_.slots[slot].buffer, form};
  }

  // The input of a state that is updated in place lies at the start of its output's buffer. Bufferization
  // then finds a concatenation's first operand already where it belongs, and emits no copy for it.
  void open_appended_state(StoredValue input, IOEncoding form) {
    const TensorType& type = graph_.type(input.value);
    const Layout room = dense_layout(type.dtype, stored_shape(form, type.shape), Format::linear);
    Slot& slot = slot_graph_.slots[slots_.at(input)];
    slot.layout.strides = room.strides;
    slot.buffer = plan_builder_.add_buffer(Buffer::Kind::output, room);
    appended_[graph_.nodes[uses_.readers[input.value].at(0)].outputs[0]] = slots_.at(input);
  }

  // The output is a view of the result. A cache's update already lies there, and a concatenation is written
  // in place if its readers accept the strides.
  void add_appended_state(const GraphIO& output, const StoredIO& io) {
    const Slot input = slot_graph_.slots[appended_.at(output.value)];
    const int kept = reformat(read(io.stored), io.stored);
    Slot& slot = slot_graph_.slots[kept];
    slot.layout.strides = input.layout.strides;
    slot.buffer = input.buffer;
    slot_graph_.outputs.push_back({output.name, slot.layout.dtype, slot.layout.shape, slot.buffer, io.form});
  }

  void add_output(const GraphIO& output, const StoredIO& io) {
    if (io.form.capacity > 0) return add_appended_state(output, io);
    int slot = read(io.stored);
    // An output has a buffer of its own, even if it is also an input, a constant or another output.
    if (slot_graph_.slots[slot].buffer >= 0) slot = reformat(slot, io.stored);
    slot_graph_.outputs.push_back(open_io(output, io.form, Buffer::Kind::output, slot));
  }

  // Returns the part of its variable that a Store or a Load accesses.
  Layout variable_part(const Node& node) const {
    const TensorType& type = graph_.type(node.outputs[0]);
    Layout layout = dense_layout(compute_type(type.dtype), type.shape, Format::linear);
    if (const auto* store = node.op.as<Store>()) layout.offset = store->offset;
    return layout;
  }

  static int variable_of(const Op& op) {
    return op.as<Store>() ? op.as<Store>()->variable : op.as<Load>() ? op.as<Load>()->variable : -1;
  }

  void add_variables() {
    std::map<int, Dim> sizes;
    for (const Node& node : graph_.nodes) {
      const int variable = variable_of(node.op);
      if (variable < 0) continue;
      const Dim bytes = extent_bytes(variable_part(node));
      sizes[variable] = max(sizes[variable], should_grow(bytes) ? bytes : Dim(bytes.upper()));
    }
    for (const auto& [variable, bytes] : sizes)
      variables_[variable] = plan_builder_.add_buffer(Buffer::Kind::arena, {DType::u8, {bytes}, {1}});
  }

  void add_variable_access(const Node& node, const NodeImplementation& implementation) {
    const int part = static_cast<int>(slot_graph_.slots.size());
    slot_graph_.slots.push_back(
        {.layout = variable_part(node), .buffer = variables_.at(variable_of(node.op))});
    Action action{.kind = Action::Kind::copy, .inputs = {part}, .outputs = {part}, .layers = node.layers};
    if (const auto* store = node.op.as<Store>()) {
      if (store->ends_block) action.kind = Action::Kind::view;
      action.inputs = {read_only_operand(node, implementation)};
    } else {
      if (node.op.as<Load>()->is_view) action.kind = Action::Kind::view;
      action.outputs = {write(implementation.outputs[0])};
    }
    slot_graph_.actions.push_back(std::move(action));
  }

  int read_only_operand(const Node& node, const NodeImplementation& implementation) {
    return read(implementation.inputs.empty() ? StoredValue{node.inputs[0]} : implementation.inputs[0]);
  }

  void add(const NodeImplementation& implementation) {
    const Node& node = graph_.nodes[implementation.first];
    if (variable_of(node.op) >= 0) return add_variable_access(node, implementation);
    // A reformat inside a block may never run, so later readers make their own.
    if (node.op.as<BeginBlock>()) slots_before_blocks_.push_back(slots_);
    if (node.op.as<EndBlock>()) {
      slots_ = std::move(slots_before_blocks_.back());
      slots_before_blocks_.pop_back();
    }
    Action action{.layers = node.layers};
    if (const auto* view = node.op.as<ops::View>()) {
      action.kind = Action::Kind::view;
      action.view = *view;
      action.inputs = {read_only_operand(node, implementation)};
    } else if (const auto* concat = node.op.as<ops::Concat>()) {
      action.kind = Action::Kind::concat;
      action.axis = concat->axis;
      for (const ValueId value : node.inputs) {
        action.inputs.push_back(
            read({value, graph_.constant(value) ? Storage{} : implementation.outputs[0].storage}));
      }
    } else {
      action.problem = problem_of(graph_, uses_, implementation);
      action.winner = implementation.tasks[0]->winner();
      for (const StoredValue& input : implementation.inputs) action.inputs.push_back(read(input));
    }
    for (const StoredValue& output : implementation.outputs) action.outputs.push_back(write(output));
    if (ops::updates_in_place(node.op))
      slot_graph_.slots[action.outputs[0]] = slot_graph_.slots[action.inputs[0]];
    if (action.kind == Action::Kind::view)
      slot_graph_.slots[action.outputs[0]].is_read_by_rows = is_read_by_rows(graph_, uses_, node.outputs[0]);
    slot_graph_.actions.push_back(std::move(action));
  }

  int new_slot(StoredValue stored) {
    slot_graph_.slots.push_back({dense_layout(graph_.type(stored.value), stored.storage), stored.storage});
    return static_cast<int>(slot_graph_.slots.size()) - 1;
  }

  int write(StoredValue stored) { return written_[stored.value] = slots_[stored] = new_slot(stored); }

  int read(StoredValue stored) {
    if (const auto found = slots_.find(stored); found != slots_.end()) return found->second;
    if (const Tensor* constant = graph_.constant(stored.value);
        constant && !written_.contains(stored.value)) {
      const int slot = write({stored.value, {}});
      slot_graph_.slots[slot].buffer = plan_builder_.add_constant(*constant).buffer;
      return read(stored);
    }
    return slots_[stored] = reformat(written_.at(stored.value), stored);
  }

  int reformat(int source, StoredValue stored) {
    const bool from_blocks = slot_graph_.slots[source].storage.is_blocked(),
               to_blocks = stored.storage.is_blocked();
    if (from_blocks && to_blocks) source = read({stored.value, {}});
    const int slot = new_slot(stored);
    slot_graph_.actions.push_back(
        {.kind = from_blocks || to_blocks ? Action::Kind::reblock : Action::Kind::view,
         .inputs = {source},
         .outputs = {slot},
         .shape = graph_.type(stored.value).shape});
    return slot;
  }

  const Graph& graph_;
  const Uses uses_;
  PlanBuilder& plan_builder_;
  SlotGraph slot_graph_;
  std::map<StoredValue, int> slots_;
  std::vector<std::map<StoredValue, int>> slots_before_blocks_;
  std::map<ValueId, int> written_;
  std::map<ValueId, int> appended_;  // This maps the output of each appended state to its input's slot.
  std::map<int, int> variables_;     // This maps each variable to its buffer.
};

}  // namespace

SlotGraph insert_reformats(const Graph& graph, const IOStorages& io_tensors,
                           const LayoutAssignment& assignment, PlanBuilder& plan_builder) {
  return ReformatInserter(graph, plan_builder).run(io_tensors, assignment);
}

}  // namespace kiln
