// MTCNN: one engine with a dynamic shape proposes faces at every scale, and two more stages judge them.
#include <cstdio>
#include <kiln/kiln.hpp>
#include <map>

#include "../common/image.h"

namespace {

constexpr float kSmallestFace = 20, kPyramidStep = 0.709f;
constexpr int kCell = 12, kCellStride = 2, kBatch = 32;

struct Face {
  Rectangle box;
  float score;
  Rectangle correction;  // Of each edge, in widths and heights of the box.
};

// One of the three networks. They were trained in MATLAB, so they take images transposed.
class Stage {
 public:
  Stage(const std::string& stem, const kiln::ShapeRange& shapes)
      : engine_(build(stem, shapes)), context_(engine_) {}

  // The images have one size. The outputs are by name.
  std::map<std::string, kiln::Array> run(const std::vector<Image>& images) {
    std::vector<float> values;
    for (const Image& image : images) {
      for (int channel = 0; channel < 3; ++channel) {
        for (int x = 0; x < image.width; ++x) {
          for (int y = 0; y < image.height; ++y) values.push_back((image.at(x, y, channel) - 127.5f) / 128);
        }
      }
    }
    const kiln::Shape shape = {static_cast<int64_t>(images.size()), 3, images[0].width, images[0].height};
    const std::vector<kiln::Array> arrays = context_.run({kiln::Array::of_floats(shape, values)});
    std::map<std::string, kiln::Array> outputs;
    for (const kiln::TensorInfo& output : engine_.outputs())
      outputs.emplace(output.name, arrays[outputs.size()]);
    return outputs;
  }

 private:
  static kiln::Engine build(const std::string& stem, const kiln::ShapeRange& shapes) {
    kiln::ImportOptions model;
    model.weights = stem + ".caffemodel";
    model.inputs = {{"data", shapes}};
    kiln::BuildOptions options;
    options.cache_engine = true;
    return kiln::Network::import_file(stem + ".prototxt", model).build(options);
  }

  kiln::Engine engine_;
  kiln::Context context_;
};

enum class Overlap { of_union, of_smaller };

std::vector<Face> suppressed(std::vector<Face> faces, float limit, Overlap measure) {
  std::stable_sort(faces.begin(), faces.end(),
                   [](const Face& a, const Face& b) { return a.score > b.score; });
  std::vector<Face> kept;
  for (const Face& face : faces) {
    const auto covers = [&](const Face& better) {
      const Rectangle &a = face.box, &b = better.box;
      const float shared = std::max(0.0f, std::min(a.right, b.right) - std::max(a.left, b.left)) *
                           std::max(0.0f, std::min(a.bottom, b.bottom) - std::max(a.top, b.top));
      const float first = a.width() * a.height(), second = b.width() * b.height();
      return shared >
             limit * (measure == Overlap::of_union ? first + second - shared : std::min(first, second));
    };
    if (std::none_of(kept.begin(), kept.end(), covers)) kept.push_back(face);
  }
  return kept;
}

Rectangle corrected(const Face& face) {
  const Rectangle &box = face.box, &by = face.correction;
  return {box.left + by.left * box.width(), box.top + by.top * box.height(),
          box.right + by.right * box.width(), box.bottom + by.bottom * box.height()};
}

Rectangle squared(const Rectangle& box) {
  const float half = std::max(box.width(), box.height()) / 2;
  const float x = (box.left + box.right) / 2, y = (box.top + box.bottom) / 2;
  return {x - half, y - half, x + half, y + half};
}

int scaled(int size, float scale) { return static_cast<int>(std::ceil(static_cast<float>(size) * scale)); }

std::vector<Face> propose_at(Stage& stage, const Image& image, float scale) {
  const auto outputs =
      stage.run({image.resampled(image.bounds(), scaled(image.width, scale), scaled(image.height, scale))});
  const std::vector<float> scores = outputs.at("prob1").to_floats(),
                           moves = outputs.at("conv4-2").to_floats();
  const size_t rows = outputs.at("prob1").shape[3], cells = scores.size() / 2;
  std::vector<Face> faces;
  for (size_t cell = 0; cell < cells; ++cell) {
    if (scores[cells + cell] < 0.6f) continue;
    const size_t column = cell / rows, row = cell % rows;
    const float x = static_cast<float>(column * kCellStride) / scale,
                y = static_cast<float>(row * kCellStride) / scale;
    faces.push_back({{x, y, x + kCell / scale, y + kCell / scale},
                     scores[cells + cell],
                     {moves[cell], moves[cells + cell], moves[2 * cells + cell], moves[3 * cells + cell]}});
  }
  return suppressed(faces, 0.5f, Overlap::of_union);
}

std::vector<Face> propose(const std::string& stem, const Image& image) {
  float scale = kCell / kSmallestFace;
  const kiln::Shape largest = {1, 3, std::max(kCell, scaled(image.width, scale)),
                               std::max(kCell, scaled(image.height, scale))};
  Stage stage(stem, {{1, 3, kCell, kCell}, largest, largest});
  std::vector<Face> faces;
  while (scaled(std::min(image.width, image.height), scale) >= kCell) {
    for (const Face& face : propose_at(stage, image, scale)) faces.push_back(face);
    scale *= kPyramidStep;
  }
  return suppressed(faces, 0.7f, Overlap::of_union);
}

// Scores each face again, from a crop of `side` pixels.
std::vector<Face> judge(const std::string& stem, int side, const std::string& corrections, const Image& image,
                        std::vector<Face> faces) {
  Stage stage(stem, {{1, 3, side, side}, {kBatch, 3, side, side}, {kBatch, 3, side, side}});
  std::vector<Face> passed;
  for (size_t first = 0; first < faces.size(); first += kBatch) {
    std::vector<Image> crops;
    for (size_t i = first; i < std::min(faces.size(), first + kBatch); ++i) {
      faces[i].box = squared(corrected(faces[i]));
      crops.push_back(image.resampled(faces[i].box, side, side));
    }
    const auto outputs = stage.run(crops);
    const std::vector<float> scores = outputs.at("prob1").to_floats(),
                             moves = outputs.at(corrections).to_floats();
    for (size_t i = 0; i < crops.size(); ++i) {
      const float score = scores[2 * i + 1], *move = &moves[4 * i];
      if (score >= 0.7f)
        passed.push_back({faces[first + i].box, score, {move[0], move[1], move[2], move[3]}});
    }
  }
  return suppressed(passed, 0.7f, Overlap::of_union);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fprintf(
        stderr,
        "Usage: %s FOLDER IMAGE\nThe folder holds det1, det2 and det3, each as .prototxt and .caffemodel.\n",
        argv[0]);
    return 2;
  }
  try {
    const std::string folder = argv[1];
    const Image image(argv[2], 3);
    std::vector<Face> faces = propose(folder + "/det1", image);
    faces = judge(folder + "/det2", 24, "conv5-2", image, faces);
    faces = judge(folder + "/det3", 48, "conv6-2", image, faces);
    for (Face& face : faces) face.box = corrected(face);
    for (const Face& face : suppressed(faces, 0.7f, Overlap::of_smaller)) {
      std::printf("A face from (%.0f, %.0f) to (%.0f, %.0f), with a score of %.3f.\n", face.box.left,
                  face.box.top, face.box.right, face.box.bottom, face.score);
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
