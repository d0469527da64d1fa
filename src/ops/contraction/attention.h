#pragma once

#include <optional>

#include "core/scalar/program.h"
#include "ir/op.h"

namespace kiln::ops {

// Attention is fused multi-head attention: softmax(scores(scale * Q K^T)) V for each head.
//   q       [batch, queries, heads, size]
//   k       [batch, keys, groups, size]
//   v       [batch, keys, groups, value size]
//   result  [batch, queries, heads, value size]
// After v come the extra operands of `scores`, then the margins, and then the flags, where the op has each.
// With fewer groups than heads, consecutive heads share one group of keys and values (grouped-query
// attention). Both head sizes must be constants.
//
// A query sees one span of the keys, which the diagonals and the margins limit. The other keys are hidden:
// their scores are -inf, whatever the program gives, so a kernel need not read them.
struct Attention {
  static constexpr std::string_view name = "attention";
  static constexpr int kContractionOperands = 3;

  // Blank selects the queries whose results are set to zero. Any other query whose scores are all -inf gives
  // NaN.
  enum class Blank {
    none,
    undefined,  // A query is zeroed if its softmax is NaN.
    // A query is zeroed if the last operand, which broadcasts to [batch, heads, queries, 1], is true.
    flagged,
    empty,  // A query is zeroed if its scores are all -inf.
  };

  // The margins are an i32 operand that broadcasts to [batch, heads, queries, kMargins]. They hold the
  // lengths that only a run knows, such as those of padded sequences. Each is a number of keys, and is
  // clamped to [0, keys]. Margins of zero hide nothing, so the tuner's small random integers time the whole
  // work.
  enum Margin {
    kHiddenBefore,  // This many keys at the start are hidden.
    kHiddenAfter,   // This many keys at the end are hidden.
    kAdjusted,      // The program applies only to this many keys at the end. The others keep their scores.
    kMargins,
  };

  float scale = 1;  // The scale must be positive.
  // This program applies masks, biases and soft caps to the scores, and it takes and returns f32. Its operand
  // 0 is the score. Its operand i is the node's operand i + 2, which broadcasts to [batch, heads, queries,
  // keys].
  Program scores = Program::identity(DType::f32);
  Blank blank = Blank::none;
  Precision precision = Precision::fp32;  // Both GEMMs use this precision. The softmax is computed in f32.
  // Query i sees key j only if first_diagonal <= j - i <= last_diagonal. In causal attention the last
  // diagonal is the number of past keys, and a sliding window of w keys puts the first one w - 1 below that.
  std::optional<Dim> first_diagonal, last_diagonal;
  bool has_margins = false;

  // Returns the index after the last operand of `scores`, which is that of the margins if there are any.
  int end_of_score_operands(size_t operands) const {
    return static_cast<int>(operands) - (blank == Blank::flagged) - has_margins;
  }
  bool has_band() const { return first_diagonal || last_diagonal; }

  OutputTypes infer(InputTypes inputs, Constraints& needs) const;
  void evaluate(const Evaluation& evaluation) const;
  std::string attributes() const;
  Traits traits() const {
    return {.has_symbols = !is_static({first_diagonal.value_or(0), last_diagonal.value_or(0)}),
            .multiplied_operands = kContractionOperands,
            .precision = precision};
  }
};

// KeyMargins measures a mask, so that the attention layers which share it can skip what it hides. Its
// operands broadcast to one another as [batch, heads, queries, keys], and its result is their Attention's
// margins. A key's bias is what `scores` makes of a score of 0. The program's operand i is the node's operand
// i - 1.
struct KeyMargins {
  static constexpr std::string_view name = "key_margins";

  Program scores;
  // A key is hidden if its bias is -inf, or more than this below the query's largest. So a query whose keys
  // all have the same finite mask still sees them all.
  float gap = 0;
  // This says that the program leaves a score as it is where the bias is 0. The first visible keys with that
  // bias then do not count as adjusted.
  bool only_adds = false;

  OutputTypes infer(InputTypes inputs, Constraints& needs) const;
  void evaluate(const Evaluation& evaluation) const;
  std::string attributes() const;
};

// Returns [batch, heads, queries, keys].
template <class Sizes>
Sizes scores_shape(const Sizes& q, const Sizes& k) {
  return {q[0], q[2], q[1], k[1]};
}

inline bool is_head_size(const Dim& size) { return size.is_constant() && size.constant() >= 1; }

}  // namespace kiln::ops
