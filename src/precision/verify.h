#pragma once

#include "precision/choose.h"

namespace kiln::precision {

struct Comparison {
  std::string layer;  // "conv 'conv1+relu'", or "output 'y'".
  DType stored;
  double error;  // Relative L2; infinite if the engine has an infinity or a NaN that the reference lacks.
};

// Floats are uniform from `least` up to 1. Integers are 0 or 1, which suits most masks and indices.
std::vector<Tensor> random_inputs(const Graph& graph, float least);

Device& device_to_verify_on(const Workshop& workshop);  // Throws if there is only a target.

// Builds the engine with every node's result visible, runs it, and compares each with the reference
// evaluation in FP32, in order. The outputs come last, and are compared with the graph as it was imported.
// Without inputs, it takes calibration samples, or else random numbers.
std::vector<Comparison> compare_layers(const Graph& imported, const Request& request,
                                       const Workshop& workshop, std::vector<Tensor> inputs);

}  // namespace kiln::precision
