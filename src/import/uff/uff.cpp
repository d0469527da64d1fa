#include "import/uff/uff.h"

#include <algorithm>
#include <set>

#include "import/refusals.h"
#include "import/uff/operations.h"

namespace kiln::uff {
namespace {

using Nodes = std::vector<const NodeRecord*>;

class Importer {
 public:
  Importer(const Bytes& content, compose::Composer& composer)
      : content_(content), composer_(composer), nodes_(parse_uff(content.text())) {
    for (const NodeRecord& node : nodes_) {
      if (!by_id_.emplace(node.id, &node).second)
        fail(ErrorKind::invalid_model, "Two nodes are named '{}'.", node.id);
    }
  }

  void run(const ImportOptions& options) {
    const Nodes outputs = find_outputs(), order = needed_in_order(outputs);
    refuse_unknown(order);
    add_inputs(order, options);
    for (const NodeRecord* node : order) {
      if (node->operation == "Input") continue;
      with_context(fmt::format("node '{}' ({})", node->id, node->operation),
                   [&] { results_[node] = convert(*node); });
    }
    for (const NodeRecord* node : outputs) {
      composer_.set_layer(std::string(node->id));
      composer_.output(std::string(node->id), results_.at(node).plain());
    }
  }

 private:
  const NodeRecord* source(const NodeRecord& reader, std::string_view id) const {
    if (!by_id_.contains(id) && id.ends_with(":0")) id.remove_suffix(2);
    const auto found = by_id_.find(id);
    if (found == by_id_.end())
      fail(ErrorKind::invalid_model, "Node '{}' reads '{}', which is no node's name.", reader.id, id);
    return found->second;
  }

  Nodes find_outputs() const {
    // The marks are numbered in the model's order, but stored in any.
    std::map<std::pair<size_t, std::string_view>, const NodeRecord*> marks;
    std::set<const NodeRecord*> read;
    for (const NodeRecord& node : nodes_) {
      if (node.operation == "MarkOutput") marks[{node.id.size(), node.id}] = &node;
    }
    Nodes outputs;
    for (const auto& [number, mark] : marks) {
      for (const std::string_view id : mark->inputs) {
        if (read.insert(source(*mark, id)).second) outputs.push_back(source(*mark, id));
      }
    }
    if (!marks.empty()) return outputs;
    for (const NodeRecord& node : nodes_) {
      for (const std::string_view id : node.inputs) read.insert(source(node, id));
    }
    for (const NodeRecord& node : nodes_) {
      if (!read.contains(&node) && !node.inputs.empty()) outputs.push_back(&node);
    }
    return outputs;
  }

  // Depth first, on a stack of its own, since a network may be thousands of nodes deep.
  Nodes needed_in_order(const Nodes& outputs) const {
    Nodes order, pending(outputs.rbegin(), outputs.rend());
    std::set<const NodeRecord*> entered, placed;
    while (!pending.empty()) {
      const NodeRecord* node = pending.back();
      if (!entered.insert(node).second) {
        if (placed.insert(node).second) order.push_back(node);
        pending.pop_back();
        continue;
      }
      for (auto id = node->inputs.rbegin(); id != node->inputs.rend(); ++id) {
        const NodeRecord* input = source(*node, *id);
        if (placed.contains(input)) continue;
        if (entered.contains(input))
          fail(ErrorKind::invalid_model, "Node '{}' depends on itself.", input->id);
        pending.push_back(input);
      }
    }
    return order;
  }

  static void refuse_unknown(const Nodes& order) {
    Refusals refusals;
    for (const NodeRecord* node : order) {
      if (node->operation == "Input" || node->operation == "Const" || find_operation(node->operation))
        continue;
      refusals.add(std::string(node->operation), node->id, "This operation is not implemented.");
    }
    refusals.throw_if_any("docs/uff.md");
  }

  static compose::DeclaredInput declare(const NodeRecord& node, bool wants_channels_first) {
    compose::DeclaredInput input{std::string(node.id),
                                 node.fields.has("dtype") ? node.fields.dtype("dtype") : DType::f32};
    Ints sizes = node.fields.integers("shape");
    if (sizes.empty()) return input;
    if (wants_channels_first && sizes.size() > 3)
      std::rotate(sizes.begin() + 1, sizes.end() - 1, sizes.end());
    input.dims.emplace();
    for (const int64_t size : sizes) input.dims->push_back({size});
    return input;
  }

  void add_inputs(const Nodes& order, const ImportOptions& options) {
    Nodes inputs;
    std::vector<compose::DeclaredInput> declared;
    for (const NodeRecord* node : order) {
      if (node->operation != "Input") continue;
      inputs.push_back(node);
      declared.push_back(with_context(fmt::format("input '{}'", node->id),
                                      [&] { return declare(*node, options.uff_nchw); }));
    }
    const std::vector<Expr> values =
        compose::add_inputs(composer_, declared, options.shapes, compose::FixedDims::overridable);
    for (size_t i = 0; i < inputs.size(); ++i)
      results_[inputs[i]] = {values[i], options.uff_nchw && values[i].rank() > 3};
  }

  Result constant(const NodeRecord& node) const {
    const std::string_view values = node.fields.blob("values");
    const Bytes data = content_.slice(values.data() - content_.text().data(), values.size());
    return composer_.constant(Tensor(node.fields.dtype("dtype"), node.fields.integers("shape"), data),
                              std::string(node.id));
  }

  Result convert(const NodeRecord& node) const {
    if (node.operation == "Const") return constant(node);
    const Operation& operation = *find_operation(node.operation);
    if (operation.input_count < 0 ? node.inputs.empty() : node.inputs.size() != operation.input_count) {
      fail(ErrorKind::unsupported, "With {} inputs, its meaning is not known.", node.inputs.size());
    }
    Call call{node.fields};
    for (const std::string_view id : node.inputs) call.inputs.push_back(results_.at(source(node, id)));
    composer_.set_layer(std::string(node.id));
    // These repeat what the inputs tell.
    for (const char* name : {"T", "indices_dtype", "params_dtype", "_output_shapes"})
      node.fields.ignore(name);
    const Result result = operation.convert(call);
    if (const auto unread = node.fields.unread(); !unread.empty()) {
      fail(ErrorKind::unsupported, "The meaning of its field '{}' is not known.", unread[0]);
    }
    return result;
  }

  const Bytes& content_;
  compose::Composer& composer_;
  std::vector<NodeRecord> nodes_;
  std::map<std::string_view, const NodeRecord*> by_id_;
  std::map<const NodeRecord*, Result> results_;
};

}  // namespace

void import_uff(const Bytes& content, const ImportOptions& options, compose::Composer& composer) {
  Importer(content, composer).run(options);
}

}  // namespace kiln::uff
