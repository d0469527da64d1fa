#pragma once

#include "plan/plan.h"

namespace kiln {

// A step that calls one of NVIDIA's libraries in place of a kernel. docs/engine-format.md gives its operands.
// It stores no algorithm, whose meaning may change between releases, but the place of one in the list that
// the library suggests.
struct LibraryCall {
  enum class Library : uint8_t { cublas_lt, cudnn };
  enum class Tail : uint8_t { none, bias, bias_relu };

  Library library = Library::cublas_lt;
  int major = 0;  // The version that it was timed with.
  int choice = 0;
  Tail tail = Tail::none;
  bool allows_tf32 = false;
  // Of a convolution.
  int64_t groups = 1;
  Ints strides, dilations, pads;
};

bool is_library_call(const Step& step);

// `reads` are the two factors and the bias, if there is one. `writes` are the result and the workspace.
Step library_step(const LibraryCall& call, std::vector<BufferView> reads, std::vector<BufferView> writes);
LibraryCall read_library_step(const Step& step);  // Throws `invalid_engine` if it is malformed.

std::string library_name(const LibraryCall& call);  // "cuDNN 9"

}  // namespace kiln
