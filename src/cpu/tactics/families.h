#pragma once

#include <string_view>
#include <vector>

#include "builder/tactic.h"
#include "ops/window.h"

namespace kiln::cpu {

// docs/cpu.md describes each. `threads` is for the cost model.
std::vector<Candidate> general_candidates(const Problem& problem, int threads);
std::vector<Candidate> packed_candidates(const Problem& problem, int threads);
std::vector<Candidate> depthwise_candidates(const Problem& problem, int threads);

// What the families share.

// A candidate without `emit`, for a kernel that takes `cycles` on one core. An empty tile is left out of its
// name.
Candidate describe_candidate(const Problem& problem, Unit unit, std::string_view tile,
                             std::string_view format, double cycles, int threads);

// A step that reads the node's operands, with `weights` in place of the second if given, and writes its
// result.
Step step_of(Emitter& emitter, std::string kernel, std::vector<Attribute> attributes,
             const BufferView* weights = nullptr);

std::vector<Attribute> window_attributes(const ops::Window& window);
// The window's, and "groups".
std::vector<Attribute> conv_attributes(const Problem& problem);

// True for f32 whose elements are adjacent along `axis`.
bool has_float_lines(const Layout& layout, int axis);
bool has_byte_lines(const Layout& layout, int axis);

// Nominal: two multiply-adds a cycle on each core, at the cost model's clock and bandwidth.
Peak nominal_peak(Unit unit, int threads);

// The cost model: cycles of one core, at the typical shapes.
double elements_of(const Layout& layout);
double moving_cycles(const Problem& problem);                        // To stream every operand once.
double product_cycles(const Problem& problem, int64_t panel_width);  // Of a Conv or MatMul, its panels ready.

}  // namespace kiln::cpu
