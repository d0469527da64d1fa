#include <protozero/pbf_writer.hpp>

#include "import/definitions.h"

namespace kiln::uff {
namespace {

using namespace test;
using Names = std::vector<std::string>;
using FieldList = std::vector<std::pair<std::string, std::string>>;

std::string nested(uint32_t field, const std::string& bytes) {
  std::string message;
  protozero::pbf_writer(message).add_bytes(field, bytes);
  return message;
}

std::string number(uint32_t field, int64_t value) {
  std::string message;
  protozero::pbf_writer(message).add_int64(field, value);
  return message;
}

std::string list_of(const Ints& values) {
  std::string list;
  for (const int64_t value : values) list += number(1, value);
  return list;
}

std::string text(const std::string& value) { return nested(1, value); }
std::string integer(int64_t value) { return number(7, value); }
std::string integers(const Ints& values) { return nested(8, list_of(values)); }
std::string entry(const std::string& key, const std::string& data) {
  return nested(1, key) + nested(2, data);
}

std::pair<std::string, std::string> orders(const std::vector<Ints>& lists) {
  std::string all;
  for (const Ints& list : lists) all += nested(1, nested(1, number(1, -1) + nested(2, list_of(list))));
  return {"inputs_orders", nested(104, all)};
}

constexpr int64_t kOnward = INT32_MAX;
const Ints kNhwc = {0, 2, kOnward, 1}, kHwio = {2, kOnward, 1, 0};

// Stores its nodes last first, as converters do.
class File {
 public:
  explicit File(const Ints& input_shape) {
    node("x", "Input", {}, {{"dtype", number(101, 0x20020)}, {"shape", integers(input_shape)}});
  }

  File& node(const std::string& id, const std::string& operation, const Names& inputs,
             const FieldList& fields = {}) {
    std::string message = nested(1, id) + nested(3, operation);
    for (const std::string& input : inputs) message += nested(2, input);
    for (const auto& [name, data] : fields) message += nested(4, entry(name, data));
    nodes_ = nested(2, message) + nodes_;
    return *this;
  }

  File& constant(const std::string& id, const Tensor& values) {
    shared_ += nested(5, entry("weights_" + id, nested(9, std::string(values.bytes().text()))));
    const int64_t dtype = (is_float(values.dtype()) ? 0x20000 : 0x10000) + 8 * size_of(values.dtype());
    return node(id, "Const", {},
                {{"dtype", number(101, dtype)},
                 {"shape", integers(values.shape())},
                 {"values", nested(100, "weights_" + id)}});
  }
  File& sizes(const std::string& id, const Ints& values) {
    return constant(id, Tensor::of_ints({std::ssize(values)}, values));
  }

  std::string bytes() const {
    return number(1, 1) + number(2, 1) + nested(4, nested(1, "main") + nodes_) + shared_;
  }
  ImportedModel load(const ImportOptions& options = {}) const {
    return import_model(Bytes::copy_of(bytes().data(), bytes().size()), "", options);
  }
  Tensor run(const Ints& shape) const { return first_output(load(), {counting(shape)}); }

 private:
  std::string nodes_, shared_;
};

// Sums each pixel's channels with its right neighbour's, once as they are and once negated, and adds a bias.
File small_cnn() {
  File file({-1, 1, 2, 2});
  file.constant("kernel", Tensor::of_floats({1, 2, 2, 2}, {1, -1, 1, -1, 1, -1, 1, -1}))
      .node("conv", "Conv", {"x", "kernel"},
            {orders({kNhwc, kHwio}), {"strides", integers({1, 1})}, {"implicit_padding", text("same")}})
      .constant("bias", Tensor::of_floats({2}, {0, 8}))
      .node("sum", "Binary", {"conv", "bias"}, {{"func", text("add")}})
      .node("relu", "Activation", {"sum"}, {{"func", text("relu")}});
  return file;
}

TEST(Uff, KeepsTensorFlowsOrderWithNoTransposeBetweenLayers) {
  const ImportedModel model = small_cnn().load();
  EXPECT_TRUE(holds(first_output(model, {counting({1, 1, 2, 2})}), {1, 1, 2, 2}, {10, 0, 7, 1}));
  EXPECT_EQ(
      std::ranges::count_if(model.graph.nodes, [](const Node& node) { return node.op.name() == "view"; }), 2);
}

TEST(Uff, FlattenSeesChannelsLastWhicheverOrderTheInputHas) {
  const File file = small_cnn().node("flat", "Flatten", {"relu"});
  EXPECT_TRUE(holds(file.run({1, 1, 2, 2}), {1, 4}, {10, 0, 7, 1}));
  EXPECT_TRUE(
      holds(first_output(file.load({.uff_nchw = true}), {Tensor::of_floats({1, 2, 1, 2}, {1, 3, 2, 4})}),
            {1, 4}, {10, 0, 7, 1}));
}

TEST(Uff, AxesCountInTensorFlowsOrder) {
  const auto after_cnn = [](const std::string& operation, const Names& inputs, const FieldList& fields) {
    return small_cnn()
        .constant("pads", Tensor::of_ints({4, 2}, {0, 0, 0, 0, 1, 0, 0, 0}))
        .node("y", operation, inputs, fields)
        .run({1, 1, 2, 2});
  };
  EXPECT_TRUE(holds(after_cnn("Reduce", {"relu"}, {{"func", text("mean")}, {"axes", integers({1, 2})}}),
                    {1, 2}, {8.5, 0.5}));
  EXPECT_TRUE(holds(after_cnn("Concat", {"relu", "x"}, {{"axis", integer(-1)}}), {1, 1, 2, 4},
                    {10, 0, 1, 2, 7, 1, 3, 4}));
  EXPECT_TRUE(holds(after_cnn("Pad", {"relu", "pads"}, {}), {1, 1, 3, 2}, {0, 0, 10, 0, 7, 1}));
  const FieldList average = {orders({kNhwc}),
                             {"func", text("avg")},
                             {"kernel", integers({1, 2})},
                             {"implicit_padding", text("same")}};
  EXPECT_TRUE(holds(after_cnn("Pool", {"relu"}, average), {1, 1, 2, 2}, {8.5, 0.5, 7, 1}));
}

TEST(Uff, SoftmaxWithAxisZeroIsOverTheClasses) {
  File file({2, 1});
  file.constant("w", Tensor::of_floats({1, 2}, {0, std::log(3.0f)}))
      .node("fc", "FullyConnected", {"x", "w"}, {orders({{0, 1}, {1, 0}})})
      .node("y", "Softmax", {"fc"}, {orders({kNhwc}), {"axis", integer(0)}});
  EXPECT_TRUE(holds(file.run({2, 1}), {2, 2}, {0.25, 0.75, 0.1f, 0.9f}));
}

TEST(Uff, TransposedConvolutionTakesTheWantedShape) {
  File file({1, 1, 2, 1});
  file.constant("kernel", counting({1, 3, 1, 1}))
      .sizes("shape", {1, 1, 4, 1})
      .node("y", "ConvTranspose", {"x", "kernel", "shape"},
            {orders({kNhwc, {2, kOnward, 0, 1}}),
             {"strides", integers({1, 2})},
             {"implicit_padding", text("same")}});
  EXPECT_TRUE(holds(file.run({1, 1, 2, 1}), {1, 1, 4, 1}, {1, 2, 5, 4}));
}

TEST(Uff, StridedSliceHonoursItsMasks) {
  File file({2, 3});
  file.sizes("begin", {-1, 0})
      .sizes("end", {0, 0})
      .sizes("steps", {1, -2})
      .node("y", "StridedSlice", {"x", "begin", "end", "steps"},
            {{"begin_mask", integer(2)}, {"end_mask", integer(2)}, {"shrink_axis_mask", integer(1)}});
  EXPECT_TRUE(holds(file.run({2, 3}), {2}, {6, 4}));
}

TEST(Uff, AShapeComputedInTheGraphFollowsADynamicBatch) {
  File file({-1, 2, 3});
  file.sizes("zero", {0})
      .sizes("one", {1})
      .constant("rest", Tensor::of_ints({}, {-1}).converted(DType::i32))
      .node("shape", "Shape", {"x"})
      .node("batch", "StridedSlice", {"shape", "zero", "one", "one"}, {{"shrink_axis_mask", integer(1)}})
      .node("wanted", "Stack", {"batch", "rest"}, {{"axis", integer(0)}})
      .node("y", "Reshape", {"x", "wanted"});
  const ImportedModel model = file.load({.shapes = {{"x", {1, 2, 3}, {2, 2, 3}, {8, 2, 3}}}});
  EXPECT_EQ(first_output(model, {counting({5, 2, 3})}).shape(), (Ints{5, 6}));
}

TEST(Uff, OutputsFollowTheirMarksAndUnneededNodesAreIgnored) {
  const File file = small_cnn()
                        .node("MarkOutput_2", "MarkOutput", {"relu"})
                        .node("MarkOutput_10", "MarkOutput", {"conv"})
                        .node("log", "_Print", {"relu"});
  EXPECT_EQ(names_of(file.load().graph.outputs), (Names{"relu", "conv"}));
}

TEST(Uff, WhatCannotBeConfirmedIsRefusedByName) {
  const File plugins = small_cnn()
                           .node("boxes", "_ProposalLayer_TRT", {"relu"})
                           .node("crops", "_PyramidROIAlign_TRT", {"boxes"});
  for (const char* part : {"_ProposalLayer_TRT", "_PyramidROIAlign_TRT", "'crops'"})
    EXPECT_TRUE(fails_with([&] { plugins.load(); }, part));
  EXPECT_TRUE(fails_with(
      [] {
        File({1}).node("y", "Identity", {"x"}, {{"twist", integer(1)}}).load();
      },
      "node 'y' (Identity): The meaning of its field 'twist'"));
  EXPECT_TRUE(fails_with(
      [] {
        File({1, 2, 3}).node("y", "Softmax", {"x"}, {{"axis", integer(1)}}).load();
      },
      "its axis 1"));
}

TEST(Uff, DamageIsReported) {
  EXPECT_TRUE(fails_with([] { File({1}).node("y", "Identity", {"z"}).load(); }, "reads 'z'"));
  EXPECT_TRUE(fails_with(
      [] { File({1}).node("y", "Identity", {"y"}).node("MarkOutput_0", "MarkOutput", {"y"}).load(); },
      "depends on itself"));
  const std::string whole = small_cnn().bytes();
  for (size_t size = 1; size < whole.size(); ++size)
    EXPECT_THROW(import_model(Bytes::copy_of(whole.data(), size), "", {}), Error);
}

}  // namespace
}  // namespace kiln::uff
