// Reads a model's inputs without importing it, since importing needs their shapes settled.

#include <algorithm>
#include <unordered_set>

#include "api/runtime/boundary.h"
#include "core/files.h"
#include "import/lookalikes.h"
#include "import/onnx/proto.h"
#include "import/onnx/tensors.h"

using namespace kiln;
using namespace kiln::api;

namespace {

void report_input(const onnx::ValueInfoProto& input, kiln_input_callback callback, void* user) {
  Ints sizes;
  for (const compose::DeclaredDim& dim : input.dims.value_or(std::vector<compose::DeclaredDim>())) {
    sizes.push_back(std::max<int64_t>(dim.size, -1));
  }
  const kiln_shape shape = to_c(sizes);
  const auto dtype = static_cast<kiln_dtype>(onnx::to_dtype(input.element_type));
  callback(user, std::string(input.name).c_str(), dtype, input.dims ? &shape : nullptr);
}

void report_inputs(std::string_view content, kiln_input_callback callback, void* user) {
  refuse_lookalike(content);
  const onnx::GraphProto graph = onnx::parse_model(content).graph;
  std::unordered_set<std::string_view> weights;  // Old models list these among the inputs.
  for (const onnx::TensorProto& initializer : graph.initializers) weights.insert(initializer.name);
  for (const onnx::ValueInfoProto& input : graph.inputs) {
    if (weights.contains(input.name)) continue;
    with_context(fmt::format("input '{}'", input.name), [&] { report_input(input, callback, user); });
  }
}

}  // namespace

kiln_status kiln_model_list_inputs(const char* path, kiln_input_callback callback, void* user,
                                   kiln_error** error) {
  return guarded(error, [&] {
    required(callback, "callback");
    const Bytes content = map_file(required(path, "path"));
    with_context(path, [&] { report_inputs(content.text(), callback, user); });
  });
}
