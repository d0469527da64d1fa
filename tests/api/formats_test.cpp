#include <cmath>
#include <numeric>

#include "helpers.h"

namespace kiln::api_test {
namespace {

Array counting(const Shape& shape) {
  Floats values(byte_size(KILN_U8, shape));
  std::iota(values.begin(), values.end(), 1.0f);
  return Array::of_floats(shape, values);
}

// Whole numbers from -2 to 2, whose sums every type holds exactly.
Array small_numbers(const Shape& shape) {
  Floats values = counting(shape).to_floats();
  for (float& value : values) value = static_cast<float>(static_cast<uint32_t>(value) * 2654435761u % 5) - 2;
  return Array::of_floats(shape, values);
}

TEST(Formats, LieAsTensorRtDefinesThem) {
  const Array x = counting({1, 3, 1, 2});
  EXPECT_EQ(x.packed(KILN_FORMAT_CHW2).shape, (Shape{1, 2, 1, 2, 2}));
  EXPECT_EQ(x.packed(KILN_FORMAT_CHW2).to_floats(), (Floats{1, 3, 2, 4, 5, 0, 6, 0}));
  EXPECT_EQ(x.packed(KILN_FORMAT_CHW4).to_floats(), (Floats{1, 3, 5, 0, 2, 4, 6, 0}));
  EXPECT_EQ(x.packed(KILN_FORMAT_HWC).to_floats(), (Floats{1, 3, 5, 2, 4, 6}));
  EXPECT_EQ(x.packed(KILN_FORMAT_HWC8).to_floats(), (Floats{1, 3, 5, 0, 0, 0, 0, 0, 2, 4, 6, 0, 0, 0, 0, 0}));
  EXPECT_EQ(x.packed(KILN_FORMAT_CHW32).unpacked(KILN_FORMAT_CHW32, x.shape).data, x.data);
  EXPECT_EQ(stored_shape(KILN_FORMAT_CHW32, {33, 4, 5}), (Shape{2, 4, 5, 32}));
  EXPECT_EQ(stored_shape(KILN_FORMAT_HWC16, {6, 7, 17, 4, 5}), (Shape{6, 7, 4, 5, 32}));
  EXPECT_EQ(stored_shape(KILN_FORMAT_CDHW32, {2, 33, 3, 4, 5}), (Shape{2, 2, 3, 4, 5, 32}));
  EXPECT_EQ(stored_shape(KILN_FORMAT_DHWC8, {2, 3, 4, 5, 6}), (Shape{2, 4, 5, 6, 8}));
  EXPECT_TRUE(fails(KILN_INVALID_ARGUMENT, "3 to", [] { stored_shape(KILN_FORMAT_HWC, {2, 3}); }));
}

TEST(Formats, AreNotToldToACallerOfAnOlderHeader) {
  const Engine engine = scaled_relu().build(on_cpu());
  kiln_tensor_info info{.size = offsetof(kiln_tensor_info, format), .scale = 7};
  EXPECT_EQ(kiln_engine_input_info(engine.get(), 0, &info, nullptr), KILN_OK);
  EXPECT_EQ(info.scale, 7);
}

// Its outputs are a convolution's result, twice; the input; and a constant.
Network convolved(const Shape& shape) {
  Network network;
  Shape largest = shape, filters(shape.size(), 1);
  largest[0] = 3;
  filters[0] = 37;
  filters[1] = shape[1];
  const Tensor x = network.input("x", KILN_F32, {shape, shape, largest});
  const Tensor y = network.convolution(x, network.constant(small_numbers(filters)), KILN_NO_TENSOR);
  network.output("y", y);
  network.output("again", y);
  network.output("same", x);
  network.output("fixed", network.constant(small_numbers(shape)));
  return network;
}

void expect_packed_bytes(const std::string& device, kiln_format in, kiln_format out, DType dtype) {
  SCOPED_TRACE(std::string(kiln_format_name(in)) + " to " + kiln_format_name(out));
  const Shape shape = std::max(in, out) >= KILN_FORMAT_CDHW32 ? Shape{2, 35, 2, 3, 5} : Shape{2, 35, 3, 5};
  const Network network = convolved(shape);
  const Array x = small_numbers(shape);
  const std::vector<Array> wanted = Context(network.build(on_cpu())).run({x});

  const float scale = dtype == KILN_I8 ? 1 : 0;
  const std::vector<std::byte> file = network
                                          .build({.device = device,
                                                  .input_formats = {{"", dtype, in, scale}},
                                                  .output_formats = {{"", dtype, out, scale}}})
                                          .save_memory();
  const Engine engine = Engine::load_memory(file.data(), file.size());
  EXPECT_EQ(engine.inputs()[0].format, in);
  EXPECT_EQ(engine.outputs()[0].scale, scale);
  Context context(engine);
  const Array packed = x.converted(dtype).packed(in);
  context.set_input_shape(0, shape);
  context.write_input(0, packed.data.data(), packed.data.size());
  std::vector<Array> got;
  got.reserve(wanted.size());
  for (int i = 0; i < wanted.size(); ++i) {
    std::vector<std::byte>& bytes = got.emplace_back(dtype, stored_shape(out, wanted[i].shape)).data;
    std::ranges::fill(bytes, std::byte{1});
    if (device == "cpu") context.bind_output(i, bytes.data(), bytes.size());
  }
  context.enqueue();
  for (int i = 0; i < wanted.size(); ++i) {
    if (device != "cpu") context.read_output(i, got[i].data.data(), got[i].data.size());
    EXPECT_EQ(got[i].to_floats(), wanted[i].converted(dtype).packed(out).to_floats()) << i;
  }
}

void expect_every_format(const std::string& device) {
  constexpr int kCount = KILN_FORMAT_DHWC8 + 1;
  constexpr DType kTypes[] = {KILN_F16, KILN_I8, KILN_F32, KILN_BF16};
  for (int i = 0; i < kCount; ++i) {
    const auto format = static_cast<kiln_format>(i);
    expect_packed_bytes(device, format, static_cast<kiln_format>((i + 6) % kCount), kTypes[i % 4]);
    if (device == "cpu") expect_packed_bytes(device, format, format, kTypes[(i + 1) % 4]);
  }
}

TEST(Formats, AreReadAndWrittenByTheCpu) { expect_every_format("cpu"); }

TEST(Formats, AreReadAndWrittenByAGpu) {
  if (!has_gpu()) GTEST_SKIP() << "There is no GPU.";
  expect_every_format("cuda");
}

}  // namespace
}  // namespace kiln::api_test
