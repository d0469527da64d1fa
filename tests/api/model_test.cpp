#include <kiln/model.h>

#include "api/helpers.h"

namespace kiln::api_test {
namespace {

Tensor add_onnx(Network& network, const char* type, const std::vector<Tensor>& inputs,
                const std::vector<kiln_plugin_attribute>& attributes = {}) {
  Tensor result = KILN_NO_TENSOR;
  detail::call(kiln_add_operator, network.get(), type, attributes.data(), attributes.size(), inputs.data(),
               inputs.size(), &result, size_t{1});
  return result;
}

TEST(Operators, TakeAttributesAndOmittedInputs) {
  Network network;
  const Tensor x = network.input("x", KILN_F32, Shape{1, 2});
  const float alpha = 0.5;
  const Tensor leaky =
      add_onnx(network, "LeakyRelu", {x}, {{"alpha", nullptr, {KILN_F32, {}, &alpha, sizeof alpha}}});
  network.output("y", add_onnx(network, "Clip", {leaky, KILN_NO_TENSOR, constant(network, {}, {3})}));
  Context context(network.build(on_cpu()));
  EXPECT_EQ(run_row(context, {-4, 5}), (Floats{-2, 3}));
  EXPECT_TRUE(fails(KILN_UNSUPPORTED, "Frobnicate", [&] { add_onnx(network, "Frobnicate", {x}); }));
  EXPECT_TRUE(fails(KILN_UNSUPPORTED, "'mode'", [&] { add_onnx(network, "Relu", {x}, {{"mode", "fast"}}); }));
}

TEST(OpenModels, GiveLayersThatCanBeRewiredAndOutliveThem) {
  const std::string_view prototxt = R"(input: "x" input_shape { dim: 1 dim: 2 }
      layer { name: "twice" type: "Power" bottom: "x" top: "y" power_param { scale: 2 } }
      layer { name: "relu" type: "ReLU" bottom: "y" top: "y" })";
  detail::Handle<kiln_model, kiln_model_free> model(
      detail::get<kiln_model*>(kiln_model_open, prototxt.data(), prototxt.size(), nullptr, nullptr));
  const kiln_model_content& content = *kiln_model_get_content(model.get());
  ASSERT_EQ(content.layer_count, 2);
  EXPECT_STREQ(content.layers[1].type, "ReLU");
  EXPECT_EQ(content.layers[1].inputs.items[0], content.layers[0].outputs.items[0]);
  EXPECT_EQ(content.tensors[content.inputs.items[0]].shape.dims[1], 2);

  Network network;
  Tensor x = network.input("x", KILN_F32, Shape{1, 2});
  const auto add = [&](size_t layer) {
    return detail::get<size_t>(kiln_add_model_layer, network.get(), model.get(), layer, &x, &x, size_t{1});
  };
  for (const size_t layer : {1, 0, 0}) EXPECT_EQ(add(layer), 1);
  EXPECT_TRUE(fails(KILN_INVALID_ARGUMENT, "no layer 2", [&] { add(2); }));
  model.reset();
  network.output("y", x);
  Context context(network.build(on_cpu()));
  EXPECT_EQ(run_row(context, {-1, 3}), (Floats{0, 12}));
}

}  // namespace
}  // namespace kiln::api_test
