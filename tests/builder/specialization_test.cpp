#include "builder/shapes/specialization.h"

#include <algorithm>

#include "builder/building.h"
#include "builder/shapes/shape_buckets.h"
#include "helpers/random_graph.h"
#include "passes/pipeline.h"
#include "plan/control.h"
#include "plan/file/engine_file.h"

namespace kiln::test {
namespace {

struct Specializations : Building {
  // Returns "min:typical:max" of the first symbol in each shape bucket.
  std::string buckets() const {
    std::string text;
    for (const ShapeBucket& range : shape_buckets(*this)) {
      const Symbol& symbol = range.symbols[0];
      text += fmt::format("{}{}:{}:{}", text.empty() ? "" : " ", symbol.min, symbol.typical, symbol.max);
    }
    return text;
  }

  // The plan passes through the engine file.
  Context with_specializations(Graph graph) {
    graph = lowered_graph(graph);
    const auto tune = [&](const Graph& part) { return tune_plan(part, backend, {}); };
    std::string file;
    for (const Bytes& piece : serialize(tune_specializations(graph, tune))) file += piece.text();
    plan = std::make_shared<const Plan>(deserialize(Bytes::copy_of(file.data(), file.size())));
    return Context(std::make_shared<const Engine>(plan, device));
  }

  static void compare(Context& context, const Graph& graph, const Ints& sizes) {
    const std::vector<Tensor> given = random_inputs(graph, sizes);
    EXPECT_TRUE(outputs_match(context.run(given), evaluate(graph, given), 2e-5)) << to_string(sizes);
  }
};

TEST_F(Specializations, AWideRangeIsTunedAtSeveralPoints) {
  output(input({add_symbol({"batch", 1, 8, 128}), 10}));
  EXPECT_EQ(buckets(), "1:1:2 3:8:16 17:32:64 65:128:128");
}

TEST_F(Specializations, ANarrowRangeIsTunedOnce) {
  output(input({add_symbol({"batch", 2, 4, 8}), 10}));
  EXPECT_EQ(buckets(), "2:4:8");
}

TEST_F(Specializations, PointsKeepTheCommonFactorOfTheUsersSizes) {
  output(input({add_symbol({"width", 32, 32, 640})}));
  EXPECT_EQ(buckets(), "32:32:64 65:128:286 287:640:640");
}

TEST_F(Specializations, ASizeThatNoContractionHasMakesNoBuckets) {
  const Dim batch = add_symbol({"batch", 1, 8, 128}), past = add_symbol({"past", 0, 1000, 8000});
  output(input({batch, past, 64}));
  output(dense(input({1, 10}), 4));
  EXPECT_EQ(buckets(), "1:8:128");
  output(dense(input({batch, 10}), 4));
  EXPECT_EQ(buckets(), "1:1:2 3:8:16 17:32:64 65:128:128");
  for (const ShapeBucket& bucket : shape_buckets(*this)) EXPECT_EQ(bucket.symbols[1].typical, 1000);
}

TEST_F(Specializations, APointThatBreaksAConstraintIsLeftOut) {
  const Dim batch = add_symbol({"batch", 1, 8, 16});
  constraints.require_at_least(batch, 2, "the batch");
  output(input({batch}));
  EXPECT_EQ(buckets(), "1:8:16");
}

TEST_F(Specializations, EveryShapeGetsASpecializationThatIsRightForIt) {
  const Dim batch = add_symbol({"batch", 0, 2, 9}), width = add_symbol({"width", 1, 3, 12});
  const ValueId features = conv(conv(input({batch, 3, 4, width}), 8, 3), 4);
  output(view(features, ops::Reshape{{batch, width * 16}}));
  Context context = with_specializations(*this);
  EXPECT_EQ(split_plan(*plan).size(), 4);
  for (int64_t items = 0; items <= 9; ++items) {
    for (int64_t columns = 1; columns <= 12; ++columns) compare(context, *this, {items, columns});
  }
}

TEST_F(Specializations, ShareTheirWeights) {
  backend.device = nullptr;  // Timed specializations may each pack the weights differently.
  output(dense(input({add_symbol({"batch", 1, 8, 64}), 32}), 32));
  with_specializations(*this);
  EXPECT_EQ(split_plan(*plan).size(), 3);
  EXPECT_EQ(std::ranges::count(plan->buffers, Buffer::Kind::constant, &Buffer::kind), 1);
}

TEST_F(Specializations, RandomGraphsNarrowedToOneShapeMatchTheReference) {
  for (const unsigned seed : fuzz_seeds(40)) {
    const Graph graph = random_graph(seed);
    if (graph.symbols.empty()) continue;
    SCOPED_TRACE(fmt::format("seed {}", seed));
    const Graph optimized = lowered_graph(graph);
    for (const Ints& sizes : symbol_samples(graph)) {
      std::vector<Symbol> fixed;
      for (const int64_t size : sizes) fixed.push_back({"", size, size, size});
      plan = std::make_shared<const Plan>(tune_plan(with_symbols(optimized, fixed), backend, {}));
      EXPECT_TRUE(is_static(plan->outputs[0].shape));
      Context context(std::make_shared<const Engine>(plan, device));
      compare(context, graph, sizes);
    }
  }
}

}  // namespace
}  // namespace kiln::test
