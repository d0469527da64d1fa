#pragma once

#include <vector>

#include "builder/options.h"

namespace kiln {

// A choice of options that covers every node once.
struct Route {
  std::vector<const Option*> options;
  std::vector<Contest*> contests;  // Those of the options, and of the reformats between them.
};

// The route that takes the least time, reformats counted. The time of a contest that is not settled is its
// estimate times `untimed_factor`.
Route choose_route(const Graph& graph, const std::vector<std::vector<Option>>& options, Tuner& tuner,
                   double untimed_factor);

// True if a value in one storage may be read as if it were in the other, as with a 1x1 image.
bool serves_as(const TensorType& type, Storage held, Storage wanted);

}  // namespace kiln
