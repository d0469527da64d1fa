#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace kiln::cli {

struct Pixels {
  int64_t width, height, channels;
  std::vector<uint8_t> values;  // Channels last.
};

bool looks_like_image(std::string_view file);

// Throws for an image that is empty or too large.
void check_size(int64_t width, int64_t height);

// Upright, as a JPEG's EXIF orientation asks.
Pixels decode(std::string_view file, int channels);
// RGB as a viewer shows it: white shines through where it is transparent.
Pixels decode_as_seen(std::string_view file);

Pixels stretched(const Pixels& from, int64_t width, int64_t height);

}  // namespace kiln::cli
