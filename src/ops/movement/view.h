#pragma once

#include <optional>
#include <variant>

#include "core/shape/layout.h"
#include "ir/op.h"

namespace kiln::ops {

struct Reshape {
  Shape shape;
};
struct Transpose {
  Ints order;  // Axis i of the result is axis order[i] of the operand.
};
// A Slice has one entry per axis. Element i of the result is element starts + i * steps of the operand. Steps
// may be negative.
struct Slice {
  Shape starts, sizes;
  Ints steps;
};
struct Broadcast {
  Shape shape;  // The shape has the operand's rank.
};
using ViewStep = std::variant<Reshape, Transpose, Slice, Broadcast>;

// A View rearranges its operand by a chain of steps. It costs nothing where its readers accept the resulting
// strides, and usually one copy where they do not.
struct View {
  static constexpr std::string_view name = "view";
  std::vector<ViewStep> steps;

  OutputTypes infer(InputTypes inputs, Constraints& needs) const;
  void evaluate(const Evaluation& evaluation) const;
  std::string attributes() const;
  Traits traits() const;
};

// Returns true for a View that keeps its elements in their order.
bool is_reshape(const Op& op);

Shape shape_after(const ViewStep& step, const Shape& shape);

// Expresses the step's result as strides over the operand's memory. Only a reshape can fail, and never on a
// dense row-major operand.
std::optional<Layout> layout_after(const ViewStep& step, const Layout& operand);

// Expresses the operand as strides over the result's memory, so that its producer can write there directly.
// This always fails for a slice or a broadcast.
std::optional<Layout> layout_before(const ViewStep& step, const Layout& result, const Shape& operand_shape);

}  // namespace kiln::ops
