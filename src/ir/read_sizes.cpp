#include "ir/read_sizes.h"

namespace kiln {

OutputTypes ReadSizes::infer(InputTypes inputs, Constraints& /*needs*/) const {
  const TensorType vector{DType::i64, {std::ssize(sizes)}};
  KILN_ASSERT(!sizes.empty() && meanings.size() == sizes.size() && inputs.size() == 1 && inputs[0] == vector);
  return {vector};
}

std::string ReadSizes::attributes() const { return "sizes=" + to_string(sizes); }

}  // namespace kiln
