#pragma once

#include <list>

#include "runtime/engine.h"
#include "runtime/steering/size_code.h"

namespace kiln {

// RecordedRuns launches a run of several segments as a whole. The host carries out the control steps that
// follow from the inputs' shapes once, as it records the run, and the device carries out the others.
class RecordedRuns {
 public:
  // These are the parts of the host's interpreter, for the segments of one specialization.
  class Host {
   public:
    virtual ~Host() = default;
    virtual void run_steps(size_t segment, Binding& binding, void* stream) = 0;
    // Returns the segment that runs next.
    virtual size_t follow_control(size_t segment, Binding& binding, void* stream) = 0;
    virtual void assign(const SizeAssignment& assignment, Binding& binding) = 0;
  };

  explicit RecordedRuns(const Engine& engine);

  // Returns the symbols as the run leaves them on the host. Returns nothing, having enqueued nothing, if the
  // host must run the segments itself, as it does the first time that it sees a binding.
  std::optional<Ints> enqueue(size_t specialization, const Binding& binding, void* stream, Host& host);
  void synchronize(void* stream);

 private:
  class Walk;

  struct Run {
    size_t specialization;
    Binding binding;
    bool was_tried = false;
    RunRecorder::Recording recording;
    Ints last_symbols;
  };

  Run* recall(size_t specialization, const Binding& binding);

  const Engine& engine_;
  std::unique_ptr<RunRecorder> recorder_;
  // Each specialization that can be recorded has the flags of `device_symbols` here.
  std::vector<std::optional<std::vector<bool>>> device_symbols_;
  DeviceMemory table_;
  std::list<Run> recent_;
  bool is_busy_ = false;
};

}  // namespace kiln
