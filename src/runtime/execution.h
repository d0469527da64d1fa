#pragma once

#include <memory>
#include <vector>

#include "plan/validate.h"
#include "runtime/engine.h"
#include "runtime/fault_monitor.h"
#include "runtime/memory/growing_memory.h"
#include "runtime/random_keys.h"
#include "runtime/steering/recorded_runs.h"
#include "runtime/step_profile.h"

namespace kiln {

// Runs an engine for one caller. It selects the specialization for the inputs' sizes, and interprets the
// control steps between its segments. No segment runs before it is known to stay inside its buffers.
class Execution : private RecordedRuns::Host {
 public:
  explicit Execution(const Engine& engine);

  // Selects the specialization for the symbols that the inputs' shapes give. Throws `invalid_argument` if the
  // plan cannot run on them.
  void select(int profile, const Ints& symbols);
  size_t selected() const { return selected_; }

  // These need the binding's symbols to be the selected ones. The last segment may still be running when
  // `enqueue` returns.
  void enqueue(const Binding& binding, void* stream);
  std::vector<double> time(const Binding& binding, int samples);
  std::vector<StepProfile> profile(const Binding& binding, int samples);
  void synchronize(void* stream);
  FaultMonitor& faults() { return faults_; }
  GrowingMemory& growing_memory() { return growing_; }
  void set_seed(uint64_t seed) { random_keys_ = RandomKeys(seed); }

  // Returns the values of all symbols in the last run that had several segments.
  const Ints& read_symbols() const { return read_symbols_; }

 private:
  struct Validated {
    Ints symbols;
    std::vector<BufferNeed> needs;
  };

  struct Stage {
    const Segment* segment = nullptr;
    std::unique_ptr<Runner> runner;
    ExtentValidator extents{*segment};
    // Recently validated sizes are kept, so that alternating between shapes stays cheap.
    std::vector<Validated> validated;
    int64_t runs = 0;  // The stage ran this often in the engine's last run.
    Ints latest_symbols;
    bool is_busy = false;  // Its last run may not have ended.

    void enqueue(const Binding& binding, void* stream);
    // Returns what the stage needs of the buffers that grow.
    const std::vector<BufferNeed>& validate(const Ints& symbols);
  };

  // Returns the binding with the last sizes, and the addresses of the buffers that grow.
  Binding run_stages(Binding binding, void* stream);
  void run_steps(size_t index, Binding& binding, void* stream) override;
  size_t follow_control(size_t index, Binding& binding, void* stream) override;
  void assign(const SizeAssignment& assignment, Binding& binding) override;
  void read_sizes(const SizeReadback& readback, const BufferView& view, Binding& binding) const;

  const Engine& engine_;
  FaultMonitor faults_;
  GrowingMemory growing_;
  std::vector<std::vector<Stage>> specializations_;
  RecordedRuns recorded_;
  RandomKeys random_keys_;
  size_t selected_ = 0;
  Ints read_symbols_;
};

}  // namespace kiln
