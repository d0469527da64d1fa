#pragma once

#include "core/scalar/program.h"
#include "ir/op.h"

namespace kiln::ops {

// Recurrent runs the cell of an RNN, a GRU or an LSTM over a sequence, in one direction or in both. The
// products of the sequence with the input weights do not depend on the state, so a MatMul computes them
// first.
//   initial     [states, batch, directions * hidden]
//   weights     [directions, gates * hidden, hidden], which must be a constant
//   inputs      [steps, batch, directions * gates * hidden]
//   parameters  [count, directions * hidden], such as peepholes, if `has_parameters`
//   lengths     i32 [batch], if `has_lengths`
//   result      [steps + states, batch, directions * hidden]: state 0 after each step, then the last states
// At the steps beyond its length, a sequence keeps its states, and its result is zero.
struct Recurrent {
  static constexpr std::string_view name = "recurrent";
  static constexpr int64_t kLargestHidden = 2048;  // The hidden size must be a constant no larger than this.
  static constexpr int kMostVectors = 6;           // This bounds the number of gates plus that of states.
  enum Operand { kInitial, kWeights, kInputs, kParameters };

  // The program gives a state its new value, which later updates see. Its f32 operands are one hidden unit's
  // inputs and then its products, both by gate, followed by its states and its parameters.
  struct Update {
    int state = 0;
    Program program;

    bool operator==(const Update&) const = default;
  };

  // A stage multiplies state 0 by the weights of the next `gates` gates, and then applies its updates, which
  // may read no other products. Only a GRU that resets before its last product has more than one stage.
  struct Stage {
    int gates = 1;
    std::vector<Update> updates;

    bool operator==(const Stage&) const = default;
  };

  std::vector<Stage> stages;
  bool backwards = false;  // The first direction starts at the last step. A second one always does.
  bool has_parameters = false, has_lengths = false;
  Precision precision = Precision::fp32;  // The products use this precision. The states are carried in f32.

  int gates() const;

  OutputTypes infer(InputTypes inputs, Constraints& needs) const;
  void evaluate(const Evaluation& evaluation) const;
  std::string attributes() const;
  Traits traits() const { return {.multiplied_operands = 2, .precision = precision}; }
};

}  // namespace kiln::ops
