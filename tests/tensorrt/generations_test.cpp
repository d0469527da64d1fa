// This file is compiled for each generation, and holds what differs between them.
#include "helpers/tensorrt_memory.h"

namespace kiln::tensorrt_test {
namespace {

constexpr int kGeneration = KILN_TENSORRT_VERSION;

KILN_ON_BOTH_DEVICES(Generations);

TEST_P(Generations, APoolingStridesByItsFirstWindowUntil8) {
  use_explicit_batch();
  ITensor& x = input(Dims4(1, 1, 2, 4));
  mark(network->addPoolingNd(x, PoolingType::kMAX, DimsHW(2, 2)));
  IPoolingLayer* widened = network->addPoolingNd(x, PoolingType::kMAX, DimsHW(1, 1));
  widened->setWindowSizeNd(DimsHW(2, 2));
  mark(widened, "widened");
  auto outputs = run(*build(), {counting(8)});
  EXPECT_EQ(outputs["y"], (kGeneration < 8 ? Floats{5, 7} : Floats{5, 6, 7}));
  EXPECT_EQ(outputs["widened"], (Floats{5, 6, 7}));
}

TEST_P(Generations, ALinearResizeIsHalfPixelFrom7To9) {
  use_explicit_batch();
  ITensor& x = input(Dims4(1, 1, 1, 2));
  const auto resize = [&](const char* name, ResizeMode mode) {
    IResizeLayer* layer = network->addResize(x);
    layer->setOutputDimensions(Dims4(1, 1, 1, 4));
    mark(layer, name);
    if (std::string_view(name) == "chosen")
      layer->setCoordinateTransformation(ResizeCoordinateTransformation::kASYMMETRIC);
    layer->setResizeMode(mode);
    return layer;
  };
  resize("default", ResizeMode::kLINEAR);
  resize("unaligned", ResizeMode::kLINEAR)->setAlignCorners(false);
  resize("chosen", ResizeMode::kLINEAR);
  resize("nearest", ResizeMode::kNEAREST);
  mark(network->addResize(x), "unsized");
  auto outputs = run(*build(), {{0, 1}});
  const Floats asymmetric = {0, 0.5, 1, 1}, half_pixel = {0, 0.25, 0.75, 1};
  EXPECT_EQ(outputs["default"], kGeneration >= 7 && kGeneration <= 9 ? half_pixel : asymmetric);
  EXPECT_EQ(outputs["unaligned"], outputs["default"]);
  EXPECT_EQ(outputs["chosen"], asymmetric);
  EXPECT_EQ(outputs["nearest"], (Floats{0, 0, 1, 1}));
  EXPECT_EQ(outputs["unsized"], (Floats{0, 1}));
}

TEST_P(Generations, TheOldestCallsGiveAContextTheProgramsMemory) {
  struct Allocator : IGpuAllocator {
    void* allocate(uint64_t bytes, uint64_t alignment, uint32_t flags) override {
      return counted.allocate(bytes, alignment, flags);
    }
    void free(void* memory) override { counted.deallocate(memory); }
    CountingAllocator counted;
  } allocator;
  network.reset(builder->create_network(0, 7));
  ITensor& shares = *network->addSoftMax(input(Dims3(2, 1, 1)))->getOutput(0);
  mark(network->addFullyConnected(shares, 1, weights({2, 6}), {}));
  builder->setGpuAllocator(&allocator);
  std::unique_ptr<ICudaEngine> engine(builder->buildCudaEngine(*network));
  ASSERT_TRUE(engine) << errors;
  std::unique_ptr<IExecutionContext> context(engine->createExecutionContextWithoutDeviceMemory());
  ASSERT_GT(engine->getDeviceMemorySize(), 0);
  EXPECT_EQ(context->updateDeviceMemorySizeForShapes(), engine->getDeviceMemorySize());
  context->setDeviceMemory(allocate(engine->getDeviceMemorySize() / 4));
  EXPECT_TRUE(are_near(run(*context, {{1, 1}})["y"], {4}));
  context.reset(engine->createExecutionContext());
  EXPECT_GT(allocator.counted.bytes(), 0);
  engine.reset();
  context.reset();
  EXPECT_EQ(allocator.counted.bytes(), 0);
}

TEST_P(Generations, ExecuteV2TakesABlockForEachProfileUntil10) {
  use_explicit_batch();
  mark(network->addUnary(input({1, {-1}}), UnaryOperation::kNEG));
  add_profile({1, {1}}, {1, {1}});
  add_profile({1, {2}}, {1, {3}});
  const auto engine = build();
  const std::unique_ptr<IExecutionContext> context(engine->createExecutionContext());
  ASSERT_TRUE(context->setOptimizationProfileAsync(1, nullptr) && context->setInputShape("x", {1, {2}}));
  void *bindings[4] = {}, **own = bindings + (kGeneration < 10 ? 2 : 0);
  upload(own[0] = allocate(2), {3, 4});
  own[1] = allocate(2);
  ASSERT_TRUE(context->executeV2(bindings));
  EXPECT_EQ(download(own[1], 2), (Floats{-3, -4}));
}

TEST_P(Generations, AnotherBuildsImplicitBatchIsHiddenUntil10) {
  Network model;
  model.output("y", model.unary(KILN_RELU, model.input("x", KILN_F32, ShapeRange({1, 2}, {3, 2}, {3, 2}))));
  BuildOptions options;
  options.implicit_batch = true;
  const auto engine = load(model, options);
  const Dims dims = engine->getTensorShape("y");
  EXPECT_EQ(engine->hasImplicitBatchDimension(), kGeneration < 10);
  EXPECT_EQ(sizes_of(dims), (kGeneration < 10 ? Sizes{2} : Sizes{-1, 2}));
  if (kGeneration < 10) {
    EXPECT_EQ(dims.d[0] * dims.d[1] * dims.d[2], 2);
  }
  void* bindings[] = {allocate(4), allocate(4)};
  upload(bindings[0], {1, -2, 3, -4});
  ASSERT_TRUE(std::unique_ptr<IExecutionContext>(engine->createExecutionContext())->execute(2, bindings));
  EXPECT_EQ(download(bindings[1], 4), (Floats{1, 0, 3, 0}));
}

TEST_P(Generations, Generation5SeesAnExplicitBatchAsImplicit) {
  const auto load_relu = [&](const ShapeRange& shapes) {
    Network model;
    model.output("y", model.unary(KILN_RELU, model.input("x", KILN_F32, shapes)));
    return load(model);
  };
  const auto single = load_relu(Shape{1, 3, 1, 2});
  EXPECT_EQ(sizes_of(single->getBindingDimensions(0)),
            (kGeneration == 5 ? Sizes{3, 1, 2} : Sizes{1, 3, 1, 2}));
  EXPECT_EQ(run(*single, {counting(6, -2)})["y"], (Floats{0, 0, 0, 1, 2, 3}));
  if (kGeneration != 5) return;
  const auto ranged = load_relu({{1, 2}, {3, 2}, {3, 2}});
  EXPECT_EQ(ranged->getMaxBatchSize(), 3);
  EXPECT_EQ(run(*ranged, {{1, -2, 3, -4}}, 2)["y"], (Floats{1, 0, 3, 0}));
  EXPECT_EQ(warnings.find("no explicit batch"), std::string::npos);
  EXPECT_EQ(sizes_of(load_relu(Shape{4, 2})->getBindingDimensions(0)), (Sizes{4, 2}));
  EXPECT_NE(warnings.find("no explicit batch"), std::string::npos);
}

TEST_P(Generations, TheGettersTellTheDefaultAxis) {
  for (const auto& [dims, axis] : {std::pair<Dims, int>{Dims2(2, 3), 0}, {Dims4(1, 2, 3, 4), 1}}) {
    ITensor* x = &input(dims, std::to_string(axis).c_str());
    EXPECT_EQ(network->addConcatenation(&x, 1)->getAxis(), axis);
    EXPECT_EQ(network->addScale(*x, ScaleMode::kUNIFORM, {}, {}, {})->getChannelAxis(), axis);
    ISoftMaxLayer* softmax = network->addSoftMax(*x);
    EXPECT_EQ(softmax->getAxes(), 1U << axis);
    softmax->setAxes(2U >> axis);
    EXPECT_EQ(softmax->getAxes(), 2U >> axis);
  }
}

TEST_P(Generations, AnotherBuildsWideTypesAreThoseOfTheProgram) {
  Network model;
  for (const DType dtype : {KILN_I64, KILN_F64, KILN_U16}) {
    const std::string name = kiln_dtype_name(dtype);
    const Tensor x = model.input(name, dtype, Shape{1});
    model.output(name + " twice", model.binary(KILN_ADD, x, x));
  }
  const auto engine = load(model);
  EXPECT_EQ(engine->getTensorDataType("i64"), kGeneration < 10 ? DataType::kINT32 : DataType::kINT64);
  EXPECT_EQ(engine->getTensorBytesPerComponent("i64 twice"), kGeneration < 10 ? 4 : 8);
  EXPECT_EQ(engine->getTensorDataType("f64 twice"), DataType::kFLOAT);
  EXPECT_EQ(engine->getTensorDataType("u16 twice"), DataType::kINT32);
}

}  // namespace
}  // namespace kiln::tensorrt_test
