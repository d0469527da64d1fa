#include "runtime/execution.h"

#include <algorithm>
#include <chrono>

#include "plan/validate.h"
#include "runtime/input_shapes.h"

namespace kiln {
namespace {

constexpr size_t kRememberedShapes = 64;

}  // namespace

void Execution::Stage::validate(const Ints& symbols) {
  if (std::find(validated.begin(), validated.end(), symbols) != validated.end()) return;
  segment->plan.constraints.check(symbols);
  validate_extents(*segment, symbols);
  if (validated.size() == kRememberedShapes) validated.erase(validated.begin());
  validated.push_back(symbols);
}

Execution::Execution(const Engine& engine) : engine_(engine) {
  for (size_t variant = 0; variant < engine.variants().size(); ++variant) {
    std::vector<Stage>& stages = variants_.emplace_back();
    for (const Segment& segment : engine.variants()[variant].segments) {
      stages.push_back({&segment, engine.executable(variant, stages.size()).make_runner()});
    }
  }
}

void Execution::select(int profile, const Ints& symbols) {
  const std::vector<Variant>& variants = engine_.variants();
  const auto found = std::ranges::find_if(
      variants, [&](const Variant& one) { return one.profile == profile && one.suits(symbols); });
  if (found == variants.end())
    fail(ErrorKind::invalid_argument, "The engine was not built for this combination of input shapes.");
  variants_[found - variants.begin()].front().validate(symbols);
  selected_ = found - variants.begin();
}

void Execution::read_sizes(const Step& step, Binding& binding) const {
  const BufferView& view = step.reads[0];
  const auto* start = static_cast<const int64_t*>(binding.buffers[view.buffer]);
  Ints values(step.attributes.size());
  engine_.device().download(values.data(), start + view.layout.offset.evaluate(binding.symbols),
                            std::ssize(values) * size_of(DType::i64));
  for (size_t i = 0; i < values.size(); ++i) {
    const Dim& size = step.attributes[i].integers[0];
    if (values[i] < size.lower() || values[i] > size.upper()) {
      fail(ErrorKind::invalid_argument, "{} is {}, but the engine was built for {}.", step.attributes[i].name,
           values[i], range_text(size.lower(), size.upper()));
    }
    if (!size.is_constant()) binding.symbols[size.symbol_index()] = values[i];
  }
}

void Execution::enqueue(const Binding& binding, void* stream) {
  std::vector<Stage>& stages = variants_[selected_];
  if (stages.size() == 1) return stages[0].runner->enqueue(binding, stream);
  Binding current = binding;
  for (Stage& stage : stages) {
    stage.validate(current.symbols);
    if (!stage.segment->plan.steps.empty()) stage.runner->enqueue(current, stream);
    if (const std::optional<Step>& reading = stage.segment->reading) {
      stage.runner->synchronize(stream);
      read_sizes(*reading, current);
    }
  }
  read_symbols_ = std::move(current.symbols);
}

std::vector<double> Execution::time(const Binding& binding, int samples) {
  const std::vector<Stage>& stages = variants_[selected_];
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
    enqueue(binding, nullptr);
    synchronize(nullptr);
  };
  run_whole();
  std::vector<Stage>& stages = variants_[selected_];
  const Binding settled = {binding.buffers, stages.size() == 1 ? binding.symbols : read_symbols_};
  std::vector<StepProfile> profiles;
  const auto add = [&](const Step& step, double microseconds) {
    profiles.push_back({&step.report, microseconds, work_of(step.report, settled.symbols)});
  };
  for (Stage& stage : stages) {
    const std::vector<double> times = stage.runner->time_steps(settled, samples);
    for (size_t i = 0; i < times.size(); ++i) add(stage.segment->plan.steps[i], times[i]);
    if (stage.segment->reading) add(*stage.segment->reading, 0);
  }
  run_whole();  // Partial runs may have spoiled the outputs.
  return profiles;
}

// New shapes may have selected another variant since the run.
void Execution::synchronize(void* stream) {
  for (std::vector<Stage>& stages : variants_) stages.back().runner->synchronize(stream);
}

}  // namespace kiln
