// This kernel runs all the steps of a recurrent layer in one launch, with the recurrent weights resident on
// the chip. It follows "Persistent RNNs: Stashing Recurrent Weights On-Chip" (Diamos et al., 2016).
//
// A job is one direction of kRows sequences, and a team of kSlices blocks runs it. A block owns a slice: all
// the gates of kUnits hidden units. A turn is one stage of one step. In it, the block receives the whole
// hidden state (rnn_exchange.cuh), multiplies it by its weights (rnn_product.cuh), applies the cell to each
// of its units with the other states in registers, and sends its part of the new state.
//
// A team that is short of members gives each of them several slices. They then load a slice's weights in
// every turn, and park its states in global memory.
#pragma once

#include "cuda/recurrent/recurrent_cell.cuh"
#include "cuda/recurrent/rnn_exchange.cuh"

using Exchange = KILN_EXCHANGE;

// Collects a piece of the state, in the type that is multiplied, from kPerPiece neighbouring lanes.
inline uint4 gather_piece(float value) {
  u32 word = __float_as_uint(value);
  if constexpr (kPerPiece == 8) {
    const float next = __shfl_down_sync(~0u, value, 1);
    word = kIsSame<Element, half> ? pack_halves(value, next) : pack_bfloats(value, next);
  } else if constexpr (kUsesMma) {
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(value));
  }
  const auto word_of = [&](int i) { return __shfl_sync(~0u, word, i * kPerPiece / 4, kPerPiece); };
  return {word_of(0), word_of(1), word_of(2), word_of(3)};
}

// These are a thread's cells of one slice. Consecutive threads take consecutive units of a sequence.
class SliceCells {
 public:
  void open(const Args& a, Index job, int slice) {
    slice_ = slice;
    for_each([&](Cell& cell, int index) {
      const Index row = index < kCells ? job / kDirections * kRows + index / kUnits : a.batch;
      cell.open(a, row, job % kDirections, slice * kUnits + index % kUnits);
    });
  }

  // Calls visit(cell, its index in the slice). The last warp that is called may run beyond kCells.
  template <class Visit>
  void for_each(Visit visit) {
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
      const int index = i * kThreads + threadIdx.x;
      if (kCells % kThreads == 0 || index / 32 * 32 < kCells) visit(cells_[i], index);
    }
  }

  void load_inputs(const Args& a, int direction, Index place) {
    constexpr int kStepsAhead = 4;
    const Index ahead = step_at(a, direction, lesser(place + kStepsAhead, a.steps - 1));
    for_each([&](Cell& cell, int) {
      cell.load_inputs(a, step_at(a, direction, place));
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate) {
        if (cell.exists) asm volatile("prefetch.global.L2 [%0];" ::"l"(cell.input_address(a, ahead, gate)));
      }
    });
  }

  void update(const float* sums, Index step, int stage) {
    for_each([&](Cell& cell, int index) {
      const float* own = sums + index / kUnits % kRows * kSumPitch + index % kUnits;
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate) {
        cell.product(gate) = own[gate * kUnits];
#pragma unroll
        for (int k = 1; k < kWarpsK; ++k) cell.product(gate) += own[k * kRows * kSumPitch + gate * kUnits];
      }
      cell.update(step, stage);
    });
  }

  void send(Exchange& exchange) {
    for_each([&](Cell& cell, int index) {
      const uint4 piece = gather_piece(cell.state(0));
      if (index < kCells) exchange.send(state_piece(index / kUnits, cell.unit / kPerPiece), piece);
    });
  }

  template <class Arguments>
  void move_parked_states(const Arguments& a, bool parks) {
    if constexpr (kMayLackMembers) {
      float* parked = a.parked.data + (blockIdx.x / kSlices * kSlices + slice_) * kStates * kCells;
      for_each([&](Cell& cell, int index) {
#pragma unroll
        for (int i = 0; i < kStates; ++i) {
          if (index >= kCells) continue;
          parks ? parked[i * kCells + index] = cell.state(i) : cell.state(i) = parked[i * kCells + index];
        }
      });
    }
  }

 private:
  static constexpr int kCells = kRows * kUnits, kPerThread = (kCells + kThreads - 1) / kThreads;

  Cell cells_[kPerThread];
  int slice_;
};

KILN_KERNEL(persistent_rnn) {
  extern __shared__ uint4 shared[];
  constexpr int kBufferPieces = Exchange::kBuffers * kStatePieces;
  float* sums = (float*)(shared + kBufferPieces);
  SliceProduct product(shared + kBufferPieces + kWarpsK * kRows * kSumPitch / 4);
  Exchange exchange(shared);
  SliceCells cells;
  for (int i = threadIdx.x; i < kBufferPieces; i += kThreads) shared[i] = {};
  __syncthreads();
  release_next_kernel();
  await_previous_kernel();

  // The number of teams is a multiple of kDirections, so all the jobs of one have the same weights.
  const int team = blockIdx.x / kSlices, direction = team % kDirections;
  const Membership place = exchange.join(a);
  if (place.rank == kSlices) return;
  const bool is_resident = !kMayLackMembers || place.rank + place.members >= kSlices;
  if (is_resident) product.load(a, direction * kSlices + place.rank);
  const auto for_each_slice = [&](auto visit) {
    int slice = place.rank;
#pragma unroll 1
    do {
      visit(slice);
      if (!is_resident) cells.move_parked_states(a, true);
    } while (!is_resident && (slice += place.members) < kSlices);
  };

  for (Index job = team; job < a.jobs; job += a.teams) {
    const auto resume = [&](int slice) {
      cells.open(a, job, slice);
      cells.move_parked_states(a, false);
    };
    exchange.start(a, job);
    for_each_slice([&](int slice) {
      cells.open(a, job, slice);
      cells.for_each([&](Cell& cell, int) { cell.load_initial_states(a); });
      cells.send(exchange);
    });
    for (Index turn = 0; turn < a.steps * kStages; ++turn) {
      const Index step = step_at(a, direction, turn / kStages);
      const int stage = turn % kStages;
      const uint4* state;
      for_each_slice([&](int slice) {
        if (!is_resident) {
          resume(slice);
          product.load(a, direction * kSlices + slice);
          __syncthreads();  // The sums of the previous slice have been read.
        }
        cells.load_inputs(a, direction, turn / kStages);
        if (slice == place.rank) state = exchange.receive();
        product.multiply(state, sums);
        __syncthreads();
        cells.update(sums, step, stage);
        cells.send(exchange);
        if (stage == kStages - 1) cells.for_each([&](Cell& cell, int) { cell.store_output(a, step); });
      });
    }
    // A block of a cluster must stay until all that was sent to it has arrived.
    exchange.receive();
    for_each_slice([&](int slice) {
      if (!is_resident) resume(slice);
      cells.for_each([&](Cell& cell, int) { cell.store_last_states(a); });
    });
  }
}
