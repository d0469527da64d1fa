#include "plan/validate.h"

#include "plan/sample_plan.h"
#include "support/tensors.h"

namespace kiln::test {
namespace {

::testing::AssertionResult is_invalid(const std::function<void(Plan&)>& change, const std::string& part) {
  Plan plan = sample_plan();
  change(plan);
  return fails_with([&] { validate(plan); }, part);
}

Layout& first_read(Plan& plan) { return plan.steps[0].reads[0].layout; }
Launch& launch_of(Plan& plan) { return plan.steps[0].launch.value(); }

TEST(Validate, ChecksBuffers) {
  EXPECT_TRUE(is_invalid([](Plan& plan) { plan.buffers[2].size = 9; }, "holds 8 bytes instead of 9"));
  EXPECT_TRUE(is_invalid([](Plan& plan) { plan.arena_bytes = 383; }, "outside the arena"));
  EXPECT_TRUE(is_invalid([](Plan& plan) { plan.buffers[3].offset = 4; }, "misaligned"));
  EXPECT_TRUE(is_invalid([](Plan& plan) { plan.buffers[0].size = -1; }, "negative size"));
}

TEST(Validate, ChecksPorts) {
  EXPECT_TRUE(is_invalid([](Plan& plan) { plan.inputs[0].buffer = -1; }, "no buffer -1"));
  EXPECT_TRUE(is_invalid([](Plan& plan) { plan.outputs[0].buffer = 2; }, "'y' has no buffer of its own"));
  EXPECT_TRUE(is_invalid([](Plan& plan) { plan.outputs.clear(); }, "belongs to no input or output"));
  EXPECT_TRUE(is_invalid([](Plan& plan) { plan.buffers[1].size = 7; }, "'y' is larger than its buffer"));
  EXPECT_TRUE(is_invalid([](Plan& plan) { plan.inputs[0].shape[0] = 2; }, "No input gives the size 'batch'"));
}

TEST(Validate, ChecksViews) {
  EXPECT_TRUE(is_invalid([](Plan& plan) { first_read(plan).offset = 2; }, "from element -1 to 6"));
  EXPECT_TRUE(is_invalid([](Plan& plan) { first_read(plan).offset = 4; }, "to 8 of buffer 0, which holds 8"));
  EXPECT_TRUE(is_invalid([](Plan& plan) { first_read(plan).strides.pop_back(); }, "2 axes but 1 strides"));
  EXPECT_TRUE(is_invalid([](Plan& plan) { first_read(plan).strides[1] = INT64_MAX; }, "step 0"));
  EXPECT_TRUE(is_invalid([](Plan& plan) { plan.steps[0].writes[0].buffer = 2; }, "may not be written"));
}

TEST(Validate, ChecksLaunches) {
  EXPECT_TRUE(is_invalid([](Plan& plan) { plan.modules.clear(); }, "no module 0"));
  EXPECT_TRUE(is_invalid([](Plan& plan) { plan.steps[0].launch.reset(); }, "another kind of device"));
  EXPECT_TRUE(is_invalid([](Plan& plan) { launch_of(plan).arguments[0] = PointerArgument{4}; }, "no view 4"));
  EXPECT_TRUE(is_invalid(
      [](Plan& plan) {
        launch_of(plan).arguments[1] = IntegerArgument{0, 3};
      },
      "has 3 bytes"));
  EXPECT_TRUE(
      is_invalid([](Plan& plan) { launch_of(plan).arguments[2] = TensorMapArgument{}; }, "tensor map"));
}

TEST(Validate, ChecksExtentsAtEachShape) {
  Plan plan = sample_plan();
  plan.buffers[3].size = 112;
  validate(plan);
  validate_extents(plan, Ints{7});
  EXPECT_TRUE(fails_with([&] { validate_extents(plan, Ints{8}); }, "to 31 of buffer 3, which holds 28"));
}

}  // namespace
}  // namespace kiln::test
