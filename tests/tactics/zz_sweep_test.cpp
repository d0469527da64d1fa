#include <algorithm>
#include <sstream>
#include "builder/cache_folder.h"
#include "builder/tactic/modules.h"
#include "builder/tune/kernel_benchmark.h"
#include "cuda/backend/cuda_backend.h"
#include "ops/contraction/attention.h"
#include "support/files.h"
#include "tactics/harness.h"
namespace kiln::test {
// SWEEP="b h g q k d kind filter top;..." kind: 0 plain, 1 causal, 2 causal with margins and a program, 3
// lengths, 4 bias
TEST(Sweep, Run) {
  if (!std::getenv("SWEEP")) return;
  const char* target = std::getenv("KILN_TEST_TARGET");
  const Backend backend = target ? cuda::make_offline_backend(target, default_cache_folder())
                                 : cuda::make_backend(0, default_cache_folder());
  const Reporter reporter;
  ModuleStore modules(backend, reporter);
  std::stringstream all(std::getenv("SWEEP"));
  for (std::string line; std::getline(all, line, ';');) {
    std::stringstream in(line);
    int64_t b, h, g, q, k, d, kind, top;
    std::string filter;
    in >> b >> h >> g >> q >> k >> d >> kind >> filter >> top;
    Graph graph;
    std::vector<ValueId> x = {graph.add_input("q", {DType::f16, {b, q, h, d}}),
                              graph.add_input("k", {DType::f16, {b, k, g, d}}),
                              graph.add_input("v", {DType::f16, {b, k, g, d}})};
    ops::Attention op{.scale = 0.3f, .precision = Precision::fp16};
    if (kind == 1 || kind == 2) op.last_diagonal = k - q;
    if (kind >= 2) {
      op.scores = {};
      op.scores.apply(ScalarOp::add, {op.scores.input(0, DType::f32), op.scores.input(1, DType::f32)});
      x.push_back(graph.add_input("m", {DType::f32, {b, 1, 1, k}}));
      if (kind < 4)
        x.push_back(graph.add_constant(Tensor(DType::i32, {b, 1, kind == 2 ? q : 1, 3}))),
            op.has_margins = true;
    }
    const ValueId y = graph.add_node(op, x);
    graph.values[y].type.dtype = DType::f16;
    graph.outputs.push_back({"y", y});
    std::vector<ValueId> ins, outs;
    const Problem problem = extract_problem(graph, Uses(graph), 0, 1, ins, outs);
    std::vector<Candidate> candidates;
    for (const Tactic& tactic : backend.tactics)
      for (const Candidate& c : tactic.candidates(problem)) {
        std::stringstream parts(filter);
        bool wanted = false;
        for (std::string part; std::getline(parts, part, ',');)
          wanted |= c.name.find(part) != std::string::npos;
        if (wanted) candidates.push_back(c);
      }
    std::ranges::stable_sort(candidates, {}, &Candidate::estimated_microseconds);
    if (candidates.size() > top) candidates.resize(top);
    if (std::getenv("SWEEP_LIST")) {
      fmt::print("# {}\n", line);
      for (auto& c : candidates) fmt::print("{} {:.1f}\n", c.name.substr(27), c.estimated_microseconds);
      continue;
    }
    DerivedConstants derived;
    std::vector<Draft> drafts;
    for (const Candidate& c : candidates) drafts.push_back(draft_of(problem, c, backend, derived));
    std::optional<KernelBenchmark> bench;
    const bool times = backend.device && !std::getenv("SWEEP_COMPILE");
    if (times) bench.emplace(problem, backend.device), bench->randomize_inputs();
    fmt::print("# {}\n", line);
    for (size_t i = 0; i < drafts.size(); ++i) {
      try {
        const Draft* one = &drafts[i];
        modules.prepare({&one, 1});
        const Plan plan = modules.link(drafts[i]);
        const double us =
            times ? bench->time(plan, 3, std::clamp<int>(1500 / candidates[i].estimated_microseconds, 2, 20))
                  : 0;
        if (const char* dir = std::getenv("SWEEP_DUMP"))
          write_file(fmt::format("{}/{}.cubin", dir, candidates[i].name.substr(27)),
                     plan.modules[0].code.text());
        fmt::print("{:34} est {:8.1f} us {:8.1f} TF {:4.0f} regs {} spill {}\n",
                   candidates[i].name.substr(27), candidates[i].estimated_microseconds, us,
                   4e-6 * b * h * q * k * d / (kind == 1 || kind == 2 ? 2 : 1) / us,
                   plan.modules[0].registers, plan.modules[0].spill_bytes);
      } catch (const Error& e) {
        fmt::print("{} {}\n", candidates[i].name, e.what());
      }
      std::fflush(stdout);
    }
  }
}
}  // namespace kiln::test
