#pragma once

#include "compose/composer.h"
#include "import/import.h"

namespace kiln::uff {

// Adds the nodes that the marked outputs need. Without any mark, the outputs are the nodes that nothing
// reads.
void import_uff(const Bytes& content, const ImportOptions& options, compose::Composer& composer);

std::vector<compose::DeclaredInput> declared_inputs(std::string_view content, const ImportOptions& options);

}  // namespace kiln::uff
