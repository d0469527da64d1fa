#include "import/uff/uff.h"

#include <algorithm>

#include "import/refusals.h"
#include "import/uff/node_graph.h"
#include "import/uff/operations.h"

namespace kiln::uff {
namespace {

bool is_input(const NodeRecord* node) { return node->operation == "Input"; }

void refuse_unknown(const Nodes& nodes) {
  Refusals refusals;
  for (const NodeRecord* node : nodes) {
    if (is_input(node) || node->operation == "Const" || find_operation(node->operation)) continue;
    refusals.add(std::string(node->operation), node->id, "This operation is not implemented.");
  }
  refusals.throw_if_any("docs/uff.md");
}

bool takes_nchw(const ImportOptions& options, size_t rank) { return options.uff_nchw && rank > 3; }

compose::DeclaredInput declare_input(const NodeRecord& node, const ImportOptions& options) {
  compose::DeclaredInput input{std::string(node.id),
                               node.fields.has("dtype") ? node.fields.dtype("dtype") : DType::f32};
  Ints sizes = node.fields.integers("shape");
  if (sizes.empty()) return input;
  if (takes_nchw(options, sizes.size())) std::rotate(sizes.begin() + 1, sizes.end() - 1, sizes.end());
  input.dims.emplace();
  for (const int64_t size : sizes) input.dims->push_back({size});
  return input;
}

std::vector<compose::DeclaredInput> declare_inputs(const Nodes& nodes, const ImportOptions& options) {
  std::vector<compose::DeclaredInput> inputs;
  for (const NodeRecord* node : nodes) {
    if (!is_input(node)) continue;
    with_context(fmt::format("input '{}'", node->id),
                 [&] { inputs.push_back(declare_input(*node, options)); });
  }
  return inputs;
}

Tensor constant_of(const NodeRecord& node, const Bytes& content) {
  const std::string_view values = node.fields.blob("values");
  return {node.fields.dtype("dtype"), node.fields.integers("shape"),
          content.slice(values.data() - content.text().data(), values.size())};
}

std::string describe(const NodeRecord& node) {
  return fmt::format("node '{}' ({})", node.id, node.operation);
}

Result convert(const NodeRecord& node, const Call& call, const Bytes& content, compose::Composer& composer) {
  if (node.operation == "Const") return composer.weights(constant_of(node, content), std::string(node.id));
  const Operation& operation = *find_operation(node.operation);
  if (operation.input_count < 0 ? node.inputs.empty() : node.inputs.size() != operation.input_count) {
    fail(ErrorKind::unsupported, "With {} inputs, its meaning is not known.", node.inputs.size());
  }
  // These repeat what the inputs tell.
  for (const char* name : {"T", "indices_dtype", "params_dtype", "_output_shapes"}) node.fields.ignore(name);
  const Result result = operation.convert(call);
  if (const auto unread = node.fields.unread(); !unread.empty()) {
    fail(ErrorKind::unsupported, "The meaning of its field '{}' is not known.", unread[0]);
  }
  return result;
}

struct OpenFile {
  OpenFile(Bytes bytes, ImportOptions given)
      : content(std::move(bytes)), options(std::move(given)), graph(content.text()) {}

  Bytes content;
  ImportOptions options;
  NodeGraph graph;
  Nodes layers;
};

// Tensors come and go in the model's order of axes, and it remembers how each is stored.
struct LayerAdder {
  Result operand(const NodeRecord* source, Expr value) const {
    if (is_input(source)) return {value, takes_nchw(file->options, value.rank())};
    const auto found = stored.find(value.id());
    return found == stored.end() ? value : found->second;
  }

  std::vector<Expr> operator()(size_t layer, const std::vector<Expr>& inputs) {
    const NodeRecord& node = *file->layers[layer];
    if (node.operation == "MarkOutput" && inputs.size() == 1) return inputs;
    refuse_unknown({&node});
    composer.set_layer(std::string(node.id));
    return with_context(describe(node), [&] {
      Call call{node.fields};
      for (size_t i = 0; i < inputs.size(); ++i)
        call.inputs.push_back(operand(file->graph.source(node, node.inputs[i]), inputs[i]));
      const Result result = convert(node, call, file->content, composer);
      const Expr plain = result.plain();
      stored[plain.id()] = result;
      return std::vector{plain};
    });
  }

  std::shared_ptr<const OpenFile> file;
  compose::Composer& composer;
  std::map<ValueId, Result> stored;
};

}  // namespace

OpenModel open_uff(const Bytes& content, const ImportOptions& options) {
  const auto file = std::make_shared<OpenFile>(content, options);
  OpenModel model{"uff"};
  std::map<const NodeRecord*, int> positions;
  for (const NodeRecord* node : file->graph.needed_in_order(file->graph.all())) {
    const int position = positions[node] = static_cast<int>(model.tensors.size());
    if (is_input(node)) {
      model.tensors.push_back(declare_inputs({node}, options)[0]);
      model.inputs.push_back(position);
      continue;
    }
    model.tensors.push_back({std::string(node->id)});
    model.layers.push_back({std::string(node->id), std::string(node->operation), {}, {position}});
    for (const std::string_view id : node->inputs)
      model.layers.back().inputs.push_back(positions.at(file->graph.source(*node, id)));
    file->layers.push_back(node);
  }
  for (const NodeRecord* node : file->graph.find_outputs()) model.outputs.push_back(positions.at(node));
  model.adder_for = [file](compose::Composer& composer) { return LayerAdder{file, composer}; };
  return model;
}

std::vector<compose::DeclaredInput> declared_inputs(std::string_view content, const ImportOptions& options) {
  const NodeGraph graph(content);
  return declare_inputs(graph.needed_in_order(graph.find_outputs(options.outputs)), options);
}

void import_uff(const Bytes& content, const ImportOptions& options, compose::Composer& composer) {
  const NodeGraph graph(content.text());
  const Nodes outputs = graph.find_outputs(options.outputs), nodes = graph.needed_in_order(outputs);
  refuse_unknown(nodes);
  const std::vector<Expr> inputs = compose::add_inputs(composer, declare_inputs(nodes, options),
                                                       options.shapes, compose::FixedDims::overridable);

  std::map<const NodeRecord*, Result> results;
  auto next_input = inputs.begin();
  for (const NodeRecord* node : nodes) {
    composer.set_layer(std::string(node->id));
    results[node] = with_context(describe(*node), [&]() -> Result {
      if (is_input(node)) {
        const Expr input = *next_input++;
        return {input, takes_nchw(options, input.rank())};
      }
      Call call{node->fields};
      for (const std::string_view id : node->inputs)
        call.inputs.push_back(results.at(graph.source(*node, id)));
      return convert(*node, call, content, composer);
    });
  }
  for (const NodeRecord* node : outputs) {
    composer.set_layer(std::string(node->id));
    composer.output(std::string(node->id), results.at(node).plain());
  }
}

}  // namespace kiln::uff
