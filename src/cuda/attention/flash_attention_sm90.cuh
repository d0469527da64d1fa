// This kernel is flash attention on Hopper's wgmma. attention_block.cuh describes the algorithm. The kernel
// is persistent and warp-specialized: a block loops over work items, and each consumer warpgroup takes 64 of
// an item's queries. One producer warp fills kQuerySlots slots of queries and rings of kStages tiles of keys
// and of values by TMA, and runs ahead into later items.
//
// With kOverlaps it follows FlashAttention-3 (Shah et al., 2024). A warpgroup issues the scores of one tile
// together with the results of the one before. The warpgroups take turns to do so, so that one's softmax runs
// beside another's products. Without it, a warpgroup needs fewer registers, and more of them hide each
// other's latencies.
//
// Q, K and V lie in shared memory as "panels" of 64 elements of the head dimension, which TMA fills with
// zeros beyond the tensors. A panel's rows are 128 bytes, with the 128-byte swizzle that `swizzled` in
// hopper.cuh describes. The tactic generates `multiply_keys` and `multiply_values`, which issue one wgmma
// each.
#pragma once

#include "cuda/attention/online_softmax.cuh"
#include "cuda/codegen/hopper.cuh"

constexpr int kGroups = kBlockQueries / 64, kConsumerWarps = 4 * kGroups, kPanelBytes = 128;
constexpr int kPanels = (kSize + 63) / 64, kValuePanels = (kColumns + 63) / 64;
constexpr int kQueryBytes = kPanels * kBlockQueries * kPanelBytes, kKeyBytes = kPanels * kKeys * kPanelBytes;
constexpr int kValueBytes = kValuePanels * kKeys * kPanelBytes;

// A Queue is a ring of slots that the producer fills and the consumers release, in order.
template <int kSlots, int kBytes>
struct Queue : Ring<kSlots> {
  u32 first;
  Barrier barriers;

  u32 address() const { return first + this->slot * kBytes; }
  u32 end() const { return first + kSlots * kBytes; }
  Barrier full() const { return barriers[2 * this->slot]; }
  Barrier empty() const { return barriers[2 * this->slot + 1]; }

  void init() const {
    for (int i = 0; i < 2 * kSlots; ++i) barriers[i].init(i % 2 == 0 ? 1 : kConsumerWarps);
  }
  void await_room() const { empty().wait(this->parity ^ 1); }
  // The whole producer warp calls this once there is room. A slot holds kCount panels.
  template <int kCount>
  void fill(const TensorMap& map, int column, int head, int row, int batch) {
    if (is_elected()) {
      full().expect(kBytes);
#pragma unroll
      for (int panel = 0; panel < kCount; ++panel)
        load_box(address() + panel * (kBytes / kCount), map, column + 64 * panel, head, row, batch, full());
    }
    this->advance();
  }
  void await_data() const { full().wait(this->parity); }
  void give_back() {
    if (threadIdx.x % 32 == 0) empty().arrive();
    __syncwarp();
    this->advance();
  }
};

struct Block {
  static constexpr int kStagingAt = kQuerySlots * kQueryBytes + kStages * (kKeyBytes + kValueBytes);
  static constexpr int kRangesAt = kStagingAt + (kWritesRows ? kBlockQueries * kPitch : 0);
  static constexpr int kBarriersAt = kRangesAt + kQuerySlots * sizeof(KeyRange);
  char* shared;
  Queue<kQuerySlots, kQueryBytes> queries{{}, shared_address(shared), {shared_address(shared) + kBarriersAt}};
  Queue<kStages, kKeyBytes> keys{{}, queries.end(), queries.barriers[2 * kQuerySlots]};
  Queue<kStages, kValueBytes> values{{}, keys.end(), keys.barriers[2 * kStages]};

  // A range that depends on the margins comes with the queries, so that the consumers need not wait for
  // memory.
  KeyRange& key_range() const { return ((KeyRange*)(shared + kRangesAt))[queries.slot]; }
};

// Returns the block's item in that round. Sorted items are dealt back and forth, which evens out the totals.
inline u32 item_of(u32 round) {
  return round * gridDim.x + (kLongestFirst && round % 2 == 1 ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
}

inline void produce(const Args& a, Block& block) {
  if (is_elected()) prefetch_map(a.q_map), prefetch_map(a.k_map), prefetch_map(a.v_map);
  await_previous_kernel();
  for (u32 round = 0; item_of(round) < a.items; ++round) {
    const Head head(a, item_of(round));
    const KeyRange keys = head.key_range(a);
    block.queries.await_room();
    if (kHasMargins && is_elected()) block.key_range() = keys;
    block.queries.fill<kPanels>(a.q_map, 0, head.head, head.first_query, head.batch);
#pragma unroll 1
    for (int key = keys.first; key < keys.end; key += kKeys) {
      block.keys.await_room();
      block.keys.fill<kPanels>(a.k_map, 0, head.group, key, head.batch);
      block.values.await_room();
      block.values.fill<kValuePanels>(a.v_map, head.first_column, head.group, key, head.batch);
    }
  }
}

template <int kEighths>
inline void pin(float (&acc)[kEighths][4]) {
#pragma unroll
  for (int i = 0; i < 4 * kEighths; ++i) pin(acc[i / 4][i % 4]);
}

// Returns the wgmma descriptor of an MN-major matrix, whose panels are kPanelStep bytes apart.
template <int kPanelStep>
inline u64 transposed_wgmma_operand(u32 address) {
  return wgmma_operand<kPanelBytes>(address) + (u64(kPanelStep / 16 - 1) << 16);
}

// The warpgroups pass the turn around by named barriers, of which each has one.
constexpr bool kTakesTurns = kOverlaps && kGroups > 1;

inline void await_turn(int group) {
  if (kTakesTurns) asm volatile("bar.sync %0, 256;" ::"r"(1 + group) : "memory");
}
inline void pass_turn(int group) {
  if (kTakesTurns) asm volatile("bar.arrive %0, 256;" ::"r"(1 + (group + 1) % kGroups) : "memory");
}

// A Warpgroup computes its rows of one item. A warp without queries must still take part in the wgmma
// instructions.
struct Warpgroup : Rows {
  Block& block;
  const int group;
  u32 weights[kKeys / 16][4];  // These are the last tile's, which have not been multiplied by V.

  Warpgroup(const Args& a, const Head& head, Block& block, int group)
      : Rows(a, head), block(block), group(group) {}

  template <int kEighths>
  void start_scores(float (&scores)[kEighths][4]) {
    const u64 queries = wgmma_operand<kPanelBytes>(block.queries.address() + group * 64 * kPanelBytes);
    const u64 keys = wgmma_operand<kPanelBytes>(block.keys.address());
    wgmma_begin();
#pragma unroll
    for (int step = 0; step < kHeadSteps; ++step) {
      multiply_keys(scores, advanced(queries, step / 4 * kBlockQueries * kPanelBytes + step % 4 * 32),
                    advanced(keys, step / 4 * kKeys * kPanelBytes + step % 4 * 32), step > 0);
    }
    wgmma_commit();
  }

  template <int kCount>
  void start_results() {
    const u64 values = transposed_wgmma_operand<kKeys * kPanelBytes>(block.values.address());
    block.values.await_data();
    pin(results[0]);
    wgmma_begin();
#pragma unroll
    for (int j = 0; j < kCount / 16; ++j)
      multiply_values(results[0], weights[j], advanced(values, 16 * j * kPanelBytes));
    wgmma_commit();
  }

  void finish_results() {
    wgmma_wait<0>();
    pin(results[0]);
    block.values.give_back();
  }

  // Computes the weights of a tile of kCount keys, and adds the previous tile's values to the results.
  template <int kCount, Cut kCut, bool kIsFirst>
  void advance(int key, bool is_last) {
    constexpr bool kIsOverlapped = kOverlaps && !kIsFirst;
    if (!kOverlaps && !kIsFirst) start_results<kKeys>(), finish_results();
    float scores[1][kCount / 8][4];
    block.keys.await_data();
    if (kIsOverlapped) await_turn(group);
    start_scores(scores[0]);
    if (kIsOverlapped) start_results<kKeys>(), pass_turn(group);
    if (kIsFirst) find_common_keys();
    wgmma_wait<kIsOverlapped>();
    pin(scores[0]);
    block.keys.give_back();
    if (is_last) block.queries.give_back();
    if (has_queries()) weigh<kCut>(scores, key);
    if (kIsOverlapped) finish_results(), pin(scores[0]);
#pragma unroll
    for (int j = 0; j < kCount / 16; ++j) {
      pack_matrices(scores[0] + 2 * j, weights[j]);
#pragma unroll
      for (u32& word : weights[j]) asm volatile("" : "+r"(word)::"memory");
    }
    if (!kIsFirst) rescale();
  }

  void attend(KeyRange keys) {
    constexpr Cut kLastCut = kFixedTiles ? Cut::last_keys : Cut::unknown;
    const int last = kHasOneTile ? keys.first : keys.first + (keys.end - keys.first - 1) / kKeys * kKeys;
    if (kHasOneTile) {
      advance<kLastKeys, kLastCut, true>(last, true);
    } else {
      advance<kKeys, kInnerCut, true>(keys.first, keys.first == last);
#pragma unroll 1
      for (int key = keys.first + kKeys; key < last + !kFixedTiles; key += kKeys)
        advance<kKeys, kInnerCut, false>(key, !kFixedTiles && key == last);
      if (kFixedTiles) advance<kLastKeys, kLastCut, false>(last, true);
    }
    start_results<kLastKeys>();
    finish_results();
  }
};

inline void consume(const Args& a, Block& block, int group) {
  if (group == kGroups - 1) pass_turn(group);
  await_previous_kernel();
  for (u32 round = 0; item_of(round) < a.items; ++round) {
    const Head head(a, item_of(round));
    Warpgroup rows(a, head, block, group);
    block.queries.await_data();
    // The shuffles tell the compiler that the loop is uniform.
    const KeyRange& given = block.key_range();
    rows.attend(kHasMargins ? KeyRange{__shfl_sync(~0u, given.first, 0), __shfl_sync(~0u, given.end, 0)}
                            : head.key_range(a));
    if (rows.has_queries()) rows.write(block.shared + Block::kStagingAt);
    __syncwarp();
  }
}

KILN_KERNEL(flash_attention_sm90) {
  extern __shared__ __align__(1024) char shared[];
  Block block{shared};
  const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
  release_next_kernel();
  if (threadIdx.x == 0) {
    block.queries.init();
    block.keys.init();
    block.values.init();
    publish_shared();
  }
  __syncthreads();
  // Where the producer is a whole warpgroup, it gives most of its registers to the consumers.
  if (warp < kConsumerWarps) {
    if constexpr (kConsumerRegisters > 0)
      asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kConsumerRegisters));
    consume(a, block, warp / 4);
  } else {
    if constexpr (kConsumerRegisters > 0)
      asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kProducerRegisters));
    if (warp == kConsumerWarps) produce(a, block);
  }
}
