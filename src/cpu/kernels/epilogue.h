#pragma once

#include <optional>

#include "cpu/kernels/mapper.h"

namespace kiln::cpu {

// Takes the sums of a convolution or product to its output through the call's program, whose other operands
// are the call's inputs from the third on. A bias, a residual and a clamp are applied in registers. Any other
// program runs on a patch of sums while it is still in the cache.
class Epilogue {
 public:
  // The output's other axes, in order, make up the rows. No patch has more than `patch_elements`.
  Epilogue(Call& call, int column_axis, int64_t patch_elements);

  // Where the patch's sums must be sent before `finish` is called.
  Destination destination(const Patch& patch, const Worker& worker) const;
  void finish(const Patch& patch, const Worker& worker) const;

 private:
  struct Shortcut {
    int bias = 0, residual = 0;  // Operands of the program, or 0.
    Destination bounds;
  };
  std::optional<Shortcut> find_shortcut(const Program& program) const;
  bool absorb(const Program& program, const Instruction& instruction, int other, Shortcut& shortcut) const;
  bool has_even_lines(int array) const;

  const Array& output_;
  std::span<const Array> operands_;
  Mapper mapper_;
  std::optional<Shortcut> shortcut_;
  Scratch<float> sums_;
};

}  // namespace kiln::cpu
