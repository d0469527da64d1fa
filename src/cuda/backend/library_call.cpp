#include "cuda/backend/library_call.h"

#include <algorithm>

#include "cuda/codegen/epilogue.h"
#include "cuda/device/driver.h"
#include "ops/arrays.h"
#include "ops/contraction/conv.h"
#include "passes/analysis/queries.h"

namespace kiln::cuda {
namespace {

constexpr int kChoices = 3;
// A library is offered each of these workspace sizes. It may use less.
constexpr int64_t kAllowances[] = {int64_t{32} << 20, 0};

// An Adviser asks a library at build time which algorithms it has for a problem.
class Adviser {
 public:
  Adviser(int ordinal, LibraryCall::Library library) {
    int gpu = 0;
    check(driver().device_get(&gpu, ordinal), "Finding the GPU");
    check(driver().context_retain(&context_, gpu), "Opening the GPU");
    const ContextScope scope(context_);
    library_ = open_library(library, 0);
  }

  int major() const { return library_->major; }

  // Returns true if the library has the chosen algorithm at the typical sizes, and some algorithm at the
  // smallest and the largest.
  bool can_do(const PosedCall& posed, const std::vector<Symbol>& symbols, int64_t allowance) const {
    const ContextScope scope(context_);
    const auto prepare_at = [&](int64_t Symbol::*point) {
      Ints at;
      for (const Symbol& symbol : symbols) at.push_back(symbol.*point);
      return library_->prepare(
          {posed.call, {posed.x, at}, {posed.weights, at}, {posed.result, at}, allowance});
    };
    const std::unique_ptr<PreparedCall> typical = prepare_at(&Symbol::typical);
    if (!typical || typical->choice != posed.call.choice) return false;
    return symbols.empty() || (prepare_at(&Symbol::min) && prepare_at(&Symbol::max));
  }

 private:
  void* context_ = nullptr;
  std::unique_ptr<Library> library_;
};

BufferView converted(Emitter& emitter, int operand, const Layout& layout, const Ints& order) {
  const ValueId value = emitter.problem().input(operand);
  const Tensor* constant = emitter.problem().graph.constant(value);
  if (!constant) return {emitter.view(value).buffer, layout};
  const std::string packing = fmt::format("library {} {}", to_string(layout.dtype), to_string(order));
  const auto make = [&] {
    const Tensor typed = constant->converted(layout.dtype);
    return order.empty() ? typed : ops::transposed(typed, order);
  };
  return {emitter.derived(value, packing, make).buffer, layout};
}

void emit_call(Emitter& emitter, const Gpu& gpu, const PosedCall& posed, int64_t workspace_bytes) {
  const Problem& problem = emitter.problem();
  std::vector<BufferView> reads = {converted(emitter, 0, posed.x, {}),
                                   converted(emitter, 1, posed.weights, posed.weights_order)};
  if (posed.call.tail != LibraryCall::Tail::none) {
    const Shape columns = {element_count(problem.input_layout(2).shape)};
    reads.push_back(converted(emitter, 2, dense_layout(posed.result.dtype, columns, Format::linear), {}));
  }
  const BufferView result =
      posed.finishes ? emitter.view(problem.output())
                     : emitter.scratch(posed.result.dtype, {posed.result.shape[0] * posed.result.strides[0]});
  emitter.add({.action = posed.call,
               .reads = std::move(reads),
               .writes = {{result.buffer, posed.result}, emitter.scratch(DType::u8, {workspace_bytes})}});
  if (posed.finishes) return;
  const Dim pitch = posed.result.strides[posed.result.rank() == 4 ? 3 : 1];
  emit_splitk_reduce(emitter, gpu, ungrouped_index_maps(problem), 1, result, pitch);
}

// The estimate is optimistic on purpose, so that the tuner times every library beside the best of Kiln's own
// kernels.
double estimate(const Gpu& gpu, const Problem& problem, const PosedCall& posed) {
  return (posed.finishes ? 1 : 2) * (gpu.launch_us() + gpu.traffic_us(problem.traffic_bytes()));
}

bool may_be_empty(const Problem& problem) {
  return std::ranges::any_of(problem.layouts,
                             [](const Layout& layout) { return element_count(layout.shape).lower() <= 0; });
}

void add_candidates(const Gpu& gpu, const Adviser& adviser, const Problem& problem, const std::string& family,
                    PosedCall posed, std::vector<Candidate>& candidates) {
  const Precision precision = passes::precision_of(problem.node().op);
  const bool on_tensor_cores = precision != Precision::fp32 && gpu.has_tensor_cores();
  const Layout& result = posed.result;
  const int64_t scratch_bytes =
      posed.finishes ? 0 : (result.shape[0] * result.strides[0]).upper() * size_of(result.dtype);
  for (const int64_t allowance : kAllowances) {
    for (posed.call.choice = 0; posed.call.choice < (allowance > 0 ? kChoices : 1); ++posed.call.choice) {
      if (!adviser.can_do(posed, problem.graph.symbols, allowance)) break;
      const std::string name =
          fmt::format("{}.{}.{}.{}{}-a{}w{}{}.any", on_tensor_cores ? "tensor_core" : "cuda_core",
                      operation_name(problem), to_string(precision), family, posed.call.major,
                      posed.call.choice, allowance >> 20, posed.finishes ? "" : "-sums");
      candidates.push_back({name, on_tensor_cores ? Unit::tensor_cores : Unit::cuda_cores,
                            std::string(to_string(precision)), estimate(gpu, problem, posed),
                            scratch_bytes + allowance,
                            [=](Emitter& emitter) { emit_call(emitter, gpu, posed, allowance); }});
    }
  }
}

}  // namespace

Tactic library_tactic(const Gpu& gpu, int ordinal, LibraryCall::Library library, const std::string& family,
                      Poser pose) {
  const auto adviser = std::make_shared<const Adviser>(ordinal, library);
  return {.family = family, .candidates = [=](const Problem& problem) {
            std::vector<Candidate> candidates;
            const std::optional<Precision> precision = gemm_precision(problem);
            if (!precision || problem.input_layout(0).dtype != element_of(*precision) ||
                may_be_empty(problem) || needs_wide_index(problem))
              return candidates;
            for (PosedCall& posed : pose(problem, element_of(*precision))) {
              posed.call.library = library;
              posed.call.major = adviser->major();
              posed.call.allows_tf32 = precision == Precision::tf32;
              add_candidates(gpu, *adviser, problem, family, std::move(posed), candidates);
            }
            return candidates;
          }};
}

std::optional<LibraryCall::Tail> simple_tail(const Problem& problem) {
  const Program& epilogue = *passes::epilogue_of(problem.node().op);
  if (epilogue == Program::identity(DType::f32)) return LibraryCall::Tail::none;
  const Epilogue parts(problem);
  if (parts.column_operand_count() != 1 || !parts.other_operands().empty() ||
      element_count(problem.input_layout(2).shape) != parts.shape()[parts.column_axis()])
    return std::nullopt;
  const std::string text = to_string(epilogue);
  if (text == "add($0, $1)") return LibraryCall::Tail::bias;
  if (text == "relu(add($0, $1))") return LibraryCall::Tail::bias_relu;
  return std::nullopt;
}

GemmIndexMaps ungrouped_index_maps(const Problem& problem) {
  const auto* conv = problem.only<ops::Conv>();
  return gemm_index_maps(problem, problem.input_layout(1), conv ? conv->groups : 1);
}

}  // namespace kiln::cuda
