#pragma once

#include "core/scalar/program.h"
#include "passes/rewriter.h"

namespace kiln::passes {

// A DiagonalTest is an instruction whose value depends only on whether key - query <= last.
struct DiagonalTest {
  int instruction;
  Dim last;
  bool holds_below;  // This is its value up to that diagonal.
};

// A ScoreProgram is an Attention's program with its operands. Its operand 0 is the score, and its operand i
// is operands[i - 1].
struct ScoreProgram {
  Program code;
  std::vector<ValueId> operands;

  // Returns true if an operand varies along both the queries and the keys.
  bool reads_matrix(const Rewriter& rewriter) const;
};

struct TracedMask {
  ScoreProgram program;
  std::vector<DiagonalTest> tests;
};

// Inlines the elementwise work that makes the program's operands, back to the positions and the vectors that
// a mask is built from. A constant that is a band of diagonals becomes comparisons of positions too. `shape`
// is that of the scores.
TracedMask trace_mask(Rewriter& rewriter, const ScoreProgram& program, const Shape& shape);

// Undoes the inlining where a kernel would lose by it. What stays in the program is the work that combines
// vectors of the queries with vectors of the keys, so that no matrix is stored for it.
ScoreProgram outline_operands(Rewriter& rewriter, const ScoreProgram& program,
                              const std::vector<std::string>& layers);

}  // namespace kiln::passes
