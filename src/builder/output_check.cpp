#include "builder/output_check.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/convert.h"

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

// All of a small buffer; of a large one, windows spread from its start to its end.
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

}  // namespace

std::optional<Draft> general_draft(const Problem& problem, const Backend& backend,
                                   DerivedConstants& derived) {
  Assembler assembler(backend.target, problem.graph.symbols, derived);
  std::vector<int> buffers = add_terminal_buffers(assembler, problem);
  const Uses uses(problem.graph);
  double microseconds = 0;
  for (int node = 0; node < problem.graph.nodes.size(); ++node) {
    std::vector<ValueId> inputs, outputs;
    Problem part = extract_problem(problem.graph, uses, node, 1, inputs, outputs);
    std::vector<int> part_buffers(part.layouts.size(), -1);
    const auto connect = [&](const std::vector<Terminal>& terminals, const std::vector<ValueId>& outer) {
      for (size_t i = 0; i < outer.size(); ++i) {
        const Layout& layout = problem.layouts[outer[i]];
        if (buffers[outer[i]] < 0) buffers[outer[i]] = assembler.add_buffer(Buffer::Kind::arena, layout);
        part.set_layout(terminals[i].value, layout);
        part_buffers[terminals[i].value] = buffers[outer[i]];
      }
    };
    connect(part.graph.inputs, inputs);
    connect(part.graph.outputs, outputs);
    const std::optional<Candidate> candidate = general_candidate(part, backend);
    if (!candidate) return std::nullopt;
    microseconds += candidate->estimated_microseconds;
    if (microseconds > kLongestCheckMicroseconds) return std::nullopt;
    assembler.emit(part, *candidate, part_buffers);
  }
  return std::move(assembler).finish();
}

double output_distance(const Problem& problem, const std::shared_ptr<Device>& device, const Plan& plan,
                       const Plan& general) {
  Trial trial(problem, device);
  trial.randomize_inputs();
  const std::vector<Terminal>& outputs = problem.graph.outputs;
  const auto results_of = [&](const Plan& tried) {
    trial.poison_outputs();
    trial.run(tried);
    std::vector<std::vector<double>> results;
    int buffer = static_cast<int>(problem.graph.inputs.size());
    for (const Terminal& output : outputs) {
      results.push_back(
          sample(*device, trial.address(buffer), trial.bytes(buffer), problem.layouts[output.value].dtype));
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
