#pragma once

#include <optional>

#include "builder/tactic/tactic.h"
#include "cuda/codegen/epilogue.h"

namespace kiln::cuda {

// Implements Tactic::fusable. Returns 2 if the nodes start with a Pointwise whose result is the A of a
// contraction, and otherwise 0.
int pointwise_then_contraction(std::span<const Node> nodes);

// A Prologue is elementwise work that a GEMM kernel does on A as it loads it, such as the BatchNorm + ReLU
// before a convolution, or a squeeze-and-excite scale, or quantization. That saves writing A and reading it
// back.
struct Prologue {
  // Returns nothing unless the problem is such a pair, whose Pointwise has one large operand and no other
  // reader. That operand and the result must be stored in 8 or 16 bits.
  static std::optional<Prologue> of(const Problem& problem);

  Epilogue code() const {
    return Epilogue::of_prologue(contraction, pointwise, contraction.input(0), channel_axis);
  }

  Node pointwise;
  // This has the contraction alone, reading the large operand as A. Its values keep their numbers.
  Problem contraction;
  int channel_axis = 1;
  DType result_type = DType::f16;  // The kernel must multiply in this type, to which it rounds the results.
  double instructions = 0;         // This is an estimate for each element.
};

// Declares kHasPrologue and kPrologueColumnOperands, and the code of the prologue if there is one.
void write_prologue(KernelWriter& kernel, const Prologue* prologue);

// Emits for the contraction of a Prologue, so that code for a plain GEMM serves it unchanged.
class ContractionEmitter final : public Emitter {
 public:
  ContractionEmitter(Emitter& whole, const Problem& contraction) : whole_(whole), contraction_(contraction) {}

  const Problem& problem() const override { return contraction_; }
  BufferView view(ValueId value) override { return whole_.view(value); }
  BufferView derived(ValueId source, const std::string& packing,
                     const std::function<Tensor()>& make) override {
    return whole_.derived(source, packing, make);
  }
  BufferView scratch(DType dtype, const Shape& shape) override { return whole_.scratch(dtype, shape); }
  int module(std::string source) override { return whole_.module(std::move(source)); }
  void add(Step step) override { whole_.add(std::move(step)); }

 private:
  Emitter& whole_;
  const Problem& contraction_;
};

}  // namespace kiln::cuda
