#include <algorithm>
#include <bit>

#include "builder/memory/stream_assignment.h"
#include "cuda_driver/on_a_stream.h"
#include "frontend/data_sizes.h"
#include "frontend/layers/elementwise.h"
#include "frontend/layers/rearrange.h"
#include "ir/control.h"
#include "ops/movement/concat.h"
#include "plan/control.h"
#include "runtime/state_store.h"

namespace kiln::test {
namespace {

TEST_F(Streams, ARunIsAwaitedAfterItsStreamIsGone) {
  add_small_network();
  const auto context = filled_context(engine_of(*this));
  context->enqueue(stream.get());
  stream.reset();
  EXPECT_GT(stand_in::usage(0).unfinished, 0);
  context->synchronize();
  EXPECT_EQ(stand_in::usage(0).unfinished, 0);
}

TEST_F(Streams, ACallersCaptureSurvivesWaitingAllocatingAndFreeing) {
  add_small_network();
  const auto engine = engine_of(*this);
  auto fresh = filled_context(engine), busy = filled_context(engine), garbage = filled_context(engine);
  busy->enqueue(nullptr);
  const int64_t launches = capture([&] {
    fresh->enqueue(stream.get());
    garbage.reset();
    busy->enqueue(stream.get());
  });
  EXPECT_EQ(launches, 2 * engine->plan().steps.size());
}

// The driver does not know what a graph allocates until the graph runs.
TEST_F(Streams, ACaptureTakesMemoryThatIsYetToBeMapped) {
  alignas(16) const float unmapped[8] = {};
  output(apply(ScalarOp::relu, {input({8})}));
  Context context(engine_of(*this));
  context.bind_input(0, unmapped, sizeof(unmapped));
  EXPECT_EQ(capture([&] { context.enqueue(stream.get()); }), 1);
}

TEST_F(Streams, BranchesAreJoinedInTheirGraph) {
  const ValueId x = input({1, 8, 5, 5});
  output(add_node(ops::Concat{1}, {conv(conv(x, 8, 3), 8, 3), conv(conv(x, 16, 5), 8, 3)}));
  Plan serial = engine_of(*this)->plan();
  for (Step& step : serial.steps) step.report.microseconds = 10;
  const std::optional<Plan> branched = with_concurrent_streams(serial);
  if (!branched) FAIL() << "The plan has no branches";
  const auto context =
      filled_context(std::make_shared<const Engine>(std::make_shared<const Plan>(*branched), device));
  const int64_t before = stand_in::usage(0).launches;
  for (int run = 0; run < 3; ++run) context->enqueue(stream.get());
  EXPECT_EQ(stand_in::usage(0).launches - before, 3 * serial.steps.size());
}

TEST_F(Streams, RunsThatDifferInFewStepsShareOneUpdatedGraph) {
  const Dim length = add_symbol({"length", 0, 2, 5});
  const ValueId rows = input({length, 1});
  output(apply(ScalarOp::exp, {input({8})}));
  output(dense(rows, 4));
  output(dense(dense(dense(input({4, 16}), 16), 16), 16));
  const auto context = filled_context(engine_of(*this));
  const DeviceMemory results = device->allocate(1 << 16);
  int64_t runs = 0;
  const auto run = [&](int64_t size) {
    // Each run writes elsewhere, and a pointwise kernel's first argument is its result.
    std::byte* result = static_cast<std::byte*>(results.get()) + 256 * runs++;
    const std::vector<float> values(size);
    context->set_input_shape(0, {size, 1});
    context->write_input(0, values.data(), 4 * size);
    context->bind_output(0, result, 256);
    stand_in::take_first_arguments(0);
    context->enqueue(stream.get());
    const std::vector<uintptr_t> launched = stand_in::take_first_arguments(0);
    EXPECT_EQ(std::ranges::count(launched, std::bit_cast<uintptr_t>(result)), 1) << size;
    return launched.size();
  };
  const size_t kernels = run(1);
  for (const int64_t size : {2, 3}) EXPECT_EQ(run(size), kernels);
  const stand_in::Usage before = stand_in::usage(0);
  for (int64_t i = 0; i < 40; ++i) EXPECT_EQ(run(1 + i % 5), kernels);
  EXPECT_EQ(stand_in::usage(0).graph_launches - before.graph_launches, 40);
  EXPECT_EQ(stand_in::usage(0).objects, before.objects);
  EXPECT_EQ(run(0), kernels - 1);
  EXPECT_EQ(run(5), kernels);
}

TEST_F(Streams, SmallElementwiseNodesShareALaunchUnlessOneReadsTheOther) {
  const ValueId x = input({add_symbol({"rows", 1, 2, 9}), 8}), first = apply(ScalarOp::exp, {x});
  output(first);
  output(apply(ScalarOp::tanh, {input({5})}));
  output(apply(ScalarOp::neg, {x}));
  EXPECT_EQ(split_plan(engine_of(*this)->plan())[0].segments[0].plan.steps.size(), 1);
  output(apply(ScalarOp::sqrt, {first}));
  EXPECT_EQ(split_plan(engine_of(*this)->plan())[0].segments[0].plan.steps.size(), 2);
}

// Its first step is a pause, which reads the count from an input.
Graph reading_a_count() {
  frontend::GraphBuilder builder;
  const Dim count = read_count(builder.input("count", {DType::i64, {1}}), 4, "count");
  const frontend::Expr x = builder.input("x", {DType::f32, {4}});
  builder.output("y", exp(slice(x, 0, 0, count)));
  return builder.finish();
}

TEST_F(Streams, APauseWaitsForTheCallersOwnWorkToo) {
  add_small_network();
  const auto producer = filled_context(engine_of(*this)),
             reader = filled_context(engine_of(reading_a_count()));
  const int64_t before = stand_in::usage(0).early_reads;
  producer->enqueue(stream.get());
  reader->enqueue(stream.get());
  EXPECT_EQ(stand_in::usage(0).early_reads, before);
}

TEST_F(Streams, APauseRefusesToBeCaptured) {
  const auto reader = filled_context(engine_of(reading_a_count()));
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, "cannot be capturing",
                      refusal([&] { capture([&] { reader->enqueue(stream.get()); }); }));
}

TEST_F(Streams, StateIsChangedOnlyBetweenRunsAndIsNotCaptured) {
  output(apply(ScalarOp::add, {input({2, 8}), input({2, 8})}));
  Plan plan = engine_of(*this)->plan();
  plan.state_count = 1;
  Context context(std::make_shared<const Engine>(std::make_shared<const Plan>(plan), device));
  std::vector<float> values(16, 3);
  context.write_input(0, values.data(), 64);
  for (int run = 0; run < 6; ++run) context.enqueue(stream.get());
  context.states().write(0, {}, {2, 8}, values.data(), 64);
  EXPECT_EQ(stand_in::usage(0).unfinished, 0);
  context.states().reset(0);
  context.states().read(0, {}, values.data(), 64);
  EXPECT_EQ(values[7], 0);
  EXPECT_EQ(values[8], 3);
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, "cannot be capturing",
                      refusal([&] { capture([&] { context.enqueue(stream.get()); }); }));
}

TEST_F(Streams, ARunThatEndsInAControlStepIsAwaited) {
  add_small_network();
  add_node(SetSizes{{add_symbol({"size", 0, 1, 1})}, {1}, {"The size"}}, {});
  Plan plan = engine_of(*this)->plan();
  std::stable_partition(plan.steps.begin(), plan.steps.end(),
                        [](const Step& step) { return !is_control(step); });
  ASSERT_TRUE(is_control(plan.steps.back()));
  const auto context =
      filled_context(std::make_shared<const Engine>(std::make_shared<const Plan>(plan), device));
  context->enqueue(stream.get());
  context->synchronize();
  EXPECT_EQ(stand_in::usage(0).unfinished, 0);
}

}  // namespace
}  // namespace kiln::test
