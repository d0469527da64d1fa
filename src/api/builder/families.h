#pragma once

#include "builder/build.h"

// What the build option `tactics` means.
namespace kiln::api {

// The families that a list such as "+cudnn,-wgmma" leaves out. Throws if it names an unknown one.
std::vector<std::string> forbidden_families(std::string_view list);

// Gives the backend of the GPU with that ordinal each family that calls a library and is not forbidden. One
// that cannot be had is forbidden, with a warning.
void add_library_families(Backend& backend, int ordinal, BuildOptions& options);

}  // namespace kiln::api
