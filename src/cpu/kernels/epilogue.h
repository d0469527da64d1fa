#pragma once

#include "cpu/kernels/mapper.h"

namespace kiln::cpu {

inline bool has_byte_factors(const Call& call) { return call.input(0).dtype == DType::i8; }

// Takes the sums of a convolution or product to its output through the call's program, whose other operands
// are the call's inputs from the third on. Where the program starts with a bias, a residual or a clamp, those
// are applied in registers, unless the factors are bytes. The rest runs on a patch of sums while it is still
// in the cache.
class Epilogue {
 public:
  // The output's other axes, in order, make up the rows. No patch has more than `patch_elements`.
  Epilogue(Call& call, int column_axis, int64_t patch_elements);

  // Where the patch's sums must be sent before `finish` is called.
  Destination destination(const Patch& patch, const Worker& worker) const;
  void finish(const Patch& patch, const Worker& worker) const;

 private:
  // Moves what it can from the start of the program into the fields below, and returns the rest.
  Program absorb_start(const Program& program);
  bool absorb(ScalarOp op, const Instruction& other);
  bool has_even_lines(int array) const;

  const Array& output_;
  std::span<const Array> operands_;
  Axes rows_, columns_;
  int bias_ = 0, residual_ = 0;  // Operands of the program, or 0.
  Destination clamp_;
  Program rest_;
  Mapper mapper_;
  bool writes_output_;  // Else the sums wait in scratch memory for the mapper.
  Scratch<float> sums_;
};

}  // namespace kiln::cpu
