#include <set>

#include "console.h"
#include "draw.h"
#include "failure.h"
#include "files.h"
#include "findings.h"
#include "source.h"

namespace kiln::cli {
namespace {

constexpr int64_t kLargestDefaultBatch = 8;
constexpr std::string_view kDrawnSuffix = ".boxes.jpg";

// By its name too, so that a damaged image is reported rather than passed over.
bool is_meant_as_image(const std::string& path) {
  std::string extension = extension_of(path);
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension == ".jpg" || extension == ".jpeg" || extension == ".png" ||
         looks_like_image(read_file(path, kTellingBytes));
}

std::vector<std::string> image_files(const std::vector<std::string>& arguments) {
  std::vector<std::string> paths;
  for (const std::string& argument : arguments) {
    if (!exists(argument)) fail("There is no image or folder '{}'.", argument);
    if (!is_folder(argument)) {
      paths.push_back(argument);
      continue;
    }
    for (std::string& path : files_in(argument, is_meant_as_image, "images")) {
      if (!path.ends_with(kDrawnSuffix)) paths.push_back(std::move(path));
    }
  }
  return paths;
}

Engine detector_engine(Arguments arguments, int64_t image_count) {
  if (!is_engine_file(arguments.source)) {
    arguments.detects = true;
    if (arguments.detector.batch == 0) arguments.detector.batch = std::min(image_count, kLargestDefaultBatch);
    return build_engine(arguments, arguments.model, EngineCache::use);
  }
  Engine engine = for_this_device(load_engine(arguments), arguments);
  if (!is_detector(engine)) {
    fail(
        "'{}' gives a model's raw outputs, not boxes. Build it with 'kiln build --detect', or give the model "
        "itself.",
        arguments.source);
  }
  return engine;
}

// Saves images with their boxes. Those of one name, from different folders, are numbered.
class Gallery {
 public:
  explicit Gallery(std::string folder) : folder_(std::move(folder)) {
    if (!folder_.empty()) make_folder(folder_);
  }

  void add(Pixels& image, const Findings& findings, const ClassNames& names) {
    if (folder_.empty()) return;
    for (const Detection& found : findings.detections) draw_outline(image, found);
    for (auto found = findings.detections.rbegin(); found != findings.detections.rend(); ++found)
      draw_label(image, *found, fmt::format("{} {:.2f}", names[found->class_index], found->score));
    const std::string stem = stem_of(findings.image);
    std::string name = stem;
    for (int copy = 2; !names_.insert(name).second; ++copy) name = fmt::format("{}-{}", stem, copy);
    const std::string file = to_jpeg(image);
    const std::string_view pieces[] = {file};
    write_file(fmt::format("{}/{}{}", folder_, name, kDrawnSuffix), pieces);
  }

 private:
  std::string folder_;
  std::set<std::string> names_;
};

// One bad file must not cost the results of the others.
std::optional<Pixels> try_reading(const std::string& path) {
  try {
    const std::string file = read_file(path);
    return in_place(path, [&] { return decode_as_seen(file); });
  } catch (const std::runtime_error& error) {
    tell("error", error.what());
    return std::nullopt;
  }
}

}  // namespace

void detect_command(const Arguments& arguments) {
  const std::vector<std::string> paths = image_files(arguments.inputs);
  const ClassNames names(arguments.class_names);
  Gallery gallery(arguments.output);
  const Engine engine = detector_engine(arguments, std::ssize(paths));
  Context context = open_context(engine, arguments);
  const ShapeRange pixels = engine.inputs()[0].shapes;

  std::vector<Findings> all;
  for (auto path = paths.begin(); path != paths.end();) {
    std::vector<Pixels> batch;
    const size_t first = all.size();
    for (; path != paths.end() && std::ssize(batch) < std::max<int64_t>(pixels.max[0], 1); ++path) {
      std::optional<Pixels> image = try_reading(*path);
      if (!image) continue;
      all.push_back({*path, image->width, image->height});
      batch.push_back(std::move(*image));
    }
    if (batch.empty()) break;
    const std::vector<std::vector<Detection>> found = detect(context, batch, pixels);
    for (size_t i = 0; i < batch.size(); ++i) {
      all[first + i].detections = found[i];
      gallery.add(batch[i], all[first + i], names);
      if (!arguments.json && !arguments.coco) print_lines(all[first + i], names);
    }
  }
  if (arguments.json) print_json(all, names);
  if (arguments.coco) print_coco(all, names);
  if (all.size() < paths.size())
    fail("{} of {} images could not be read.", paths.size() - all.size(), paths.size());
}

}  // namespace kiln::cli
