#pragma once

#include <kiln/kiln.hpp>
#include <string_view>

namespace kiln::cli {

bool looks_like_image(std::string_view file);

// Decodes an image as a batch of one, in the input's layout (channels first or last) and with its channels
// (grey, RGB or RGBA), stretched to its size where that is fixed. Floats are 0 to 1, and integers 0 to 255.
Array image_as_input(std::string_view file, const DeclaredInput& input);

}  // namespace kiln::cli
