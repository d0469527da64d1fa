#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "core/fault.h"

namespace kiln {

// A SizeInstruction is for a stack machine of i64 values, with which a device carries out control steps.
struct SizeInstruction {
  enum class Op : int64_t {
    constant,  // Pushes the operand.
    load,      // Pushes the value at the operand's address.
    store,     // Pops a value into that address.
    decide,    // Pops a block's condition. The operand is the block. A raised fault makes every condition
               // false.
    check,  // Pops an upper and a lower bound, and raises the operand's fault if the top lies outside them.
    // These replace the top two values with one.
    add,
    sub,
    mul,
    min,
    max,
  };

  Op op = Op::constant;
  int64_t operand = 0;
};

inline constexpr size_t kLongestSizeCode = 127;

// A RunRecorder turns all the launches of a run, over all its segments, into one launch.
class RunRecorder {
 public:
  using Recording = std::shared_ptr<void>;
  using Body = std::function<void(void* stream)>;  // It enqueues work on that stream, which records it.

  virtual ~RunRecorder() = default;

  virtual Recording record(const Body& body) = 0;
  virtual void replay(const Recording& recording, void* stream) = 0;
  // Waits for the last replay, even if its stream has been destroyed.
  virtual void synchronize(void* stream) = 0;

  // The methods below need this to be true, and a stream that is recording or that the caller is capturing.
  virtual bool can_steer() = 0;
  // The code must not be longer than kLongestSizeCode.
  virtual void run_code(const std::vector<SizeInstruction>& code, FaultState* faults, void* stream) = 0;
  // Returns a block for the stream, which code must `decide` before `add_block`, and at the end of a loop's
  // body.
  virtual int64_t new_block(void* stream) = 0;
  // Code must follow the block before any step does.
  virtual void add_block(int64_t block, bool repeats, void* stream, const Body& body) = 0;
};

// A device whose launches cost time on the host implements this too.
class RecordingDevice {
 public:
  virtual ~RecordingDevice() = default;
  virtual std::unique_ptr<RunRecorder> make_recorder() = 0;
};

}  // namespace kiln
