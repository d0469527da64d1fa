#include "runtime/fault_monitor.h"

#include <algorithm>

#include "core/fault_message.h"
#include "plan/device_steering.h"
#include "runtime/input_shapes.h"
#include "support/hash.h"

namespace kiln {

// The ids of the steps' own checks are positive.
int check_id_of(const SizeTarget& target) {
  const Bytes meaning[] = {Bytes::copy_of(target.meaning.data(), target.meaning.size())};
  return -static_cast<int>(checksum(meaning) % INT32_MAX) - 1;
}

void fail_size_out_of_range(const SizeTarget& target, int64_t value) {
  fail(ErrorKind::invalid_argument, "{} is {}, but the engine was built for {}.", target.meaning, value,
       range_text(target.size.lower(), target.size.upper()));
}

FaultMonitor::FaultMonitor(const Engine& engine) : engine_(engine) {
  const auto may_fault = [](const Step& step) { return step.check || step.is<SizeReadback>(); };
  if (std::ranges::none_of(engine.plan().steps, may_fault)) return;
  record_ = engine.device().allocate_on_host(sizeof(FaultRecord));
  state_ = engine.device().allocate(sizeof(FaultState));
  reset();
}

void FaultMonitor::reset() {
  const FaultState clear{static_cast<FaultRecord*>(record_.get()), 0};
  *clear.record = {};
  engine_.device().upload(state_.get(), &clear, sizeof(clear));
}

bool FaultMonitor::is_raised() const {
  return record_ && static_cast<const volatile FaultRecord*>(record_.get())->check != 0;
}

void FaultMonitor::throw_if_raised() {
  if (!is_raised()) return;
  const FaultRecord record = *static_cast<const FaultRecord*>(record_.get());
  reset();
  for (const Step& step : engine_.plan().steps) {
    for (const SizeTarget& target : size_targets_of(step)) {
      if (check_id_of(target) == record.check &&
          (record.value < target.size.lower() || record.value > target.size.upper()))
        fail_size_out_of_range(target, record.value);
    }
    if (!step.check || step.check->id != record.check) continue;
    throw Error(ErrorKind::invalid_argument, fault_message(step.check->subject, step.check->has_range,
                                                           record.value, record.least, record.most));
  }
  fail(ErrorKind::invalid_engine, "A kernel reported the check {}, which no step makes.", record.check);
}

}  // namespace kiln
