#include "runtime/execution.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "support/cancellation.h"

namespace kiln {
namespace {

constexpr size_t kRememberedShapes = 64;

void assign_sizes(const std::vector<SizeTarget>& targets, const Ints& values, Ints& symbols) {
  for (size_t i = 0; i < values.size(); ++i) {
    const Dim& size = targets[i].size;
    if (values[i] < size.lower() || values[i] > size.upper()) fail_size_out_of_range(targets[i], values[i]);
    if (!size.is_constant()) symbols[size.symbol_index()] = values[i];
  }
}

}  // namespace

void Execution::Stage::enqueue(const Binding& binding, void* stream) {
  is_busy = true;
  runner->enqueue(binding, stream);
}

const std::vector<BufferNeed>& Execution::Stage::validate(const Ints& symbols) {
  const auto found = std::ranges::find(validated, symbols, &Validated::symbols);
  if (found != validated.end()) return found->needs;
  segment->plan.constraints.check(symbols);
  std::vector<BufferNeed> needs = growing_needs(*segment, symbols);
  extents.check(symbols);
  if (validated.size() == kRememberedShapes) validated.erase(validated.begin());
  return validated.emplace_back(Validated{symbols, std::move(needs)}).needs;
}

Execution::Execution(const Engine& engine)
    : engine_(engine), faults_(engine), growing_(engine.plan(), engine.device()), recorded_(engine) {
  for (size_t specialization = 0; specialization < engine.specializations().size(); ++specialization) {
    std::vector<Stage>& stages = specializations_.emplace_back();
    for (const Segment& segment : engine.specializations()[specialization].segments) {
      stages.push_back({&segment, engine.executable(specialization, stages.size()).make_runner()});
    }
  }
}

void Execution::select(int profile, const Ints& symbols) {
  const std::vector<Specialization>& specializations = engine_.specializations();
  const auto found = std::ranges::find_if(specializations, [&](const Specialization& one) {
    return one.profile == profile && one.suits(symbols);
  });
  if (found == specializations.end())
    fail(ErrorKind::invalid_argument, "The engine was not built for this combination of input shapes.");
  specializations_[found - specializations.begin()].front().validate(symbols);
  selected_ = found - specializations.begin();
}

void Execution::read_sizes(const SizeReadback& readback, const BufferView& view, Binding& binding) const {
  const auto* start = static_cast<const int64_t*>(binding.buffers[view.buffer]);
  Ints values(readback.targets.size());
  engine_.device().download(values.data(), start + view.layout.offset.evaluate(binding.symbols),
                            std::ssize(values) * size_of(DType::i64));
  assign_sizes(readback.targets, values, binding.symbols);
}

void Execution::run_steps(size_t index, Binding& binding, void* stream) {
  throw_if_cancelled();
  Stage& stage = specializations_[selected_][index];
  const auto& [plan, step] = *stage.segment;
  // A loop has several stages that only direct control flow, and those need no bounds checks.
  if (plan.steps.empty() && step && step->reads.empty()) {
    plan.constraints.check(binding.symbols);
  } else {
    growing_.provide(stage.validate(binding.symbols), binding, [&] { stage.runner->drain(stream); });
  }
  if (!plan.steps.empty()) stage.enqueue(binding, stream);
  ++stage.runs;
  stage.latest_symbols = binding.symbols;
}

void Execution::assign(const SizeAssignment& assignment, Binding& binding) {
  assign_sizes(assignment.targets, evaluate(assignment.values, binding.symbols), binding.symbols);
  for (const SizeTarget& target : assignment.targets) {
    const int symbol = target.size.symbol_index();
    if (symbol >= 0 && target.meaning == kRandomKey)
      binding.symbols[symbol] = random_keys_.next(symbol) % (target.size.upper() + 1);
  }
}

size_t Execution::follow_control(size_t index, Binding& binding, void* stream) {
  std::vector<Stage>& stages = specializations_[selected_];
  Stage& stage = stages[index];
  const std::optional<Step>& step = stage.segment->control;
  if (!step) return index + 1;
  const int partner = engine_.specializations()[selected_].partners[index];
  const auto holds = [&](const BlockBegin& block) { return block.condition.evaluate(binding.symbols) > 0; };
  if (const auto* readback = step->as<SizeReadback>()) {
    // The sizes may come from an earlier segment, or from the caller's own work.
    stage.runner->drain(stream);
    faults_.throw_if_raised();  // The sizes may have been computed from the bad value.
    read_sizes(*readback, step->reads[0], binding);
  } else if (const auto* assignment = step->as<SizeAssignment>()) {
    assign(*assignment, binding);
  } else if (const auto* block = step->as<BlockBegin>()) {
    if (!holds(*block)) return partner + 1;
  } else if (step->is<BlockEnd>()) {
    const auto& begin = std::get<BlockBegin>(stages[partner].segment->control.value().action);
    if (begin.repeats && holds(begin)) return partner + 1;
  }
  return index + 1;
}

void Execution::enqueue(const Binding& binding, void* stream) {
  std::vector<Stage>& stages = specializations_[selected_];
  if (stages.size() == 1) return stages[0].enqueue(binding, stream);
  std::optional<Ints> last_symbols = recorded_.enqueue(selected_, binding, stream, *this);
  read_symbols_ = last_symbols ? std::move(*last_symbols) : run_stages(binding, stream).symbols;
}

Binding Execution::run_stages(Binding binding, void* stream) {
  growing_.start_run();
  for (Stage& stage : specializations_[selected_]) stage.runs = 0;
  for (size_t index = 0; index < specializations_[selected_].size();
       index = follow_control(index, binding, stream))
    run_steps(index, binding, stream);
  read_symbols_ = binding.symbols;
  // A pool may have moved since some of its buffers were last used.
  for (int buffer = 0; buffer < binding.buffers.size(); ++buffer) {
    if (engine_.plan().buffers[buffer].grows) binding.buffers[buffer] = growing_.address(buffer);
  }
  return binding;
}

std::vector<double> Execution::time(const Binding& binding, int samples) {
  const std::vector<Stage>& stages = specializations_[selected_];
  if (stages.size() == 1) return stages[0].runner->time(binding, samples, 1);
  // The pauses between segments are part of the cost, and only the host's clock sees them.
  using Clock = std::chrono::steady_clock;
  std::vector<double> times(samples);
  for (double& time : times) {
    const Clock::time_point start = Clock::now();
    enqueue(binding, nullptr);
    synchronize(nullptr);
    time = std::chrono::duration<double, std::micro>(Clock::now() - start).count();
  }
  return times;
}

std::vector<StepProfile> Execution::profile(const Binding& binding, int samples) {
  const auto run_whole = [&] {
    Binding last = run_stages(binding, nullptr);
    synchronize(nullptr);
    return last;
  };
  const Binding grown = run_whole();
  std::vector<StepProfile> profiles;
  for (const Stage& stage : specializations_[selected_]) {
    const auto& [plan, control] = *stage.segment;
    // The last iteration of a loop stands for all of them, and a branch that is not taken costs nothing.
    const auto runs = static_cast<double>(stage.runs);
    const std::vector<double> times =
        stage.runs > 0 ? stage.runner->time_steps({grown.buffers, stage.latest_symbols}, samples)
                       : std::vector<double>(plan.steps.size());
    for (size_t i = 0; i < times.size(); ++i) {
      const StepReport& report = plan.steps[i].report;
      const Work work = work_of(report, stage.runs > 0 ? stage.latest_symbols : read_symbols_);
      profiles.push_back(
          {&report, times[i] * runs, {work.flop * runs, work.bytes * runs, work.floor_microseconds * runs}});
    }
    if (control) profiles.push_back({&control->report});
  }
  run_whole();  // Partial runs may have spoiled the outputs.
  return profiles;
}

// Every stage is checked, since new shapes may have selected another specialization after the run, and any
// segment may have been its last.
void Execution::synchronize(void* stream) {
  recorded_.synchronize(stream);
  for (std::vector<Stage>& stages : specializations_) {
    for (Stage& stage : stages) {
      if (std::exchange(stage.is_busy, false)) stage.runner->synchronize(stream);
    }
  }
}

}  // namespace kiln
