#include "import/import.h"

#include <filesystem>

#include "core/files.h"
#include "import/lookalikes.h"
#include "import/onnx/onnx.h"

namespace kiln {

ImportedModel import_model(const std::string& path, const ImportOptions& options) {
  const Bytes content = map_file(path);
  const std::filesystem::path folder = std::filesystem::path(path).parent_path();
  return with_context(path,
                      [&] { return import_model(content, folder.empty() ? "." : folder.string(), options); });
}

ImportedModel import_model(const Bytes& content, const std::string& folder, const ImportOptions& options) {
  refuse_lookalike(content.text());
  compose::Composer composer;
  onnx::import_onnx(content, folder, options, composer);
  return {composer.finish(), composer.warnings()};
}

}  // namespace kiln
