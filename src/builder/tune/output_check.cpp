#include "builder/tune/output_check.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "builder/tactic/storage.h"
#include "core/scalar/convert.h"
#include "ops/contraction/recurrent.h"

namespace kiln {
namespace {

constexpr double kLongestCheckMicroseconds = 3e5;
constexpr int64_t kWindows = 8, kWindowElements = 16384;

std::optional<Candidate> general_candidate(const Problem& problem, const Backend& backend) {
  for (const Tactic& tactic : backend.tactics) {
    if (!tactic.general) continue;
    std::vector<Candidate> candidates = tactic.candidates(problem);
    if (!candidates.empty()) return std::move(candidates.front());
  }
  return std::nullopt;
}

// Solves a problem node by node. General tactics take no blocked layouts, so blocked operands get linear
// copies.
class GeneralDrafter {
 public:
  GeneralDrafter(const Problem& problem, const Backend& backend, DerivedConstants& derived)
      : problem_(problem),
        backend_(backend),
        plan_builder_(backend.target, problem.graph.symbols, derived),
        given_(add_io_buffers(plan_builder_, problem)),
        places_(given_.size()) {
    for (ValueId value = 0; value < places_.size(); ++value) {
      places_[value] = Blocks(problem, value).width == 0
                           ? BufferView{given_[value], problem.layouts[value]}
                           : BufferView{-1, dense_layout(problem.graph.type(value), {})};
    }
  }

  void compute(int node) {
    std::vector<ValueId> inputs, outputs;
    Problem part = extract_problem(problem_.graph, Uses(problem_.graph), node, 1, inputs, outputs);
    std::vector<int> buffers(part.layouts.size(), -1);
    const auto connect = [&](const std::vector<GraphIO>& graph_ios, const std::vector<ValueId>& outer) {
      for (size_t i = 0; i < outer.size(); ++i) {
        part.set_layout(graph_ios[i].value, places_[outer[i]].layout);
        buffers[graph_ios[i].value] = buffer_of(outer[i]);
      }
    };
    connect(part.graph.inputs, inputs);
    connect(part.graph.outputs, outputs);
    emit(part, buffers);
  }

  void reblock(ValueId value, bool is_input) {
    PackedLayout from{problem_.layouts[value], Blocks(problem_, value).io_format}, to{places_[value].layout};
    if (from.io_format == IOFormat::linear) return;
    std::vector<int> buffers = {given_[value], buffer_of(value)};
    if (!is_input) {
      std::swap(from, to);
      std::swap(buffers[0], buffers[1]);
    }
    for (const Copy& copy : reformat_copies(problem_.graph.type(value).shape, from, to))
      emit(copy_problem(copy.from, copy.to, problem_.graph.symbols), buffers);
  }

  std::optional<Draft> finish() && {
    if (microseconds_ > kLongestCheckMicroseconds) return std::nullopt;
    return std::move(plan_builder_).finish();
  }

 private:
  int buffer_of(ValueId value) {
    auto& [buffer, layout] = places_[value];
    if (buffer < 0) buffer = plan_builder_.add_buffer(Buffer::Kind::arena, layout);
    return buffer;
  }

  void emit(const Problem& part, const std::vector<int>& buffers) {
    const std::optional<Candidate> candidate = general_candidate(part, backend_);
    microseconds_ += candidate ? candidate->estimated_microseconds : std::numeric_limits<double>::infinity();
    if (candidate && microseconds_ <= kLongestCheckMicroseconds)
      plan_builder_.emit(part, *candidate, buffers);
  }

  const Problem& problem_;
  const Backend& backend_;
  PlanBuilder plan_builder_;
  std::vector<int> given_;
  std::vector<BufferView> places_;
  double microseconds_ = 0;
};

// Downloads all of a small buffer. Of a large one, it downloads windows that are spread from its start to its
// end.
std::vector<double> sample(Device& device, const void* address, int64_t bytes, DType dtype) {
  const int element = size_of(dtype);
  const int64_t count = bytes / element;
  Tensor taken(dtype, {std::min(count, kWindows * kWindowElements)});
  if (taken.size() == count) {
    device.download(taken.mutable_data(), address, bytes);
    return taken.to_doubles();
  }
  for (int64_t window = 0; window < kWindows; ++window) {
    const int64_t start = (count - kWindowElements) * window / (kWindows - 1);
    device.download(taken.mutable_data() + window * kWindowElements * element,
                    static_cast<const std::byte*>(address) + start * element, kWindowElements * element);
  }
  return taken.to_doubles();
}

double distance(const std::vector<double>& got, const std::vector<double>& want, DType dtype) {
  // Just below the limit, one side may round up to infinity.
  const double largest = dtype == DType::f16 ? kHalfMax * 0.9 : std::numeric_limits<float>::max() * 0.9;
  double difference = 0, norm = 0;
  for (size_t i = 0; i < want.size(); ++i) {
    if (!(std::abs(want[i]) < largest)) continue;
    difference += (got[i] - want[i]) * (got[i] - want[i]);
    norm += want[i] * want[i];
  }
  if (std::isnan(difference)) return std::numeric_limits<double>::infinity();
  return std::sqrt(difference / std::max(norm, 1e-12));
}

// Nodes may be fused to avoid a huge value between them, such as a matrix for each row, and the check must
// not need that memory either. The limit counts elements, and grows with the bytes that the problem moves.
bool avoids_huge_value(const Problem& problem) {
  constexpr double kMostGrowth = 8, kAlwaysAffordable = 1 << 24, kNeverAffordable = 1 << 29;
  const double limit = std::clamp(kMostGrowth * problem.traffic_bytes(), kAlwaysAffordable, kNeverAffordable);
  const Graph& graph = problem.graph;
  return std::any_of(graph.nodes.begin(), graph.nodes.end() - 1, [&](const Node& node) {
    return static_cast<double>(element_count(graph.type(node.outputs[0]).shape).typical()) > limit;
  });
}

}  // namespace

std::optional<Draft> general_draft(const Problem& problem, const Backend& backend,
                                   DerivedConstants& derived) {
  if (avoids_huge_value(problem) || problem.only<ops::Recurrent>()) return std::nullopt;
  GeneralDrafter drafter(problem, backend, derived);
  for (const GraphIO& input : problem.graph.inputs) drafter.reblock(input.value, true);
  for (int node = 0; node < problem.graph.nodes.size(); ++node) drafter.compute(node);
  for (const GraphIO& output : problem.graph.outputs) drafter.reblock(output.value, false);
  return std::move(drafter).finish();
}

double output_distance(const Problem& problem, const std::shared_ptr<Device>& device, const Plan& plan,
                       const Plan& general) {
  KernelBenchmark benchmark(problem, device);
  benchmark.randomize_inputs();
  const std::vector<GraphIO>& outputs = problem.graph.outputs;
  const auto results_of = [&](const Plan& tried) {
    benchmark.poison_outputs();
    benchmark.run(tried);
    std::vector<std::vector<double>> results;
    int buffer = static_cast<int>(problem.graph.inputs.size());
    for (const GraphIO& output : outputs) {
      results.push_back(sample(*device, benchmark.address(buffer), benchmark.bytes(buffer),
                               problem.layouts[output.value].dtype));
      ++buffer;
    }
    return results;
  };
  const std::vector<std::vector<double>> got = results_of(plan), want = results_of(general);
  double worst = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    worst = std::max(worst, distance(got[i], want[i], problem.layouts[outputs[i].value].dtype));
  }
  return worst;
}

}  // namespace kiln
