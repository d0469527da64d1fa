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

// The image in the middle of a grey frame, which crops it if it is smaller.
Pixels framed(const Pixels& from, int64_t width, int64_t height) {
  constexpr uint8_t kGrey = 128;
  check_size(width, height);
  Pixels to{width, height, from.channels, std::vector<uint8_t>(width * height * from.channels, kGrey)};
  const int64_t columns = std::min(width, from.width), rows = std::min(height, from.height);
  const auto start = [&](const Pixels& image, int64_t row) {
    return (((image.height - rows) / 2 + row) * image.width + (image.width - columns) / 2) * image.channels;
  };
  for (int64_t row = 0; row < rows; ++row)
    std::copy_n(&from.values[start(from, row)], columns * from.channels, &to.values[start(to, row)]);
  return to;
}

Pixels resized(const Pixels& from, int64_t width, int64_t height, ImageOptions::Resize how) {
  if (how == ImageOptions::Resize::stretch) return stretched(from, width, height);
  check_size(width, height);
  const auto fitted = [](int64_t size, int64_t to, int64_t of) {
    return std::max<int64_t>((size * to + of / 2) / of, 1);
  };
  if (how == ImageOptions::Resize::crop) {
    return stretched(framed(from, std::min(from.width, fitted(from.height, width, height)),
                            std::min(from.height, fitted(from.width, height, width))),
                     width, height);
  }
  return framed(stretched(from, std::min(width, fitted(height, from.width, from.height)),
                          std::min(height, fitted(width, from.height, from.width))),
                width, height);
}

std::vector<float> per_channel(std::vector<float> numbers, float fallback, int64_t channels,
                               std::string_view flag) {
  if (numbers.size() <= 1) numbers.assign(channels, numbers.empty() ? fallback : float{numbers[0]});
  if (std::ssize(numbers) != channels)
    fail("{} has {} numbers, but the input has {} channels.", flag, numbers.size(), channels);
  return numbers;
}

std::vector<float> arrange(const Pixels& image, bool channels_last, const ImageOptions& options,
                           float divisor) {
  const std::vector<float> mean = per_channel(options.mean, 0, image.channels, "--image-mean");
  const std::vector<float> scale = per_channel(options.scale, 1, image.channels, "--image-scale");
  const int64_t area = image.width * image.height;
  std::vector<float> values(image.values.size());
  for (int64_t channel = 0; channel < image.channels; ++channel) {
    const int64_t source = options.bgr && image.channels >= 3 && channel < 3 ? 2 - channel : channel;
    for (int64_t pixel = 0; pixel < area; ++pixel) {
      values[channels_last ? pixel * image.channels + channel : channel * area + pixel] =
          (static_cast<float>(image.values[pixel * image.channels + source]) - mean[channel]) *
          scale[channel] / divisor;
    }
  }
  return values;
}

}  // namespace

bool looks_like_image(std::string_view file) {
  int ignored = 0;
  return file.size() <= INT_MAX &&
         stbi_info_from_memory(bytes_of(file), file.size(), &ignored, &ignored, &ignored);
}

Array image_as_input(std::string_view file, const DeclaredInput& input, const ImageOptions& options,
                     Remarks remarks) {
  Shape shape = input.shape.value_or(Shape(4, -1));
  const Axes axes = find_axes(shape, input.name);
  if (shape.size() == 4) shape[0] = 1;
  if (axes.channels >= 0 && shape[axes.channels] < 0) shape[axes.channels] = 3;
  Pixels image = decode(file, axes.channels < 0 ? 1 : shape[axes.channels]);

  int64_t &width = shape[axes.width], &height = shape[axes.height];
  if (width < 0) width = image.width;
  if (height < 0) height = image.height;
  if (width != image.width || height != image.height) {
    constexpr std::string_view kVerbs[] = {"stretched", "cropped", "letterboxed"};
    if (remarks == Remarks::shown) {
      tell("note",
           fmt::format("The image for '{}' is {} from {}x{} to {}x{}.", input.name,
                       kVerbs[static_cast<int>(options.resize)], image.width, image.height, width, height));
    }
    image = resized(image, width, height, options.resize);
  }
  const float divisor = is_float(input.dtype) && options.scale.empty() ? 255 : 1;
  return Array::of_floats(shape, arrange(image, axes.channels > axes.width, options, divisor))
      .converted(input.dtype);
}

}  // namespace kiln::cli
