#include "cuda/device/executable.h"

#include <algorithm>
#include <list>
#include <utility>

#include "cuda/device/driver.h"
#include "cuda/device/graphs.h"
#include "cuda/device/host_steps.h"
#include "cuda/device/loaded_kernels.h"
#include "cuda/device/stream_capture.h"
#include "cuda/device/updatable_graph.h"
#include "runtime/medians.h"
#include "runtime/nvtx.h"
#include "support/cancellation.h"

namespace kiln::cuda {
namespace {

constexpr size_t kRememberedBindings = 16, kBindingsBeforeUpdates = 2, kQueuedRuns = 8;
constexpr size_t kPrefixesAtOnce = 64;  // This bounds the memory that their graphs take.

class CudaExecutable final : public Executable {
 public:
  CudaExecutable(void* context, std::shared_ptr<const Plan> plan)
      : context_(context), plan_(std::move(plan)), kernels_(context_, *plan_) {}

  std::unique_ptr<Runner> make_runner() const override;

  void* context() const { return context_; }
  const Plan& plan() const { return *plan_; }
  size_t step_count() const { return plan_->steps.size(); }
  const LoadedKernels& kernels() const { return kernels_; }

 private:
  void* context_;
  std::shared_ptr<const Plan> plan_;
  LoadedKernels kernels_;
};

class CudaRunner final : public Runner {
 public:
  explicit CudaRunner(const CudaExecutable& executable)
      : executable_(executable), context_(executable.context()), host_steps_(context_, executable.plan()) {
    if (has_streams(executable.plan())) stream_capture_.emplace(context_, executable.plan());
  }

  void enqueue(const Binding& binding, void* stream) override {
    const ContextScope scope(context_);
    if (is_capturing(stream)) return launch_steps(binding, stream);
    try {
      launch_or_replay(binding, stream);
    } catch (const Error&) {
      end_.mark(stream);
      throw;
    }
    end_.mark(stream);
  }

  void synchronize(void* stream) override { end_.wait(stream); }

  void drain(void* stream) override {
    const ContextScope scope(context_);
    if (is_capturing(stream)) {
      fail(ErrorKind::invalid_argument,
           "The engine pauses to read a size or a condition, so the stream cannot be capturing a graph.");
    }
    check(driver().stream_synchronize(stream), "Running on the GPU");
  }

  std::vector<double> time(const Binding& binding, int samples, int repeats) override {
    const ContextScope scope(context_);
    const Recording recording = record(binding, repeats);
    // The run before the first event is the warm-up.
    std::vector<double> microseconds = time_each(std::vector(samples + 1, &recording), binding);
    for (double& time : microseconds) time /= repeats;
    return microseconds;
  }

  // An event between two kernels would cost more than a small kernel, and would keep them from overlapping. A
  // step's time is therefore the difference between the times of two prefixes of the plan: with the step, and
  // without it.
  std::vector<double> time_steps(const Binding& binding, int samples) override {
    const ContextScope scope(context_);
    const Recording whole = record(binding, 1);
    std::vector<std::vector<double>> gains(executable_.step_count());
    for (size_t first = 0; first < gains.size(); first += kPrefixesAtOnce) {
      const size_t last = std::min(first + kPrefixesAtOnce, gains.size());
      std::list<Recording> prefixes;
      std::vector<const Recording*> round;
      for (size_t count = first; count <= last; ++count) {
        prefixes.push_back(record(binding, 1, std::max<size_t>(count, 1)));
        // A whole run before each prefix leaves the caches and the clocks as they are in real use, and hides
        // the launch.
        round.insert(round.end(), {&whole, &prefixes.back()});
      }
      time_each(round, binding);  // A graph's first launch uploads it.
      for (int sample = 0; sample < samples; ++sample) {
        const std::vector<double> times = time_each(round, binding);
        const auto until = [&](size_t count) { return count == 0 ? 0 : times[2 * (count - first)]; };
        for (size_t step = first; step < last; ++step)
          gains[step].push_back(std::max(until(step + 1) - until(step), 0.0));
      }
    }
    return medians(std::move(gains));
  }

 private:
  // A Recording alternates between CUDA graphs of as many steps as possible and the plugins that cannot be
  // captured.
  struct Piece {
    Handle graph;
    size_t plugin_step = 0;  // This is used only if there is no graph.
  };
  using Recording = std::vector<Piece>;

  void launch_step(size_t step, const Binding& binding, void* stream) {
    const StepRange range(executable_.plan().steps[step]);
    if (host_steps_.has(step)) return host_steps_.run(step, binding, stream);
    executable_.kernels().launch_step(step, binding, stream);
  }

  void launch_steps(const Binding& binding, void* stream) {
    for (size_t step = 0; step < executable_.step_count(); ++step) launch_step(step, binding, stream);
  }

  // A binding gets a graph of its own when it is seen a second time.
  void launch_or_replay(const Binding& binding, void* stream) {
    // A graph launch would show the profiler no NVTX ranges for its steps.
    if (profiler_is_attached()) return launch_steps(binding, stream);
    if (!remember(binding)) return launch_unseen(binding, stream);
    Recording& recording = recent_.front().recording;
    if (recording.empty()) recording = record(binding, 1);
    replay(recording, binding, stream);
  }

  // Once a few bindings have been new, more will be, and they share one graph. Updating a node is cheaper
  // than launching it, but no kernel starts until all are updated, so it pays only if most stay as they are.
  void launch_unseen(const Binding& binding, void* stream) {
    if (recent_.size() <= kBindingsBeforeUpdates || !host_steps_.is_empty())
      return launch_steps(binding, stream);
    if (!dependencies_) dependencies_.emplace(executable_.plan());
    const size_t changed = dependencies_->changed_steps(std::next(recent_.begin())->binding, binding).size();
    if (2 * changed > executable_.step_count()) return launch_steps(binding, stream);
    // An update that fails halfway leaves a graph of no one binding, which must not be kept.
    std::optional<UpdatableGraph> graph = std::exchange(updatable_, std::nullopt);
    if (!graph || !graph->update(executable_.kernels(), *dependencies_, binding))
      graph = capture_updatable(binding);
    check(driver().graph_launch(graph->instance.get(), stream), "Launching the engine");
    updatable_ = std::move(graph);
  }

  UpdatableGraph capture_updatable(const Binding& binding) {
    UpdatableGraph graph{.binding = binding, .nodes = std::vector<void*>(executable_.step_count())};
    const auto launch = [&](size_t step, void* stream) {
      if (executable_.kernels().launch_step(step, binding, stream))
        graph.nodes[step] = last_captured_node(stream);
    };
    graph.definition = define([&] {
      if (stream_capture_) return stream_capture_->record(own_stream(), graph.nodes.size(), launch);
      for (size_t step = 0; step < graph.nodes.size(); ++step) launch(step, own_stream());
    });
    graph.instance = instantiate_graph(context_, graph.definition);
    return graph;
  }

  void replay(const Recording& recording, const Binding& binding, void* stream) {
    for (const auto& [graph, plugin_step] : recording) {
      graph ? check(driver().graph_launch(graph.get(), stream), "Launching the engine")
            : host_steps_.run(plugin_step, binding, stream);
    }
  }

  // Launches the recordings one after another, and returns the microseconds of each but the first.
  std::vector<double> time_each(const std::vector<const Recording*>& recordings, const Binding& binding) {
    std::vector<Handle> events(recordings.size());
    for (Handle& event : events) event = make_event(context_);
    for (size_t i = 0; i < recordings.size() && !is_cancelled(); ++i) {
      // Queued work cannot be cancelled, so the queue is kept just long enough never to run dry.
      if (Cancellation::current() && i >= kQueuedRuns && i % kQueuedRuns == 0)
        check(driver().event_synchronize(events[i - kQueuedRuns].get()), "Running on the GPU");
      replay(*recordings[i], binding, own_stream());
      check(driver().event_record(events[i].get(), own_stream()), "Recording an event");
    }
    check(driver().stream_synchronize(own_stream()), "Running on the GPU");
    throw_if_cancelled();
    std::vector<double> microseconds;
    for (size_t i = 1; i < events.size(); ++i)
      microseconds.push_back(microseconds_between(events[i - 1], events[i]));
    return microseconds;
  }

  struct Recent {
    Binding binding;
    Recording recording;
  };

  // Moves the binding to the front of the recent ones, and returns whether it was among them.
  bool remember(const Binding& binding) {
    const auto found = std::find_if(recent_.begin(), recent_.end(),
                                    [&](const Recent& one) { return one.binding == binding; });
    if (found != recent_.end()) {
      recent_.splice(recent_.begin(), recent_, found);
      return true;
    }
    if (recent_.size() == kRememberedBindings) recent_.pop_back();
    recent_.push_front({binding});
    return false;
  }

  void* own_stream() {
    if (!stream_) stream_ = make_stream(context_);
    return stream_.get();
  }

  // Records the first `steps` steps, or all of them, `repeats` times in a row.
  Recording record(const Binding& binding, int repeats, size_t steps = SIZE_MAX) {
    steps = std::min(steps, executable_.step_count());
    if (stream_capture_) return {{capture_streams(binding, repeats, steps)}};
    if (host_steps_.need_first_run()) launch_steps(binding, own_stream());
    try {
      return record_pieces(binding, repeats, steps);
    } catch (const Error&) {
      if (!host_steps_.stop_capturing()) throw;
    }
    return record(binding, repeats, steps);
  }

  Recording record_pieces(const Binding& binding, int repeats, size_t steps) {
    Recording recording;
    std::vector<size_t> pending;
    for (size_t i = 0; i < repeats * steps; ++i) {
      if (host_steps_.is_capturable(i % steps)) {
        pending.push_back(i % steps);
        continue;
      }
      if (!pending.empty()) recording.push_back({capture_steps(binding, std::exchange(pending, {}))});
      recording.push_back({.plugin_step = i % steps});
    }
    if (!pending.empty()) recording.push_back({capture_steps(binding, pending)});
    return recording;
  }

  Handle capture_steps(const Binding& binding, const std::vector<size_t>& steps) {
    return capture([&] {
      for (const size_t step : steps) launch_step(step, binding, own_stream());
    });
  }

  // A plan that uses several streams has only kernels, so it always fits in one graph.
  Handle capture_streams(const Binding& binding, int repeats, size_t steps) {
    const auto launch = [&](size_t step, void* stream) { launch_step(step, binding, stream); };
    return capture([&] {
      for (int i = 0; i < repeats; ++i) stream_capture_->record(own_stream(), steps, launch);
    });
  }

  Handle capture(const std::function<void()>& launch) { return instantiate_graph(context_, define(launch)); }

  Handle define(const std::function<void()>& launch) { return define_graph(context_, own_stream(), launch); }

  const CudaExecutable& executable_;
  void* context_;
  HostSteps host_steps_;
  Handle stream_;
  RunEnd end_{context_};
  std::optional<StreamCapture> stream_capture_;
  std::list<Recent> recent_;
  std::optional<LaunchDependencies> dependencies_;
  std::optional<UpdatableGraph> updatable_;
};

std::unique_ptr<Runner> CudaExecutable::make_runner() const { return std::make_unique<CudaRunner>(*this); }

}  // namespace

std::unique_ptr<Executable> load_executable(void* context, std::shared_ptr<const Plan> plan) {
  return std::make_unique<CudaExecutable>(context, std::move(plan));
}

}  // namespace kiln::cuda
