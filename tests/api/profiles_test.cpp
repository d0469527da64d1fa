#include "api/helpers.h"

namespace kiln::api_test {
namespace {

// The row sums of x + y, for many short rows or a few long ones.
Engine two_profiles() {
  const std::vector<ShapeRange> ranges = {{{1, 1}, {64, 2}, {1024, 4}}, {{1, 4}, {1, 512}, {2, 1024}}};
  Network network;
  const Tensor x = network.dynamic_input("x", KILN_F32, ranges, {"rows", "columns"});
  const Tensor y = network.dynamic_input("y", KILN_F32, ranges, {"rows", "columns"});
  network.output("sums", network.reduce(KILN_REDUCE_SUM, network.binary(KILN_ADD, x, y), {1}, false));
  const std::vector<std::byte> file = network.build(on_cpu()).save_memory();
  return Engine::load_memory(file.data(), file.size());
}

Array all_ones(int64_t rows, int64_t columns) {
  return Array::of_floats({rows, columns}, Floats(rows * columns, 1));
}

Floats row_sums(Context& context, int64_t rows, int64_t columns) {
  return context.run({all_ones(rows, columns), all_ones(rows, columns)}).at(0).to_floats();
}

TEST(Profiles, AreCountedAndTold) {
  const Engine engine = two_profiles();
  EXPECT_EQ(engine.profile_count(), 2);
  EXPECT_EQ(engine.profile_shapes(0, 1).max, (Shape{1024, 4}));
  EXPECT_EQ(engine.profile_shapes(1, 0).typical, (Shape{1, 512}));
  EXPECT_EQ(engine.inputs()[0].shapes.max, (Shape{1024, 1024}));
  EXPECT_TRUE(fails(KILN_INVALID_ARGUMENT, "no profile 2", [&] { engine.profile_shapes(2, 0); }));
  EXPECT_EQ(scaled_relu().build(on_cpu()).profile_count(), 1);
}

TEST(Profiles, ARunTakesTheOneThatHoldsItsShapes) {
  Context context(two_profiles());
  EXPECT_EQ(row_sums(context, 1000, 3), Floats(1000, 6));
  EXPECT_EQ(row_sums(context, 2, 1000), Floats(2, 2000));
  EXPECT_TRUE(
      fails(KILN_INVALID_ARGUMENT,
            "axis 1 is 5, but profile 0 was built for 1 to 4. Input 'x' has shape [3, 5], whose size on "
            "axis 0 is 3, but profile 1 was built for 1 to 2.",
            [&] { row_sums(context, 3, 5); }));
}

TEST(Profiles, AContextCanBeHeldToOne) {
  Context context(two_profiles());
  row_sums(context, 1, 3);
  context.set_profile(1);
  EXPECT_TRUE(fails(KILN_INVALID_ARGUMENT, "profile 1 was built for 4 to 1024", [&] { context.enqueue(); }));
  EXPECT_EQ(row_sums(context, 1, 4), Floats{8});
  context.set_profile(KILN_ANY_PROFILE);
  EXPECT_EQ(row_sums(context, 1, 3), Floats{6});
  EXPECT_TRUE(fails(KILN_INVALID_ARGUMENT, "no profile 2", [&] { context.set_profile(2); }));
}

TEST(Profiles, AxesOfOneNameMustAgree) {
  Context context(two_profiles());
  EXPECT_TRUE(fails(KILN_INVALID_ARGUMENT, "Input 'y' has size 3 on axis 0, but that size is 'rows'", [&] {
    context.run({all_ones(2, 2), all_ones(3, 2)});
  }));
}

TEST(Profiles, InputsMustAgreeOnTheirNumber) {
  Network network;
  network.dynamic_input("x", KILN_F32, {Shape{1}, Shape{2}});
  EXPECT_TRUE(fails(KILN_INVALID_ARGUMENT, "2 profiles, and another for 3", [&] {
    network.dynamic_input("y", KILN_F32, {Shape{1}, Shape{2}, Shape{3}});
  }));
}

}  // namespace
}  // namespace kiln::api_test
