// The attention kernels share these definitions. All follow FlashAttention-2 (Dao, 2023): a work item is
// kBlockQueries queries of one head, and its block loops over the keys and values in tiles. The softmax is
// computed online (Milakov and Gimelshein, 2018). Each query keeps its running maximum score, and relative to
// that the sum of its softmax weights and of its weighted values, so the score matrix is never stored.
// A block visits only the tiles in which some query of its item sees a key.
#pragma once

#include "cuda/attention/key_spans.cuh"
#include "cuda/attention/row_statistics.cuh"

// A head of V that is too wide for a block's registers is divided into slices of kColumns. Each is a work
// item of its own, which computes the scores again.
constexpr int kSlices = (kValueSize + kColumns - 1) / kColumns;

// A block visits the keys [first, end), of which there is at least one.
struct KeyRange {
  Index first, end;
};

// A Head locates a work item. `group` is the head of K and V, which several query heads may share.
//
// Where later queries may see more keys, the items are sorted by their queries, so that the last ones to run
// are the shortest. That is done in sections of a few heads, whose keys and values fit in L2. The sections
// alternate in direction, so that neighbouring items always have similar lengths.
struct Head {
  Index batch, head, group, first_query, first_column;

  Head(const Args& a, u32 item) {
    const u32 blocks = u32(a.queries + kBlockQueries - 1) / kBlockQueries;
    first_column = item % kSlices * kColumns;
    item /= kSlices;
    u32 block = item % blocks, of_batches = item / blocks;
    if (kLongestFirst) {
      const u32 section = of_batches / u32(a.section_heads), before = section * u32(a.section_heads);
      const u32 heads = lesser<u32>(a.section_heads, a.all_heads - before), place = item - before * blocks;
      block = (a.sections - section) % 2 == 1 ? blocks - 1 - place / heads : place / heads;
      of_batches = before + place % heads;
    }
    first_query = Index(block) * kBlockQueries;
    head = of_batches % u32(a.heads);
    batch = of_batches / u32(a.heads);
    group = head / a.repeats;
  }

  Index q_at(const Args& a, Index row) const {
    return batch * a.q_stride(0) + row * a.q_stride(1) + head * a.q_stride(2);
  }
  Index k_at(const Args& a, Index row) const {
    return batch * a.k_stride(0) + row * a.k_stride(1) + group * a.k_stride(2);
  }
  Index v_at(const Args& a, Index row) const {
    return batch * a.v_stride(0) + row * a.v_stride(1) + group * a.v_stride(2) + first_column * a.v_stride(3);
  }
  Index y_at(const Args& a, Index row) const {
    return batch * a.y_stride(0) + row * a.y_stride(1) + head * a.y_stride(2) + first_column * a.y_stride(3);
  }

  // A row beyond the last query reads that query's operands, and is not stored.
  static Index existing(const Args& a, Index query) { return lesser<Index>(query, a.queries - 1); }

  KeySpan keys_of(const Args& a, Index query) const {
    return visible_keys(a, batch, head, existing(a, query));
  }
  bool is_blank(const Args& a, Index query, float weight_sum) const {
    return ::is_blank(a, batch, head, existing(a, query), weight_sum);
  }

  // Every lane of the warp must call this. The range starts at a multiple of 16, which keeps the loads of the
  // program's operands aligned.
  KeyRange key_range(const Args& a) const {
    Index first = a.keys, end = 0;
    if (kMarginsVaryByQuery) {
#pragma unroll
      for (int row = 0; row < kBlockQueries; row += 32) {
        const KeySpan span = keys_of(a, first_query + lesser<int>(row + threadIdx.x % 32, kBlockQueries - 1));
        if (span.first < span.end) first = lesser(first, span.first), end = greater(end, span.end);
      }
      first = -largest_across<32>(-first), end = largest_across<32>(end);
    } else {
      first = keys_of(a, first_query).first, end = keys_of(a, first_query + kBlockQueries - 1).end;
    }
    first = lesser<Index>(first, a.keys - 1) / 16 * 16;
    return {first, greater(end, first + 1)};
  }
};
