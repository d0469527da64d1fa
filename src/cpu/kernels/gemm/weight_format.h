#pragma once

#include "core/packed_weights.h"
#include "cpu/kernels/call.h"

namespace kiln::cpu {

// Returns the format that the call's attributes give, and checks the packed weights against it.
inline WeightFormat weight_format_of(const KernelCall& call, const Array& packed) {
  const Ints sizes = call.integers("sizes", 3, 1, INT32_MAX);
  const WeightFormat format{
      static_cast<WeightCode>(call.integer("code", 0, static_cast<int>(WeightCode::fp8))),
      sizes[0],
      sizes[1],
      sizes[2],
      call.integer("half_scales", 0, 1) != 0,
      call.integer("zero_point", WeightFormat::kPerBlock, UINT8_MAX)};
  require(format.is_valid() && packed.dtype == DType::u8 && packed.shape == Ints{format.bytes()} &&
              packed.strides == Ints{1},
          "packed weights of the size that their format gives");
  return format;
}

}  // namespace kiln::cpu
