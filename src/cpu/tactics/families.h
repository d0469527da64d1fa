#pragma once

#include <string_view>
#include <vector>

#include "builder/tactic/tactic.h"
#include "core/packed_weights.h"
#include "cpu/kernels/call.h"
#include "ops/contraction/conv.h"
#include "ops/contraction/window.h"

namespace kiln::cpu {

// docs/cpu.md describes each family. Only the cost model uses `threads`.
std::vector<Candidate> general_candidates(const Problem& problem, int threads);
std::vector<Candidate> packed_candidates(const Problem& problem, int threads);
std::vector<Candidate> dequantize_candidates(const Problem& problem, int threads);
std::vector<Candidate> grouped_candidates(const Problem& problem, int threads);
std::vector<Candidate> depthwise_candidates(const Problem& problem, int threads);
std::vector<Candidate> fused_reduce_candidates(const Problem& problem, int threads);
std::vector<Candidate> recurrent_candidates(const Problem& problem, int threads);
std::vector<Candidate> winograd_candidates(const Problem& problem, int threads);

std::vector<Attribute> format_attributes(const WeightFormat& format);

// Returns the second operand of a Conv or MatMul, or null if it is not constant.
const Tensor* constant_weights(const Problem& problem);
Array array_of(Tensor tensor);  // The tensor's memory must have another owner.

// A PanelForm says how constant weights are packed: in f32 or bf16 panels of some width, or in i8 panels.
struct PanelForm {
  int64_t width = 0;
  DType dtype = DType::f32;
};
inline constexpr PanelForm kPanelsOfBytes{0, DType::i8};
void emit_packed(Emitter& emitter, PanelForm form);          // Emits a Conv or MatMul with such weights.
BufferView packed_panels(Emitter& emitter, PanelForm form);  // Returns only the packed weights.

// Returns a candidate without `emit`, for a kernel that takes `cycles` on one core. An empty `tile` is left
// out of the name. The precision is by default that of the first operand.
Candidate describe_candidate(const Problem& problem, Unit unit, std::string_view tile,
                             std::string_view format, double cycles, int threads, std::string precision = {});

// Returns a step that reads the node's operands and writes its result. `weights`, if given, replaces the
// second operand.
Step step_of(Emitter& emitter, CpuKernel kernel, const BufferView* weights = nullptr);

std::vector<Attribute> window_attributes(const ops::Window& window);
// Returns the window's attributes, "groups", and "absent_taps" if there are any.
std::vector<Attribute> conv_attributes(const ops::Conv& conv);

// Returns true for f32 that is contiguous along `axis`.
bool has_float_lines(const Layout& layout, int axis);
bool has_byte_lines(const Layout& layout, int axis);

// The nominal peak is two multiply-adds a cycle on each core, at the cost model's clock and bandwidth.
Peak nominal_peak(Unit unit, int threads);

// The cost model follows. Its functions count the cycles of one core at the typical shapes, and families.cpp
// explains its terms.
double elements_of(const Layout& layout);
double streaming_cycles(const Problem& problem);  // This is the cost of streaming every operand once.
double moving_cycles(const Problem& problem);  // This adds the cost of reading inputs in the output's order.
// This covers a Conv or MatMul whose B is already packed.
double gemm_cycles(const Problem& problem, int64_t panel_width);
double bf16_gemm_cycles(const Problem& problem, int64_t panel_width);
double pair_speed();  // This is the throughput of multiplying pairs of i16, relative to FP32.
double int8_gemm_cycles(const Problem& problem);
// Returns the extra cost of accessing an operand along `axis`, unless it is contiguous f32 there.
double crossing_cycles(const Layout& layout, int axis);

}  // namespace kiln::cpu
