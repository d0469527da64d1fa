#pragma once

#include "cuda_driver/on_stand_in.h"

namespace kiln::test {

using cuda::driver;

// A stream of the caller's, on the first GPU.
struct Streams : OnStandIn {
  void TearDown() override {
    stream.reset(), device.reset();
    OnStandIn::TearDown();
  }

  // Its inputs are zeros of their typical shapes.
  static std::unique_ptr<Context> filled_context(const std::shared_ptr<const Engine>& engine) {
    auto context = std::make_unique<Context>(engine);
    const Plan& plan = engine->plan();
    for (int i = 0; i < std::ssize(plan.inputs); ++i) {
      const Tensor zeros(plan.inputs[i].dtype, evaluate(plan.inputs[i].shape, typical_values(plan.symbols)));
      context->set_input_shape(i, zeros.shape());
      context->write_input(i, zeros.bytes().data(), std::ssize(zeros.bytes()));
    }
    return context;
  }

  // As PyTorch captures: in the mode that binds every thread. Returns the launches of one replay.
  int64_t capture(const std::function<void()>& work) const {
    const auto in_context = [&](const auto& calls) {
      driver().context_push(cuda::context_of(*device));
      calls();
      driver().context_pop(nullptr);
    };
    in_context([&] { driver().capture_begin(stream.get(), 0); });
    const std::string error = refusal(work);
    const int64_t before = stand_in::usage(0).launches;
    in_context([&] {
      void* graph = nullptr;
      driver().capture_end(stream.get(), &graph);
      driver().graph_launch(graph, stream.get());
      driver().stream_synchronize(stream.get());
      driver().graph_destroy(graph);
    });
    if (!error.empty()) fail(ErrorKind::invalid_argument, "{}", error);
    return stand_in::usage(0).launches - before;
  }

  std::shared_ptr<Device> device = cuda::open_device(0);
  cuda::Handle stream = cuda::make_stream(cuda::context_of(*device));
};

}  // namespace kiln::test
