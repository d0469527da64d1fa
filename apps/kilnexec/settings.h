#pragma once

#include <kiln/kiln.hpp>
#include <map>
#include <string>
#include <vector>

namespace kiln::exec {

// Holds the items of "name:value,...". A name may hold one '*'.
template <class Value>
using Named = std::vector<std::pair<std::string, Value>>;

struct ProfileShapes {
  Named<Shape> min, typical, max;
};

struct ModelSettings {
  std::string onnx, deploy, weights, uff;
  Named<Shape> uff_inputs;  // These shapes have no batch axis.
  bool uff_nhwc = false, explicit_batch = false;
  std::vector<std::string> outputs;
  std::map<int, ProfileShapes> profiles;
  int open_profile = 0;  // Shape flags apply to the profile with this index.
  int max_batch = 0;
};

struct BuildSettings {
  enum class Sparsity { disable, enable, force };
  BuildOptions options;  // These are the options that a flag sets directly.
  bool fp16 = false, bf16 = false, int8 = false, fp8 = false, best = false, no_tf32 = false;
  bool strongly_typed = false, ignores_layer_precisions = false, forbids_timing = false;
  std::vector<LayerPrecision> layer_output_types;
  // The lists have no names, and hold one entry for all tensors or one for each.
  std::vector<TensorFormat> input_formats, output_formats;
  std::string calibration;
  Sparsity sparsity = Sparsity::disable;
};

struct RunSettings {
  int device = 0, profile = 0, batch = 0, streams = 1, iterations = 10;
  double warm_up_ms = 200, duration_s = 3, idle_ms = 0;
  bool threads = false;
  StreamOptions stream_options;
  Named<Shape> shapes;
  Named<std::string> input_files;
};

struct AccuracySettings {
  enum class Loss { l0, l1, l2, l_inf, cos };
  Named<std::string> reference_files;
  Loss loss = Loss::l0;
  double absolute_tolerance = 1e-5, relative_tolerance = 1e-5, threshold = 0;
};

struct ReportSettings {
  int runs_per_average = 10;
  std::vector<double> percentiles = {90, 95, 99};
  bool dumps_output = false, dumps_raw = false, dumps_profile = false, dumps_layers = false;
  bool dumps_shapes = false, dumps_weights = false, details_layers = false;
  std::string times_file, output_file, profile_file, layers_file;
};

// Holds the parsed command line.
struct Settings {
  ModelSettings model;
  BuildSettings build;
  RunSettings run;
  AccuracySettings accuracy;
  ReportSettings report;
  std::string engine_to_load, engine_to_save, refit_model;
  std::vector<std::string> plugins;
  bool skips_inference = false, times_loading = false, times_refit = false, verbose = false,
       wants_help = false;
};

}  // namespace kiln::exec
