#pragma once

#include <span>

#include "plugin/attributes.h"
#include "plugin/setup.h"
#include "plugin/type.h"

namespace kiln::plugin {

// What an instance is made again from.
struct State {
  bool is_attributes = false;  // Encoded, for `create`. Otherwise it is for `deserialize`.
  std::string bytes;
};

// The tensors of one run.
struct Arguments {
  std::vector<Ints> shapes;
  std::vector<void*> addresses;
  void* workspace = nullptr;
  int64_t workspace_bytes = 0;
  void* stream = nullptr;
};

// Owns one object of a plugin. A call that fails or gives nonsense throws, naming the plugin and the call.
class Instance {
 public:
  Instance(const Type& type, void* handed_over);
  static Instance create(const Type& type, const Attributes& attributes);
  static Instance restore(const Type& type, const State& state);

  const Type& type() const { return *type_; }

  std::vector<Operand> describe_outputs(const std::vector<Operand>& inputs) const;
  // `model` has the model's types. Those that cannot apply at these ranks are left out, and some remain.
  std::vector<Combination> list_combinations(const Setup& model) const;

  void configure(const Setup& setup, bool will_run);
  // These follow `configure`.
  int64_t workspace_bytes() const;
  std::string serialize() const;
  void run(const Arguments& arguments);

 private:
  const Type* type_;
  std::shared_ptr<void> object_;
  Setup setup_;
};

}  // namespace kiln::plugin
