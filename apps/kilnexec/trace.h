#pragma once

#include <span>

#include "settings.h"

namespace kiln::exec {

// In milliseconds since the warm-up began.
struct Span {
  double start = 0, end = 0;

  double length() const { return end - start; }
};

// One run of one batch.
struct Query {
  Span enqueue, upload, compute, download;

  double latency() const { return upload.length() + compute.length() + download.length(); }
};

struct Trace {
  int64_t warm_ups = 0;
  std::vector<Query> queries;  // Those that were timed, in the order of their starts. There is at least one.
};

// Runs the contexts, whose inputs are written, for as long as the settings say.
Trace measure(std::span<Context> contexts, const RunSettings& run);

// `items` is how many a query counts for in the throughput.
void print_summary(const Trace& trace, const Settings& settings, int items);

}  // namespace kiln::exec
