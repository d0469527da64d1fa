#pragma once

#include "core/packed_weights.h"
#include "precision/calibration_result.h"
#include "precision/dataset.h"

namespace kiln::precision {

// Rounds the constant matrix of each MatMul to packed blocks along K, except in layers that the config names:
//   matmul(x, w)  ->  matmul(x, dequantize(packed w))
// Where the code has 4 bits, a network's last product takes 8.
// With samples, the rounding is error-aware. A matrix that is among the `earlier` ones takes their rounding
// instead. Returns the matrices that were rounded in either of those ways.
std::vector<CalibratedMatrix> quantize_weights(Graph& graph, WeightCode code, const PrecisionConfig& config,
                                               const std::optional<Dataset>& samples,
                                               std::span<const CalibratedMatrix> earlier,
                                               const BuildContext& build);

}  // namespace kiln::precision
