#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "builder/choices.h"
#include "builder/tactic.h"

namespace kiln {

enum class Severity { warning, info, verbose };

struct BuildOptions {
  Precision precision = Precision::fp32;
  int64_t workspace_limit = int64_t{1} << 30;  // The most scratch memory that one step may use, in bytes.
  std::string cache_folder;                    // For timings; empty keeps none.
  // Families of tactics. A general one among them is still the last resort.
  std::vector<std::string> forbidden_families;
  // For an engine with several profiles: the graph's symbols, with their ranges in each.
  std::vector<std::vector<Symbol>> profiles;
  std::vector<PortForm> inputs, outputs;  // For each of the graph's; or empty, if all are plain.
  // Both are called on the thread that builds.
  std::function<void(Severity severity, std::string_view message)> log;
  // Returning false cancels the build.
  std::function<bool(std::string_view phase, int64_t done, int64_t total)> progress;
  std::string timing_file;         // Timings that are read first, and to which this build's are added.
  std::optional<Choices> repeats;  // Of an earlier build. The backend must then have no device.
  Choices* record = nullptr;       // Receives this build's.
};

// Optimizes the graph, tunes it on the backend's device (or by the timing cache and the cost model, without
// one) and returns a complete plan.
Plan build_plan(Graph graph, const Backend& backend, const BuildOptions& options);

// The same for a graph that is lowered already. The options' precision is only recorded.
Plan tune_plan(const Graph& graph, const Backend& backend, const BuildOptions& options);

}  // namespace kiln
