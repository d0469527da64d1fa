#pragma once

#include "network/operators.h"

namespace kiln::tensorrt {

// A layer being lowered. With an implicit batch, each Kiln tensor has one more axis than the program sees:
// the batch, or 1 where it follows from constants alone.
struct Call {
  Tensor operator[](size_t input) const;  // Throws if it is absent.
  bool has(size_t input) const { return input < inputs.size() && inputs[input] != KILN_NO_TENSOR; }
  int64_t batch_axes() const { return batch == KILN_NO_TENSOR ? 0 : 1; }

  // From the program's axes of input 0 to Kiln's.
  int64_t axis(int64_t given) const;
  int64_t axis_or_channels(int64_t given) const;  // For -1, the third from the end, or else the first.
  Shape axes(uint32_t bits) const;
  int64_t only_axis(uint32_t bits) const;

  Tensor with_whole_batch(Tensor x) const;
  Tensor with_batch_axis(Tensor x) const;  // For a result that is the same for the whole batch.
  Tensor parameter(size_t input) const;    // An input that must be the same for the whole batch.
  // That input as i64 if the layer has it, or else the dims.
  Tensor sizes(size_t input, const Dims& dims) const;

  // Absent if the weights are empty. One size may be -1. Floats become f32.
  Tensor weights(const Weights& given, Shape shape, WeightsRole role) const;
  void require_explicit_batch() const;

  Operators& op;
  const ILayer& layer;
  Tensors inputs;
  Tensor batch = KILN_NO_TENSOR;  // The implicit batch's size, as a vector.
  bool is_for_shapes = false;
};

// Each of these lowers one family of layers, and returns nothing for the others.
Tensors lower_spatial(const Call& call);
Tensors lower_arithmetic(const Call& call);
Tensors lower_movement(const Call& call);

// Calls `lower(call, layer)`, with the layer as the class that it takes.
template <class Result, class Layer>
Tensors lower_as(const Call& call, Result (*lower)(const Call&, const Layer&)) {
  return Tensors{lower(call, static_cast<const Layer&>(call.layer))};
}

const char* name_of(WeightsRole role);

}  // namespace kiln::tensorrt
