#pragma once

#include "import/formats.h"
#include "import/import.h"

// For importers that build on a whole model. Errors start with the path.
namespace kiln {

ModelFormat format_of_file(const std::string& path, const ImportOptions& options);

// Like import_model, except that a Darknet model's outputs are the boxes and the scores of its heads.
ImportedModel import_with_decoded_heads(const std::string& path, const ImportOptions& options);

}  // namespace kiln
