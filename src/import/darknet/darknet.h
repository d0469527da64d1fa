#pragma once

#include <string_view>

#include "compose/composer.h"
#include "import/import.h"

namespace kiln::darknet {

// Adds the network of a cfg file. Its outputs are what its detection heads read, or else its last layer.
void import_darknet(std::string_view cfg, const ImportOptions& options, compose::Composer& composer);

compose::DeclaredInput declared_input(std::string_view cfg);

}  // namespace kiln::darknet
