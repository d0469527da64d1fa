#include "helpers/tensorrt_memory.h"

namespace kiln::tensorrt_test {
namespace {

struct DeviceMemory : WithProgramMemory {
  Floats expected(ICudaEngine& engine, int rows) {
    const ContextPointer context(engine.createExecutionContext());
    prepare_rows(*context, rows);
    return result_of(*context);
  }
};
INSTANTIATE_TEST_SUITE_P(, DeviceMemory, testing::Values("cpu", "cuda"),
                         [](const auto& info) { return std::string(info.param); });

TEST_P(DeviceMemory, EachProfileAndShapeHasItsSize) {
  add_perceptron();
  const auto engine = build();
  const int64_t small = engine->getDeviceMemorySizeForProfileV2(0), large = engine->getDeviceMemorySizeV2();
  EXPECT_GE(small, 4 * 4 * kWidth);
  EXPECT_LT(small, large);
  EXPECT_EQ(engine->getDeviceMemorySizeForProfile(1), large);
  for (const int32_t profile : {-1, 2}) {
    EXPECT_EQ(engine->getDeviceMemorySizeForProfileV2(profile), 0);
    EXPECT_TRUE(logged("profile"));
  }
  const ContextPointer context(engine->createExecutionContext(kUSER_MANAGED));
  EXPECT_EQ(context->updateDeviceMemorySizeForShapes(), 0);
  EXPECT_TRUE(logged("no shape yet"));
  for (const int rows : {4, 64}) {
    prepare_rows(*context, rows);
    const size_t bytes = context->updateDeviceMemorySizeForShapes();
    EXPECT_LE(bytes, rows == 4 ? small : large);
    // What lies behind the block must stay as it is.
    auto* block = static_cast<std::byte*>(poisoned_block(bytes + large));
    context->setDeviceMemoryV2(block, bytes);
    EXPECT_EQ(result_of(*context), expected(*engine, rows));
    EXPECT_EQ(download(block + bytes, large / 4, DataType::kINT32), Floats(large / 4, -1));
    EXPECT_NE(download(block, bytes / 4, DataType::kINT32), Floats(bytes / 4, -1));
  }
}

TEST_P(DeviceMemory, ContextsShareABlockThatMayChange) {
  add_perceptron();
  const auto engine = build();
  const std::unique_ptr<IRuntimeConfig> settings(engine->createRuntimeConfig());
  settings->setExecutionContextAllocationStrategy(kUSER_MANAGED);
  const ContextPointer few(engine->createExecutionContext(settings.get())),
      many(engine->createExecutionContextWithoutDeviceMemory());
  prepare_rows(*few, 3);
  prepare_rows(*many, 64);
  EXPECT_FALSE(few->enqueueV3(nullptr));
  EXPECT_TRUE(logged("created without device memory"));
  const Floats of_few = expected(*engine, 3), of_many = expected(*engine, 64);
  const int64_t bytes = engine->getDeviceMemorySizeV2();
  void* blocks[] = {allocate(bytes / 4), allocate(bytes / 4)};
  // On a GPU, the second run in a block is captured, and the third is replayed.
  for (const int which : {0, 0, 0, 1, 1, 1, 0}) {
    for (void* block : blocks) poison(block, bytes);
    few->setDeviceMemory(blocks[which]);
    many->setDeviceMemoryV2(blocks[which], bytes);
    EXPECT_EQ(result_of(*few), of_few);
    EXPECT_EQ(result_of(*many), of_many);
    EXPECT_EQ(download(blocks[1 - which], bytes / 4, DataType::kINT32), Floats(bytes / 4, -1));
  }
}

TEST_P(DeviceMemory, ABadBlockIsRefusedAndTheContextStaysUsable) {
  add_perceptron();
  const auto engine = build();
  EXPECT_EQ(engine->createExecutionContext(static_cast<ExecutionContextAllocationStrategy>(3)), nullptr);
  EXPECT_TRUE(logged("enumerator 3"));
  const ContextPointer context(engine->createExecutionContext(kUSER_MANAGED));
  prepare_rows(*context, 64);
  const int64_t bytes = engine->getDeviceMemorySizeV2();
  auto* block = static_cast<std::byte*>(poisoned_block(bytes));
  const auto is_refused = [&](std::string_view words) {
    EXPECT_FALSE(context->enqueueV3(nullptr));
    return logged(words);
  };
  context->setDeviceMemoryV2(block, bytes - 1);
  EXPECT_TRUE(is_refused("needs " + std::to_string(bytes) + " bytes of device memory"));
  context->setDeviceMemoryV2(block, -1);
  EXPECT_TRUE(logged("-1 bytes"));
  EXPECT_TRUE(is_refused("setDeviceMemory"));
  context->setDeviceMemoryV2(block, bytes);
  EXPECT_EQ(result_of(*context), expected(*engine, 64));
  context->setTensorAddress("y", block + 256);
  EXPECT_TRUE(is_refused("'y' overlaps"));
  context->setDeviceMemory(nullptr);
  EXPECT_TRUE(is_refused("setDeviceMemory"));
}

TEST_P(DeviceMemory, AProgramsOwnCudaContextGivesTheSameResults) {
  add_perceptron();
  const Floats wanted = expected(*build(), 3);
  void* own = nullptr;
  cudaStream_t stream = nullptr;
  cuda("cuCtxCreate_v2", &own, 0U, 0);
  cuda("cuStreamCreate", &stream, 1U);
  {
    CountingAllocator allocator;
    const auto engine = build_with(&allocator);
    const auto take = [&](uint64_t bytes) { return allocator.allocateAsync(bytes, 256, 0, stream); };
    const uint64_t bytes = sizeof(float) * wanted.size();
    void *x = take(bytes), *y = take(bytes), *block = take(engine->getDeviceMemorySizeV2());
    for (const auto strategy : {kSTATIC, kUSER_MANAGED}) {
      const ContextPointer context(engine->createExecutionContext(strategy));
      if (strategy == kUSER_MANAGED) context->setDeviceMemory(block);
      ASSERT_TRUE(context->setInputShape("x", Dims2(3, kWidth)) && context->setTensorAddress("x", x) &&
                  context->setTensorAddress("y", y));
      // From the second run on, the steps are one CUDA graph.
      for (int run = 0; run < 3; ++run) {
        poison(y, bytes);
        upload(x, counting(wanted.size()), DataType::kFLOAT, stream);
        EXPECT_TRUE(context->enqueueV3(stream));
        EXPECT_TRUE(are_near(download(y, wanted.size(), DataType::kFLOAT, stream), wanted));
      }
    }
    for (void* address : {x, y, block}) allocator.deallocateAsync(address, stream);
  }
  cuda("cuCtxDestroy_v2", own);
}

TEST_P(DeviceMemory, AProfilerHearsNothingOfARunThatIsBeingCaptured) {
  if (!on_gpu()) GTEST_SKIP() << "Only a GPU has graphs.";
  struct Counter : IProfiler {
    void reportLayerTime(const char*, float) noexcept override { ++reports; }
    int reports = 0;
  } counter;
  add_perceptron();
  const auto engine = build();
  const ContextPointer context(engine->createExecutionContext());
  context->setProfiler(&counter);
  prepare_rows(*context, 3);
  void *stream = nullptr, *graph = nullptr;
  cuda("cuStreamCreate", &stream, 0U);
  cuda("cuStreamBeginCapture_v2", stream, 0);
  EXPECT_TRUE(context->enqueueV3(static_cast<cudaStream_t>(stream)) && context->reportToProfiler());
  cuda("cuStreamEndCapture", stream, &graph);
  EXPECT_EQ(counter.reports, 0);
  EXPECT_TRUE(context->reportToProfiler());
  EXPECT_EQ(counter.reports, engine->getNbLayers());
  cuda("cuGraphDestroy", graph);
  cuda("cuStreamDestroy_v2", stream);
}

TEST_P(DeviceMemory, AnEngineThatNeedsNoneRunsWithoutABlock) {
  mark(network->addUnary(input({1, {2}}), UnaryOperation::kNEG));
  const auto engine = build();
  EXPECT_EQ(engine->getDeviceMemorySizeV2(), 0);
  EXPECT_EQ(run(*ContextPointer(engine->createExecutionContext(kUSER_MANAGED)), {{1, 2}})["y"],
            (Floats{-1, -2}));
}

TEST_P(DeviceMemory, EachStrategyAllocatesOnlyItsShare) {
  CountingAllocator allocator;
  add_perceptron();
  const auto engine = build_with(&allocator);
  const ContextPointer without(engine->createExecutionContext(kUSER_MANAGED));
  const int64_t weight_bytes = allocator.bytes(), slack = on_gpu() ? 0 : 256;
  EXPECT_EQ(weight_bytes > 0, on_gpu());
  const auto arena_bytes = [&] { return allocator.bytes() - weight_bytes + slack; };
  ContextPointer context(engine->createExecutionContext(kSTATIC));
  EXPECT_EQ(arena_bytes(), engine->getDeviceMemorySizeV2());

  context.reset(engine->createExecutionContext(kON_PROFILE_CHANGE));
  EXPECT_EQ(arena_bytes(), engine->getDeviceMemorySizeForProfileV2(0));
  for (const int rows : {64, 2, 64}) {
    prepare_rows(*context, rows);
    EXPECT_EQ(result_of(*context), expected(*engine, rows));
    EXPECT_EQ(arena_bytes(), engine->getDeviceMemorySizeForProfileV2(rows > 4));
  }
  allocator.most_requests = 0;
  EXPECT_FALSE(context->setOptimizationProfile(0));
  EXPECT_TRUE(logged("allocator gave no memory"));
  allocator.most_requests = allocator.requests + 100;
  EXPECT_EQ(context->getOptimizationProfile(), 1);
  EXPECT_EQ(result_of(*context), expected(*engine, 64));
}

TEST_P(DeviceMemory, ARefitKeepsTheBlockAndTheAllocator) {
  CountingAllocator allocator;
  add_perceptron();
  config->setFlag(BuilderFlag::kREFIT);
  const auto engine = build_with(&allocator);
  const ContextPointer context(engine->createExecutionContext(kUSER_MANAGED));
  const int64_t weight_bytes = allocator.bytes();
  context->setDeviceMemory(poisoned_block(engine->getDeviceMemorySizeV2()));
  prepare_rows(*context, 1);
  const Floats uniform(kWidth, 1.0F / kWidth);
  EXPECT_FALSE(are_near(result_of(*context), uniform));
  const std::unique_ptr<IRefitter> refitter(createInferRefitter(*engine, *this));
  ASSERT_TRUE(refitter->setNamedWeights("second", weights(Floats(kWidth * kWidth, 0.5F))) &&
              refitter->refitCudaEngine());
  EXPECT_TRUE(are_near(result_of(*context), uniform));
  EXPECT_EQ(allocator.bytes(), weight_bytes);
  const ContextPointer another(engine->createExecutionContext());
  EXPECT_GT(allocator.bytes(), weight_bytes);
}

TEST_P(DeviceMemory, AnAllocatorThatFailsIsReported) {
  struct Throwing : CountingAllocator {
    void* allocateAsync(uint64_t, uint64_t, AllocatorFlags, cudaStream_t) override {
      throw std::runtime_error("The pool is closed.");
    }
  } throwing;
  struct Misaligned : CountingAllocator {
    void* allocateAsync(uint64_t bytes, uint64_t alignment, AllocatorFlags flags,
                        cudaStream_t stream) override {
      return static_cast<std::byte*>(CountingAllocator::allocateAsync(bytes + 16, alignment, flags, stream)) +
             16;
    }
    bool deallocateAsync(void* address, cudaStream_t stream) override {
      return CountingAllocator::deallocateAsync(static_cast<std::byte*>(address) - 16, stream);
    }
  } misaligned;
  CountingAllocator empty;
  empty.most_requests = 0;
  add_perceptron();
  const auto plan = serialized();
  const std::pair<IGpuAllocator*, const char*> cases[] = {{&empty, "allocator gave no memory"},
                                                          {&throwing, "pool is closed"},
                                                          {&misaligned, "not aligned to 256"}};
  for (const auto& [allocator, words] : cases) {
    EXPECT_EQ(load_with(allocator, *plan)->createExecutionContext(), nullptr);
    EXPECT_TRUE(logged(words));
  }
}

TEST_P(DeviceMemory, TemporaryStorageIsBackWhenTheRunReturns) {
  CountingAllocator lasting, temporary;
  add_growing_network();
  const auto engine = build_with(&lasting);
  const ContextPointer context(engine->createExecutionContext());
  const auto largest_of = [&](float count) {
    prepare(*context, {1, {1}}, {count});
    return result_of(*context);
  };
  EXPECT_TRUE(are_near(largest_of(8), {0.125}));
  const int64_t grown = lasting.bytes();
  ASSERT_TRUE(context->setTemporaryStorageAllocator(&temporary));
  EXPECT_EQ(context->getTemporaryStorageAllocator(), &temporary);
  const int64_t fixed = lasting.bytes();
  EXPECT_LT(fixed, grown);
  for (const float count : {4.0F, 4096.0F, 4.0F}) {
    temporary.requests = 0;
    EXPECT_TRUE(are_near(largest_of(count), {1 / count}));
    EXPECT_GT(temporary.requests, 0);
    EXPECT_EQ(temporary.bytes(), 0);
    EXPECT_EQ(lasting.bytes(), fixed);
  }
  // The run fails at its last request, and so has earlier blocks to return.
  temporary.most_requests = std::exchange(temporary.requests, 0) - 1;
  EXPECT_GT(temporary.most_requests, 0);
  EXPECT_EQ(largest_of(4), Floats());
  EXPECT_TRUE(logged("allocator gave no memory"));
  EXPECT_EQ(temporary.bytes(), 0);
  ASSERT_TRUE(context->setTemporaryStorageAllocator(nullptr));
  EXPECT_TRUE(are_near(largest_of(8), {0.125}));
  EXPECT_EQ(lasting.bytes(), grown);
}

}  // namespace
}  // namespace kiln::tensorrt_test
