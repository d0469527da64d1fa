// This file has the online softmax and the output stage of the tensor-core attention kernels. A warp takes
// kStack * 16 queries, and keeps their scores and results in registers, in the accumulator layout that
// mma.cuh describes. A tile has kKeys keys.
//
// With kFixedTiles, every query sees all of a static number of keys. Then only kLastKeys of the last tile are
// computed. Otherwise each warp tests each tile, and masks only those in which one of its spans starts or
// ends.
#pragma once

#include "cuda/attention/attention_block.cuh"
#include "cuda/codegen/mma.cuh"

constexpr int kHeadSteps = (kSize + 15) / 16, kValueSteps = (kColumns + 15) / 16;
constexpr float kLog2E = 1.4426950409f;

// Converts the accumulators of two 16 x 8 tiles to the 16-bit A fragment of one 16 x 16 tile.
inline void pack_matrices(const float (*acc)[4], u32 (&words)[4]) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const float* pair = acc[i / 2] + i % 2 * 2;
    words[i] = kIsSame<Element, half> ? pack_halves(pair[0], pair[1]) : pack_bfloats(pair[0], pair[1]);
  }
}

inline float power_of_two(float exponent) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}

// This tells what the compiler knows about hidden keys in a tile.
enum class Cut { none, last_keys, unknown };
constexpr Cut kInnerCut = kFixedTiles ? Cut::none : Cut::unknown;

struct Rows {
  const Args& a;
  const Head& head;
  const int first_row = threadIdx.x / 32 * 16 * kStack, lane = threadIdx.x % 32;
  float largest[kStack][2], weight_sums[kStack][2] = {}, results[kStack][2 * kValueSteps][4] = {};
  float fades[kStack][2];  // The results are yet to be multiplied by these.
  // All the warp's queries see the keys of `common`, and none sees a key from `end_of_all` on.
  KeySpan common;
  Index end_of_all;

  Rows(const Args& a, const Head& head) : a(a), head(head) {
#pragma unroll
    for (int m = 0; m < kStack; ++m)
      largest[m][0] = largest[m][1] = -infinity(), fades[m][0] = fades[m][1] = 1;
  }

  bool has_queries() const {
    return a.queries % kBlockQueries == 0 || head.first_query + first_row < a.queries;
  }
  Index query_of(int m, int lower) const {
    return head.first_query + first_row + 16 * m + 8 * lower + lane / 4;
  }
  // Returns this lane's ldmatrix or stmatrix address for a tile of 16 rows by 16 elements.
  u32 matrices_at(u32 tile, int row, int step, int pitch = kPitch) const {
    return tile + (row + lane % 16) * pitch + 32 * step + lane / 16 * 16;
  }

  void find_common_keys() {
    const Index first_query = head.first_query + first_row;
    if (kMarginsVaryByQuery) {
      const KeySpan own = head.keys_of(a, first_query + lane % (16 * kStack));
      common = {largest_across<16 * kStack>(own.first), -largest_across<16 * kStack>(-own.end),
                -largest_across<16 * kStack>(own.adjusted < own.end ? -own.adjusted : -a.keys)};
      end_of_all = largest_across<16 * kStack>(own.end);
    } else {
      const KeySpan last = head.keys_of(a, first_query + 16 * kStack - 1);
      common = {last.first, head.keys_of(a, first_query).end,
                last.adjusted < last.end ? last.adjusted : a.keys};
      end_of_all = last.end;
    }
  }

  // Runs one step of the online softmax: turns the rows of Q K^T into weights in place, and sets their fades.
  // The scores come in kEighths accumulator fragments of 8 keys each.
  template <Cut kCut, int kEighths>
  void weigh(float (&scores)[kStack][kEighths][4], Index first_key) {
    const Index end_key = first_key + 8 * kEighths, key = first_key + lane % 4 * 2;
    const bool is_cut = kCut == Cut::unknown
                            ? (kCutsFirstKeys && first_key < common.first) || end_key > common.end
                            : kCut == Cut::last_keys;
    if (kHasProgram && (!kHasMargins || lesser(end_key, end_of_all) > common.adjusted)) {
      if (is_cut) {
        apply_program<kCut>(scores, key);
        hide<kCut>(scores, key);
      } else {
        apply_program<Cut::none>(scores, key);
      }
      exponentiate<true>(scores);
    } else {
      if (is_cut) hide<kCut>(scores, key);
      exponentiate<false>(scores);
    }
  }

  // Brings the results to the rows' new reference scores, which few tiles change.
  void rescale() {
    bool has_faded = false;
#pragma unroll
    for (int row = 0; row < 2 * kStack; ++row) has_faded |= fades[row / 2][row % 2] != 1;
    if (!__any_sync(~0u, has_faded)) return;
#pragma unroll
    for (int m = 0; m < kStack; ++m) {
#pragma unroll
      for (int i = 0; i < 8 * kValueSteps; ++i) results[m][i / 4][i % 4] *= fades[m][i % 4 / 2];
    }
  }

  void write(char* staging) {
    divide();
    if (kWritesRows) write_rows(staging);
    if (!kWritesRows) write_pairs();
  }

 private:
  static constexpr bool kCutsFirstKeys = kHasFirstDiagonal || kHasMargins;

  // Returns true if the keys of that fragment need no test.
  static constexpr bool is_whole(Cut cut, int eighth) {
    return cut == Cut::none || (cut == Cut::last_keys && 8 * eighth + 8 <= kSureKeys);
  }

  // In these two, `key` is the lane's first.
  template <Cut kCut, int kEighths>
  void apply_program(float (&scores)[kStack][kEighths][4], Index key) const {
#pragma unroll
    for (int row = 0; row < 2 * kStack; ++row) {
      const int m = row / 2, lower = row % 2;
      const Index query = Head::existing(a, query_of(m, lower)),
                  unadjusted = head.keys_of(a, query).adjusted - key;
#pragma unroll
      for (int j = 0; j < kEighths; ++j) {
        float* own = scores[m][j] + 2 * lower;
        float pair[2] = {own[0], own[1]};
        if (is_whole(kCut, j)) adjust(a, head.batch, head.head, query, key + 8 * j, 2, pair);
#pragma unroll
        for (int i = 0; !is_whole(kCut, j) && i < 2; ++i) {
          // A key beyond the last reads that key's operands, so that no load needs a predicate.
          float one[1] = {pair[i]};
          adjust(a, head.batch, head.head, query, lesser<Index>(key + 8 * j + i, a.keys - 1), 1, one);
          pair[i] = one[0];
        }
#pragma unroll
        for (int i = 0; i < 2; ++i)
          own[i] = kHasMargins && 8 * j + i < unadjusted ? own[i] * scale() : pair[i];
      }
    }
  }

  template <Cut kCut, int kEighths>
  void hide(float (&scores)[kStack][kEighths][4], Index key) const {
#pragma unroll
    for (int row = 0; row < 2 * kStack; ++row) {
      const int m = row / 2, lower = row % 2;
      const KeySpan span = head.keys_of(a, query_of(m, lower));
      const Index first = span.first - key, end = span.end - key;
#pragma unroll
      for (int i = 0; i < 2 * kEighths; ++i) {
        const int column = i / 2 * 8 + i % 2;
        if (!is_whole(kCut, i / 2) && ((kCutsFirstKeys && column < first) || column >= end))
          scores[m][i / 2][2 * lower + i % 2] = -infinity();
      }
    }
  }

  // Scores that no program has adjusted take the scale and log2(e) as one factor. Adjusted ones take log2(e)
  // only after the reference is subtracted, since a mask may hold the largest float, which would overflow.
  // For the same reason, `largest` includes log2(e) only if the op has no program.
  //
  // `largest` follows the maximum only when a weight would pass 2^kLag, which 16 bits hold just as well. That
  // spares most of the rescaling, as in FlashAttention-4.
  template <bool kIsAdjusted, int kEighths>
  void exponentiate(float (&scores)[kStack][kEighths][4]) {
    constexpr float kLag = 8, kToPower = kHasProgram ? kLog2E : 1, kLowest = -3.4028235e38f;
    const float factor = scale() * kLog2E, to_largest = kIsAdjusted ? 1 : kHasProgram ? scale() : factor;
#pragma unroll
    for (int row = 0; row < 2 * kStack; ++row) {
      const int m = row / 2, lower = row % 2;
      float top = -infinity();
#pragma unroll
      for (int j = 0; j < kEighths; ++j)
        top = fmaxf(top, fmaxf(scores[m][j][2 * lower], scores[m][j][2 * lower + 1]));
      top = largest_across<4>(top) * to_largest;
      const float before = largest[m][lower];
      if (top > before + kLag / kToPower) largest[m][lower] = top;
      const float reference = reference_score(largest[m][lower]);
      const float power = kHasProgram ? fmaxf(reference * kLog2E, kLowest) : reference;
      fades[m][lower] = power_of_two((before - reference) * kToPower);
      float sum = 0;
#pragma unroll
      for (int i = 0; i < 2 * kEighths; ++i) {
        float& score = scores[m][i / 2][2 * lower + i % 2];
        sum += score = power_of_two(kIsAdjusted ? (score - reference) * kLog2E : fmaf(score, factor, -power));
      }
      weight_sums[m][lower] = weight_sums[m][lower] * fades[m][lower] + sum;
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
    for (int i = 0; i < 2 * kStack * kColumns / 8; ++i) {
      const int j = i % (kColumns / 8), m = i / (kColumns / 8) / 2, lower = i / (kColumns / 8) % 2;
      const float pair[2] = {results[m][j][2 * lower], results[m][j][2 * lower + 1]};
      const Index query = query_of(m, lower);
      if (query < a.queries)
        store(a.y, head.y_at(a, query) + (8 * j + lane % 4 * 2) * a.y_stride(3), a.y_stride(3), 2, pair);
    }
  }

  // Stages the results in the warp's own rows of a shared-memory tile, so that the global stores cover whole
  // rows.
  void write_rows(char* shared) const {
#pragma unroll
    for (int i = 0; i < kStack * kValueSteps; ++i) {
      const int m = i / kValueSteps, step = i % kValueSteps;
      u32 words[4];
      pack_matrices(results[m] + 2 * step, words);
      store_matrices(matrices_at(shared_address(shared), first_row + 16 * m, step), words);
    }
    __syncwarp();
    constexpr int kPieces = kColumns / 8;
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
