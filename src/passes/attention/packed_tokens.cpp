#include "passes/attention/packed_tokens.h"

#include <algorithm>

#include "ir/read_sizes.h"
#include "ops/contraction/attention.h"
#include "ops/dim_values.h"
#include "ops/movement/concat.h"
#include "ops/movement/gather.h"
#include "ops/pointwise.h"
#include "ops/reduction/ordering.h"
#include "ops/reduction/reduce.h"
#include "passes/attention/score_bias.h"

namespace kiln::passes {
namespace {

// The rows are a multiple of this, so that similar batches replay the same CUDA graph.
constexpr int64_t kRowGranule = 64;

// Returns a program that tells whether a key is visible, or else whether it is visible and has a bias.
ops::Pointwise visibility_test(Program bias, bool of_biased, DType dtype) {
  const int value = bias.result();
  int test = bias.apply(ScalarOp::less_equal, {bias.constant(-kMildestMask, DType::f32), value});
  if (of_biased) test = bias.apply(ScalarOp::bit_and, {test, bias.cast(value, DType::boolean)});
  return {bias.pruned(bias.cast(test, dtype))};
}

ops::Pointwise conversion(DType from, DType to) {
  Program program;
  program.cast(program.input(0, from), to);
  return {program};
}

}  // namespace

int TokenAxes::count_in(const Shape& shape) const {
  if (shape.size() >= 2 && shape[0] == batch && shape[1] == length) return 2;
  return !shape.empty() && shape[0] == batch * length ? 1 : 0;
}

Shape TokenAxes::packed_shape(Shape shape, const Dim& rows) const {
  const int axes = count_in(shape);
  shape[0] = 1;
  shape[axes - 1] = rows;
  return shape;
}

std::optional<ops::View> TokenAxes::packed_view(const ops::View& view, Shape shape, const Dim& rows) const {
  ops::View packed;
  for (ops::ViewStep step : view.steps) {
    const int axes = count_in(shape);
    shape = ops::shape_after(step, shape);
    if (axes == 0 || count_in(shape) == 0) return std::nullopt;
    if (auto* reshape = std::get_if<ops::Reshape>(&step)) {
      reshape->shape = packed_shape(shape, rows);
    } else if (count_in(shape) != axes) {
      return std::nullopt;
    } else if (auto* broadcast = std::get_if<ops::Broadcast>(&step)) {
      broadcast->shape = packed_shape(shape, rows);
    } else if (auto* slice = std::get_if<ops::Slice>(&step)) {
      if (slice->steps[0] != 1 || slice->steps[axes - 1] != 1) return std::nullopt;
      slice->sizes = packed_shape(shape, rows);
    } else if (const Ints& order = std::get<ops::Transpose>(step).order;
               order[0] != 0 || order[axes - 1] != axes - 1) {
      return std::nullopt;
    }
    packed.steps.push_back(step);
  }
  return packed;
}

PackedTokens::PackedTokens(Graph& graph, TokenAxes tokens, const Program& bias,
                           const std::vector<ValueId>& masks)
    : graph_(graph), tokens_(std::move(tokens)), count_(tokens_.batch * tokens_.length) {
  graph.constraints.require_at_least(count_, 1, "the number of tokens of a batch whose padding is skipped");
  std::vector<ValueId> operands = {graph.add_constant(Tensor(DType::f32, {1}))};
  for (const ValueId mask : masks) operands.push_back(reshape(mask, {count_}));
  is_real_ = add(visibility_test(bias, false, DType::i64), operands);
  const ValueId ends = add(ops::Scan{}, {is_real_});
  read_count(add(visibility_test(bias, true, DType::i64), operands), ends);

  // Row n holds the last token that has n real ones before it.
  row_of_token_ = apply(ScalarOp::sub, ends, is_real_);
  const ValueId ones = view(number(1), {ops::Broadcast{{count_}}});
  const ValueId indices = apply(ScalarOp::sub, add(ops::Scan{}, {ones}), number(1));
  const ValueId fillers = view(number(count_ - 1), {ops::Reshape{{1, 1}}, ops::Broadcast{{rows_, 1}}});
  token_of_row_ =
      reshape(add(ops::Scatter{}, {fillers, row_of_token_, reshape(indices, {count_, 1})}), {rows_});
  sequence_of_row_ = apply(ScalarOp::div, token_of_row_, number(tokens_.length));
  find_margins(ends);
}

// The engine is tuned for batches that are half padding.
void PackedTokens::read_count(ValueId is_biased, ValueId ends) {
  const Symbol symbol{"packed_tokens", 1, std::max<int64_t>(ceil_div(count_.typical(), 2 * kRowGranule), 1),
                      ceil_div(count_.upper(), kRowGranule)};
  const Dim granules = graph_.add_symbol(symbol);
  for (std::vector<Symbol>& profile : graph_.profiles) {
    if (granules.is_constant()) break;
    const int64_t typical = ceil_div(Dim::decode(count_.encode(), profile).typical(), 2 * kRowGranule);
    profile.push_back({symbol.name, 1, std::max<int64_t>(typical, 1), symbol.max});
  }
  rows_ = granules * kRowGranule;

  const ValueId real = apply(ScalarOp::max, view(ends, {ops::Slice{{count_ - 1}, {1}, {1}}}), number(1));
  const ValueId needed =
      apply(ScalarOp::div, apply(ScalarOp::add, real, number(kRowGranule - 1)), number(kRowGranule));
  const ValueId biased = add(ops::Reduce{ops::Reduce::Kind::sum, {0}}, {is_biased});
  add(
      ReadSizes{
          {granules, 0},
          {"The number of blocks of real tokens",
           "With padding skipped, the number of tokens that the mask neither hides nor leaves as they are"}},
      {add(ops::Concat{0}, {needed, biased})});
}

void PackedTokens::find_margins(ValueId ends) {
  const auto of_sequences = [&](ValueId value, const Dim& position) {
    return view(value, {ops::Reshape{{tokens_.batch, tokens_.length}},
                        ops::Slice{{0, position}, {tokens_.batch, 1}, {1, 1}}});
  };
  const ValueId after = apply(ScalarOp::sub, number(rows_), ends);
  const ValueId none = view(number(0), {ops::Reshape{{1, 1}}, ops::Broadcast{{tokens_.batch, 1}}});
  const ValueId table =
      add(ops::Concat{1}, {of_sequences(row_of_token_, 0), of_sequences(after, tokens_.length - 1), none});
  const ValueId of_rows =
      add(ops::Gather{}, {add(conversion(DType::i64, DType::i32), {table}), sequence_of_row_});
  margins_ = reshape(of_rows, {1, 1, rows_, ops::Attention::kMargins});
}

ValueId PackedTokens::rows_of(ValueId padded, int axes) {
  const Shape shape = graph_.type(padded).shape;
  const Dim tokens = element_count(Shape(shape.begin(), shape.begin() + axes));
  if (tokens == 1) return padded;
  Shape flat(shape.begin() + axes - 1, shape.end()), result = shape;
  flat[0] = tokens;
  result[0] = 1;
  result[axes - 1] = rows_;
  if (const auto found = packed_.find(padded); found != packed_.end()) return reshape(found->second, result);
  const ValueId indices = tokens == count_ ? token_of_row_
                          : shape[0] == 1  ? apply(ScalarOp::mod, token_of_row_, number(tokens_.length))
                                           : sequence_of_row_;
  return packed_[padded] = reshape(add(ops::Gather{}, {reshape(padded, flat), indices}), result);
}

void PackedTokens::define(ValueId padded, ValueId packed, const std::vector<std::string>& layers) {
  packed_[padded] = packed;
  graph_.values[packed].name = graph_.values[padded].name;
  const TensorType type = graph_.type(padded);
  const int axes = tokens_.count_in(type.shape);
  Shape flat(type.shape.begin() + axes - 1, type.shape.end()), of_tokens = type.shape;
  flat[0] = rows_;
  std::fill(of_tokens.begin() + axes, of_tokens.end(), 1);
  const ValueId rows = add(ops::Gather{}, {reshape(packed, flat), row_of_token_});
  Program select;
  select.apply(ScalarOp::select, {select.cast(select.input(1, DType::i64), DType::boolean),
                                  select.input(0, type.dtype), select.constant(0, type.dtype)});
  const std::vector<ValueId> operands = {reshape(rows, type.shape), reshape(is_real_, of_tokens)};
  graph_.nodes.push_back({ops::Pointwise{select}, operands, {padded}, layers});
}

ValueId PackedTokens::add(const Op& op, std::vector<ValueId> operands) {
  return graph_.add_node(op, std::move(operands));
}

ValueId PackedTokens::view(ValueId value, std::vector<ops::ViewStep> steps) {
  const auto* reshape = steps.size() == 1 ? std::get_if<ops::Reshape>(&steps[0]) : nullptr;
  return reshape && reshape->shape == graph_.type(value).shape ? value
                                                               : add(ops::View{std::move(steps)}, {value});
}

ValueId PackedTokens::apply(ScalarOp op, ValueId left, ValueId right) {
  Program program;
  program.apply(op, {program.input(0, DType::i64), program.input(1, DType::i64)});
  return add(ops::Pointwise{program}, {left, right});
}

ValueId PackedTokens::number(const Dim& value) {
  return value.is_constant() ? graph_.add_constant(Tensor::of_ints({1}, {value.constant()}))
                             : add(ops::DimValues{{1}, {value}}, {});
}

}  // namespace kiln::passes
