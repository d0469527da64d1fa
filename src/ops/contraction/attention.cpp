#include "ops/contraction/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/scalar/key_margins.h"
#include "ops/arrays.h"
#include "ops/contraction/matmul.h"
#include "ops/operand_checks.h"
#include "ops/reduction/softmax.h"

namespace kiln::ops {
namespace {

constexpr float kHidden = -std::numeric_limits<float>::infinity();

void check_contraction_operands(InputTypes inputs, Constraints& needs) {
  for (const TensorType& operand : inputs.first(Attention::kContractionOperands)) {
    if (compute_type(operand.dtype) != DType::f32 || operand.rank() != 4 || !is_head_size(operand.shape[3])) {
      fail(ErrorKind::invalid_model,
           "Attention takes floats of 4 axes, the last of a fixed size, but an operand is {}.",
           to_string(operand));
    }
  }
  const Shape &q = inputs[0].shape, &k = inputs[1].shape, &v = inputs[2].shape;
  needs.require_equal(q[0], k[0], "the batch sizes of the queries and the keys");
  needs.require_equal(q[3], k[3], "the sizes of a query and a key");
  for (int axis = 0; axis < 3; ++axis)
    needs.require_equal(k[axis], v[axis], fmt::format("the keys' and the values' sizes on axis {}", axis));
  needs.require_at_least(k[1], 1, "the number of keys");
  if (q[2] != k[2] && !(k[2].is_constant() && k[2].constant() > 0 && q[2].is_multiple_of(k[2].constant()))) {
    fail(ErrorKind::invalid_model, "The {} heads of an attention cannot share {} groups of keys evenly.",
         to_string(q[2]), to_string(k[2]));
  }
}

// Returns the operand as [batch, heads, length, size], with each group repeated for the heads that share it.
Tensor for_each_head(const Tensor& operand, int64_t heads) {
  Ints groups(heads);
  for (int64_t head = 0; head < heads; ++head) groups[head] = head / (heads / operand.shape()[2]);
  return transposed(take(operand, 2, groups), {0, 2, 1, 3});
}

template <class Primitive>
Tensor result_of(const Primitive& op, const std::vector<Tensor>& operands, const Ints& shape) {
  Tensor result(DType::f32, shape);
  op.evaluate({operands, {&result, 1}, {}});
  return result;
}

// Returns the scores after the program, with -inf for each hidden key.
Tensor final_scores(const Attention& op, const Tensor& scaled, const Evaluation& evaluation) {
  const Ints& shape = scaled.shape();
  const int64_t queries = shape[2], keys = shape[3];
  std::vector<Tensor> operands = {scaled};
  operands.insert(operands.end(), evaluation.inputs.begin() + Attention::kContractionOperands,
                  evaluation.inputs.begin() + op.end_of_score_operands(evaluation.inputs.size()));
  Tensor scores = apply_program(op.scores, operands, shape);
  const Ints margins =
      op.has_margins ? broadcasted(evaluation.inputs[op.end_of_score_operands(evaluation.inputs.size())],
                                   {shape[0], shape[1], queries, Attention::kMargins})
                           .to_ints()
                     : Ints();
  const int64_t first = op.first_diagonal.value_or(-queries).evaluate(evaluation.symbols),
                last = op.last_diagonal.value_or(keys).evaluate(evaluation.symbols);
  const std::span<float> values = scores.mutable_values<float>();
  for (int64_t i = 0; i < scores.size(); ++i) {
    const int64_t row = i / keys, key = i % keys, diagonal = key - row % queries;
    if (op.has_margins) {
      const int64_t* margin = &margins[row * Attention::kMargins];
      if (key < keys - margin[Attention::kAdjusted]) values[i] = scaled.values<float>()[i];
      if (key < margin[Attention::kHiddenBefore] || key >= keys - margin[Attention::kHiddenAfter])
        values[i] = kHidden;
    }
    if (diagonal < first || diagonal > last) values[i] = kHidden;
  }
  return scores;
}

std::string diagonal_text(const std::optional<Dim>& diagonal) { return diagonal ? to_string(*diagonal) : ""; }

}  // namespace

OutputTypes Attention::infer(InputTypes inputs, Constraints& needs) const {
  const bool is_flagged = blank == Blank::flagged;
  check_enough_operands(name, inputs, kContractionOperands + has_margins + is_flagged);
  check_contraction_operands(inputs, needs);
  const Shape shape = scores_shape(inputs[0].shape, inputs[1].shape);
  std::vector<TensorType> operands = {{DType::f32, shape}};
  const int end = end_of_score_operands(inputs.size());
  for (int i = kContractionOperands; i < inputs.size(); ++i) {
    if (has_margins && i == end) {
      check_broadcasts_to(inputs[i].shape, {shape[0], shape[1], shape[2], kMargins}, needs);
      if (inputs[i].dtype != DType::i32 || inputs[i].shape[3] != kMargins)
        fail(ErrorKind::invalid_model, "Attention's margins must be three i32, not {}.",
             to_string(inputs[i]));
    } else {
      check_broadcasts_to(inputs[i].shape, shape, needs);
    }
    if (i < end) operands.push_back(inputs[i]);
  }
  check_program(name, scores, operands);
  const bool has_flags = inputs.back().dtype == DType::boolean && inputs.back().shape[3] == 1;
  if (!(scale > 0) || scores.type_of(scores.result()) != DType::f32 || (is_flagged && !has_flags))
    fail(ErrorKind::invalid_model, "Attention needs a positive scale, f32 scores and one flag for a query.");
  return {{DType::f32, {shape[0], shape[2], shape[1], inputs[2].shape[3]}}};
}

void Attention::evaluate(const Evaluation& evaluation) const {
  if (evaluation.outputs[0].size() == 0) return;
  const std::span<const Tensor> inputs = evaluation.inputs;
  const Ints shape = scores_shape(inputs[0].shape(), inputs[1].shape());
  const int64_t heads = shape[1], keys = shape[3], size = inputs[2].shape()[3];

  Tensor scaled =
      result_of(MatMul{true}, {for_each_head(inputs[0], heads), for_each_head(inputs[1], heads)}, shape);
  for (float& score : scaled.mutable_values<float>()) score *= scale;
  const Tensor adjusted = final_scores(*this, scaled, evaluation);
  const Tensor weights = result_of(Softmax{3}, {adjusted}, shape);
  Tensor result =
      result_of(MatMul{}, {weights, for_each_head(inputs[2], heads)}, {shape[0], heads, shape[2], size});

  const Ints flags =
      blank == Blank::flagged ? broadcasted(inputs.back(), {shape[0], heads, shape[2], 1}).to_ints() : Ints();
  const auto is_blank = [&](int64_t row) {
    if (blank == Blank::flagged) return flags[row] != 0;
    if (blank == Blank::undefined) return std::isnan(weights.values<float>()[row * keys]);
    return std::ranges::count(adjusted.values<float>().subspan(row * keys, keys), kHidden) == keys;
  };
  for (int64_t row = 0; blank != Blank::none && row < result.size() / size; ++row) {
    if (is_blank(row)) std::ranges::fill(result.mutable_values<float>().subspan(row * size, size), 0.0f);
  }
  evaluation.outputs[0] = transposed(result, {0, 2, 1, 3});
}

std::string Attention::attributes() const {
  constexpr std::string_view kBlanks[] = {"none", "undefined", "flagged", "empty"};
  const std::string band =
      fmt::format(" diagonals={}..{}", diagonal_text(first_diagonal), diagonal_text(last_diagonal));
  return fmt::format("scale={} scores={} blank={} precision={}{}{}", scale, to_string(scores),
                     kBlanks[static_cast<int>(blank)], to_string(precision), has_band() ? band : "",
                     has_margins ? " margins" : "");
}

OutputTypes KeyMargins::infer(InputTypes inputs, Constraints& needs) const {
  check_enough_operands(name, inputs, 1);
  Shape shape(4, 1);
  for (const TensorType& operand : inputs) {
    if (operand.rank() != 4)
      fail(ErrorKind::invalid_model, "A mask must have 4 axes, but it is {}.", to_string(operand));
    shape = broadcast_shapes(shape, operand.shape, needs);
  }
  std::vector<TensorType> operands = {{DType::f32, shape}};
  operands.insert(operands.end(), inputs.begin(), inputs.end());
  check_program(name, scores, operands);
  if (scores.type_of(scores.result()) != DType::f32 || !(gap >= 0))
    fail(ErrorKind::invalid_model, "The margins of a mask need f32 scores, and a gap that is not negative.");
  return {{DType::i32, {shape[0], shape[1], shape[2], Attention::kMargins}}};
}

void KeyMargins::evaluate(const Evaluation& evaluation) const {
  Ints shape = evaluation.outputs[0].shape();
  shape[3] = 1;
  std::vector<Tensor> operands = {Tensor(DType::f32, {1, 1, 1, 1})};
  for (const Tensor& operand : evaluation.inputs) {
    if (operand.shape()[3] != 1) shape[3] = operand.shape()[3];
    operands.push_back(operand);
  }
  const Tensor biases = apply_program(scores, operands, shape);
  const std::span<int32_t> margins = evaluation.outputs[0].mutable_values<int32_t>();
  for (size_t row = 0; row < margins.size() / Attention::kMargins; ++row) {
    const std::array<int32_t, 3> found =
        key_margins(biases.values<float>().subspan(row * shape[3], shape[3]), gap, only_adds);
    std::ranges::copy(found, &margins[row * Attention::kMargins]);
  }
}

std::string KeyMargins::attributes() const {
  return fmt::format("scores={} gap={} only_adds={}", to_string(scores), gap, only_adds);
}

}  // namespace kiln::ops
