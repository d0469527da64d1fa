#include <gtest/gtest.h>

#include <kiln/kiln.hpp>

namespace kiln::api_test {
namespace {

// y = x * factor + 1, where a scalar factor becomes a literal of the kernel.
Network scaling_network(float factor, int64_t length = 2) {
  Network network;
  const Tensor x = network.input("x", KILN_F32, Shape{length});
  const Tensor scaled = network.binary(KILN_MUL, x, network.constant(Array::of_floats({}, {factor})));
  network.output("y", network.binary(KILN_ADD, scaled, network.constant(Array::of_floats({}, {1}))));
  return network;
}

Engine scaling_engine(float factor) {
  return scaling_network(factor).build({.device = "cpu", .cache_folder = "", .refittable = true});
}

std::vector<float> scaled_by(const Engine& engine) {
  return Context(engine).run({Array::of_floats({2}, {1, 2})})[0].to_floats();
}

TEST(Refit, TakesAnotherNetworkAndLeavesTheOldEngineAlone) {
  const std::vector<std::byte> file = scaling_engine(3).save_memory();
  const Engine old = Engine::load_memory(file.data(), file.size());
  const Network network = scaling_network(5);
  EXPECT_EQ(scaled_by(refit(old, {.network = &network})), (std::vector<float>{6, 11}));
  EXPECT_EQ(scaled_by(old), (std::vector<float>{4, 7}));
}

TEST(Refit, RefusesOtherShapesAndNamesThatANetworkLacks) {
  const Engine old = scaling_engine(3);
  const Network longer = scaling_network(3, 4);
  EXPECT_TRUE(list_weights(old).empty());
  EXPECT_THROW(refit(old, {.network = &longer}), Error);
  EXPECT_THROW(refit(old, {.arrays = {{"factor", Array::of_floats({}, {5})}}}), Error);
}

TEST(TimeStreams, TellsEachContextsRunsUntilItIsStopped) {
  const Engine engine = scaling_engine(3);
  Context contexts[] = {Context(engine), Context(engine)};
  std::vector<int> order;
  time_streams(contexts, 2, {}, [&](const kiln_run_times& times) {
    order.push_back(times.context);
    return order.size() < 3;
  });
  EXPECT_EQ(order, (std::vector{0, 1, 0, 1}));
  const auto stumble = [](const kiln_run_times&) -> bool { throw std::logic_error("stop"); };
  EXPECT_THROW(time_streams(contexts, 2, {}, stumble), std::logic_error);
}

}  // namespace
}  // namespace kiln::api_test
