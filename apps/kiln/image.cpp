#include "image.h"

#include <stb_image.h>
#include <stb_image_resize.h>

#include <climits>

#include "console.h"
#include "failure.h"
#include "values.h"

namespace kiln::cli {
namespace {

constexpr int64_t kMaxPixels = int64_t{1} << 28;

struct Pixels {
  int64_t width, height, channels;
  std::vector<uint8_t> values;  // Channels last.
};

// Where the axes lie in a tensor. Any before them have size 1.
struct Axes {
  int channels, height, width;  // `channels` is -1 if the tensor has no such axis.
};

const stbi_uc* bytes_of(std::string_view file) { return reinterpret_cast<const stbi_uc*>(file.data()); }

bool is_channel_count(int64_t size) { return size == 1 || size == 3 || size == 4; }

Axes find_axes(const Shape& shape, const std::string& name) {
  const int rank = static_cast<int>(shape.size());
  if (rank == 2) return {-1, 0, 1};
  if (rank == 3 || rank == 4) {
    const Axes first{rank - 3, rank - 2, rank - 1}, last{rank - 1, rank - 3, rank - 2};
    if (is_channel_count(shape[first.channels])) return first;
    if (is_channel_count(shape[last.channels])) return last;
    if (shape[first.channels] < 0) return first;
  }
  fail("The input '{}' has shape {}, which does not hold an image of 1, 3 or 4 channels.", name,
       format_shape(shape));
}

void check_size(int64_t width, int64_t height) {
  if (width < 1 || height < 1 || width > kMaxPixels / height) {
    fail("An image must have 1 to {} pixels, not {}x{}.", kMaxPixels, width, height);
  }
}

Pixels decode(std::string_view file, int channels) {
  int width = 0, height = 0, stored_channels = 0;
  stbi_info_from_memory(bytes_of(file), file.size(), &width, &height, &stored_channels);
  check_size(width, height);
  const std::unique_ptr<stbi_uc, void (*)(void*)> decoded(
      stbi_load_from_memory(bytes_of(file), file.size(), &width, &height, &stored_channels, channels),
      stbi_image_free);
  if (!decoded) fail("The image is damaged ({}).", stbi_failure_reason() ? stbi_failure_reason() : "unknown");
  return {width, height, channels, {decoded.get(), decoded.get() + int64_t{width} * height * channels}};
}

Pixels stretched(const Pixels& from, int64_t width, int64_t height) {
  check_size(width, height);
  Pixels to{width, height, from.channels, std::vector<uint8_t>(width * height * from.channels)};
  if (!stbir_resize_uint8(from.values.data(), from.width, from.height, 0, to.values.data(), width, height, 0,
                          from.channels)) {
    throw std::bad_alloc();
  }
  return to;
}

std::vector<float> arrange(const Pixels& image, bool channels_last, float divisor) {
  const int64_t area = image.width * image.height;
  std::vector<float> values(image.values.size());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t place = channels_last ? i : i % image.channels * area + i / image.channels;
    values[place] = image.values[i] / divisor;
  }
  return values;
}

}  // namespace

bool looks_like_image(std::string_view file) {
  int ignored = 0;
  return file.size() <= INT_MAX &&
         stbi_info_from_memory(bytes_of(file), file.size(), &ignored, &ignored, &ignored);
}

Array image_as_input(std::string_view file, const DeclaredInput& input) {
  Shape shape = input.shape.value_or(Shape(4, -1));
  const Axes axes = find_axes(shape, input.name);
  if (shape.size() == 4) shape[0] = 1;
  if (axes.channels >= 0 && shape[axes.channels] < 0) shape[axes.channels] = 3;
  Pixels image = decode(file, axes.channels < 0 ? 1 : shape[axes.channels]);

  int64_t &width = shape[axes.width], &height = shape[axes.height];
  if (width < 0) width = image.width;
  if (height < 0) height = image.height;
  if (width != image.width || height != image.height) {
    tell("note", fmt::format("The image for '{}' is stretched from {}x{} to {}x{}.", input.name, image.width,
                             image.height, width, height));
    image = stretched(image, width, height);
  }
  const float divisor = is_float(input.dtype) ? 255 : 1;
  return Array::of_floats(shape, arrange(image, axes.channels > axes.width, divisor)).converted(input.dtype);
}

}  // namespace kiln::cli
