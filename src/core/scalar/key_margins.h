#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>

namespace kiln {

// Returns the margins of a query whose keys have these biases, as ops::KeyMargins defines them. The reference
// and the CPU share this.
inline std::array<int32_t, 3> key_margins(std::span<const float> biases, float gap, bool only_adds) {
  constexpr float kHidden = -std::numeric_limits<float>::infinity();
  float largest = kHidden;
  for (const float bias : biases) largest = std::max(largest, bias);
  const auto is_visible = [&](float bias) { return bias != kHidden && !(bias < largest - gap); };
  const auto first = std::find_if(biases.begin(), biases.end(), is_visible);
  const auto last = std::find_if(biases.rbegin(), biases.rend(), is_visible);
  const auto adjusted =
      std::find_if(first, biases.end(), [&](float bias) { return !only_adds || bias != 0; });
  return {static_cast<int32_t>(first - biases.begin()), static_cast<int32_t>(last - biases.rbegin()),
          static_cast<int32_t>(biases.end() - adjusted)};
}

}  // namespace kiln
