#pragma once

#include <kiln/kiln.h>

#include "api/builder/recipe.h"

// What building and refitting share.
namespace kiln::api {

BuildOptions to_build_options(const kiln_build_options& given);

// Builds the recipe's graph, and gives an engine that holds the recipe with this build's findings and
// choices. `runner` is the backend that runs calibration samples.
kiln_engine* build_with_recipe(const Graph& graph, Recipe recipe, const Backend& target,
                               const Backend& runner);

}  // namespace kiln::api
