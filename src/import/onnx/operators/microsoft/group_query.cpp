// GroupQueryAttention keeps each sequence of a batch at its own length in the cache. The cache may be full,
// and grow by the new tokens, or have room for them, so one gather builds it from the old rows and the new
// ones. With Kiln's own attribute `kiln_padded_left`, every sequence ends where the cache does instead, and a
// shorter one starts later. The cache is then a concatenation, which a state appends to in place.
#include "frontend/checks.h"
#include "frontend/data_sizes.h"
#include "frontend/layers/block_quantization.h"
#include "frontend/layers/contractions.h"
#include "frontend/layers/elementwise.h"
#include "frontend/layers/indexing.h"
#include "frontend/layers/normalize.h"
#include "frontend/layers/rearrange.h"
#include "frontend/layers/reductions.h"
#include "import/onnx/operators.h"
#include "import/onnx/operators/heads.h"

namespace kiln::onnx {
namespace {

using namespace frontend;

// Converts between a head's floats and the form in which its cache holds them.
class CacheFormat {
 public:
  CacheFormat(NodeContext& call, std::string_view attribute, Expr scale, Expr past)
      : bits_(call.integer("kv_cache_bit_width", 0)) {
    if (call.choice(attribute, {"NONE", "PER_TENSOR", "PER_CHANNEL"}) == 0) return;
    if (!scale || !past || past.dtype() != (bits_ == 4 ? DType::u8 : DType::i8))
      fail(ErrorKind::unsupported,
           "A quantized cache needs a scale, and a past of int8, or of uint8 for 4 bits.");
    scale_ = reshape_inferring(scale, {1, element_count(scale.shape()) == 1 ? 1 : past.dim(1), 1, -1}, false);
  }

  Expr encode(Expr x) const {
    if (!scale_) return x;
    const Expr rounded = round(cast(x, DType::f32) / scale_);
    if (bits_ != 4) return cast(rounded, DType::i8);
    const Expr pairs = split_axis(clip(rounded, -8, 7) + 8, 3, {-1, 2});
    return cast(pick(pairs, 4, 0) + 16 * pick(pairs, 4, 1), DType::u8);
  }

  Expr decode(Expr x) const {
    if (!scale_) return x;
    return (bits_ == 4 ? cast(unpack_bits(x, 4, 2 * x.dim(3)), DType::f32) - 8 : cast(x, DType::f32)) *
           scale_;
  }

 private:
  int64_t bits_;
  Expr scale_;  // It is absent for a cache of floats.
};

class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(NodeContext& call)
      : call_(call),
        window_(call.integer("local_window_size", -1)),
        evicts_(call.flag("sliding_window_cache")),
        is_padded_left_(call.flag("kiln_padded_left") && call.optional(3) && !evicts_),
        capacity_(call.optional(3) ? call[3].dim(2) : 0) {
    if (evicts_ && (window_ < 1 || call.optional(10) || call.wants(3))) {
      fail(ErrorKind::unsupported,
           "'sliding_window_cache' needs a 'local_window_size', and allows neither an attention bias nor the "
           "output 'output_qk'.");
    }
    if (evicts_)
      call.builder().constraints().require_at_least(capacity_, window_, "the capacity of a windowed cache");
    read_heads();
    read_lengths();
    normalize_and_rotate();
  }

  OnnxValues outputs() const {
    const CacheFormat key_format(call_, "k_quant_type", call_.optional(12), call_.optional(3)),
        value_format(call_, "v_quant_type", call_.optional(13), call_.optional(4));
    const Expr keys = key_format.encode(key_), values = value_format.encode(value_);
    const Expr first_kept = first_resident(totals_);
    const Dim length = evicts_ ? capacity_ : max(capacity_, key_count_);
    const Expr present_keys = cache_rows(3, keys, first_kept, length),
               present_values = cache_rows(4, values, first_kept, length);
    // The queries may need rows that this step evicts.
    const auto attended = [&](size_t input, Expr added, Expr present) {
      return evicts_ ? cache_rows(input, added, first_resident(cached_), key_count_)
                     : slice(present, 2, 0, key_count_);
    };
    const auto [result, scores] = attend(key_format.decode(attended(3, keys, present_keys)),
                                         value_format.decode(attended(4, values, present_values)));
    return {cast(result, call_[0].dtype()), present_keys, present_values, scores};
  }

 private:
  Expr number(const Dim& size) const { return size_value(call_.builder(), size); }

  // Without keys, the first input holds the queries, the keys and the values side by side.
  void read_heads() {
    const int64_t heads = call_.integer("num_heads"), groups = call_.integer("kv_num_heads");
    if (groups < 1 || heads < 1 || heads % groups != 0)
      fail(ErrorKind::invalid_model, "Its {} heads cannot share {} heads of keys and values.", heads, groups);
    const std::vector<Expr> parts =
        call_.optional(1)
            ? std::vector{heads_of(call_[0], heads), heads_of(call_[1], groups), heads_of(call_[2], groups)}
            : split(heads_of(call_[0], Dim(heads) + 2 * Dim(groups)), 1, {heads, groups, groups});
    query_ = parts[0];
    key_ = parts[1];
    value_ = parts[2];
  }

  void read_lengths() {
    Dim most = capacity_ + key_.dim(2);
    if (call_.optional(10) && !is_padded_left_) most = min(most, call_[10].dim(3));
    // Exporters compute the total from a mask's shape, and then no run has to wait for it.
    const auto total = call_[6].known_values();
    key_count_ = evicts_ || is_padded_left_    ? most
                 : total && total->size() == 1 ? total->front()
                                               : read_count(call_[6], most, "total_sequence_length");
    const auto per_sequence = [&](Expr x) { return reshape(cast(x, DType::i64), {query_.dim(0), 1, 1, 1}); };
    totals_ =
        per_sequence(check_range(call_[5], is_padded_left_ && call_.optional(10) ? key_count_ - 1 : 0,
                                 evicts_ ? Dim(INT32_MAX - 1) : key_count_ - 1, "A length in 'seqlens_k'")) +
        1;
    const Expr queries =
        call_.optional(16)
            ? per_sequence(check_range(call_[16], 0, query_.dim(2), "A length in 'query_seqlens'"))
            : number(query_.dim(2));
    first_query_ = totals_ - minimum(queries, totals_);
    cached_ = maximum(first_query_, totals_ - number(key_.dim(2)));
    if (!evicts_) cached_ = check_range(cached_, 0, capacity_, "The number of cached tokens");
  }

  // Returns [batch, 1, queries].
  Expr rotary_positions() const {
    const Expr steps = along_axis(iota(call_.builder(), query_.dim(2)), 2, 3);
    if (!call_.optional(9)) {
      // Padding may reach beyond the tables, which only a real token must not.
      const Expr places = squeeze(first_query_, {3}) + steps;
      return where(less(places, squeeze(totals_, {3})), places, minimum(places, number(call_[7].dim(0) - 1)));
    }
    const Expr given = unsqueeze(call_[9], {1});
    if (call_.optional(16)) return given;
    // A first prompt counts on from the first position that is given.
    const Expr is_first_prompt = equal(cast(reshape(call_[6], {}), DType::i64), number(query_.dim(2)));
    return where(is_first_prompt, slice(slice(given, 0, 0, 1), 2, 0, 1) + steps, given);
  }

  void normalize_and_rotate() {
    const float epsilon = call_.real("qk_norm_epsilon", 1e-6f);
    const float query_epsilon = call_.real("q_norm_epsilon", epsilon),
                key_epsilon = call_.real("k_norm_epsilon", epsilon);
    if (call_.optional(14)) query_ = rms_norm(query_, -1, call_[14], query_epsilon);
    if (call_.optional(15)) key_ = rms_norm(key_, -1, call_[15], key_epsilon);
    const bool is_interleaved = call_.flag("rotary_interleaved");
    if (!call_.flag("do_rotary")) return;
    const Expr places = check_range(rotary_positions(), 0, call_[7].dim(0) - 1, "A position");
    const Expr cosine = gather(call_[7], places, 0), sine = gather(call_[8], places, 0);
    query_ = rotate_pairs(query_, cosine, sine, is_interleaved);
    if (key_.dim(2) != 0) key_ = rotate_pairs(key_, cosine, sine, is_interleaved);
  }

  // Returns the position of the cache's first row once it has seen that many tokens. A windowed cache evicts
  // all its slack at a time.
  Expr first_resident(Expr tokens) const {
    if (!evicts_) return number(0);
    const Expr step = number(capacity_ - window_ + 1);
    return (maximum(tokens - number(capacity_), 0) + step - 1) / step * step;
  }

  // Returns `length` rows from the position `first` on, taken from the past in that input and the added rows.
  // The rows after those are zeros.
  Expr cache_rows(size_t input, Expr added, Expr first, const Dim& length) const {
    if (is_padded_left_) return concat({call_[input], added}, 2);
    const Expr blank =
        expand(call_.builder().scalar(0, added.dtype()), {added.dim(0), added.dim(1), 1, added.dim(3)});
    const Expr all =
        call_.optional(input) ? concat({call_[input], added, blank}, 2) : concat({added, blank}, 2);
    const Expr position = first + along_axis(iota(call_.builder(), length), 2, 4);
    const Expr row = where(less(position, cached_), position - first_resident(cached_),
                           minimum(position - cached_ + number(capacity_), number(all.dim(2) - 1)));
    const Expr head = positions(all, 0) * number(all.dim(1)) + positions(all, 1);
    return gather(flatten(all, 0, 3), squeeze(head * number(all.dim(2)) + row, {3}), 0);
  }

  // Returns the mask of the keys that each query sees. Padding sees what the last real query does.
  Expr keys_in_view(Expr scores) const {
    const bool is_causal = call_.flag("causal", true);
    if (!is_causal && window_ >= 0)
      fail(ErrorKind::invalid_model, "A 'local_window_size' needs causal attention.");
    if (is_padded_left_) return keys_after_padding(scores, is_causal);
    const Expr key = first_resident(cached_) + positions(scores, 3);
    if (!is_causal) return less(key, totals_);
    const Expr query = minimum(first_query_ + positions(scores, 2), totals_ - 1),
               is_past = less_equal(key, query);
    return window_ < 0 ? is_past : is_past & less(query - key, static_cast<double>(window_));
  }

  // The positions here are columns of the cache.
  Expr keys_after_padding(Expr scores, bool is_causal) const {
    const Expr key = positions(scores, 3), query = positions(scores, 2) + number(capacity_);
    Expr visible = less_equal(number(key_count_) - totals_, key);
    if (is_causal) visible = visible & less_equal(key, query);
    return window_ < 0 ? visible : visible & less(query - key, static_cast<double>(window_));
  }

  // Returns the result with its heads merged, and the scores that the node asks for.
  std::pair<Expr, Expr> attend(Expr keys, Expr values) const {
    // A sink takes a share of the softmax and adds nothing, so it is one more key, whose value is zero.
    const int64_t sinks = call_.integer("smooth_softmax", 0) == 1 || call_.optional(11) ? 1 : 0;
    const auto with_sink = [&](Expr x, int64_t axis) { return pad_axis(x, axis, 0, sinks); };
    Expr scores = scaled_scores(call_, query_, with_sink(keys, 2));
    if (const float cap = call_.real("softcap", 0); cap > 0) scores = tanh(scores / cap) * cap;
    if (call_.optional(10)) scores = scores + with_sink(slice(call_[10], 3, 0, key_count_), 3);
    const Expr unmasked = slice(scores, 3, 0, key_count_), visible = keys_in_view(unmasked);
    scores = scores + with_sink(where(visible, call_.builder().scalar(0, scores.dtype()), kMasked), 3);
    if (call_.optional(11)) scores = scores + pad_axis(along_axis(call_[11], 1, 4), 3, key_count_, 0);
    const Expr weights = softmax(scores, 3);
    const Expr result = merge_heads(matmul(weights, repeat_heads(with_sink(values, 2), query_.dim(1))));
    const int64_t stage = call_.integer("qk_output", 0);
    if (call_.wants(3) && stage != 1 && stage != 2)
      fail(ErrorKind::invalid_model, "For the output 'output_qk', 'qk_output' must be 1 or 2, not {}.",
           stage);
    return {result, stage == 1 ? where(visible, unmasked, 0) : slice(weights, 3, 0, key_count_)};
  }

  NodeContext& call_;
  int64_t window_;
  bool evicts_, is_padded_left_;
  Dim capacity_;   // The past has this many rows.
  Dim key_count_;  // The scores have this many columns.
  Expr query_, key_, value_;
  // These are i64 [batch, 1, 1, 1]: the tokens after this step, those before it, and the first query's
  // position.
  Expr totals_, cached_, first_query_;
};

}  // namespace

Family group_query_operators() {
  return {"ONNX Runtime's decoder attention",
          {{"com.microsoft.GroupQueryAttention",
            [](NodeContext& call) { return GroupQueryAttention(call).outputs(); },
            "Each run copies the cache, except in a [generator](generation.md#cost). No "
            "cache of 8-bit floats. With `sliding_window_cache`, no "
            "`attention_bias` or `output_qk`."}}};
}

}  // namespace kiln::onnx
