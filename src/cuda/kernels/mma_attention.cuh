// Attention on tensor cores, for operands of 16 bits with aligned rows. A warp takes kStack stacks of 16
// queries. Tiles of kKeys keys and values pass through a ring of kStages in shared memory; only kLastKeys of
// the last tile are computed, of which kSureKeys always exist. Scores and weights stay in registers, as
// mma.cuh describes them.
#pragma once

#include "cuda/kernels/attention_block.cuh"
#include "cuda/kernels/mma.cuh"

constexpr int kDepthSteps = (kSize + 15) / 16, kValueSteps = (kValueSize + 15) / 16;
// An odd number of 16-byte pieces, so that eight rows lie in different banks.
constexpr int kPitch = 32 * (kDepthSteps > kValueSteps ? kDepthSteps : kValueSteps) + 16;
constexpr float kLog2E = 1.4426950409f;

// As load_matrices, with each matrix transposed.
inline void load_transposed_matrices(u32 address, u32 (&words)[4]) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(address)
               : "memory");
}

inline u32 pack_pair(const float* pair) {
  if (kIsSame<Element, half>) return pack_halves(pair[0], pair[1]);
  return narrow<Element>(pair[0]).bits | u32(narrow<Element>(pair[1]).bits) << 16;
}

inline void start_copy(u32 to, const void* from, bool exists) {
  if constexpr (kHasAsyncCopies) {
    copy_piece(to, from, exists, 16);
  } else {
    *(uint4*)__cvta_shared_to_generic(to) = exists ? *(const uint4*)from : uint4();
  }
}

// Starts copying `rows` rows of kLength elements. The rest of the tile becomes zeros.
template <int kHeight, int kLength>
inline void start_rows(u32 tile, const Element* first, Index row_step, Index rows) {
  constexpr int kPieces = (kLength + 15) / 16 * 2;
#pragma unroll
  for (int done = 0; done < kHeight * kPieces; done += kThreads) {
    const u32 i = done + threadIdx.x;
    const int row = kThreads % kPieces ? i / kPieces : done / kPieces + threadIdx.x / kPieces;
    const int piece = (kThreads % kPieces ? i : threadIdx.x) % kPieces;
    const bool exists = row < rows && 8 * piece < kLength;
    if (done + kThreads <= kHeight * kPieces || row < kHeight)
      start_copy(tile + row * kPitch + 16 * piece, first + (exists ? row * row_step + 8 * piece : 0), exists);
  }
}

inline u32 stage_of(u32 shared, int tile) {
  return shared + (kBlockQueries + tile % kStages * 2 * kKeys) * kPitch;
}

template <int kCount>
inline void start_keys_and_values(const Args& a, const Head& head, u32 stage, Index key) {
  start_rows<kCount, kSize>(stage, a.k.data + head.k_at(a, key), a.k_stride(1), a.keys - key);
  start_rows<kCount, kValueSize>(stage + kKeys * kPitch, a.v.data + head.v_at(a, key), a.v_stride(1),
                                 a.keys - key);
}

// One group of copies for each tile, even beyond the last, so that counting groups counts tiles.
inline void start_tile(const Args& a, const Head& head, u32 shared, int tile, int last) {
  if (tile < last) start_keys_and_values<kKeys>(a, head, stage_of(shared, tile), Index(tile) * kKeys);
  if (tile == last) start_keys_and_values<kLastKeys>(a, head, stage_of(shared, tile), Index(tile) * kKeys);
  close_copy_group();
}

inline float power_of_two(float exponent) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}

struct Warp {
  const Args& a;
  const Head& head;
  const int first_row = threadIdx.x / 32 * 16 * kStack, lane = threadIdx.x % 32;
  u32 queries[kStack][kDepthSteps][4];
  float largest[kStack][2], weight_sums[kStack][2] = {}, results[kStack][2 * kValueSteps][4] = {};

  bool has_queries() const { return head.first_query + first_row < a.queries; }
  Index query_of(int m, int lower) const {
    return head.first_query + first_row + 16 * m + 8 * lower + lane / 4;
  }
  // This lane's address for the four matrices of 16 rows by 16 elements.
  u32 matrices_at(u32 tile, int row, int step) const {
    return tile + (row + lane % 16) * kPitch + 32 * step + lane / 16 * 16;
  }

  void start(u32 shared) {
#pragma unroll
    for (int m = 0; m < kStack; ++m) {
      largest[m][0] = largest[m][1] = -infinity();
#pragma unroll
      for (int step = 0; step < kDepthSteps; ++step)
        load_matrices(matrices_at(shared, first_row + 16 * m, step), queries[m][step]);
    }
  }

  // Turns a row of products into weights. Without a program, the scale joins the change of the exponent's
  // base. With one it must not, since masks reach the largest float.
  template <bool kIsLast, int kEighths>
  void weigh(float (&scores)[kEighths][4], int m, int lower, Index first_key) {
    const float before_max = kHasProgram ? 1 : scale() * kLog2E, after_max = kHasProgram ? kLog2E : 1;
    float top = -infinity();
#pragma unroll
    for (int j = 0; j < kEighths; ++j) {
      const Index key = first_key + 8 * j + lane % 4 * 2;
      const int count = kIsLast && 8 * j + 8 > kSureKeys ? int(lesser<Index>(a.keys - key, 2)) : 2;
      float pair[2] = {scores[j][2 * lower], scores[j][2 * lower + 1]};
      if (kHasProgram)
        adjust(a, head.batch, head.head, Head::existing(a, query_of(m, lower)), key, count, pair);
#pragma unroll
      for (int i = 0; i < 2; ++i)
        top = fmaxf(top, scores[j][2 * lower + i] = i < count ? pair[i] : -infinity());
    }
    const float before = largest[m][lower];
    largest[m][lower] = fmaxf(before, largest_across<4>(top) * before_max);
    const float reference = reference_score(largest[m][lower]),
                fade = power_of_two((before - reference) * after_max);
    float sum = 0;
#pragma unroll
    for (int i = 0; i < 2 * kEighths; ++i) {
      float& score = scores[i / 2][2 * lower + i % 2];
      sum += score = power_of_two(fmaf(score, before_max, -reference) * after_max);
    }
    weight_sums[m][lower] = weight_sums[m][lower] * fade + sum;
#pragma unroll
    for (int i = 0; i < 4 * kValueSteps; ++i) results[m][i / 2][2 * lower + i % 2] *= fade;
  }

  template <int kCount, bool kIsLast>
  void attend(u32 stage, Index first_key) {
    float scores[kStack][kCount / 8][4] = {};
#pragma unroll
    for (int i = 0; i < kCount / 16 * kDepthSteps; ++i) {
      const int j = i % (kCount / 16), step = i / (kCount / 16);
      u32 keys[4];
      load_matrices(matrices_at(stage, 16 * j, step), keys);
#pragma unroll
      for (int m = 0; m < kStack; ++m) {
        mma(Element(), scores[m][2 * j], queries[m][step], keys[0], keys[2]);
        mma(Element(), scores[m][2 * j + 1], queries[m][step], keys[1], keys[3]);
      }
    }
#pragma unroll
    for (int i = 0; i < 2 * kStack; ++i) weigh<kIsLast>(scores[i / 2], i / 2, i % 2, first_key);
#pragma unroll
    for (int j = 0; j < kCount / 16; ++j) {
      u32 weights[kStack][4];
#pragma unroll
      for (int i = 0; i < 4 * kStack; ++i) {
        const float* pair = scores[i / 4][2 * j + i % 4 / 2] + i % 2 * 2;
        weights[i / 4][i % 4] = pack_pair(pair);
      }
#pragma unroll
      for (int step = 0; step < kValueSteps; ++step) {
        u32 values[4];
        load_transposed_matrices(matrices_at(stage + kKeys * kPitch, 16 * j, step), values);
#pragma unroll
        for (int m = 0; m < kStack; ++m) {
          mma(Element(), results[m][2 * step], weights[m], values[0], values[1]);
          mma(Element(), results[m][2 * step + 1], weights[m], values[2], values[3]);
        }
      }
    }
  }

  void divide() {
#pragma unroll
    for (int row = 0; row < 2 * kStack; ++row) {
      const int m = row / 2, lower = row % 2;
      const float sum = sum_across<4>(weight_sums[m][lower]), factor = __fdividef(1, sum);
      const bool is_blank = head.is_blank(a, query_of(m, lower), sum);
#pragma unroll
      for (int i = 0; i < 4 * kValueSteps; ++i) {
        float& result = results[m][i / 2][2 * lower + i % 2];
        result = is_blank ? 0 : result * factor;
      }
    }
  }

  void write_pairs() const {
#pragma unroll
    for (int i = 0; i < 2 * kStack * kValueSize / 8; ++i) {
      const int j = i % (kValueSize / 8), m = i / (kValueSize / 8) / 2, lower = i / (kValueSize / 8) % 2;
      const float pair[2] = {results[m][j][2 * lower], results[m][j][2 * lower + 1]};
      const Index query = query_of(m, lower);
      if (query < a.queries)
        store(a.y, head.y_at(a, query) + (8 * j + lane % 4 * 2) * a.y_stride(3), a.y_stride(3), 2, pair);
    }
  }

  // Through the warp's own rows of the queries' tile, so that whole rows are stored together.
  void write_rows(char* shared) const {
#pragma unroll
    for (int i = 0; i < kStack * kValueSteps; ++i) {
      const int m = i / kValueSteps, step = i % kValueSteps;
      u32 words[4];
#pragma unroll
      for (int w = 0; w < 4; ++w) {
        const float* pair = results[m][2 * step + w / 2] + w % 2 * 2;
        words[w] = pack_pair(pair);
      }
      store_matrices(matrices_at(shared_address(shared), first_row + 16 * m, step), words);
    }
    __syncwarp();
    constexpr int kPieces = kValueSize / 8;
#pragma unroll
    for (int done = 0; done < 16 * kStack * kPieces; done += 32) {
      const int row = first_row + (done + lane) / kPieces, piece = (done + lane) % kPieces;
      if (row < first_row + 16 * kStack && head.first_query + row < a.queries) {
        *(uint4*)(a.y.data + head.y_at(a, head.first_query + row) + 8 * piece) =
            *(const uint4*)(shared + row * kPitch + 16 * piece);
      }
    }
  }
};

KILN_KERNEL(mma_attention) {
  extern __shared__ __align__(16) char memory[];
  const u32 shared = shared_address(memory);
  release_next_kernel();
  const Head head(a);
  const int last = int((a.keys - 1) / kKeys);
  Warp warp{a, head};
  await_previous_kernel();

  start_rows<kBlockQueries, kSize>(shared, a.q.data + head.q_at(a, head.first_query), a.q_stride(1),
                                   a.queries - head.first_query);
#pragma unroll
  for (int tile = 0; tile < kStages; ++tile) start_tile(a, head, shared, tile, last);
  await_copy_groups<kStages - 1>();
  __syncthreads();
  warp.start(shared);
  for (int tile = 0; tile < last; ++tile) {
    if (warp.has_queries()) warp.attend<kKeys, false>(stage_of(shared, tile), Index(tile) * kKeys);
    // One barrier tells both that the next tile is here and that this one's stage is free.
    await_copy_groups < kStages<2 ? 0 : kStages - 2>();
    __syncthreads();
    start_tile(a, head, shared, tile + kStages, last);
  }
  if (!warp.has_queries()) return;
  warp.attend<kLastKeys, true>(stage_of(shared, last), Index(last) * kKeys);
  warp.divide();
  if (kWritesRows) warp.write_rows(memory);
  if (!kWritesRows) warp.write_pairs();
}
