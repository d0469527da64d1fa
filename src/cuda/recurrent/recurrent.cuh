// This is the general kernel of a recurrent layer. A block runs one direction of one sequence, with its
// states in shared memory. In each stage a warp takes one row of the weights at a time, and then a thread
// takes one hidden unit at a time. All the weights are read again in every stage.
#pragma once

#include "cuda/recurrent/recurrent_cell.cuh"

KILN_KERNEL(recurrent) {
  __shared__ float states[kStates][kHidden], products[kGates * kHidden];
  release_next_kernel();
  await_previous_kernel();
  const int direction = blockIdx.x % kDirections, lane = threadIdx.x % 32;
  const auto for_each_cell = [&](auto visit) {
    for (int unit = threadIdx.x; unit < kHidden; unit += kThreads) {
      Cell cell;
      cell.open(a, blockIdx.x / kDirections, direction, unit);
      for (int i = 0; i < kStates; ++i) cell.state(i) = states[i][unit];
      visit(cell);
      for (int i = 0; i < kStates; ++i) states[i][unit] = cell.state(i);
    }
    __syncthreads();
  };
  for_each_cell([&](Cell& cell) { cell.load_initial_states(a); });
  for (Index turn = 0; turn < a.steps * kStages; ++turn) {
    const Index step = step_at(a, direction, turn / kStages);
    const int stage = turn % kStages;
    for (int row = threadIdx.x / 32; row < kGates * kHidden; row += kThreads / 32) {
      const auto* weights = a.weights.data + Index(direction * kGates * kHidden + row) * kHidden;
      float sum = 0;
      for (int k = lane; k < kHidden; k += 32) sum += widen(weights[k]) * states[0][k];
      for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
      if (lane == 0) products[row] = sum;
    }
    __syncthreads();
    for_each_cell([&](Cell& cell) {
      for (int gate = 0; gate < kGates; ++gate) cell.product(gate) = products[gate * kHidden + cell.unit];
      cell.load_inputs(a, step);
      cell.update(step, stage);
      if (stage == kStages - 1) cell.store_output(a, step);
    });
  }
  for_each_cell([&](Cell& cell) { cell.store_last_states(a); });
}
