// This file gives the recurrent kernels one hidden unit of one sequence: its operands in registers, and their
// loads and stores. The tactic generates `update_cell(stage, operands)` from the op's programs.
#pragma once

// Returns the step that a direction takes in its nth place.
inline Index step_at(const Args& a, int direction, Index place) {
  return kBackwards || direction == 1 ? a.steps - 1 - place : place;
}

struct Cell {
  float operands[2 * kGates + kStates + kParameters];
  decltype(Args::x)::Element
      inputs[kGates];  // They keep their storage type, so nothing waits for their load.
  Index row, length;
  int direction, unit;
  bool exists;  // A cell in a tile's padding touches no memory, and its states stay zero.

  float& product(int gate) { return operands[kGates + gate]; }
  float& state(int index) { return operands[2 * kGates + index]; }
  Index column() const { return direction * kHidden + unit; }

  // Loads what holds for all steps, but not the states.
  void open(const Args& a, Index sequence, int heading, int hidden_unit) {
    row = sequence, direction = heading, unit = hidden_unit;
    exists = row < a.batch && unit < kHidden;
    length = !exists ? 0 : kHasLengths ? Index(widen(a.lengths.data[row * a.length_stride])) : a.steps;
#pragma unroll
    for (int i = 0; i < kParameters; ++i) {
      const Index at = i * a.parameter_strides(0) + column() * a.parameter_strides(1);
      state(kStates + i) = exists ? widen(a.parameters.data[at]) : 0;
    }
  }

  void load_initial_states(const Args& a) {
    const Index at = row * a.initial_strides(1) + column() * a.initial_strides(2);
#pragma unroll
    for (int i = 0; i < kStates; ++i)
      state(i) = exists ? widen(a.initial.data[at + i * a.initial_strides(0)]) : 0;
  }

  auto* input_address(const Args& a, Index step, int gate) const {
    return a.x.data + step * a.x_strides(0) + row * a.x_strides(1) +
           ((direction * kGates + gate) * kHidden + unit) * a.x_strides(2);
  }

  void load_inputs(const Args& a, Index step) {
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) {
      inputs[gate] = {};
      if (exists) inputs[gate] = *input_address(a, step, gate);
    }
  }

  // The inputs and the stage's products must be in place.
  void update(Index step, int stage) {
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) operands[gate] = widen(inputs[gate]);
    if (step < length) update_cell(stage, operands);
  }

  void store(const Args& a, Index place, float value) const {
    if (!exists) return;
    a.y.data[place * a.y_strides(0) + row * a.y_strides(1) + column() * a.y_strides(2)] =
        narrow<decltype(Args::y)::Element>(value);
  }

  void store_output(const Args& a, Index step) { store(a, step, step < length ? state(0) : 0); }

  void store_last_states(const Args& a) {
#pragma unroll
    for (int i = 0; i < kStates; ++i) store(a, a.steps + i, state(i));
  }
};
