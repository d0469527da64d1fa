#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "builder/reporter.h"
#include "precision/findings.h"

// This layer decides the precision of each part of a network, from the caller's wishes and from what it
// measures on sample data.
namespace kiln::precision {

// How a tensor's range is chosen. `least_error` tries the others, and compares the network's outputs.
enum class Method { least_error, entropy, min_max, percentile, mse };
std::string_view to_string(Method method);

// Data for the graph's inputs. It is read several times, and must be the same each time.
struct Samples {
  int64_t count = 0;
  std::function<Tensor(int64_t sample, int input)> read;
};

struct LayerPrecision {
  std::string pattern;  // A layer's name, or a shell pattern.
  Precision precision;
};

struct PortRequest {
  std::string name;            // Empty for all inputs, or all outputs.
  std::optional<DType> dtype;  // Else it keeps the model's.
  PortForm form;               // Without a scale, calibration finds one where it is needed.
};

inline constexpr double kDefaultMaxError = 0.05;

struct Request {
  Precision precision = Precision::fp32;
  bool seeks_fastest = false;          // With int8: quantize only where that saves time.
  std::optional<double> max_error;     // With int8 or fp8: keep layers wide until the error is this small.
  std::vector<LayerPrecision> layers;  // A later one wins.
  Samples samples;
  Method method = Method::least_error;
  std::string cache_to_read, cache_to_write;  // Paths of TensorRT calibration caches.
  std::vector<PortRequest> inputs, outputs;   // A later one wins.
  std::optional<Findings> findings;           // Of an earlier build, in place of calibrating.
};

// Where the work is done.
struct Workshop {
  const Backend& target;
  const Backend& runner;  // Runs samples: the target, or the CPU if the target's device is not here.
  const BuildOptions& options;
  Reporter reporter{options};
  bool may_move = false;  // To a device with fp16: overflows are worth finding even if this one has none.
};

}  // namespace kiln::precision
