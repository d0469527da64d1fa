#pragma once

#include "runtime/engine.h"

namespace kiln {

// Returns the id under which a device reports that a value is outside the target's range.
int check_id_of(const SizeTarget& target);
// Throws `invalid_argument` for that.
[[noreturn]] void fail_size_out_of_range(const SizeTarget& target, int64_t value);

// Turns the faults that one context's kernels raise (core/fault.h) into errors.
class FaultMonitor {
 public:
  explicit FaultMonitor(const Engine& engine);

  // This is null if no step makes a check or reads a size.
  FaultState* state() const { return static_cast<FaultState*>(state_.get()); }
  bool is_raised() const;  // It reads host memory, and does not wait for the device.
  // Throws `invalid_argument` for a raised fault, once. The device must have finished the context's runs.
  void throw_if_raised();

 private:
  void reset();

  const Engine& engine_;
  DeviceMemory record_, state_;
};

}  // namespace kiln
