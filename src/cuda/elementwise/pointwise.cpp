#include "ops/pointwise.h"

#include <algorithm>

#include "cuda/backend/families.h"
#include "cuda/codegen/program_code.h"
#include "cuda/codegen/thread_map.h"

namespace kiln::cuda {
namespace {

// Track 0 is the result, and track i + 1 is operand i.
std::vector<Layout> track_layouts(const Problem& problem, const Node& node) {
  const Layout& result = problem.layouts[node.outputs[0]];
  std::vector<Layout> layouts = {result};
  for (const ValueId value : node.inputs)
    layouts.push_back(broadcast_layout(problem.layouts[value], result.shape));
  return layouts;
}

IndexMap index_map_of(const std::vector<Layout>& layouts) {
  IndexMap index_map{layouts[0].shape};
  for (const Layout& layout : layouts) index_map.tracks.push_back(layout.strides);
  return index_map;
}

// An Arrangement holds the parameters of a ThreadMap. In a transpose, the vectors follow one tensor and the
// threads follow the other, so that both are accessed in whole memory sectors.
struct Arrangement {
  const char* name;
  int width, vectors_follow, threads_follow;

  ThreadMap thread_map(const IndexMap& index_map) const {
    return {index_map, width, vectors_follow, threads_follow, static_cast<int>(index_map.tracks.size())};
  }
};

std::vector<Arrangement> arrangements(const std::vector<Layout>& layouts) {
  const IndexMap index_map = index_map_of(layouts);
  int width = 2;
  for (const Layout& layout : layouts) width = std::max(width, std::min(full_width(layout.dtype), 8));
  std::vector<Arrangement> result = {{"run", width, 0, 0}, {"run", 1, 0, 0}};
  const int operand_axis = index_map.innermost_axis(1), result_axis = index_map.innermost_axis(0);
  if (operand_axis >= 0 && operand_axis != result_axis && index_map.tracks[1][result_axis] != 0) {
    result.push_back({"gather", std::min(2 * full_width(layouts[0].dtype), 16), 0, 1});
    result.push_back({"scatter", std::min(2 * full_width(layouts[1].dtype), 16), 1, 0});
  }
  return result;
}

// Declares the node's thread map and operands, and defines `compute` for one vector. Returns its grid.
LaunchGrid write_pointwise(KernelWriter& kernel, const Node& node, const Arrangement& arrangement) {
  const Problem& problem = kernel.problem();
  const ThreadMap thread_map = arrangement.thread_map(index_map_of(track_layouts(problem, node)));
  thread_map.write(kernel);
  thread_map.write_output(kernel, "y", 0, kernel.emitter().view(node.outputs[0]));

  std::string loads;
  std::vector<std::string> operands;
  for (int i = 0; i < node.inputs.size(); ++i) {
    thread_map.write_input(kernel, fmt::format("x{}", i), i + 1, kernel.emitter().view(node.inputs[i]));
    loads +=
        fmt::format("  {0} x{1}[kWidth];\n  load(a.x{1}, place.at[{2}], a.x{1}_step, place.count, x{1});\n",
                    type_name(compute_type(problem.layouts[node.inputs[i]].dtype)), i, i + 1);
    operands.push_back(fmt::format("x{}[i]", i));
  }
  const DType stored = problem.layouts[node.outputs[0]].dtype;
  kernel.define(
      fmt::format("template <class AnyPlace>\ninline void compute(const Args& a, const AnyPlace& place) "
                  "{{\n{}  {} y[kWidth];\n"
                  "#pragma unroll\n  for (int i = 0; i < kWidth; ++i) {{\n{}  }}\n"
                  "  store(a.y, place.at[0], a.y_step, place.count, y);\n}}",
                  loads, type_name(compute_type(stored)),
                  program_code(node.op.as<ops::Pointwise>()->program, operands, "y[i]", stored)));
  return thread_map.grid();
}

void emit_pointwise(Emitter& emitter, const Gpu& gpu, const Arrangement& arrangement) {
  KernelWriter kernel(emitter, gpu, "pointwise");
  kernel.launch(write_pointwise(kernel, emitter.problem().node(), arrangement));
}

void emit_pointwise_batch(Emitter& emitter, const Gpu& gpu, const std::vector<Arrangement>& chosen) {
  KernelWriter kernel(emitter, gpu, "pointwise_batch");
  std::string branches;
  Dim blocks = 0;
  for (size_t i = 0; i < chosen.size(); ++i) {
    const std::string part = fmt::format("part{}", i), first = kernel.expression(blocks);
    kernel.in_namespace(part, [&] {
      blocks = blocks + write_pointwise(kernel, emitter.problem().graph.nodes[i], chosen[i]).blocks;
    });
    branches += fmt::format(
        "  if (block < {2}) {{\n    const Index vector = (block - {1}) * kThreads + threadIdx.x;\n"
        "    if (vector < a.{0}.vectors) {0}::compute(a.{0}, {0}::locate(a.{0}, vector));\n    return;\n  "
        "}}\n",
        part, first, kernel.expression(blocks));
  }
  kernel.define(fmt::format("inline void run_part(const Args& a, Index block) {{\n{}}}", branches));
  kernel.launch({blocks});
}

double estimate_pointwise(const Gpu& gpu, const Problem& problem, const Node& node,
                          const Arrangement& arrangement) {
  const std::vector<Layout> layouts = track_layouts(problem, node);
  const ThreadMap thread_map = arrangement.thread_map(index_map_of(layouts));
  double efficiency = 1,
         instructions = thread_map.width() * instruction_count(node.op.as<ops::Pointwise>()->program);
  for (int track = 0; track < layouts.size(); ++track) {
    efficiency = std::min(efficiency, thread_map.efficiency(track, layouts[track]));
    instructions += thread_map.width() * (1 + 4.0 / thread_map.alignment(track, layouts[track]));
  }
  const double bytes = problem.traffic_bytes() / static_cast<double>(problem.graph.nodes.size());
  return estimate_thread_map(gpu, thread_map, bytes * (1 + 1 / efficiency) / 2, instructions);
}

// Several nodes that do not depend on each other share one launch, each in the arrangement that the cost
// model prefers.
std::vector<Candidate> batch_candidates(const Gpu& gpu, const Problem& problem) {
  std::vector<Arrangement> chosen;
  double microseconds = gpu.launch_us();
  const Uses uses(problem.graph);
  for (const Node& node : problem.graph.nodes) {
    if (!node.op.as<ops::Pointwise>() || !uses.readers[node.outputs[0]].empty()) return {};
    const auto estimate = [&](const Arrangement& one) { return estimate_pointwise(gpu, problem, node, one); };
    chosen.push_back(std::ranges::min(arrangements(track_layouts(problem, node)), {}, estimate));
    microseconds += estimate(chosen.back()) - gpu.launch_us();
  }
  const std::string precision = arithmetic_name(problem.output_layout().dtype);
  return {{fmt::format("cuda_core.pointwise.{}.batch{}.any", precision, chosen.size()), Unit::cuda_cores,
           precision, microseconds, 0,
           [=](Emitter& emitter) { emit_pointwise_batch(emitter, gpu, chosen); }}};
}

std::vector<Candidate> pointwise_candidates(const Gpu& gpu, const Problem& problem) {
  if (!problem.node().op.as<ops::Pointwise>()) return {};
  if (problem.graph.nodes.size() > 1) return batch_candidates(gpu, problem);
  const std::string precision = arithmetic_name(problem.output_layout().dtype);
  std::vector<Candidate> candidates;
  for (const Arrangement& arrangement : arrangements(track_layouts(problem, problem.node()))) {
    candidates.push_back({fmt::format("cuda_core.{}.{}.{}{}.any", operation_name(problem), precision,
                                      arrangement.name, arrangement.width),
                          Unit::cuda_cores, precision,
                          estimate_pointwise(gpu, problem, problem.node(), arrangement), 0,
                          [=](Emitter& emitter) { emit_pointwise(emitter, gpu, arrangement); }});
  }
  return candidates;
}

}  // namespace

Tactic pointwise_tactic(const Gpu& gpu) {
  return {.family = "pointwise", .candidates = std::bind_front(pointwise_candidates, gpu), .general = true};
}

}  // namespace kiln::cuda
