#pragma once

#include "frontend/graph_builder.h"
#include "import/darknet/cfg.h"

namespace kiln::darknet {

struct Candidates {
  frontend::Expr boxes;   // [N, count, 4]: left, top, right and bottom, as fractions of the network's input.
  frontend::Expr scores;  // [N, classes, count]
};

// Decodes `x` as a [yolo] or [region] section does.
Candidates decode_head(const Section& section, frontend::Expr x, frontend::Expr network_input);

// Returns the OverlapMeasure::distance_power that the cfg asks for. As in Darknet, the last head decides.
float distance_power_of(const Cfg& cfg);

}  // namespace kiln::darknet
