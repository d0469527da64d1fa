#pragma once

#include "support.h"
#include "system/description.h"

namespace kiln::tensorrt {

// An input or an output.
struct Port {
  kiln::TensorInfo info;
  bool is_input = false;
  int32_t index = 0;  // Among Kiln's inputs, or its outputs.
  DataType type = DataType::kFLOAT;
  const Format* format = nullptr;
};

// What an engine and its contexts share, so that they can be freed in any order.
struct Loaded {
  Loaded(kiln::Engine built, std::string device_name);

  size_t position(const char* name) const;  // A binding's name serves too. Throws for an unknown one.
  const Port& port(const char* name) const { return ports[position(name)]; }
  const char* binding_name(int32_t binding) const;  // Throws for an unknown one.
  Dims visible(const Shape& shape) const;           // Without an implicit batch.

  kiln::Engine engine;
  int64_t refits = 0;
  std::string device;
  Description description;
  std::vector<Port> ports;
  std::vector<std::string> binding_names;
};

// Throws if the engine is for the other kind of device than `device`.
ICudaEngine* new_engine(const Reporter& reporter, kiln::Engine engine, const std::string& device,
                        const std::string& name);
const std::shared_ptr<Loaded>& loaded_of(const ICudaEngine& engine);

IExecutionContext* new_context(const ICudaEngine& engine);

}  // namespace kiln::tensorrt
