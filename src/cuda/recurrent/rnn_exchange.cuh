// This file passes the hidden state between the blocks of a team, for persistent_rnn.cuh. There are three
// exchanges, with one interface:
//   join     makes the block a member of its team, and returns its place there
//   start    begins the sequences of a tile
//   send     publishes one piece of the state for the next turn. All kPerPiece lanes that made it call this.
//   receive  waits for the whole state, and returns it in shared memory. It includes a block-wide barrier.
#pragma once

#include "cuda/recurrent/rnn_product.cuh"

constexpr int kSentPieces = kSlices * kUnits / kPerPiece * kRows;

// The member of rank r computes slices r, r + members and so on. With a rank of kSlices it has none.
struct Membership {
  int rank, members;
};

// The team is one block.
class BlockExchange {
 public:
  static constexpr int kBuffers = 1;

  explicit BlockExchange(uint4* state) : state_(state) {}
  Membership join(const Args&) { return {0, 1}; }
  void start(const Args&, Index) {}
  void send(int place, uint4 piece) {
    if (threadIdx.x % kPerPiece == 0) state_[place] = piece;
  }
  const uint4* receive() {
    __syncthreads();
    return state_;
  }

 private:
  uint4* state_;
};

#if __CUDA_ARCH__ >= 900
#include "cuda/codegen/hopper.cuh"

// The team is a cluster, whose blocks the hardware runs together. Each writes its pieces into the shared
// memory of all, where an mbarrier counts them. No block can be two turns ahead, so two buffers are enough.
class ClusterExchange {
 public:
  static constexpr int kBuffers = 2;

  explicit ClusterExchange(uint4* state) : state_(state) {}

  Membership join(const Args&) {
    __shared__ u64 barriers[kBuffers];
    arrived_ = {shared_address(barriers)};
    if (threadIdx.x < kBuffers) arrived_[threadIdx.x].init(1);
    asm volatile("fence.acq_rel.cluster;" ::: "memory");  // The buffers have just been cleared.
    publish_barriers_to_cluster();
    return {int(blockIdx.x % kSlices), kSlices};
  }

  void start(const Args&, Index) {}

  void send(int place, uint4 piece) {
    const u32 words[] = {piece.x, piece.y, piece.z, piece.w};
    const u32 to = shared_address(state_ + next_.slot * kStatePieces + place);
#pragma unroll
    for (int first = 0; first < kSlices; first += kPerPiece) {
      const int rank = first + threadIdx.x % kPerPiece;
      if (rank < kSlices) send_to_block(rank, to, words, arrived_[next_.slot]);
    }
  }

  const uint4* receive() {
    if (threadIdx.x == 0) arrived_[next_.slot].expect(kSentPieces * 16);
    __syncthreads();
    arrived_[next_.slot].wait_for_cluster(next_.parity);
    const uint4* state = state_ + next_.slot * kStatePieces;
    next_.advance();
    return state;
  }

 private:
  uint4* state_;
  Barrier arrived_;
  Ring<kBuffers> next_;
};
#endif

// The team is any blocks of the grid, and they meet in global memory, which rnn_reset.cuh has filled with
// ones. Every turn has a mailbox of its own, and no word that is sent is all ones, so a word announces itself
// and needs no fence: the receiver polls until none is missing.
//
// Nothing makes the blocks of a grid run together, and waiting for one that cannot start would never end. So
// a team has a roll call. If some blocks are still absent after kPatience cycles, the roll is closed, those
// that have come share all the slices, and latecomers leave at once.
template <class Arguments>
class GridExchange {
 public:
  static constexpr int kBuffers = 1;

  explicit GridExchange(uint4* state) : state_(state) {}

  Membership join(const Arguments& a) {
    __shared__ Membership place;
    if (threadIdx.x == 0) place = answer_roll_call(a.rolls.data + blockIdx.x / kSlices);
    __syncthreads();
    return place;
  }

  void start(const Arguments& a, Index job) {
    mailbox_ = (uint4*)a.mailboxes.data + u64(job) * (a.steps * kStages + 1) * kStatePieces;
  }

  void send(int place, uint4 piece) {
    // All ones are a NaN in every type, and so is the number below.
    const auto sent = [](u32 word) { return min(word, kMissing - 1); };
    if (threadIdx.x % kPerPiece != 0) return;
    asm volatile("st.volatile.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(mailbox_ + place),
                 "r"(sent(piece.x)), "r"(sent(piece.y)), "r"(sent(piece.z)), "r"(sent(piece.w)));
  }

  const uint4* receive() {
    constexpr int kInFlight = lesser(4, (kStatePieces + kThreads - 1) / kThreads);
#pragma unroll 1
    for (int first = threadIdx.x; first < kStatePieces; first += kInFlight * kThreads) {
      uint4 pieces[kInFlight] = {};
      for (bool is_complete = false; !is_complete;) {
#pragma unroll
        for (int i = 0; i < kInFlight; ++i) {
          if (is_sent(first + i * kThreads)) pieces[i] = poll(mailbox_ + first + i * kThreads);
        }
        is_complete = true;
#pragma unroll
        for (const uint4& piece : pieces)
          is_complete &= max(max(piece.x, piece.y), max(piece.z, piece.w)) != kMissing;
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (is_sent(first + i * kThreads)) state_[first + i * kThreads] = pieces[i];
      }
    }
    mailbox_ += kStatePieces;
    __syncthreads();
    return state_;
  }

 private:
  static constexpr u32 kMissing = ~0u;
  static constexpr long long kPatience = 200000;

  // The padding of K, beyond the last slice, is never sent.
  static bool is_sent(int place) { return place / (4 * kRows) * 4 + place % 4 < kSentPieces / kRows; }

  static uint4 poll(const uint4* address) {
    uint4 piece;
    asm volatile("ld.volatile.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(piece.x), "=r"(piece.y), "=r"(piece.z), "=r"(piece.w)
                 : "l"(address));
    return piece;
  }

  // The complement of the word counts the blocks that have come in its low half. Once the roll is closed, its
  // high half holds the number of members.
  static Membership answer_roll_call(u32* word) {
    const u32 rank = ~atomicSub(word, 1);
    if (rank >> 16) return {kSlices, kSlices};
    for (const long long start = clock64();;) {
      const u32 roll = ~*(volatile u32*)word;
      if (roll >> 16 || roll == kSlices) return {int(rank), int(roll >> 16 ? roll >> 16 : roll)};
      if (clock64() - start > kPatience) atomicCAS(word, ~roll, ~(roll | roll << 16));
    }
  }

  uint4 *state_, *mailbox_;
};
