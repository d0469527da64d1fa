#include "cpu/device/executable.h"

#include <chrono>
#include <list>

#include "cpu/device/memory.h"
#include "cpu/kernels/kernel.h"
#include "runtime/medians.h"
#include "runtime/nvtx.h"
#include "runtime/plugin_runner.h"

namespace kiln::cpu {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kRememberedShapes = 16;

double microseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

struct PreparedStep {
  PreparedStep(const Step& step, const CpuKernel& action, SymbolValues symbols, int threads)
      : call(step, action, symbols, threads), kernel(prepare(action.name, call)) {}

  KernelCall call;
  std::unique_ptr<PreparedKernel> kernel;  // This is null if the output is empty.
};

// This holds a plan's steps, prepared for one set of sizes. Addresses are bound as each step runs.
struct PreparedPlan {
  struct Entry {
    std::shared_ptr<PreparedStep> prepared;  // This is null for a plugin.
    size_t first_offset = 0;
  };

  // From one iteration of a loop or one token to the next, most steps keep their shapes, and only some
  // offsets move. Such steps are shared with `previous`, unless that is null.
  PreparedPlan(const Plan& plan, Ints values, int threads, const PreparedPlan* previous)
      : symbols(std::move(values)), entries(plan.steps.size()) {
    offsets.reserve(previous ? previous->offsets.size() : 0);
    for (size_t i = 0; i < plan.steps.size(); ++i) {
      const Step& step = plan.steps[i];
      if (step.is<PluginCall>()) continue;
      const auto* kernel = step.as<CpuKernel>();
      if (!kernel) fail(ErrorKind::invalid_engine, "Step {} is not for a CPU.", i);
      auto& [prepared, first_offset] = entries[i];
      if (previous && previous->entries[i].prepared->call.suits(symbols)) {
        prepared = previous->entries[i].prepared;
      } else {
        prepared = with_context(fmt::format("step {} ({})", i, kernel->name), [&] {
          return std::make_shared<PreparedStep>(step, *kernel, symbols, threads);
        });
      }
      first_offset = offsets.size();
      prepared->call.append_offsets(symbols, offsets);
      scratch_bytes = std::max(scratch_bytes, prepared->call.scratch_bytes());
    }
  }

  Ints symbols;
  std::vector<Entry> entries;  // There is one for each step.
  Ints offsets;
  int64_t scratch_bytes = 0;  // Each worker needs this much.
};

class CpuRunner final : public Runner {
 public:
  CpuRunner(const Plan& plan, ThreadPool& pool)
      : plan_(plan), pool_(pool), plugins_(make_plugin_runners(plan)) {}

  void enqueue(const Binding& binding, void*) override {
    const PreparedPlan& prepared = prepared_for(binding.symbols);
    for (size_t step = 0; step < prepared.entries.size(); ++step) run(prepared, step, binding);
  }

  void synchronize(void*) override {}

  std::vector<double> time(const Binding& binding, int samples, int repeats) override {
    prepared_for(binding.symbols);
    std::vector<double> times(samples);
    for (double& time : times) {
      const Clock::time_point start = Clock::now();
      for (int i = 0; i < repeats; ++i) enqueue(binding, nullptr);
      time = microseconds_since(start) / repeats;
    }
    return times;
  }

  std::vector<double> time_steps(const Binding& binding, int samples) override {
    const PreparedPlan& prepared = prepared_for(binding.symbols);
    std::vector<std::vector<double>> times(plan_.steps.size());
    for (int sample = 0; sample < samples; ++sample) {
      for (size_t step = 0; step < times.size(); ++step) {
        const Clock::time_point start = Clock::now();
        run(prepared, step, binding);
        times[step].push_back(microseconds_since(start));
      }
    }
    return medians(std::move(times));
  }

 private:
  void run(const PreparedPlan& prepared, size_t step, const Binding& binding) {
    const StepRange range(plan_.steps[step]);
    const PreparedPlan::Entry& entry = prepared.entries[step];
    if (!entry.prepared) {
      PluginRunner& plugin = plugins_.at(step);
      plugin.run(plugin.arguments(binding));
      return throw_if_cancelled();
    }
    const PreparedKernel* kernel = entry.prepared->kernel.get();
    if (!kernel) return;
    auto* scratch = static_cast<std::byte*>(scratch_.get());
    entry.prepared->call.bind(binding.buffers, &prepared.offsets[entry.first_offset], binding.faults);
    for (int64_t phase = 0; phase < kernel->phase_count(); ++phase) {
      pool_.for_each(kernel->task_count(), [&](int64_t task, int worker) {
        kernel->run_task(task, {worker, scratch + worker * scratch_bytes_, phase});
      });
    }
  }

  const PreparedPlan& prepared_for(const Ints& symbols) {
    const auto found = std::find_if(prepared_plans_.begin(), prepared_plans_.end(),
                                    [&](const PreparedPlan& known) { return known.symbols == symbols; });
    if (found != prepared_plans_.end()) {
      prepared_plans_.splice(prepared_plans_.begin(), prepared_plans_, found);
      return prepared_plans_.front();
    }
    PreparedPlan prepared(plan_, symbols, pool_.size(),
                          prepared_plans_.empty() ? nullptr : &prepared_plans_.front());
    if (prepared.scratch_bytes > scratch_bytes_) {
      scratch_ = allocate_memory(element_count(Ints{prepared.scratch_bytes, pool_.size()}));
      scratch_bytes_ = prepared.scratch_bytes;
    }
    if (prepared_plans_.size() == kRememberedShapes) prepared_plans_.pop_back();
    return prepared_plans_.emplace_front(std::move(prepared));
  }

  const Plan& plan_;
  ThreadPool& pool_;
  PluginRunners plugins_;
  std::list<PreparedPlan> prepared_plans_;  // The most recently used comes first.
  DeviceMemory scratch_;
  int64_t scratch_bytes_ = 0;
};

class CpuExecutable final : public Executable {
 public:
  CpuExecutable(std::shared_ptr<const Plan> plan, std::shared_ptr<ThreadPool> pool)
      : plan_(std::move(plan)), pool_(std::move(pool)) {}

  std::unique_ptr<Runner> make_runner() const override { return std::make_unique<CpuRunner>(*plan_, *pool_); }

 private:
  std::shared_ptr<const Plan> plan_;
  std::shared_ptr<ThreadPool> pool_;
};

}  // namespace

std::unique_ptr<Executable> make_executable(std::shared_ptr<const Plan> plan,
                                            std::shared_ptr<ThreadPool> pool) {
  Ints typical_values;
  for (const Symbol& symbol : plan->symbols) typical_values.push_back(symbol.typical);
  const PreparedPlan checked(*plan, typical_values, 1, nullptr);
  return std::make_unique<CpuExecutable>(std::move(plan), std::move(pool));
}

}  // namespace kiln::cpu
