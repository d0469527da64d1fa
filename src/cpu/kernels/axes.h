#pragma once

#include <vector>

#include "cpu/kernels/call.h"

namespace kiln::cpu {

// Some axes of several arrays of one shape, numbered through as if they were one. Neighbours merge wherever
// every array's strides allow, which makes the runs of evenly spaced positions as long as they can be.
class Axes {
 public:
  // `order` lists the axes, outermost first. strides[i] belongs to array i.
  Axes(const Ints& shape, const Ints& order, const std::vector<Ints>& strides);

  // Removes the innermost of the merged axes, and returns it.
  Axes split_innermost();

  int64_t count() const { return count_; }
  int64_t offset(int array, int64_t position) const;
  // The positions from this one on that lie `step` apart.
  int64_t run(int64_t position) const { return axes_.back().size - position % axes_.back().size; }
  int64_t step(int array) const { return axes_.back().strides[array]; }
  // True if all of the array's positions lie `step` apart, not only those of a run.
  bool is_even(int array) const;

 private:
  struct Axis {
    int64_t size;
    Ints strides;  // For each array.
  };
  explicit Axes(const Axis& only) : axes_{only}, count_(only.size) {}

  std::vector<Axis> axes_;  // At least one.
  int64_t count_ = 1;
};

// first, first + 1, ... end - 1
Ints axis_range(int first, int end);
Ints axes_except(int axis, int rank);

// The array's axes from the widest stride to the narrowest. Those of size 1 and broadcast ones come first.
Ints memory_order(const Array& array);

}  // namespace kiln::cpu
