#pragma once

#include <vector>

#include "driver/config.h"
#include "ir/graph.h"
#include "precision/io_conversion.h"

// This turns the config's requests for state into the plan's states, which plan/state.h describes.
namespace kiln::driver {

// A state pair holds the positions of an input and an output of the graph.
struct StatePair {
  int input = 0, output = 0;
};

// Returns the pairs in the order of the inputs. Throws `invalid_argument` if a request matches nothing, or if
// a tensor would be in two pairs.
std::vector<StatePair> match_states(const Graph& graph, const std::vector<StateRequest>& requests);

// Where a state that only gets new entries is held in another float type than the model's, this gives the op
// that adds them that type. Otherwise each run would convert the whole state, to round what the next run
// reads rounded anyway.
void round_appended_states(Graph& graph, const std::vector<StatePair>& pairs,
                           const precision::IOChoices& choices);

// Checks the pairs' types in the lowered graph. Where an output only adds entries to its input, it gives both
// encodings the capacity that lets a run write them in place, and marks a cache's update as `in_place`.
void encode_states(Graph& graph, const std::vector<StatePair>& pairs, TuningOptions& options);

// Moves the pairs to the end of the plan's inputs and outputs, which must still be in the graph's order.
void declare_states(const std::vector<StatePair>& pairs, Plan& plan);

}  // namespace kiln::driver
