#include "ops/dynamic_product.h"
#include "ops/reduction/reduce.h"
#include "passes/pass_test.h"

namespace kiln::test {
namespace {

// The sums here are those of an input that is divided by its scale and not rounded, so both forms agree.
struct DynamicProducts : PassTest {
  ValueId range_of(ValueId x, const Ints& axes) {
    return view(add_node(ops::Reduce{ops::Reduce::Kind::max, axes}, {apply(abs, {x})}), ops::Reshape{});
  }

  ValueId marked(ValueId product, ValueId scale) {
    const Node contraction = nodes.back();
    const ValueId codes = apply(div, {contraction.inputs[0], spread(scale, product)});
    return add_node(ops::DynamicProduct{},
                    {add_node(contraction.op, {codes, contraction.inputs[1]}), product, scale});
  }

  ValueId spread(ValueId scalar, ValueId like) {
    return view(scalar, ops::Reshape{Shape(type(like).rank(), 1)});
  }

  std::string chosen(bool prefers_floats) {
    return after([=](Graph& graph) {
      passes::choose_dynamic_products(graph, prefers_floats);
      passes::fold_constants(graph);
      passes::remove_dead_code(graph);
    });
  }
};

TEST_F(DynamicProducts, TheScaleCancelsAndTheRestJoinsTheWeights) {
  const ValueId x = input({5, 8}), scale = range_of(x, {0, 1}), sums = marked(dense(x, 6), scale);
  output(apply(mul, {apply(mul, {random_constant({1, 6}), spread(scale, sums)}), sums}));
  EXPECT_EQ(chosen(true), "matmul");
  EXPECT_TRUE(chosen(false).starts_with("pointwise reduce"));
}

TEST_F(DynamicProducts, AConvolutionHasItsChannelsFirst) {
  const ValueId x = input({2, 3, 5, 5}), scale = range_of(x, {0, 1, 2, 3}),
                sums = marked(conv(x, 3, 3), scale);
  output(apply(mul, {sums, apply(mul, {spread(scale, sums), random_constant({1, 3, 1, 1})})}));
  output(apply(mul, {sums, spread(scale, sums)}));
  EXPECT_EQ(chosen(true), "conv conv");
}

TEST_F(DynamicProducts, SumsThatAreNotScaledBackStay) {
  const ValueId x = input({5, 8}), scale = range_of(x, {0, 1}), sums = marked(dense(x, 6), scale);
  output(apply(mul, {sums, apply(mul, {spread(scale, sums), spread(scale, sums)})}));
  output(sums);
  EXPECT_EQ(chosen(true), chosen(false));
}

}  // namespace
}  // namespace kiln::test
