// The C functions, called wrongly.

#include <sys/mman.h>

#include <algorithm>
#include <array>

#include "helpers.h"

namespace kiln::api_test {
namespace {

// With every argument zero or null, a function must fail cleanly, with or without an error object.
template <class... Args>
void expect_refuses_nulls(kiln_status (*function)(Args...)) {
  std::tuple<Args...> arguments{};
  EXPECT_EQ(std::apply(function, arguments), KILN_INVALID_ARGUMENT);
  kiln_error* error = nullptr;
  std::get<sizeof...(Args) - 1>(arguments) = &error;
  EXPECT_EQ(std::apply(function, arguments), KILN_INVALID_ARGUMENT);
  EXPECT_EQ(kiln_error_status(error), KILN_INVALID_ARGUMENT);
  EXPECT_NE(std::string(kiln_error_message(error)).find("is null"), std::string::npos);
  kiln_error_free(error);
}

template <class... Functions>
void expect_all_refuse_nulls(Functions... functions) {
  (expect_refuses_nulls(functions), ...);
}

TEST(Misuse, NullArgumentsAreErrors) {
  expect_all_refuse_nulls(
      kiln_engine_load, kiln_engine_load_memory, kiln_engine_save, kiln_engine_save_memory,
      kiln_engine_describe, kiln_engine_input_info, kiln_engine_output_info, kiln_context_create,
      kiln_context_set_input_shape, kiln_context_output_shape, kiln_context_write_input,
      kiln_context_read_output, kiln_context_bind_input, kiln_context_bind_output, kiln_context_enqueue,
      kiln_context_synchronize, kiln_context_time, kiln_network_import, kiln_network_import_memory,
      kiln_model_list_inputs, kiln_build, kiln_network_create, kiln_network_set_layer_name,
      kiln_network_tensor_info, kiln_add_input, kiln_add_constant, kiln_add_output, kiln_add_convolution,
      kiln_add_transposed_convolution, kiln_add_pooling, kiln_add_resize, kiln_add_fully_connected,
      kiln_add_matmul, kiln_add_batch_norm, kiln_add_layer_norm, kiln_add_unary, kiln_add_binary,
      kiln_add_cast, kiln_add_reduce, kiln_add_softmax, kiln_add_reshape, kiln_add_transpose, kiln_add_slice,
      kiln_add_concat, kiln_add_pad, kiln_add_gather);

  kiln_tensor tensor = 1;
  EXPECT_EQ(kiln_add_unary(nullptr, KILN_RELU, 1, &tensor, nullptr), KILN_INVALID_ARGUMENT);
  EXPECT_EQ(tensor, KILN_NO_TENSOR);
  EXPECT_EQ(kiln_convert(nullptr, KILN_F32, nullptr, KILN_F16, 1, nullptr), KILN_INVALID_ARGUMENT);
}

TEST(Misuse, NullObjectsAreHarmless) {
  kiln_error_free(nullptr);
  kiln_engine_free(nullptr);
  kiln_context_free(nullptr);
  kiln_network_free(nullptr);
  EXPECT_EQ(kiln_error_status(nullptr), KILN_OK);
  EXPECT_STREQ(kiln_error_message(nullptr), "");
  EXPECT_EQ(kiln_engine_input_count(nullptr), 0);
  EXPECT_FALSE(kiln_looks_like_engine(nullptr, 64));
}

TEST(Misuse, ObjectsAreFreedInAnyOrder) {
  std::array<int, 3> order = {0, 1, 2};
  do {
    std::optional<Network> network = scaled_relu();
    std::optional<Engine> engine = network->build(on_cpu());
    std::optional<Context> context(*engine);
    for (const int object : order) {
      if (context) {
        EXPECT_EQ(run_row(*context, {1, -1}), (Floats{2, 0}));
      }
      if (object == 0) network.reset();
      if (object == 1) engine.reset();
      if (object == 2) context.reset();
    }
  } while (std::next_permutation(order.begin(), order.end()));
}

TEST(Misuse, OptionsOfOlderAndNewerHeaders) {
  const Engine engine = scaled_relu().build(on_cpu());
  struct {
    kiln_context_options known;
    int64_t future;
  } options{};
  const auto create = [&](size_t size) {
    options.known.size = size;
    kiln_context* context = nullptr;
    const kiln_status status = kiln_context_create(engine.get(), &options.known, &context, nullptr);
    EXPECT_EQ(context != nullptr, status == KILN_OK);
    kiln_context_free(context);
    return status;
  };
  EXPECT_EQ(create(0), KILN_INVALID_ARGUMENT);
  EXPECT_EQ(create(sizeof(options)), KILN_OK);
  options.future = 1;
  EXPECT_EQ(create(sizeof(options)), KILN_UNSUPPORTED);
  options.known.threads = -1;
  EXPECT_EQ(create(sizeof(options.known)), KILN_INVALID_ARGUMENT);
  EXPECT_EQ(create(offsetof(kiln_context_options, threads)), KILN_OK);
}

TEST(Misuse, ValuesOutOfRange) {
  Network network;
  const Tensor x = network.input("x", KILN_F32, Shape{2});
  const auto refused = [](std::string_view words, const std::function<void()>& body) {
    return fails(KILN_INVALID_ARGUMENT, words, body);
  };
  EXPECT_TRUE(refused("kiln_unary", [&] { network.unary(static_cast<kiln_unary>(99), x); }));
  EXPECT_TRUE(refused("kiln_dtype", [&] { network.cast(x, static_cast<kiln_dtype>(-1)); }));
  EXPECT_TRUE(refused("rank 13", [&] { network.reshape(x, Shape(13, 1)); }));
  EXPECT_TRUE(refused("takes 8 bytes, not 4", [&] {
    Array array(KILN_F32, {1});
    array.shape = {2};
    network.constant(array);
  }));
  for (const char* device : {"gpu", "cuda:", "cuda:-1", "cuda:1x", ""}) {
    EXPECT_TRUE(refused("not a device", [&] { scaled_relu().build({.device = device}); })) << device;
  }
  EXPECT_TRUE(refused("CPU", [&] { scaled_relu().build({.device = "cpu", .target = "sm_90a"}); }));
  EXPECT_TRUE(refused("negative", [&] { scaled_relu().build({.workspace_limit = -5}); }));
}

// Some GPUs can read any memory of the host's.
TEST(Misuse, HostMemoryOnAGpuIsReadOrRefused) {
  if (!has_gpu()) GTEST_SKIP() << "There is no GPU.";
  Context context(scaled_relu().build());
  alignas(16) const float row[] = {3, -1};
  context.set_input_shape(0, {1, 2});
  context.bind_input(0, row, sizeof(row));
  try {
    context.enqueue();
    EXPECT_EQ(context.read_output(0).to_floats(), (Floats{6, 0}));
  } catch (const Error& error) {
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "lies on the host", error.what());
  }
  EXPECT_EQ(run_row(context, {1, 2}), (Floats{2, 4}));
}

// To the host, a GPU's memory is a range of addresses that are reserved and cannot be read.
TEST(Misuse, GpuMemoryIsRefusedWhereTheHostWouldTouchIt) {
  constexpr size_t kBytes = 2 * sizeof(float);
  void* reserved = mmap(nullptr, kBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(reserved, MAP_FAILED);
  Context context(scaled_relu().build(on_cpu()));
  run_row(context, {1, 2});
  EXPECT_TRUE(fails(KILN_INVALID_ARGUMENT, "not in the host's memory",
                    [&] { context.write_input(0, reserved, kBytes); }));
  EXPECT_TRUE(fails(KILN_INVALID_ARGUMENT, "not in the host's memory",
                    [&] { context.read_output(0, reserved, kBytes); }));
  context.bind_output(0, reserved, kBytes);
  EXPECT_TRUE(fails(KILN_INVALID_ARGUMENT, "lies on a GPU", [&] { context.enqueue(); }));
  context.bind_output(0, nullptr, 0);
  context.bind_input(0, reserved, kBytes);
  EXPECT_TRUE(fails(KILN_INVALID_ARGUMENT, "lies on a GPU", [&] { context.enqueue(); }));
  EXPECT_EQ(run_row(context, {3, -1}), (Floats{6, 0}));
  munmap(reserved, kBytes);
}

TEST(Misuse, OfAContext) {
  const Engine engine = scaled_relu().build(on_cpu());
  EXPECT_TRUE(fails(KILN_INVALID_ENGINE, "built for the CPU", [&] { Context(engine, {.device = "cuda"}); }));
  Context context(engine);
  Floats row = {1, 2};
  context.set_input_shape(0, {1, 2});
  EXPECT_TRUE(fails(KILN_INVALID_ARGUMENT, "neither written nor bound", [&] { context.enqueue(); }));
  EXPECT_TRUE(fails(KILN_INVALID_ARGUMENT, "not been computed", [&] { context.read_output(0); }));
  EXPECT_TRUE(fails(KILN_INVALID_ARGUMENT, "no output 1", [&] { context.read_output(1); }));
  EXPECT_TRUE(fails(KILN_INVALID_ARGUMENT, "8 bytes", [&] { context.write_input(0, row.data(), 4); }));
  EXPECT_TRUE(fails(KILN_INVALID_ARGUMENT, "negative", [&] { context.write_input(0, row.data(), -1); }));
  EXPECT_TRUE(fails(KILN_INVALID_ARGUMENT, "sample", [&] { context.time(0); }));
  EXPECT_EQ(run_row(context, row), (Floats{2, 4}));
}

TEST(Misuse, ABufferTooSmallForTheEngine) {
  const Engine engine = scaled_relu().build(on_cpu());
  char buffer[8] = {};
  size_t needed = 0;
  EXPECT_EQ(kiln_engine_save_memory(engine.get(), buffer, sizeof(buffer), &needed, nullptr),
            KILN_INVALID_ARGUMENT);
  EXPECT_EQ(needed, engine.save_memory().size());
}

TEST(Misuse, FilesThatAreNotThere) {
  EXPECT_TRUE(fails(KILN_IO_ERROR, "absent.engine", [] { Engine::load("absent.engine"); }));
  EXPECT_TRUE(fails(KILN_IO_ERROR, "absent.onnx", [] { Network::import_file("absent.onnx"); }));
  EXPECT_TRUE(fails(KILN_INVALID_ENGINE, "empty", [] { Engine::load_memory(nullptr, 0); }));
}

}  // namespace
}  // namespace kiln::api_test
