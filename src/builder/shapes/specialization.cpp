#include "builder/shapes/specialization.h"

#include <algorithm>
#include <string_view>
#include <unordered_map>

#include "builder/reporter.h"
#include "builder/shapes/shape_buckets.h"
#include "builder/tactic/plan_builder.h"
#include "ir/control.h"
#include "plan/control.h"
#include "plan/profiles.h"

namespace kiln {
namespace {

// This concatenates the plans of profiles and shape buckets, each behind its marker step. Only one of them
// runs at a time, so they share an arena of the largest size. Constants and modules are deduplicated by
// content.
class Joiner {
 public:
  explicit Joiner(const Graph& graph) {
    plan_.symbols = graph.symbols;
    plan_.constraints = graph.constraints;
    plan_.inputs = open_ios(graph, graph.inputs, Buffer::Kind::input);
    plan_.outputs = open_ios(graph, graph.outputs, Buffer::Kind::output);
  }

  void start_profile(const std::vector<Symbol>& profile) { plan_.steps.push_back({ProfileBegin{profile}}); }

  void add(const ShapeBucket& bucket, Plan part) {
    plan_.target = part.target;
    plan_.arena_bytes = std::max(plan_.arena_bytes, part.arena_bytes);
    const std::vector<int> buffers = adopt_buffers(part);
    plan_.steps.push_back({SpecializationBegin{bucket.conditions, typical_values(bucket.symbols)}});
    for (Step& step : part.steps) {
      for (auto* views : {&step.reads, &step.writes}) {
        for (BufferView& view : *views) view.buffer = buffers[view.buffer];
      }
      if (auto* kernel = step.as<GpuKernel>()) {
        const Module& module = part.modules[kernel->launch.module];
        kernel->launch.module = shared(modules_, module.code, plan_.modules, module);
      }
      plan_.steps.push_back(std::move(step));
    }
  }

  Plan finish() && { return std::move(plan_); }

 private:
  using ByContent = std::unordered_map<std::string_view, int>;  // The plan owns the bytes that the keys view.

  template <class T>
  static int append(std::vector<T>& list, const T& item) {
    list.push_back(item);
    return static_cast<int>(list.size()) - 1;
  }

  template <class T>
  static int shared(ByContent& known, const Bytes& content, std::vector<T>& list, const T& item) {
    const auto [entry, is_new] = known.try_emplace(content.text());
    if (is_new) entry->second = append(list, item);
    return entry->second;
  }

  std::vector<IOTensor> open_ios(const Graph& graph, const std::vector<GraphIO>& graph_ios,
                                 Buffer::Kind kind) {
    std::vector<IOTensor> io_tensors;
    for (const GraphIO& graph_io : graph_ios) {
      const TensorType& type = graph.type(graph_io.value);
      io_tensors.push_back(
          {graph_io.name, type.dtype, type.shape, append(plan_.buffers, Buffer{.kind = kind})});
    }
    return io_tensors;
  }

  // Most constants are the very bytes that an earlier part had, and those need not be hashed again.
  int adopt_constant(const Buffer& buffer) {
    const std::pair<const void*, size_t> place(buffer.data.data(), buffer.data.size());
    if (const auto found = constants_by_place_.find(place); found != constants_by_place_.end())
      return found->second;
    const int index = shared(constants_, buffer.data, plan_.buffers, buffer);
    // Only the plan's own bytes stay where they are.
    if (plan_.buffers[index].data.data() == buffer.data.data()) constants_by_place_[place] = index;
    return index;
  }

  // Adds the part's buffers to the joined plan, and returns the new index of each.
  std::vector<int> adopt_buffers(const Plan& part) {
    std::vector<int> places(part.buffers.size());
    for (size_t i = 0; i < places.size(); ++i) {
      const Buffer& buffer = part.buffers[i];
      if (buffer.kind == Buffer::Kind::arena) places[i] = append(plan_.buffers, buffer);
      if (buffer.kind == Buffer::Kind::constant) places[i] = adopt_constant(buffer);
    }
    for (const auto io_tensors : {&Plan::inputs, &Plan::outputs}) {
      for (size_t i = 0; i < (part.*io_tensors).size(); ++i) {
        const int own = (part.*io_tensors)[i].buffer, joined = (plan_.*io_tensors)[i].buffer;
        plan_.buffers[joined].size = std::max(plan_.buffers[joined].size, part.buffers[own].size);
        plan_.buffers[joined].grows |= part.buffers[own].grows;
        (plan_.*io_tensors)[i].form = (part.*io_tensors)[i].form;
        places[own] = joined;
      }
    }
    return places;
  }

  Plan plan_;
  ByContent constants_, modules_;
  std::map<std::pair<const void*, size_t>, int> constants_by_place_;
};

using Tune = std::function<Plan(const Graph&)>;

Plan tune_profiles(const Graph& graph, const std::vector<Profile>& profiles, bool divides, const Tune& tune) {
  // The bounds of sizes that depend on data hold for the whole graph, so it is not narrowed.
  const std::optional<Plan> whole = effects(graph).empty() ? std::nullopt : std::optional(tune(graph));
  Joiner joiner(graph);
  for (size_t i = 0; i < profiles.size(); ++i) {
    joiner.start_profile(profiles[i]);
    if (whole) {
      joiner.add({graph.symbols}, *whole);
      continue;
    }
    with_context(fmt::format("profile {}", i), [&] {
      graph.constraints.check(typical_values(profiles[i]));
      const Graph narrowed = with_symbols(graph, profiles[i]);
      for (const ShapeBucket& bucket :
           divides ? shape_buckets(narrowed) : std::vector{ShapeBucket{profiles[i]}})
        joiner.add(bucket, tune(with_symbols(narrowed, bucket.symbols)));
    });
  }
  return std::move(joiner).finish();
}

}  // namespace

Plan tune_specializations(const Graph& graph, const Tune& tune) {
  const std::vector<ShapeBucket> buckets = shape_buckets(graph);
  if (buckets.size() == 1) return tune(graph);
  Joiner joiner(graph);
  for (const ShapeBucket& bucket : buckets) joiner.add(bucket, tune(with_symbols(graph, bucket.symbols)));
  return std::move(joiner).finish();
}

Plan tune_across_ranges(const Graph& graph, const Backend& backend, TuningOptions options) {
  DerivedConstants packed_weights;
  options.packed_weights = &packed_weights;
  const auto tune = [&](const Graph& part) {
    for (const Symbol& symbol : part.symbols) {
      options.reporter.log(Severity::verbose, "Tuning at {} = {}, for {} to {}.", symbol.name, symbol.typical,
                           symbol.min, symbol.max);
    }
    return tune_plan(part, backend, options);
  };
  const bool divides = backend.target.kind != DeviceKind::cpu;
  if (!graph.profiles.empty()) return tune_profiles(graph, graph.profiles, divides, tune);
  return divides ? tune_specializations(graph, tune) : tune(graph);
}

}  // namespace kiln
