#include "calibration.h"

#include "console.h"
#include "detector.h"
#include "failure.h"
#include "files.h"
#include "image.h"
#include "inputs.h"
#include "npy.h"
#include "source.h"
#include "zip.h"

namespace kiln::cli {
namespace {

bool holds_samples(const std::string& path) {
  const std::string start = read_file(path, kTellingBytes);
  return looks_like_zip(start) || looks_like_npy(start) || looks_like_image(start);
}

// Each file is one sample. The latest stays in memory, since it is asked for once for each input.
class SampleFiles {
 public:
  SampleFiles(std::vector<std::string> paths, std::vector<DeclaredInput> inputs, ImageOptions images)
      : paths_(std::move(paths)), inputs_(std::move(inputs)), images_(std::move(images)) {}

  Array read(int64_t sample, const TensorInfo& input) {
    const int index = require_input(inputs_, input.name);
    if (sample != latest_) {
      // An image takes the size that the engine is tuned at.
      inputs_[index].shape = input.shapes.typical;
      arrays_ = read_inputs({{"", paths_[sample]}}, inputs_, images_,
                            latest_ < 0 ? Remarks::shown : Remarks::hidden);
      latest_ = sample;
    }
    return arrays_[index];
  }

 private:
  std::vector<std::string> paths_;
  std::vector<DeclaredInput> inputs_;
  ImageOptions images_;
  int64_t latest_ = -1;
  std::vector<Array> arrays_;
};

// A sample's pixels are asked for first, and then its size.
Sample detector_samples(std::vector<std::string> paths) {
  return [paths = std::move(paths), inputs = std::vector<Array>()](int64_t sample,
                                                                   const TensorInfo& input) mutable {
    if (input.name != "pixels") return inputs.at(1);
    const std::string file = read_file(paths[sample]);
    const Pixels image = in_place(paths[sample], [&] { return decode_as_seen(file); });
    ShapeRange one = input.shapes;
    one.min[0] = 1;
    inputs = detector_inputs({&image, 1}, one);
    return inputs[0];
  };
}

}  // namespace

void add_calibration(BuildOptions& options, const Arguments& arguments) {
  std::vector<std::string> paths;
  for (const std::string& path : arguments.calibration) {
    if (is_folder(path)) {
      for (std::string& file : files_in(path, holds_samples, "arrays or images"))
        paths.push_back(std::move(file));
    } else if (holds_samples(path) || path.ends_with(".npz") || path.ends_with(".npy")) {
      paths.push_back(path);
    } else if (!std::exchange(options.calibration_cache, path).empty()) {
      throw UsageError("--calib takes one calibration cache at most.");
    }
  }
  if (paths.empty()) return;
  options.sample_count = std::ssize(paths);
  if (arguments.detects) {
    options.sample = detector_samples(std::move(paths));
    return;
  }
  const auto files = std::make_shared<SampleFiles>(
      std::move(paths), list_model_inputs(arguments.source, arguments.model), arguments.images);
  options.sample = [files](int64_t sample, const TensorInfo& input) { return files->read(sample, input); };
}

}  // namespace kiln::cli
