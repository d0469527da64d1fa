#include "helpers/tensorrt.h"

namespace kiln::tensorrt_test {
namespace {

KILN_ON_BOTH_DEVICES(Precisions);

// FP16 rounds it to 2048.
constexpr float kOdd = 2049;

TEST_P(Precisions, AnOutputTypeKeepsALayerInFloats) {
  ITensor& x = input(Dims3(1, 1, 1));
  IConvolutionLayer* conv = network->addConvolutionNd(x, 1, DimsHW(1, 1), weights({kOdd}), {});
  conv->setOutputType(0, DataType::kFLOAT);
  mark(conv);
  config->setFlag(BuilderFlag::kFP16);
  EXPECT_EQ(run(*build(), {{1}})["y"], Floats{kOdd});
}

TEST_P(Precisions, NvidiasVariableForbidsTf32) {
  constexpr int kSide = 256;
  mark(network->addConvolutionNd(input(Dims3(kSide, 16, 16)), kSide, DimsHW(1, 1),
                                 weights(Floats(kSide * kSide, kOdd)), {}));
  config->setFlag(BuilderFlag::kTF32);
  setenv("NVIDIA_TF32_OVERRIDE", "0", 1);
  const auto engine = build();
  unsetenv("NVIDIA_TF32_OVERRIDE");
  // TF32 has the same 11 significant bits as FP16.
  EXPECT_EQ(run(*engine, {Floats(kSide * kSide, 1)})["y"].at(0), kSide * kOdd);
}

TEST_P(Precisions, ThePrecisionOfALayerThatIsRemovedIsNoError) {
  IIdentityLayer* identity = network->addIdentity(input(Dims3(1, 1, 2)));
  identity->setPrecision(DataType::kFLOAT);
  mark(network->addUnary(*identity->getOutput(0), UnaryOperation::kNEG));
  config->setFlag(BuilderFlag::kFP16);
  EXPECT_EQ(run(*build(), {{1, 2}})["y"], (Floats{-1, -2}));
}

TEST_P(Precisions, AStronglyTypedNetworkKeepsItsFloatsBesideItsHalves) {
  network.reset(
      builder->createNetworkV2(1 | tensorrt::bit_of(NetworkDefinitionCreationFlag::kSTRONGLY_TYPED)));
  ITensor& halves = *network->addInput("x", DataType::kHALF, Dims4(1, 1, 1, 1));
  ITensor& sum = *network->addElementWise(halves, halves, ElementWiseOperation::kSUM)->getOutput(0);
  mark(network->addConvolutionNd(*network->addCast(sum, DataType::kFLOAT)->getOutput(0), 1, DimsHW(1, 1),
                                 weights({kOdd}), {}));
  EXPECT_EQ(run(*build(), {{0.5}})["y"], Floats{kOdd});
}

TEST_P(Precisions, ACastToOrFromInt8FollowsADynamicRange) {
  ITensor& codes = *network->addInput("x", DataType::kINT8, Dims3(1, 1, 4));
  codes.setDynamicRange(-508, 508);
  ITensor& x = mark(network->addCast(codes, DataType::kFLOAT), "floats");
  mark(network->addCast(x, DataType::kINT8), "inferred").setDynamicRange(-254, 254);
  ITensor& typed = mark(network->addCast(x, DataType::kINT8), "typed");
  typed.setDynamicRange(-254, 254);
  typed.setType(DataType::kINT8);
  const auto engine = build();
  using Codes = std::array<int8_t, 4>;
  Codes held = {1, -2, 30, 100};
  void* bindings[] = {allocate(1), allocate(4), allocate(1), allocate(1)};
  copy(bindings[0], held.data(), held.size());
  ASSERT_TRUE(std::unique_ptr<IExecutionContext>(engine->createExecutionContext())->execute(1, bindings));
  EXPECT_EQ(download(bindings[1], 4), (Floats{4, -8, 120, 400}));
  for (const void* address : {bindings[2], bindings[3]}) {
    copy(held.data(), address, held.size());
    EXPECT_EQ(held, (Codes{2, -4, 60, 127}));
  }
}

TEST_P(Precisions, QuantizingToATypeThatHoldsNoCodesIsRefused) {
  ITensor& step = constant({0, {}}, {1});
  IQuantizeLayer* codes = network->addQuantize(input(Dims3(1, 1, 2)), step);
  codes->setOutputType(0, DataType::kINT32);
  mark(network->addDequantize(*codes->getOutput(0), step));
  EXPECT_FALSE(builder->isNetworkSupported(*network, *config));
  EXPECT_TRUE(logged("only to INT8"));
}

}  // namespace
}  // namespace kiln::tensorrt_test
