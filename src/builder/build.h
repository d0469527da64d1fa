#pragma once

#include <optional>
#include <string>

#include "builder/reporter.h"
#include "builder/tactic/tactic.h"
#include "builder/tune/tuning_record.h"
#include "support/fields.h"

namespace kiln {

class DerivedConstants;

// The build options that decide which candidates the tuner may choose.
struct TuningConfig {
  int64_t workspace_limit = int64_t{1} << 30;  // The most scratch memory that one step may use, in bytes.
  // The tuner leaves out these families of tactics. A general one among them is still the last resort.
  std::vector<std::string> forbidden_families;
};

constexpr auto fields_of(Tag<TuningConfig> /*tag*/) {
  return std::tuple(KILN_FIELD("workspace_limit", workspace_limit),
                    KILN_FIELD("forbidden_families", forbidden_families));
}

struct TuningOptions {
  TuningConfig config;
  Reporter reporter;
  std::string cache_folder;  // The timing cache is kept in this folder, unless it is empty.
  std::string timing_file;   // This file's timings take precedence, and the build adds its own to it.
  std::string* timing_content = nullptr;  // If this is set, it is read and updated in place of that file.
  // These have one entry for each input or output of the graph, or none if all are linear.
  std::vector<IOEncoding> inputs, outputs;
  // If this is set, the build replays an earlier build's decisions instead of benchmarking. The backend must
  // then have no device.
  std::optional<TuningRecord> repeats;
  TuningRecord* record = nullptr;  // If this is set, it receives this build's decisions.
  // If this is set, it holds the packed weights of earlier plans of the graph, and receives this plan's.
  DerivedConstants* packed_weights = nullptr;
};

// Chooses a kernel and a layout for each node of a lowered graph, at its typical shapes, and returns a
// complete plan. Candidates are benchmarked on the backend's device. Without a device, the timing cache and
// the cost model decide.
Plan tune_plan(const Graph& graph, const Backend& backend, const TuningOptions& options);

}  // namespace kiln
