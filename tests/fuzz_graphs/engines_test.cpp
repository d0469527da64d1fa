#include "builder/build.h"
#include "core/files.h"
#include "cpu/tactics/cpu_backend.h"
#include "cuda/device/cuda_device.h"
#include "cuda/tactics/cuda_backend.h"
#include "ir/evaluate.h"
#include "runtime/context.h"
#include "support/random_graph.h"
#include "support/tensors.h"

namespace kiln::test {
namespace {

void compare_with_reference(const Graph& graph, const Backend& backend, Precision precision) {
  const auto plan = std::make_shared<const Plan>(build_plan(graph, backend, {.precision = precision}));
  Context context(std::make_shared<const Engine>(plan, backend.device));
  for (const Ints& sample : symbol_samples(graph)) {
    const std::vector<Tensor> inputs = random_inputs(graph, sample);
    EXPECT_TRUE(outputs_match(context.run(inputs), evaluate(graph, inputs),
                              precision == Precision::fp32   ? 2e-5
                              : precision == Precision::bf16 ? 1e-1
                                                             : 1e-2))
        << "with the symbols at " << to_string(sample);
  }
}

void fuzz(const Backend& backend, unsigned usual_count) {
  for (const unsigned seed : fuzz_seeds(usual_count)) {
    const Graph graph = random_graph(seed);
    for (const Precision precision : backend.precisions) {
      // Those need calibration, and tests/precision has their random graphs.
      if (precision == Precision::int8 || precision == Precision::fp8) continue;
      SCOPED_TRACE(fmt::format("seed {} in {}:\n{}", seed, to_string(precision), to_string(graph)));
      EXPECT_NO_THROW(compare_with_reference(graph, backend, precision));
    }
  }
}

TEST(RandomEngines, MatchTheReferenceOnTheCpu) { fuzz(cpu::make_backend(), 100); }

TEST(RandomEngines, MatchTheReferenceOnTheGpu) {
  std::string why_none;
  if (cuda::device_count(&why_none) == 0) GTEST_SKIP() << why_none;
  fuzz(cuda::make_backend(0, default_cache_folder()), 10);
}

}  // namespace
}  // namespace kiln::test
