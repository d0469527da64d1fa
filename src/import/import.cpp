#include "import/import.h"

#include <filesystem>

#include "core/files.h"
#include "import/caffe/caffe.h"
#include "import/darknet/darknet.h"
#include "import/formats.h"
#include "import/lookalikes.h"
#include "import/onnx/onnx.h"
#include "import/uff/uff.h"

namespace kiln {
namespace {

void check_options(ModelFormat format, const ImportOptions& options) {
  const bool has_weights = !options.weights.empty();
  if (has_weights && options.random_weights) {
    fail(ErrorKind::invalid_argument, "Pass either --weights or --random-weights, not both.");
  }
  if ((has_weights || options.random_weights) && format != ModelFormat::caffe &&
      format != ModelFormat::darknet) {
    fail(ErrorKind::invalid_argument, "Only a Caffe prototxt or a Darknet cfg takes {}, and this is neither.",
         has_weights ? "--weights" : "--random-weights");
  }
  if (options.uff_nchw && format != ModelFormat::uff) {
    fail(ErrorKind::invalid_argument, "Only a UFF model takes --uff-nchw, and this is not one.");
  }
}

ImportedModel import_content(const Bytes& content, const std::string& path, const std::string& folder,
                             const ImportOptions& options) {
  refuse_lookalike(content.text());
  const ModelFormat format = detect_format(content.text(), path);
  check_options(format, options);
  compose::Composer composer;
  switch (format) {
    case ModelFormat::onnx: onnx::import_onnx(content, folder, options, composer); break;
    case ModelFormat::caffe: caffe::import_caffe(content.text(), options, composer); break;
    case ModelFormat::darknet: darknet::import_darknet(content.text(), options, composer); break;
    case ModelFormat::uff: uff::import_uff(content, options, composer); break;
  }
  return {composer.finish(), composer.warnings()};
}

}  // namespace

ImportedModel import_model(const std::string& path, const ImportOptions& options) {
  const Bytes content = map_file(path);
  const std::filesystem::path folder = std::filesystem::path(path).parent_path();
  return with_context(
      path, [&] { return import_content(content, path, folder.empty() ? "." : folder.string(), options); });
}

ImportedModel import_model(const Bytes& content, const std::string& folder, const ImportOptions& options) {
  return import_content(content, "", folder, options);
}

}  // namespace kiln
