#pragma once

#include <random>

#include "ops/contraction/dequantize.h"
#include "tactics/harness.h"

namespace kiln::test {

// Adds a Dequantize of a random matrix, and returns its result.
inline ValueId random_weights(Case& test, const WeightFormat& format, int rank) {
  // Leaving out each code that ends in 0x7F avoids FP8's NaN.
  const Tensor packed = pack_weights(format, [&](int64_t column, const WeightColumn& to) {
    std::mt19937 random(column);
    const auto code = [&] { return (random() % 127 + random() % 2 * 128) % (1 << format.bits()); };
    for (uint8_t& value : to.codes) value = code();
    for (float& scale : to.scales)
      scale = (static_cast<float>(random() % 64) - 20.5f) / static_cast<float>(256 << format.bits());
    if (format.zero_point != WeightFormat::kPerBlock) return;
    for (uint8_t& zero_point : to.zero_points) zero_point = code();
  });
  return test.node(ops::Dequantize{format, rank}, {test.graph.add_constant(packed)}).result();
}

}  // namespace kiln::test
