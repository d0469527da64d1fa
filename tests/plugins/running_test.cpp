#include <filesystem>
#include <thread>

#include "samples.h"

namespace kiln::api_test {
namespace {

using Running = OnDevice;
INSTANTIATE_TEST_SUITE_P(Plugins, Running, testing::Values("cpu", "cuda"), device_name);

const Shape kImage = {2, 6, 5, 7};

// A convolution, `middle`, and another convolution.
Network sandwich(const std::function<Tensor(Network&, Tensor)>& middle) {
  Network network;
  Tensor x = network.input("x", KILN_F32, kImage);
  x = network.convolution(x, network.constant(waves({10, 6, 1, 1}, 1)), KILN_NO_TENSOR);
  network.set_layer_name("middle");
  x = middle(network, x);
  network.set_layer_name("last");
  network.output("y", network.convolution(x, network.constant(waves({4, 10, 1, 1}, 2)), KILN_NO_TENSOR));
  return network;
}

Network scale_sandwich(const std::vector<int32_t>& types, const std::string& name = "Scale") {
  return sandwich([&](Network& n, Tensor x) { return add_scale(n, x, -3, types, name); });
}

// Of the sandwich that multiplies by -3: run directly, then as a graph where there is one, then replayed.
double sandwich_error(const Engine& engine) {
  const Network plain =
      sandwich([](Network& n, Tensor x) { return n.binary(KILN_MUL, x, constant(n, {}, {-3})); });
  Context reference(plain.build(on_cpu())), context(engine);
  double worst = 0;
  for (const float phase : {0.0f, 1.0f, 2.0f})
    worst = std::max(
        worst, distance(context.run({waves(kImage, phase)})[0], reference.run({waves(kImage, phase)})[0]));
  return worst;
}

BuildOptions calibrated(BuildOptions options) {
  options.sample = [](int64_t sample, const TensorInfo&) {
    return waves(kImage, static_cast<float>(sample));
  };
  options.sample_count = 3;
  options.calibration_method = KILN_CALIBRATION_MINMAX;
  return options;
}

std::set<kiln_dtype> types_run_by(const Engine& engine) {
  Scale::ran_in.clear();
  Context(engine).run({waves(kImage)});
  std::set<kiln_dtype> types;
  for (const auto& [dtype, format] : Scale::ran_in) types.insert(dtype);
  return types;
}

TEST_P(Running, ASavedEngineGivesTheSameAndEveryInstanceIsFreed) {
  {
    const std::vector<std::byte> file = scale_sandwich({KILN_F32}).build(options()).save_memory();
    EXPECT_LT(sandwich_error(Engine::load_memory(file.data(), file.size())), 1e-5);
  }
  EXPECT_EQ(Scale::alive, 0);
}

TEST_P(Running, EachCombinationThatThePrecisionAllowsIsTimed) {
  const Network network = scale_sandwich({KILN_F32, KILN_F16, KILN_BF16, KILN_I8});
  network.build(options());
  Storages expected = {{KILN_F32, kLinear}, {KILN_F32, kChannelsLast}};
  EXPECT_EQ(Scale::ran_in, expected);

  Scale::ran_in.clear();
  EXPECT_LT(sandwich_error(network.build(options(KILN_PRECISION_FP16))), 1e-2);
  if (on_gpu()) expected.insert({{KILN_F16, kLinear}, {KILN_F16, kChannelsLast}});
  EXPECT_EQ(Scale::ran_in, expected);
}

TEST_P(Running, AnFp32PluginWorksInNarrowEngines) {
  const Network network = scale_sandwich({KILN_F32});
  EXPECT_LT(sandwich_error(network.build(options(KILN_PRECISION_FP16))), 1e-2);
  const Engine quantized = network.build(calibrated(options(KILN_PRECISION_INT8)));
  EXPECT_LT(sandwich_error(quantized), 0.1);
  EXPECT_NE(quantized.describe().find("\"int8\""), std::string::npos);
  EXPECT_EQ(types_run_by(quantized), std::set{KILN_F32});
}

TEST_P(Running, AnFp16PluginGetsFp16) {
  for (const kiln_precision precision : {KILN_PRECISION_FP32, KILN_PRECISION_FP16}) {
    const Engine engine = scale_sandwich({KILN_F16}).build(options(precision));
    EXPECT_LT(sandwich_error(engine), 1e-2);
    EXPECT_EQ(types_run_by(engine), std::set{KILN_F16});
  }
}

TEST_P(Running, ALayersPrecisionIsObeyed) {
  BuildOptions pinned = options(KILN_PRECISION_FP16);
  for (const kiln_precision precision : {KILN_PRECISION_FP32, KILN_PRECISION_FP16}) {
    pinned.layer_precisions = {{"middle", precision}};
    EXPECT_EQ(types_run_by(scale_sandwich({KILN_F32, KILN_F16}).build(pinned)),
              std::set{on_gpu() && precision == KILN_PRECISION_FP16 ? KILN_F16 : KILN_F32});
  }
}

TEST_P(Running, AnInt8PluginGetsCodesAndTheirScales) {
  const Engine engine = scale_sandwich({KILN_F32, KILN_I8}).build(calibrated(options(KILN_PRECISION_INT8)));
  EXPECT_LT(sandwich_error(engine), 0.1);
  EXPECT_EQ(types_run_by(engine), std::set{KILN_I8});
}

TEST_P(Running, AnInt8PluginMayReadAnInputAndGiveAnOutput) {
  Network network;
  const Tensor x = network.input("x", KILN_F32, kImage);
  network.output(
      "y", add_scale(network, add_scale(network, x, 4, {KILN_F32, KILN_I8}), 0.25, {KILN_F32, KILN_I8}));
  const Engine engine = network.build(calibrated(options(KILN_PRECISION_INT8)));
  EXPECT_LT(distance(Context(engine).run({waves(kImage)})[0], waves(kImage)), 0.01);
  EXPECT_EQ(types_run_by(engine), std::set{KILN_I8});
}

// Of x [rows, columns]: the first of each two rows, then the number of rows as i32, then x. It saves nothing.
struct Halve : Plugin {
  static std::vector<Operand> describe_outputs(const std::vector<Operand>& inputs) {
    const std::vector<plugins::Dim>& shape = inputs.at(0).shape;
    return {{KILN_F32, {ceil_div(shape[0], 2), shape[1]}}, {KILN_I32, {}}, inputs[0]};
  }
  static size_t workspace_bytes(const Call& call) { return call.inputs[0].shapes.max.dims[0] * 1000; }
  void run_cpu(const Call& call) {
    const auto [rows, columns] = std::pair(call.inputs[0].shape.dims[0], call.inputs[0].shape.dims[1]);
    if (call.workspace_bytes < rows * 1000) throw std::logic_error("The workspace is too small.");
    std::memset(call.workspace, 0xFF, call.workspace_bytes);
    const Floats x = load(call, call.inputs[0]);
    Floats kept;
    for (int64_t i = 0; i < rows * columns; ++i) {
      if (i / columns % 2 == 0) kept.push_back(x[i]);
    }
    store(call, call.outputs[0], kept);
    store(call, call.outputs[1], {static_cast<float>(rows)});
    store(call, call.outputs[2], x);
  }
};

Network halving(const std::vector<int>& wanted) {
  register_type(describe<Halve>("Halve"));
  Network network;
  const Tensor x = network.unary(KILN_NEG, network.input("x", KILN_F32, {{1, 2}, {4, 2}, {64, 2}}));
  const std::vector<Tensor> outputs = add_layer(network, {"Halve"}, {x});
  for (const int i : wanted) network.output(std::to_string(i), network.unary(KILN_NEG, outputs.at(i)));
  return network;
}

TEST_P(Running, ACpuPluginHasSeveralOutputsOfSymbolicShapesOnEitherDevice) {
  BuildOptions logged = options();
  std::string warnings;
  logged.log = [&](kiln_severity severity, std::string_view text) {
    warnings += severity == KILN_WARNING ? text : "";
  };
  const Engine engine = halving({0, 1}).build(logged);
  EXPECT_EQ(warnings.find("'Halve' has no run_cuda") != std::string::npos, on_gpu());
  EXPECT_EQ(engine.outputs()[0].shapes.max, (Shape{32, 2}));
  Context context(engine);
  for (int repeat = 0; repeat < 3; ++repeat) {
    const std::vector<Array> outputs = context.run({Array::of_floats({3, 2}, {1, 2, 3, 4, 5, 6})});
    EXPECT_EQ(outputs[0].to_floats(), (Floats{1, 2, 5, 6}));
    EXPECT_EQ(outputs[1].to_floats(), Floats{-3});
    EXPECT_EQ(context.run({waves({63, 2})})[0].shape, (Shape{32, 2}));
  }
  EXPECT_EQ(context.time(2).size(), 2);
  EXPECT_FALSE(context.profile(2).empty());
}

TEST_P(Running, TheFirstOutputMayBeUnused) {
  Context context(halving({2}).build(options()));
  EXPECT_EQ(run_row(context, {1, 2}), (Floats{1, 2}));
}

TEST_P(Running, TheWorkspaceLimitHolds) {
  BuildOptions limited = options();
  limited.workspace_limit = 1000;
  EXPECT_TRUE(fails(KILN_UNSUPPORTED, "more workspace", [&] { halving({0}).build(limited); }));
}

TEST_P(Running, AConstantOperandIsStoredAsThePluginWants) {
  Network network;
  const Tensor doubled = add_scale(network, network.constant(waves(kImage)), 2, {KILN_F16});
  network.output("y", network.binary(KILN_SUB, doubled, network.input("x", KILN_F32, kImage)));
  EXPECT_LT(distance(Context(network.build(options())).run({waves(kImage)})[0], waves(kImage)), 2e-3);
}

TEST_P(Running, ViewsAndConcatenationsAroundItStayRight) {
  const auto result = [](bool by_plugin) {
    Network network;
    const Tensor x = network.unary(KILN_NEG, network.input("x", KILN_F32, kImage));
    const auto doubled = [&](Tensor t) {
      return by_plugin ? add_scale(network, t, 2) : network.binary(KILN_ADD, t, t);
    };
    const Tensor joined = network.concat({doubled(network.slice(x, 1, 1, 4)), x, doubled(x)}, 1);
    network.output("y", doubled(network.transpose(joined, {0, 3, 1, 2})));
    return Context(network.build(options())).run({waves(kImage)})[0];
  };
  EXPECT_EQ(result(true).to_floats(), result(false).to_floats());
}

TEST_P(Running, APluginThatWronglyClaimsToBeCapturableStillRuns) {
  register_type(describe<Scale>("Boastful", KILN_PLUGIN_CAPTURABLE));
  EXPECT_LT(sandwich_error(scale_sandwich({KILN_F32}, "Boastful").build(options())), 1e-5);
}

struct Copy : Plugin {
  static inline int calls = 0;
  static std::vector<Operand> describe_outputs(const std::vector<Operand>& inputs) { return inputs; }
  void run_cuda(const Call& call) {
    const kiln_plugin_tensor& x = call.inputs[0];
    call_driver("cuMemcpyAsync", call.outputs[0].data, x.data, x.shape.dims[0] * x.strides[0] * sizeof(float),
                call.stream);
    ++calls;
  }
};

TEST_P(Running, AGpuPluginIsReplayedFromAGraphOrRefusedOnTheCpu) {
  register_type(describe<Copy>("Copy", KILN_PLUGIN_CAPTURABLE));
  const Network network = sandwich([](Network& n, Tensor x) {
    return n.binary(KILN_MUL, add_layer(n, {"Copy"}, {x})[0], constant(n, {}, {-3}));
  });
  if (!on_gpu()) {
    EXPECT_TRUE(fails(KILN_UNSUPPORTED, "'Copy' has no run_cpu", [&] { network.build(options()); }));
    return;
  }
  const Engine engine = network.build(options());
  Copy::calls = 0;
  EXPECT_LT(sandwich_error(engine), 1e-5);
  EXPECT_EQ(Copy::calls, 2);
  EXPECT_LT(network.verify(options()).back().error, 1e-5);
}

TEST_P(Running, EachContextHasItsOwnInstance) {
  Network network;
  network.output("y", add_scale(network, network.input("x", KILN_F32, Shape{1, 2}), 2));
  const Engine engine = network.build(options());
  const int before = Scale::alive;
  std::vector<Context> contexts;
  for (int i = 0; i < 3; ++i) contexts.emplace_back(engine);
  EXPECT_EQ(Scale::alive, before + 3);
  std::vector<std::jthread> threads;
  for (float i = 0; Context & context : contexts) {
    threads.emplace_back([&context, own = ++i] {
      for (int run = 0; run < 50; ++run)
        EXPECT_EQ(run_row(context, {own, -own}), (Floats{2 * own, -2 * own}));
    });
  }
}

Network handed_over(float factor) {
  register_type(describe<Scale>("Scale"));
  Network network;
  const Tensor x = network.input("x", KILN_F32, Shape{1, 2});
  auto layer = detail::sized<kiln_plugin_layer>();
  layer.name = "Scale";
  layer.instance = new Scale(factor);
  Tensor y = KILN_NO_TENSOR;
  EXPECT_EQ(detail::get<size_t>(kiln_add_plugin, network.get(), &layer, &x, 1, &y, 1), 1);
  network.output("y", y);
  return network;
}

TEST_P(Running, TheCachesTellAttributesAndInstancesApart) {
  BuildOptions cached = options();
  cached.cache_engine = true;
  cached.cache_folder = testing::TempDir() + "kiln-plugin-cache-" + std::to_string(getpid());
  for (const float factor : {2.0f, 3.0f, 2.0f}) {
    Network created;
    created.output("y", add_scale(created, created.input("x", KILN_F32, Shape{1, 2}), factor));
    for (const Engine& engine : {created.build(cached), handed_over(factor).build(cached)}) {
      Context context(engine);
      EXPECT_EQ(run_row(context, {1, -1}), (Floats{factor, -factor}));
    }
  }
  std::filesystem::remove_all(*cached.cache_folder);
}

}  // namespace
}  // namespace kiln::api_test
