#include "cuda/device/graph_recorder.h"

#include <algorithm>

#include "cuda/device/graphs.h"
#include "cuda/device/size_machine.h"

namespace kiln::cuda {
namespace {

class GraphRecorder final : public RunRecorder {
 public:
  explicit GraphRecorder(void* context) : context_(context), end_(context) {}

  Recording record(const Body& body) override {
    const ContextScope scope(context_);
    const Handle stream = make_stream(context_);
    return instantiate_graph(context_, define_graph(context_, stream.get(), [&] { body(stream.get()); }));
  }

  void replay(const Recording& recording, void* stream) override {
    const ContextScope scope(context_);
    check(driver().graph_launch(recording.get(), stream), "Launching the engine");
    end_.mark(stream);
  }

  void synchronize(void* stream) override { end_.wait(stream); }

  // A driver that cannot compile the kernel, as one without its PTX compiler, leaves the steering to the
  // host.
  bool can_steer() override {
    constexpr int kConditionalNodesSince = 12040;
    const Driver& api = driver();
    if (std::exchange(has_looked_, true) || api.version < kConditionalNodesSince || !api.conditional_create ||
        !api.graph_add_node || !api.capture_begin_in_graph || !api.capture_set_dependencies)
      return size_machine_;
    const ContextScope scope(context_);
    void* module = nullptr;
    if (api.module_load(&module, kSizeMachinePtx) != 0) return false;
    module_ = own(context_, module, api.module_unload);
    check(api.module_function(&size_machine_, module, "size_machine"), "Finding the kernel size_machine");
    return true;
  }

  void run_code(const std::vector<SizeInstruction>& code, FaultState* faults, void* stream) override {
    const ContextScope scope(context_);
    SizeMachineArguments block{faults, std::ssize(code)};
    std::ranges::copy(code, block.code);
    void* arguments[] = {&block};
    check(driver().launch(size_machine_, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr),
          "Launching a control step");
  }

  int64_t new_block(void* stream) override {
    const ContextScope scope(context_);
    uint64_t handle = 0;
    check(driver().conditional_create(&handle, capture_of(stream).graph, context_, 0, 0),
          "Creating a condition");
    return static_cast<int64_t>(handle);
  }

  void add_block(int64_t block, bool repeats, void* stream, const Body& body) override {
    constexpr unsigned kReplaceDependencies = 1;
    const ContextScope scope(context_);
    const CaptureState outer = capture_of(stream);
    ConditionalNodeParameters parameters{
        .handle = static_cast<uint64_t>(block), .repeats = repeats, .context = context_};
    void* node = nullptr;
    check(driver().graph_add_node(&node, outer.graph, outer.last_nodes.data(), outer.last_nodes.size(),
                                  &parameters),
          "Adding a conditional node");
    check(driver().capture_set_dependencies(stream, &node, 1, kReplaceDependencies),
          "Adding a conditional node");

    const Handle inside = make_stream(context_);
    void* graph = parameters.bodies[0];  // It belongs to the node.
    check(driver().capture_begin_in_graph(inside.get(), graph, nullptr, nullptr, 0, kRelaxedCapture),
          "Starting a conditional graph");
    try {
      body(inside.get());
    } catch (const Error&) {
      driver().capture_end(inside.get(), &graph);
      throw;
    }
    check(driver().capture_end(inside.get(), &graph), "Capturing a conditional graph");
  }

 private:
  void* context_;
  RunEnd end_;
  bool has_looked_ = false;
  Handle module_;
  void* size_machine_ = nullptr;
};

}  // namespace

std::unique_ptr<RunRecorder> make_graph_recorder(void* context) {
  return std::make_unique<GraphRecorder>(context);
}

}  // namespace kiln::cuda
