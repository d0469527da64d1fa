#pragma once

#include <optional>
#include <span>
#include <vector>

#include "builder/tactic/problem.h"
#include "core/packed_weights.h"
#include "core/scalar/reduction_program.h"
#include "ops/contraction/grouped_matmul.h"

namespace kiln::cuda {

// A GemvRun describes consecutive nodes that gemv.cuh may compute. They may start with a prologue: Pointwise
// and FusedReduce nodes of which each feeds the next, and perhaps a reshape, which give A.
struct GemvRun {
  enum class Kind {
    floats,   // A MatMul follows.
    packed,   // A Dequantize and its MatMul follow.
    gated,    // Two products of either kind follow, and the second's epilogue reads the first's result.
    grouped,  // An ops::GroupedMatMul follows.
  };

  // Matches the start of the span.
  static std::optional<GemvRun> match(std::span<const Node> nodes, Kind kind);

  int prologue = 0, length = 0;  // These count nodes.
};

// A RowProgram computes A from tensors that broadcast to `shape`. Its statistics span whole rows.
struct RowProgram {
  Shape shape;  // This is A's, before any reshape.
  ReductionProgram program;
  std::vector<ValueId> operands;
  // These are the program's results after the first, which is A. They are outputs of the problem.
  std::vector<ValueId> other_results;
};

// A GemvProblem holds the facts about a problem that do not depend on the configuration.
struct GemvProblem {
  // Returns nothing unless the problem is a whole run of that kind, and suits the kernel.
  static std::optional<GemvProblem> of(const Problem& problem, GemvRun::Kind kind);

  int matrices() const { return static_cast<int>(matmuls.graph.nodes.size()); }
  const Layout& a_layout() const { return matmuls.input_layout(0); }
  // Returns the layout of an operand or a result of the row program, broadcast to the rows.
  Layout over_rows(ValueId value) const;

  // These are expected values at the typical sizes. Without a table there is one group.
  int64_t used_groups() const;
  int64_t rows_per_group() const;

  Problem matmuls;         // This has the MatMuls alone. Its values keep their numbers.
  RowProgram row_program;  // Without a prologue, it copies A.
  bool has_prologue = false;
  std::optional<WeightFormat> format;  // The weights are packed if this is set.
  std::vector<ValueId> weights;        // Each product has one constant.
  std::optional<ops::GroupedMatMul> grouped;
  Precision precision = Precision::fp32;
  Dim rows;
  int64_t columns = 0, k = 0;
  double traffic_bytes = 0;
};

}  // namespace kiln::cuda
