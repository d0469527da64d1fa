#include "ir/read_sizes.h"

namespace kiln {

OutputTypes ReadSizes::infer(InputTypes inputs, Constraints& /*needs*/) const {
  const TensorType vector{DType::i64, {std::ssize(sizes)}};
  KILN_ASSERT(!sizes.empty() && meanings.size() == sizes.size() && inputs.size() == 1 && inputs[0] == vector);
  return {vector};
}

void ReadSizes::evaluate(const Evaluation& evaluation) const {
  const Ints values = evaluation.inputs[0].to_ints();
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] >= sizes[i].lower() && values[i] <= sizes[i].upper()) continue;
    fail(ErrorKind::invalid_argument, "{} is {}, outside its range of {} to {}.", meanings[i], values[i],
         sizes[i].lower(), sizes[i].upper());
  }
  evaluation.outputs[0] = evaluation.inputs[0];
}

std::string ReadSizes::attributes() const { return "sizes=" + to_string(sizes); }

std::vector<ValueId> size_readings(const Graph& graph) {
  std::vector<ValueId> results;
  for (const Node& node : graph.nodes) {
    if (node.op.as<ReadSizes>()) results.push_back(node.outputs[0]);
  }
  return results;
}

}  // namespace kiln
