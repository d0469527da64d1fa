#pragma once

#include <map>

#include "ir/graph.h"
#include "ops/movement/view.h"

namespace kiln::passes {

// A tensor of tokens starts with the axes [batch, length], or with one axis for both.
struct TokenAxes {
  Dim batch, length;

  // Returns how many of the shape's first axes count the tokens, or 0 if it is not a tensor of tokens.
  int count_in(const Shape& shape) const;
  // Returns the shape with those axes as [1, rows] or [rows].
  Shape packed_shape(Shape shape, const Dim& rows) const;
  // Returns the same view of packed rows, unless it moves or drops tokens. `shape` is that of its operand.
  std::optional<ops::View> packed_view(const ops::View& view, Shape shape, const Dim& rows) const;
};

// PackedTokens adds the nodes that move tokens between their places in a padded batch and consecutive rows.
// The rows after the last real token hold a copy of the batch's last one, so that they are finite.
class PackedTokens {
 public:
  // Adds the nodes that count the tokens. `bias` is a program as bias_of gives it, and `masks` are its
  // operands, each [batch, 1, 1, length].
  PackedTokens(Graph& graph, TokenAxes tokens, const Program& bias, const std::vector<ValueId>& masks);

  const Dim& rows() const { return rows_; }
  // These margins limit each row's attention to its own sequence.
  ValueId margins() const { return margins_; }

  // Returns the packed form of a value whose first `axes` axes broadcast to the tokens.
  ValueId rows_of(ValueId padded, int axes);
  // Takes `packed` as the packed form of `padded`, and adds the nodes that make the latter from it.
  void define(ValueId padded, ValueId packed, const std::vector<std::string>& layers);

 private:
  void read_count(ValueId is_biased, ValueId ends);
  void find_margins(ValueId ends);

  ValueId add(const Op& op, std::vector<ValueId> operands);
  ValueId view(ValueId value, std::vector<ops::ViewStep> steps);
  ValueId reshape(ValueId value, const Shape& shape) { return view(value, {ops::Reshape{shape}}); }
  ValueId apply(ScalarOp op, ValueId left, ValueId right);
  ValueId number(const Dim& value);  // The result is i64 [1], as are the operands of `apply`.

  Graph& graph_;
  TokenAxes tokens_;
  Dim count_, rows_;  // These count the padded tokens, and the packed rows.
  ValueId is_real_ = -1, row_of_token_ = -1, token_of_row_ = -1, sequence_of_row_ = -1, margins_ = -1;
  std::map<ValueId, ValueId> packed_;
};

}  // namespace kiln::passes
