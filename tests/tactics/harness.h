#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "plan/plan.h"

namespace kiln::test {

// Which of a product's tensors are i8: its factors, its result. A residual is if both are.
enum class Coding { floats, bytes, bytes_to_floats, floats_to_bytes };

// A small graph, and the sizes to run it at. Its output is the last node's.
struct Case {
  Case(std::string description = {}) : name(std::move(description)) {}

  Case(Coding how) : coding(how) {}

  ValueId input(const Shape& shape, DType dtype = DType::f32);  // Random.
  ValueId input(const Tensor& values);
  ValueId constant(const Ints& shape, float scale = 1);  // Random.
  // A product's random factors, in the coding's type. `scale` is for floats.
  ValueId factor(const Shape& shape) { return input(shape, has_byte_factors() ? DType::i8 : DType::f32); }
  ValueId weights(const Ints& shape, float scale);
  bool has_byte_factors() const { return coding == Coding::bytes || coding == Coding::bytes_to_floats; }
  bool has_byte_result() const { return coding == Coding::bytes || coding == Coding::floats_to_bytes; }
  Precision precision() const { return has_byte_factors() ? Precision::int8 : Precision::fp32; }
  Case& node(Op op, std::vector<ValueId> operands);
  ValueId result() const { return graph.nodes.back().outputs[0]; }

  // For each input.
  std::vector<Tensor> input_values(const Ints& symbols) const;

  std::string name;
  Coding coding = Coding::floats;
  bool has_outliers = false;  // It then runs in FP32 alone, and its outliers excuse no error elsewhere.
  Graph graph;
  std::vector<Ints> runs = {{}};  // The symbols' values for each run.
  std::vector<std::optional<Tensor>> given_inputs;
  std::function<void(Plan&)> edit_plan;  // If it is set, it changes each candidate's plan before that runs.
};

// Prunes the constant weights of the last node, a Conv or a MatMul, to the 2:4 pattern, and marks it so.
Case with_sparse_weights(Case test);

// Its parameter names the backend: "cpu" or "cuda".
//
// KILN_TEST_CANDIDATES=N runs at most N candidates of a family for each problem, spread evenly; 0 runs all.
// KILN_TEST_ONE_IN=N poses only one in N of the problems to each family.
// Unless those two are set, the CPU runs everything, and a GPU one candidate for one problem in 24.
// KILN_TEST_GPU=N chooses the GPU. On those of tests/stand_in, four candidates for every problem are
// launched, and no result is compared. KILN_TEST_TARGET=sm_90a runs nothing on a GPU: it only compiles for
// that one. KILN_TEST_CASE=TEXT, KILN_TEST_VARIANT=TEXT and KILN_TEST_TACTIC=TEXT run only the cases, the
// types and layouts, and the candidates whose names hold TEXT. KILN_TEST_PORTABLE=1 makes the CPU use the
// code for processors without vectors. KILN_TEST_TRACE=1 names each candidate before it runs, to find one
// that hangs.
//
// Later GPUs also run the `mma` family's kernels for Volta, which KILN_TEST_TACTIC=Volta selects.
class Tactics : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  // Forces every candidate of every tactic on the case, in each precision, storage type and layout, and
  // compares it with the reference.
  static void check(const Case& test);
  // If so, a case may be far too large for the reference.
  static bool only_launches();
};

}  // namespace kiln::test
