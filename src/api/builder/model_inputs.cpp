#include <algorithm>
#include <unordered_set>

#include "api/builder/network.h"
#include "api/runtime/boundary.h"
#include "core/files.h"
#include "import/formats.h"
#include "import/lookalikes.h"
#include "import/onnx/proto.h"
#include "import/onnx/tensors.h"

using namespace kiln;
using namespace kiln::api;
using compose::DeclaredDim;
using compose::DeclaredInput;

namespace {

std::vector<DeclaredInput> onnx_inputs(std::string_view content) {
  const onnx::GraphProto graph = onnx::parse_model(content).graph;
  std::unordered_set<std::string_view> weights;  // Old models list these among the inputs.
  for (const onnx::TensorProto& initializer : graph.initializers) weights.insert(initializer.name);
  std::vector<DeclaredInput> inputs;
  for (const onnx::ValueInfoProto& input : graph.inputs) {
    if (weights.contains(input.name)) continue;
    const DType dtype = with_context(fmt::format("input '{}'", input.name), [&] {
      if (input.element_type == 0) fail(ErrorKind::unsupported, "Only tensors can be inputs.");
      return onnx::to_dtype(input.element_type);
    });
    inputs.push_back({std::string(input.name), dtype, input.dims});
  }
  return inputs;
}

std::vector<DeclaredInput> graph_inputs(const Graph& graph) {
  std::vector<DeclaredInput> inputs;
  for (const Terminal& input : graph.inputs) {
    const TensorType& type = graph.type(input.value);
    std::vector<DeclaredDim> dims;
    for (const Dim& dim : type.shape) dims.push_back({dim.is_constant() ? dim.constant() : -1});
    inputs.push_back({input.name, type.dtype, dims});
  }
  return inputs;
}

// An ONNX model may leave dims open that importing needs settled. The other formats give their sizes.
std::vector<DeclaredInput> model_inputs(const std::string& path, const ImportOptions& options) {
  const Bytes content = map_file(path);
  const ModelFormat format = with_context(path, [&] {
    refuse_lookalike(content.text());
    return detect_format(content.text(), path);
  });
  if (format != ModelFormat::onnx) return graph_inputs(import_model(path, options).graph);
  return with_context(path, [&] { return onnx_inputs(content.text()); });
}

}  // namespace

kiln_status kiln_model_list_inputs(const char* path, const kiln_import_options* options,
                                   kiln_input_callback callback, void* user, kiln_error** error) {
  return guarded(error, [&] {
    required(callback, "callback");
    for (const DeclaredInput& input :
         model_inputs(required(path, "path"), to_import_options(read_options(options)))) {
      Ints sizes;
      for (const DeclaredDim& dim : input.dims.value_or(std::vector<DeclaredDim>())) {
        sizes.push_back(std::max<int64_t>(dim.size, -1));
      }
      const kiln_shape shape = to_c(sizes);
      callback(user, input.name.c_str(), static_cast<kiln_dtype>(input.dtype), input.dims ? &shape : nullptr);
    }
  });
}
