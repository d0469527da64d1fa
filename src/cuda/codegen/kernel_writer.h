#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "builder/tactic/tactic.h"
#include "cuda/codegen/gpu.h"
#include "cuda/codegen/index_map.h"

namespace kiln::cuda {

// Returns the type's name in kernel source, such as "float", "half" or "long long".
std::string_view type_name(DType dtype);

struct LaunchGrid {
  Dim blocks;
  int threads = 256;
  int blocks_per_sm = 1;  // The compiler limits the registers so that this many blocks fit on an SM.
  int shared_bytes = 0;
  int cluster = 1;
};

// A KernelWriter builds one GPU step. It generates the source that precedes the kernel's .cuh file, and the
// launch arguments that match it. The kernel receives them as `Args a`. A static size is a constexpr member
// of Args and a dynamic one is a field, so the same kernel text serves both. No name from a model ever gets
// into the source.
class KernelWriter {
 public:
  // `entry` is the name of the kernel, and of its file without ".cuh".
  KernelWriter(Emitter& emitter, const Gpu& gpu, std::string entry);

  Emitter& emitter() { return emitter_; }
  const Problem& problem() const { return emitter_.problem(); }

  // Declares each value as a constexpr int.
  void constants(std::initializer_list<std::pair<std::string_view, int64_t>> values);
  void alias(std::string_view name, std::string_view type);
  void define(std::string_view code);  // The code follows the definition of Args.

  void sizes(std::initializer_list<std::pair<std::string_view, Dim>> values);     // Declares each as a.NAME.
  void size_list(std::string_view name, const Shape& values, bool wide = false);  // Declares a.NAME(i).
  void field(std::string_view name, const Dim& value);  // Declares a.NAME as a field even if it is static.
  // Defines the function `Place<tracks> NAME(a, index)`. `count` is the expression for Place::count, and may
  // refer to `place`.
  void index_map(std::string_view name, const IndexMap& index_map, std::string_view count = "1");

  // These declare `Tensor<T, alignment> a.NAME`.
  void input(std::string_view name, BufferView view, int alignment = 1);
  void output(std::string_view name, BufferView view, int alignment = 1);
  // These declare the TMA descriptor `TensorMap a.NAME`, and fill in the descriptor's `view`.
  void input_map(std::string_view name, BufferView view, TensorMapArgument descriptor);
  void output_map(std::string_view name, BufferView view, TensorMapArgument descriptor);

  // The two hints declare arguments that give_cache_hints sets. They are arguments rather than constants so
  // that equal layers share their code.
  //
  // With a direction hint, the kernel must visit its tiles in reverse order if a.backwards is not 0.
  void direction_hint();
  // With a prefetch hint, the kernel prefetches a.later_bytes of a.later_weights into L2. `weights` are the
  // kernel's own, which an earlier kernel will prefetch.
  void prefetch_hint(BufferView weights);

  void fault_state();  // Declares `FaultState* a.faults`.
  // Declares a.faults and check_value(a, value), which raises a fault if the value fails the check of the
  // problem's node.
  void value_check();

  // Returns C++ source for the value, for generated code in which `a` is in scope.
  std::string expression(const Dim& value);

  // Runs `write`, and puts what it declares into the namespace NAME, whose own Args are the member a.NAME.
  // They may hold no tensor map.
  void in_namespace(std::string_view name, const std::function<void()>& write);

  // Finishes the source and adds the step to the plan, unless the grid is empty.
  void launch(const LaunchGrid& grid);

 private:
  int add_view(BufferView view, bool is_written);
  void add_tensor(std::string_view name, BufferView view, int alignment, bool is_written);
  void add_map(std::string_view name, BufferView view, TensorMapArgument descriptor, bool is_written);

  Emitter& emitter_;
  const Gpu& gpu_;
  bool has_wide_index_;
  std::string entry_;
  Step step_;
  std::vector<Argument> arguments_;
  CacheHints cache_hints_;
  std::vector<Dim> dynamic_sizes_;
  std::string constants_, members_, definitions_;
};

// Returns true if the problem's offsets or counts may not fit in 32 bits, so that `Index` must have 64.
bool needs_wide_index(const Problem& problem);

}  // namespace kiln::cuda
