#pragma once

#include "settings.h"

namespace kiln::exec {

const std::string& model_path(const ModelSettings& model);

// With the shapes of every input settled.
ImportOptions import_options(const Settings& settings);

// For an input that holds sizes, trtexec's "shape" is its values. Nothing for any other input.
std::optional<Array> as_shape_values(DType dtype, const Shape& declared, const Shape& given);

}  // namespace kiln::exec
