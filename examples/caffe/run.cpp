// Classifies an image with the engine that convert.cpp saved. It needs only the runtime library.
#include <algorithm>
#include <cstdio>
#include <kiln/runtime.hpp>

#include "../common/image.h"

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fprintf(stderr, "Usage: %s ENGINE IMAGE\n", argv[0]);
    return 2;
  }
  try {
    const kiln::Engine engine = kiln::Engine::load(argv[1]);
    const kiln::Shape shape = engine.inputs().at(0).shapes.typical;
    const Image image(argv[2], static_cast<int>(shape.at(1)));
    const Image fitted =
        image.resampled(image.bounds(), static_cast<int>(shape.at(3)), static_cast<int>(shape.at(2)));

    // Caffe's images are planes, blue first. Its LeNet takes pixels of 0 to 1.
    std::vector<float> planes;
    for (int channel = fitted.channels - 1; channel >= 0; --channel) {
      for (int y = 0; y < fitted.height; ++y) {
        for (int x = 0; x < fitted.width; ++x) planes.push_back(fitted.at(x, y, channel) / 255);
      }
    }
    kiln::Context context(engine);
    const std::vector<float> scores = context.run({kiln::Array::of_floats(shape, planes)}).at(0).to_floats();
    const auto best = std::max_element(scores.begin(), scores.end());
    std::printf("Class %td, with a score of %.3f.\n", best - scores.begin(), *best);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
