#pragma once

#include <kiln/kiln.h>

#include "api/builder/recipe.h"

// What building, refitting and rebuilding share.
namespace kiln::api {

BuildOptions to_build_options(const kiln_build_options& given);

Backend choose_backend(const kiln_build_options& given, const BuildOptions& options);

// Builds the recipe's graph, and puts this build's findings and choices in the recipe. `runner` is the
// backend that runs calibration samples.
Plan follow_recipe(const Graph& graph, Recipe& recipe, const Backend& target, const Backend& runner);

// The same, as an engine that holds the recipe.
kiln_engine* build_with_recipe(const Graph& graph, Recipe recipe, const Backend& target,
                               const Backend& runner);

}  // namespace kiln::api
