#include "runtime/steering/recorded_runs.h"

#include <algorithm>

#include "plan/device_steering.h"
#include "runtime/nvtx.h"
#include "runtime/random_keys.h"

namespace kiln {
namespace {

constexpr size_t kRememberedRuns = 16;
// A loop is recorded with all its iterations. This bounds the time and the memory that that takes.
constexpr int64_t kMostRecordedSteps = 1 << 14;

// Every run of a recording must do the same, with the same addresses.
bool is_repeatable(const Plan& plan, const Segment& segment) {
  const auto grows = [&](const BufferView& view) { return plan.buffers[view.buffer].grows; };
  for (const Step& step : segment.plan.steps) {
    if (!step.is<GpuKernel>() || std::ranges::any_of(step.reads, grows) ||
        std::ranges::any_of(step.writes, grows))
      return false;
  }
  const auto* assignment = segment.control ? segment.control->as<SizeAssignment>() : nullptr;
  return !assignment || std::ranges::count(assignment->targets, kRandomKey, &SizeTarget::meaning) == 0;
}

std::optional<std::vector<bool>> symbols_for_recording(const Plan& plan, const Specialization& specialization,
                                                       RunRecorder& recorder) {
  const std::vector<Segment>& segments = specialization.segments;
  if (segments.size() == 1 || !std::ranges::all_of(segments, std::bind_front(is_repeatable, std::cref(plan))))
    return std::nullopt;
  std::optional<std::vector<bool>> on_device = device_symbols(plan, specialization);
  if (!on_device || std::ranges::count(*on_device, true) == 0) return on_device;
  for (const Segment& segment : segments) {
    for (const Dim& size : segment.control ? sizes_used_by(*segment.control) : Shape()) {
      if (!SizeCode::can_compute(size, *on_device)) return std::nullopt;
    }
  }
  return recorder.can_steer() ? on_device : std::nullopt;
}

}  // namespace

// A Walk goes through the segments once, into every block that the device steers.
class RecordedRuns::Walk {
 public:
  Walk(RecordedRuns& runs, size_t specialization, Binding binding, Host& host, int64_t most_steps)
      : recorder_(*runs.recorder_),
        specialization_(runs.engine_.specializations()[specialization]),
        binding_(std::move(binding)),
        host_(host),
        code_(runs.device_symbols_[specialization].value(), static_cast<int64_t*>(runs.table_.get())),
        spare_steps_(most_steps) {}

  Ints run(void* stream) && {
    run_through(0, specialization_.segments.size() - 1, stream);
    flush_code(stream);
    return std::move(binding_.symbols);
  }

 private:
  // The control step of the last segment is left out.
  void run_through(size_t index, size_t last, void* stream) {
    for (;; index = follow_control(index, stream)) {
      const auto steps = std::ssize(specialization_.segments[index].plan.steps);
      spare_steps_ -= std::max<int64_t>(steps, 1);
      if (spare_steps_ < 0) fail(ErrorKind::unsupported, "The run is too long to be recorded.");
      if (steps > 0) flush_code(stream, follows_block_);
      host_.run_steps(index, binding_, stream);
      if (index == last) return;
    }
  }

  size_t follow_control(size_t index, void* stream) {
    const Step& step = specialization_.segments[index].control.value();
    if (const auto* readback = step.as<SizeReadback>()) {
      const auto& [buffer, layout] = step.reads[0];
      code_.read(*readback, static_cast<const int64_t*>(binding_.buffers[buffer]) +
                                layout.offset.evaluate(binding_.symbols));
      return index + 1;
    }
    if (const auto* assignment = step.as<SizeAssignment>()) {
      host_.assign(code_.assign(*assignment, binding_.symbols), binding_);
      return index + 1;
    }
    const auto* begin = step.as<BlockBegin>();
    if (!begin || !code_.needs_device(begin->condition)) return host_.follow_control(index, binding_, stream);
    const size_t end = specialization_.partners[index];
    const int64_t block = recorder_.new_block(stream);
    code_.decide(block, begin->condition, binding_.symbols);
    flush_code(stream);
    recorder_.add_block(block, begin->repeats, stream, [&](void* inside) {
      run_through(index + 1, end, inside);
      if (begin->repeats) code_.decide(block, begin->condition, binding_.symbols);
      flush_code(inside);
    });
    follows_block_ = true;
    return end + 1;
  }

  void flush_code(void* stream, bool even_if_empty = false) {
    const std::vector<SizeInstruction> code = code_.take();
    if (!code.empty() || even_if_empty) recorder_.run_code(code, binding_.faults, stream);
    follows_block_ = false;
  }

  RunRecorder& recorder_;
  const Specialization& specialization_;
  Binding binding_;
  Host& host_;
  SizeCode code_;
  int64_t spare_steps_;
  bool follows_block_ = false;
};

RecordedRuns::RecordedRuns(const Engine& engine)
    : engine_(engine), device_symbols_(engine.specializations().size()) {
  auto* device = dynamic_cast<RecordingDevice*>(&engine.device());
  if (!device) return;
  recorder_ = device->make_recorder();
  for (size_t i = 0; i < device_symbols_.size(); ++i) {
    const auto& on_device = device_symbols_[i] =
        symbols_for_recording(engine.plan(), engine.specializations()[i], *recorder_);
    if (on_device && std::ranges::count(*on_device, true) > 0 && !table_)
      table_ = engine.device().allocate(std::ssize(*on_device) * size_of(DType::i64));
  }
}

std::optional<Ints> RecordedRuns::enqueue(size_t specialization, const Binding& binding, void* stream,
                                          Host& host) {
  if (!device_symbols_[specialization]) return std::nullopt;
  if (engine_.device().is_capturing(stream))
    return Walk(*this, specialization, binding, host, INT64_MAX).run(stream);
  // A recording would show the profiler no NVTX ranges for its steps.
  Run* run = profiler_is_attached() ? nullptr : recall(specialization, binding);
  if (run && !std::exchange(run->was_tried, true)) {
    try {
      run->recording = recorder_->record([&](void* recording) {
        run->last_symbols = Walk(*this, specialization, binding, host, kMostRecordedSteps).run(recording);
      });
    } catch (const Error& error) {
      // A branch that cannot run on these shapes is an error only if it is taken, which the host will see.
      if (error.kind() == ErrorKind::cancelled) throw;
    }
  }
  if (!run || !run->recording) return std::nullopt;
  is_busy_ = true;
  recorder_->replay(run->recording, stream);
  return run->last_symbols;
}

void RecordedRuns::synchronize(void* stream) {
  if (std::exchange(is_busy_, false)) recorder_->synchronize(stream);
}

// Moves the run to the front of the recent ones, and returns it if it was among them.
RecordedRuns::Run* RecordedRuns::recall(size_t specialization, const Binding& binding) {
  const auto found = std::ranges::find_if(recent_, [&](const Run& run) {
    return run.specialization == specialization && run.binding == binding;
  });
  if (found != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, found);
    return &recent_.front();
  }
  if (recent_.size() == kRememberedRuns) recent_.pop_back();
  recent_.push_front({specialization, binding});
  return nullptr;
}

}  // namespace kiln
