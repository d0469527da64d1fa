#include "samples.h"

namespace kiln::api_test {
namespace {

using Host = kiln_plugin_host*;
using Change = void (*)(kiln_plugin_type&);

// One layer of the sample plugin, after `change` has altered its table.
Network altered(Change change, const std::vector<int32_t>& types = {KILN_F32}) {
  static int count = 0;
  const std::string name = "Odd" + std::to_string(++count);
  kiln_plugin_type type = describe<Scale>(name.c_str());
  change(type);
  register_type(type);
  Network network;
  network.output("y", add_scale(network, network.input("x", KILN_F32, Shape{2, 3, 4, 5}), 2, types, name));
  return network;
}

testing::AssertionResult is_blamed(std::string_view words, Change change) {
  try {
    altered(change).build(on_cpu());
  } catch (const Error& error) {
    const std::string_view text = error.what();
    if (text.find("plugin 'Odd") != text.npos && text.find(words) != text.npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << text;
  }
  return testing::AssertionFailure() << "It did not fail.";
}

constexpr auto kReturnsSeven = [](Host, auto...) { return 7; };
constexpr auto kThrows = [](Host, auto...) -> int { throw std::runtime_error("Out of luck"); };

TEST(PluginFaults, AFailingCallIsNamed) {
  EXPECT_TRUE(is_blamed("in create: It returned 7.", [](auto& type) { type.create = kReturnsSeven; }));
  EXPECT_TRUE(is_blamed("in describe_outputs: It returned 7.",
                        [](auto& type) { type.describe_outputs = kReturnsSeven; }));
  EXPECT_TRUE(is_blamed("in list_combinations: It returned 7.",
                        [](auto& type) { type.list_combinations = kReturnsSeven; }));
  EXPECT_TRUE(is_blamed("in workspace_bytes: It returned 7.",
                        [](auto& type) { type.workspace_bytes = kReturnsSeven; }));
  EXPECT_TRUE(is_blamed("in serialize: It returned 7.", [](auto& type) { type.serialize = kReturnsSeven; }));
  EXPECT_TRUE(
      is_blamed("in deserialize: It returned 7.", [](auto& type) { type.deserialize = kReturnsSeven; }));
  EXPECT_TRUE(is_blamed("in configure: It threw an exception: Out of luck.",
                        [](auto& type) { type.configure = kThrows; }));
  EXPECT_TRUE(is_blamed("in run_cpu: It threw an exception: Out of luck.",
                        [](auto& type) { type.run_cpu = kThrows; }));
  EXPECT_TRUE(is_blamed("in run_cpu: It threw an exception.",
                        [](auto& type) { type.run_cpu = [](Host, auto...) -> int { throw 3; }; }));
  EXPECT_TRUE(is_blamed("in deserialize: It reads more than was saved.",
                        [](auto& type) { type.serialize = [](Host, void*) { return 0; }; }));
}

template <kiln_dtype kType, int kRank, kiln_dim kSize>
void describes(kiln_plugin_type& type) {
  type.describe_outputs = [](Host host, auto...) {
    const kiln_plugin_operand output{kType, kRank, {kSize, kSize}};
    host->add_output(host, &output);
    return 0;
  };
}

template <kiln_dtype kType, int kFormat, int kCount>
void lists(kiln_plugin_type& type) {
  type.list_combinations = [](Host host, auto...) {
    const Combination combination(kCount, {kType, static_cast<kiln_plugin_format>(kFormat)});
    host->add_combination(host, combination.data(), kCount);
    return 0;
  };
}

TEST(PluginFaults, NonsenseIsRefused) {
  EXPECT_TRUE(is_blamed("It describes no output.",
                        [](auto& type) { type.describe_outputs = [](Host, auto...) { return 0; }; }));
  EXPECT_TRUE(is_blamed("There is no data type 99.", describes<static_cast<kiln_dtype>(99), 1, 1>));
  EXPECT_TRUE(is_blamed("An output has 13 axes.", describes<KILN_F32, 13, 1>));
  EXPECT_TRUE(is_blamed("-1 is neither a size nor", describes<KILN_F32, 1, -1>));
  EXPECT_TRUE(is_blamed("in describe_outputs", describes<KILN_F32, 2, INT64_MAX / 8>));
  EXPECT_TRUE(is_blamed("A combination has 3 entries, but there are 2", lists<KILN_F32, 0, 3>));
  EXPECT_TRUE(is_blamed("stores input 0 as i32, but the model has it as f32", lists<KILN_I32, 0, 2>));
  EXPECT_TRUE(is_blamed("There is no format 5.", lists<KILN_F32, 5, 2>));
  EXPECT_TRUE(is_blamed("needs one without i8", lists<KILN_I8, 0, 2>));
  EXPECT_TRUE(is_blamed("It lists no combination",
                        [](auto& type) { type.list_combinations = [](Host, auto...) { return 0; }; }));
  EXPECT_TRUE(is_blamed("It divides a size by 0.", [](auto& type) {
    type.describe_outputs = [](Host host, auto...) {
      return static_cast<int>(host->combine_dims(host, KILN_DIM_FLOOR_DIV, 4, 0));
    };
  }));
  EXPECT_TRUE(is_blamed("in configure: It calls write, which only serialize may.", [](auto& type) {
    type.configure = [](Host host, auto...) { return host->write(host, "", 1), 0; };
  }));
  EXPECT_TRUE(is_blamed("which no device has", [](auto& type) {
    type.workspace_bytes = [](Host, void*, const Call*, size_t* bytes) { return *bytes = SIZE_MAX, 0; };
  }));
}

TEST(PluginFaults, AnIncompleteOrClashingTableIsRefused) {
  EXPECT_TRUE(is_blamed("has no describe_outputs", [](auto& type) { type.describe_outputs = nullptr; }));
  EXPECT_TRUE(
      is_blamed("neither run_cpu nor run_cuda", [](auto& type) { type.run_cpu = type.run_cuda = nullptr; }));
  EXPECT_TRUE(
      is_blamed("only one of serialize and deserialize", [](auto& type) { type.deserialize = nullptr; }));
  EXPECT_TRUE(is_blamed("version 2 of the interface", [](auto& type) { type.interface_version = 2; }));
  EXPECT_TRUE(is_blamed("is registered already", [](auto& type) {
    register_type(type);
    type.run_cuda = nullptr;
  }));
  EXPECT_EQ(kiln_plugin_register(nullptr, nullptr), KILN_INVALID_ARGUMENT);
  EXPECT_EQ(kiln_plugin_load_library(nullptr, nullptr), KILN_INVALID_ARGUMENT);
}

TEST(PluginFaults, AFailedLayerLeavesTheNetworkUsable) {
  Network network;
  const Tensor x = network.input("x", KILN_F32, Shape{1, 2});
  const Tensor y = add_scale(network, x, 2);
  EXPECT_TRUE(fails(KILN_INVALID_MODEL, "The attribute 'factor' must have one value.",
                    [&] { add_layer(network, {"Scale"}, {x}); }));
  EXPECT_TRUE(
      fails(KILN_UNSUPPORTED,
            "'Scale' (version 2), with --plugin or kiln_plugin_load_library. Those loaded have only 'Scale'.",
            [&] { add_layer(network, {.name = "Scale", .version = "2"}, {x}); }));
  network.output("y", add_layer(network, {"LReLU_TRT", {{"negSlope", Array::of_floats({}, {0.5})}}}, {y})[0]);
  Context context(network.build(on_cpu()));
  EXPECT_EQ(run_row(context, {1, -1}), (Floats{2, -1}));
}

using Verifying = OnDevice;
INSTANTIATE_TEST_SUITE_P(Plugins, Verifying, testing::Values("cpu", "cuda"), device_name);

// The sample's run, and in f16 also `kMischief`.
template <void (*kMischief)(const Call&)>
void misbehaves(kiln_plugin_type& type) {
  type.workspace_bytes = [](Host, void*, const Call*, size_t* bytes) { return *bytes = 100, 0; };
  type.run_cpu = type.run_cuda = [](Host, void* instance, const Call* call) {
    static_cast<Scale*>(instance)->run_cpu(*call);
    if (call->inputs[0].dtype == KILN_F16) kMischief(*call);
    return 0;
  };
}

void scribble(const Call& call, void* start, ptrdiff_t offset) {
  copy_bytes(call, static_cast<char*>(start) + offset, "abcd", 4);
}
void behave(const Call& /*call*/) {}
void overrun_workspace(const Call& call) { scribble(call, call.workspace, 100); }
void underrun_output(const Call& call) { scribble(call, call.outputs[0].data, -4); }
void change_input(const Call& call) { scribble(call, call.inputs[0].data, 0); }
void forget_factor(const Call& call) { store(call, call.outputs[0], load(call, call.inputs[0])); }
void leave_nan(const Call& call) { copy_bytes(call, call.outputs[0].data, call.workspace, 2); }
void overrun_output(const Call& call) {
  const kiln_plugin_tensor& y = call.outputs[0];
  scribble(call, y.data, y.shape.dims[0] * y.strides[0] * 2);
}

TEST_P(Verifying, EachFaultIsFoundInItsCombinationAlone) {
  const std::pair<Change, std::string> cases[] = {
      {misbehaves<behave>, ""},
      {misbehaves<overrun_workspace>, "4 bytes past the end of its workspace"},
      {misbehaves<overrun_output>, "4 bytes past the end of output 0"},
      {misbehaves<underrun_output>, "4 bytes before output 0"},
      {misbehaves<change_input>, "It writes to input 0"},
      {misbehaves<forget_factor>, "differ from FP32"},
      {misbehaves<leave_nan>, "reads its workspace before writing it"}};
  for (const auto& [change, words] : cases) {
    const std::vector<Verdict> verdicts =
        verify(altered(change, {KILN_F32, KILN_F16, KILN_BF16, KILN_I8}), options());
    EXPECT_EQ(verdicts.size(), 8);
    for (const Verdict& verdict : verdicts) {
      EXPECT_EQ(verdict.on_cuda, on_gpu());
      const bool is_faulty = verdict.combination.starts_with("f16") && !words.empty();
      EXPECT_TRUE(is_faulty ? verdict.fault.find(words) != std::string::npos : verdict.fault.empty())
          << words << " in " << verdict.combination << ": " << verdict.fault;
    }
  }
}

TEST_P(Verifying, WhatIsNotSavedIsMissed) {
  const Change saves_one = [](auto& type) {
    type.serialize = [](Host host, void*) { return Writer(host).write(1.0f), 0; };
  };
  EXPECT_EQ(verify(altered(saves_one), options()).at(0).fault,
            "Its results change once it is saved and loaded.");
  EXPECT_NEAR(altered(saves_one).verify(options()).back().error, 0.5, 1e-6);
}

TEST_P(Verifying, AFailingReferenceIsAVerdict) {
  const std::vector<Verdict> verdicts =
      verify(altered([](auto& type) { type.run_cpu = kThrows; }), options());
  EXPECT_NE(verdicts.at(0).fault.find("Out of luck"), std::string::npos);
}

}  // namespace
}  // namespace kiln::api_test
