// Loading and resampling images, for the examples.
#pragma once

#include <stb_image.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

struct Rectangle {
  float left, top, right, bottom;

  float width() const { return right - left; }
  float height() const { return bottom - top; }
};

// Grey or RGB, with pixels of 0 to 255.
struct Image {
  Image(int width, int height, int channels) : width(width), height(height), channels(channels) {}

  Image(const std::string& path, int channels) : channels(channels) {
    if (channels != 1 && channels != 3) throw std::runtime_error("An image has 1 or 3 channels.");
    const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
        stbi_load(path.c_str(), &width, &height, nullptr, channels), stbi_image_free);
    if (!pixels) throw std::runtime_error("Cannot read the image '" + path + "'.");
    values.assign(pixels.get(), pixels.get() + static_cast<size_t>(width) * height * channels);
  }

  Rectangle bounds() const { return {0, 0, static_cast<float>(width), static_cast<float>(height)}; }

  // Black outside.
  float at(int x, int y, int channel) const {
    if (x < 0 || y < 0 || x >= width || y >= height) return 0;
    return values[(static_cast<size_t>(y) * width + x) * channels + channel];
  }

  // Each new pixel is the mean of the old ones that it covers, or the nearest one.
  Image resampled(const Rectangle& part, int new_width, int new_height) const {
    const auto edge = [](float start, float length, int index, int count) {
      return static_cast<int>(
          std::lround(start + length * static_cast<float>(index) / static_cast<float>(count)));
    };
    Image result(new_width, new_height, channels);
    for (int y = 0; y < new_height; ++y) {
      const int top = edge(part.top, part.height(), y, new_height);
      const int bottom = std::max(top + 1, edge(part.top, part.height(), y + 1, new_height));
      for (int x = 0; x < new_width; ++x) {
        const int left = edge(part.left, part.width(), x, new_width);
        const int right = std::max(left + 1, edge(part.left, part.width(), x + 1, new_width));
        for (int channel = 0; channel < channels; ++channel)
          result.values.push_back(mean(left, top, right, bottom, channel));
      }
    }
    return result;
  }

  int width = 0, height = 0, channels;
  std::vector<float> values;  // Channels last.

 private:
  float mean(int left, int top, int right, int bottom, int channel) const {
    float sum = 0;
    for (int y = top; y < bottom; ++y) {
      for (int x = left; x < right; ++x) sum += at(x, y, channel);
    }
    return sum / static_cast<float>((right - left) * (bottom - top));
  }
};
