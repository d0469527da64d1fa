#include "image.h"

#include "console.h"
#include "failure.h"
#include "values.h"

namespace kiln::cli {
namespace {

// Where the axes lie in a tensor. Any before them have size 1.
struct Axes {
  int channels, height, width;  // `channels` is -1 if the tensor has no such axis.
};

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

DetectorOptions with_image_options(DetectorOptions detector, const ImageOptions& images) {
  constexpr kiln_image_fit kFits[] = {KILN_FIT_STRETCH, KILN_FIT_CROP, KILN_FIT_LETTERBOX};
  const auto three = [](const std::vector<float>& given, std::string_view flag) {
    const std::vector<float> numbers = per_channel(given, 0, 3, flag);
    return std::array{numbers[0], numbers[1], numbers[2]};
  };
  if (images.resize) detector.fit = kFits[static_cast<int>(*images.resize)];
  if (!images.mean.empty()) detector.mean = three(images.mean, "--image-mean");
  if (!images.scale.empty()) detector.scale = three(images.scale, "--image-scale");
  detector.bgr = images.bgr;
  return detector;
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
    const ImageOptions::Resize how = options.resize.value_or(ImageOptions::Resize::stretch);
    constexpr std::string_view kVerbs[] = {"stretched", "cropped", "letterboxed"};
    if (remarks == Remarks::shown) {
      tell("note", fmt::format("The image for '{}' is {} from {}x{} to {}x{}.", input.name,
                               kVerbs[static_cast<int>(how)], image.width, image.height, width, height));
    }
    image = resized(image, width, height, how);
  }
  const float divisor = is_float(input.dtype) && options.scale.empty() ? 255 : 1;
  return Array::of_floats(shape, arrange(image, axes.channels > axes.width, options, divisor))
      .converted(input.dtype);
}

}  // namespace kiln::cli
