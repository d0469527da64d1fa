#pragma once

#include <functional>
#include <vector>

#include "frontend/control/control.h"

namespace kiln::frontend {

// These are the values that a cell combines elementwise. `inputs` and `products` have one for each gate.
struct CellOperands {
  Exprs inputs, products, states, parameters;
};

// These two mean what those of ops::Recurrent do.
struct CellUpdate {
  int state = 0;
  std::function<Expr(const CellOperands&)> value;
};
struct CellStage {
  int gates = 1;
  std::vector<CellUpdate> updates;
};
using Cell = std::vector<CellStage>;

struct RecurrentLayer {
  std::vector<Cell> cells;  // Each direction has one.
  Expr inputs;              // [steps, batch, directions * gates * hidden]: the sequence times its weights
  Expr weights;             // [directions, gates * hidden, hidden]
  Exprs initial;            // Each state is [batch, directions * hidden]. The first is the hidden state.
  Exprs parameters;         // Each is [directions * hidden].
  Expr lengths;             // [batch], which is optional
  bool backwards = false;   // The first direction starts at the last step. A second one always does.
  // If this is set, the weights multiply what it makes of a direction's hidden state.
  std::function<Expr(Expr)> before_product;
};

// Returns the hidden state after every step, as [steps, batch, directions * hidden], followed by the last
// states. A sequence keeps its states, and gives zeros, at the steps beyond its length. The layer becomes one
// ops::Recurrent where that op takes it, and otherwise a loop.
Exprs run_recurrent(const RecurrentLayer& layer);

}  // namespace kiln::frontend
