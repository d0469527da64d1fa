#pragma once

#include "ir/op.h"

namespace kiln::ops {

// A window that slides over the spatial axes (all but the first two). Each field has an entry per such axis.
struct Window {
  Ints size, strides, dilations;
  Shape pads_before, pads_after;  // Not negative. Dims, because "same" padding depends on the input's size.

  static Window of_size(const Ints& size);  // Stride 1, no dilation, no padding.

  int rank() const { return static_cast<int>(size.size()); }
  int64_t reach(int axis) const { return (size[axis] - 1) * dilations[axis] + 1; }
  bool operator==(const Window&) const = default;
};

std::string to_string(const Window& window);

}  // namespace kiln::ops
