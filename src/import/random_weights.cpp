#include "import/random_weights.h"

#include <cmath>

namespace kiln {

compose::Expr RandomWeights::next(compose::Composer& composer, const Ints& shape, WeightRole role) {
  composer.warn("The weights are random, so the engine is good for timing only.");
  Tensor tensor(DType::f32, shape);
  float spread = 0.1f;
  if (role == WeightRole::kernel && tensor.size() > 0) {
    spread = std::sqrt(3.0f * static_cast<float>(shape.at(0)) / static_cast<float>(tensor.size()));
  }
  const float centre = role == WeightRole::factor ? 1 : 0;
  for (float& value : tensor.mutable_values<float>()) {
    state_ = state_ * 6364136223846793005 + 1442695040888963407;  // Knuth's generator.
    value = centre + spread * (static_cast<float>(state_ >> 40) * 0x1p-23f - 1);
  }
  return composer.weights(std::move(tensor));
}

void fail_without_weights(std::string_view extension) {
  fail(ErrorKind::invalid_argument,
       "This file holds no weights. Pass --weights with its {} file, or --random-weights to build it for "
       "timing.",
       extension);
}

}  // namespace kiln
