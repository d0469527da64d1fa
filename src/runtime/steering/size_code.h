#pragma once

#include "plan/action.h"
#include "runtime/steering/run_recorder.h"

namespace kiln {

// SizeCode collects what control steps do to the symbols that exist only on the device.
class SizeCode {
 public:
  // `table` is device memory with a place for each symbol. The arguments must outlive the code.
  SizeCode(const std::vector<bool>& on_device, int64_t* table) : on_device_(on_device), table_(table) {}

  // Returns true if the device can compute the size.
  static bool can_compute(const Dim& size, const std::vector<bool>& on_device);
  bool needs_device(const Dim& size) const { return mentions(size, on_device_); }

  // The host's `symbols` become constants of the code.
  void read(const SizeReadback& readback, const int64_t* values);
  // Returns the part of the assignment that is left to the host, which must follow.
  SizeAssignment assign(const SizeAssignment& assignment, SymbolValues symbols);
  void decide(int64_t block, const Dim& condition, SymbolValues symbols);

  // Returns the instructions so far, and forgets them. Throws `unsupported` if they are too many.
  std::vector<SizeInstruction> take();

 private:
  void push(const Dim& size, SymbolValues symbols);
  void push(const Program& program, int index, SymbolValues symbols);
  void pop_into(const SizeTarget& target, bool is_in_range);

  const std::vector<bool>& on_device_;
  int64_t* table_;
  std::vector<SizeInstruction> code_;
};

}  // namespace kiln
