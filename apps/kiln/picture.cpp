#include "picture.h"

#include <stb_image.h>
#include <stb_image_resize.h>

#include <algorithm>
#include <climits>
#include <memory>

#include "failure.h"

namespace kiln::cli {
namespace {

using namespace std::string_view_literals;

constexpr int64_t kMaxPixels = int64_t{1} << 28;
constexpr size_t kUpright = 1;

const stbi_uc* bytes_of(std::string_view file) { return reinterpret_cast<const stbi_uc*>(file.data()); }

// 0 beyond the end, so that damaged metadata only says nothing.
size_t number_at(std::string_view data, size_t at, size_t bytes, bool big_endian = true) {
  size_t value = 0;
  for (size_t i = 0; i < bytes && at + bytes <= data.size(); ++i)
    value = value << 8 | bytes_of(data)[at + (big_endian ? i : bytes - 1 - i)];
  return value;
}

// The TIFF structure in a JPEG's APP1 segment, if it has one.
std::string_view exif_of(std::string_view file) {
  constexpr size_t kApp1 = 0xFFE1, kStartOfScan = 0xFFDA, kFill = 0xFFFF;
  constexpr std::string_view kLabel = "Exif\0\0"sv;
  if (!file.starts_with("\xFF\xD8")) return {};
  for (size_t at = 2; at + 4 <= file.size();) {
    const size_t marker = number_at(file, at, 2), length = number_at(file, at + 2, 2);
    if (marker == kStartOfScan) break;
    const std::string_view segment = file.substr(at + 4, length - 2);
    if (marker == kApp1 && segment.starts_with(kLabel)) return segment.substr(kLabel.size());
    at += marker == kFill ? 1 : 2 + length;
  }
  return {};
}

size_t orientation_of(std::string_view file) {
  constexpr size_t kOrientationTag = 0x112, kEntryBytes = 12;
  const std::string_view exif = exif_of(file);
  const auto read = [&](size_t at, size_t bytes) {
    return number_at(exif, at, bytes, exif.starts_with("MM"));
  };
  const size_t directory = read(4, 4);
  for (size_t i = 0; i < read(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    if (read(entry, 2) == kOrientationTag) return read(entry + 8, 2);
  }
  return kUpright;
}

Pixels upright(Pixels stored, size_t orientation) {
  if (orientation <= kUpright || orientation > 8) return stored;
  const bool swaps = orientation >= 5, mirrors_x = orientation == 2 || orientation == 3 || orientation >= 7,
             mirrors_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Pixels shown = stored;
  if (swaps) std::swap(shown.width, shown.height);
  for (int64_t y = 0; y < stored.height; ++y) {
    for (int64_t x = 0; x < stored.width; ++x) {
      const int64_t across = mirrors_x ? stored.width - 1 - x : x,
                    down = mirrors_y ? stored.height - 1 - y : y;
      const int64_t place = swaps ? across * shown.width + down : down * shown.width + across;
      std::copy_n(&stored.values[(y * stored.width + x) * stored.channels], stored.channels,
                  &shown.values[place * stored.channels]);
    }
  }
  return shown;
}

}  // namespace

bool looks_like_image(std::string_view file) {
  int ignored = 0;
  return file.size() <= INT_MAX &&
         stbi_info_from_memory(bytes_of(file), file.size(), &ignored, &ignored, &ignored);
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
  return upright(
      {width, height, channels, {decoded.get(), decoded.get() + int64_t{width} * height * channels}},
      orientation_of(file));
}

Pixels decode_as_seen(std::string_view file) {
  if (!looks_like_image(file)) fail("The file is no image that Kiln can read, such as a JPEG or a PNG.");
  const Pixels rgba = decode(file, 4);
  Pixels rgb{rgba.width, rgba.height, 3, std::vector<uint8_t>(rgba.width * rgba.height * 3)};
  for (int64_t pixel = 0; pixel < rgba.width * rgba.height; ++pixel) {
    const uint8_t* from = &rgba.values[pixel * 4];
    for (int channel = 0; channel < 3; ++channel)
      rgb.values[pixel * 3 + channel] = 255 - ((255 - from[channel]) * from[3] + 127) / 255;
  }
  return rgb;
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

}  // namespace kiln::cli
