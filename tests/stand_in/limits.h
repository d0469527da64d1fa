#pragma once

#include <cstdint>

#include "cuda/device/driver.h"

// The ranges that CUDA's documentation gives for launches and tensor maps.
namespace kiln::stand_in {

struct Fault {
  const char* rule;
  int status = 1;
};

inline void require(bool condition, const char* rule) {
  if (!condition) throw Fault{rule};
}

struct TensorMap {
  const void* object;
  int type;
  unsigned rank;
  const void* address;
  const uint64_t *sizes, *strides;
  const unsigned* steps;
  int swizzle;

  uint64_t element_bytes() const;
};

// These throw a Fault.
void check_shared_bytes(int capability, int bytes);
void check_launch(int capability, const cuda::LaunchConfig& config, int allowed_shared_bytes);
void check_tiled_map(int capability, const TensorMap& map, const unsigned* box);
void check_im2col_map(int capability, const TensorMap& map, const int* lower, const int* upper,
                      unsigned channels, unsigned pixels);

}  // namespace kiln::stand_in
