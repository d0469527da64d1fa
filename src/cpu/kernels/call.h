#pragma once

#include <string_view>
#include <vector>

#include "core/fault.h"
#include "cpu/kernels/block.h"
#include "plan/plan.h"

namespace kiln::cpu {

// An array is a buffer view at known sizes. Only `data`, the address of its element at index zero, changes
// between runs.
struct Array {
  DType dtype = DType::f32;
  Ints shape, strides;
  std::byte* data = nullptr;

  static Array of(const Layout& layout, SymbolValues symbols);

  int rank() const { return static_cast<int>(shape.size()); }
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data);
  }
  Block block(int64_t offset, int64_t row_stride, int64_t column_stride) const {
    return {data + offset * size_of(dtype), dtype, row_stride, column_stride};
  }
  Block line(int64_t offset, int64_t stride) const { return block(offset, 0, stride); }
  // Returns true for f32 that is contiguous along `axis`, which vector code can read and write in place.
  bool has_float_lines(int axis) const {
    return dtype == DType::f32 && (strides[axis] == 1 || shape[axis] == 1);
  }
  bool has_byte_lines(int axis) const {
    return dtype == DType::i8 && (strides[axis] == 1 || shape[axis] == 1);
  }
};

// A worker is one of the threads that share a step. It owns its scratch memory while the step runs.
struct Worker {
  int index = 0;
  std::byte* scratch = nullptr;
  int64_t phase = 0;  // This is the phase of the kernel that is running.
};

template <class T>
struct Scratch {
  int64_t offset = 0;

  T* of(const Worker& worker) const { return reinterpret_cast<T*>(worker.scratch + offset); }
};

// A call is a step at known sizes, and is all that a kernel sees. Asking for something that the step lacks
// throws `invalid_engine`.
class KernelCall {
 public:
  // `kernel` is the step's action. The step must outlive the call.
  KernelCall(const Step& step, const CpuKernel& kernel, SymbolValues symbols, int threads);
  KernelCall(const KernelCall&) = delete;

  // Returns true if the step has this call's shapes, strides and attributes at those sizes too.
  bool suits(SymbolValues symbols) const;
  // Appends the offset of each array within its buffer, at sizes that suit the call.
  void append_offsets(SymbolValues symbols, Ints& offsets) const;
  // buffers[i] is the address of the plan's buffer i, and `offsets` points to those that were appended.
  void bind(std::span<void* const> buffers, const int64_t* offsets, FaultState* faults);

  int threads() const { return threads_; }
  const Array& input(int index) const;
  std::span<const Array> inputs() const { return std::span(arrays_).first(step_.reads.size()); }
  // Returns the inputs that follow a contraction's A and B, except the direct filters that end the inputs of
  // a guarded Winograd convolution.
  std::span<const Array> epilogue_operands() const;
  std::span<const Array> outputs() const { return std::span(arrays_).last(step_.writes.size()); }
  const Array& output() const { return outputs().front(); }
  const Program& program() const;
  const std::optional<StepCheck>& check() const { return step_.check; }
  FaultState* faults() const { return faults_; }
  bool has_attribute(std::string_view name) const;

  Ints integers(std::string_view name) const;
  Ints integers(std::string_view name, int64_t count, int64_t least, int64_t most) const;
  int64_t integer(std::string_view name, int64_t least, int64_t most) const;
  const std::vector<double>& reals(std::string_view name, int64_t count) const;

  template <class T>
  Scratch<T> reserve(int64_t count) {
    return {reserve_bytes(element_count(Ints{count, sizeof(T)}))};
  }
  // Each worker needs this much, which is a multiple of a cache line.
  int64_t scratch_bytes() const { return scratch_bytes_; }

 private:
  struct Place {
    int buffer;
    Dim offset;  // This counts elements, and is 0 for an empty array.
  };

  const Attribute& attribute(std::string_view name) const;
  int64_t reserve_bytes(int64_t bytes);

  const Step& step_;
  const CpuKernel& kernel_;
  Ints symbols_;
  int threads_;
  std::vector<Array> arrays_;  // The inputs come first, and then the outputs.
  std::vector<Place> places_;
  Shape varying_;  // These are the symbolic sizes, strides and attributes.
  int64_t scratch_bytes_ = 0;
  FaultState* faults_ = nullptr;
};

// Throws `invalid_engine` with "It needs <what>." unless the condition holds.
void require(bool condition, std::string_view what);

// Returns the array's strides when it is broadcast to `shape`, which must be possible.
Ints broadcast_strides(const Array& array, const Ints& shape);

}  // namespace kiln::cpu
