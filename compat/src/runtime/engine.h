#pragma once

#include "network/carriers.h"
#include "runtime/allocator.h"
#include "system/description.h"

namespace kiln::tensorrt {

// This is a carrier among Kiln's inputs, or among its outputs.
struct BoundCarrier : Carrier {
  int32_t index = 0;
};

// Describes an input or an output of an engine.
struct IOTensor {
  bool is_shape_tensor() const { return !carriers.empty(); }
  // Such an output stays in the context's memory during a run, and is then copied to the program's.
  bool is_unbounded() const { return std::ranges::count(info.shapes.max, KILN_UNBOUNDED) != 0; }
  bool is_converted() const { return held != info.dtype; }

  kiln::TensorInfo info;
  bool is_input = false;
  int32_t index = 0;  // This is the index among Kiln's inputs, or among its outputs.
  // The program holds the tensor in this type, since its TensorRT version may lack the engine's own.
  DType held = KILN_F32;
  const Format* format = nullptr;
  std::vector<BoundCarrier> carriers;  // A shape tensor has one for each value.
  std::vector<ShapeRange> values;      // A shape input has a range for each profile.
};

// An engine and its contexts share this state, so that they can be freed in any order.
struct Loaded {
  Loaded(kiln::Engine built, std::string device_name);

  // Accepts a tensor's or a binding's name, and throws for an unknown one.
  size_t position(const char* name) const;
  const IOTensor& io_tensor(const char* name) const { return io_tensors[position(name)]; }
  const char* binding_name(int32_t binding) const;  // Throws for an unknown binding.
  Dims visible(const Shape& shape) const;           // Returns the shape without an implicit batch.
  // Treats the first axis as an implicit batch. Returns false, and changes nothing, if it cannot be one.
  bool use_implicit_batch();
  void refit_with(const RefitOptions& options);

  std::optional<ProgramAllocator> allocator;  // It comes first, since the engine returns its weights to it.
  kiln::Engine engine;
  int64_t refits = 0;
  std::string device;
  Description description;
  std::vector<IOTensor> io_tensors;
  std::vector<BoundCarrier> assertions;
  // If it is set, the argument of `execute` sets the first axis of every input.
  bool takes_batch_size = false;
  bool hides_batch = false;  // If it is set, the program does not see that axis.
  std::vector<std::string> binding_names;

 private:
  void add_carrier(const BoundCarrier& carrier, bool is_input);
};

// Throws if the engine is for the other kind of device than `device`. The allocator may be null.
ICudaEngine* new_engine(const Reporter& reporter, kiln::Engine engine, const std::string& device,
                        const std::string& name, IGpuAllocator* allocator);
const std::shared_ptr<Loaded>& loaded_of(const ICudaEngine& engine);
const std::shared_ptr<Loaded>& loaded_of(const IRefitter& refitter);

IExecutionContext* new_context(const ICudaEngine& engine, ExecutionContextAllocationStrategy strategy);

}  // namespace kiln::tensorrt
