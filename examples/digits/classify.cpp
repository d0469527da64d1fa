// Loads an engine of digits.onnx, draws a handwritten digit and classifies it. It links libkiln_runtime
// alone.

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <kiln/runtime.hpp>
#include <random>

namespace {

constexpr int kSide = 8, kLevels = 16;

struct Sample {
  int label = 0;
  std::vector<float> pixels;  // 0 to 1, row by row.
};

std::vector<Sample> read_samples(const std::string& path) {
  std::ifstream file(path);
  std::vector<Sample> samples;
  for (Sample sample{0, std::vector<float>(kSide * kSide)}; file >> sample.label; samples.push_back(sample)) {
    for (float& pixel : sample.pixels) {
      if (!(file >> pixel)) throw std::runtime_error(path + " ends in the middle of a sample.");
      pixel = std::clamp(pixel / kLevels, 0.0f, 1.0f);
    }
  }
  if (samples.empty()) throw std::runtime_error("Cannot read any sample from " + path + ".");
  return samples;
}

std::vector<float> classify(kiln::Context& context, const Sample& sample) {
  return context.run({kiln::Array::of_floats({1, 1, kSide, kSide}, sample.pixels)}).at(0).to_floats();
}

int most_likely(const std::vector<float>& probabilities) {
  return static_cast<int>(std::max_element(probabilities.begin(), probabilities.end()) -
                          probabilities.begin());
}

void draw(const Sample& sample) {
  const char* const shades[] = {"   ", "░░░", "▒▒▒", "▓▓▓", "███"};
  for (int i = 0; i < kSide * kSide; ++i) {
    if (i % kSide == 0) std::printf("\n    ");
    std::printf("%s", shades[std::min(static_cast<int>(sample.pixels[i] * 5), 4)]);
  }
  std::printf("\n\n");
}

void demonstrate(const char* engine_path, const char* samples_path) {
  kiln::Context context(kiln::Engine::load(engine_path));
  const std::vector<Sample> samples = read_samples(samples_path);

  const Sample& shown = samples[std::random_device()() % samples.size()];
  draw(shown);
  const std::vector<float> probabilities = classify(context, shown);
  const int digit = most_likely(probabilities);
  std::printf("Kiln reads a %d, with probability %.3f. Its label is %d.\n", digit, probabilities.at(digit),
              shown.label);

  int right = 0;
  for (const Sample& sample : samples) right += most_likely(classify(context, sample)) == sample.label;
  std::printf("It reads %d of %zu held-out digits right.\n", right, samples.size());
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fprintf(stderr, "Usage: classify_digit ENGINE SAMPLES\n");
    return 2;
  }
  try {
    demonstrate(argv[1], argv[2]);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
