#pragma once

#include <functional>
#include <initializer_list>
#include <list>
#include <optional>
#include <string_view>
#include <vector>

#include "frontend/graph_builder.h"
#include "import/onnx/proto/narrow_types.h"
#include "import/onnx/proto/proto.h"
#include "import/onnx/ragged_sequence.h"

namespace kiln::onnx {

using frontend::Expr;

// An ONNX name stands for a tensor, a sequence of tensors, or neither if it is omitted or an empty optional.
struct OnnxValue {
  OnnxValue(Expr value = {}) : tensor(value) {}
  static OnnxValue sequence_of(std::vector<Expr> elements);
  static OnnxValue stack_of(Expr stacked);
  static OnnxValue ragged_of(const RaggedSequence& ragged);

  Expr tensor;
  std::optional<std::vector<Expr>> sequence;
  // A sequence of variable length is held as one tensor, with its elements stacked along axis 0.
  Expr stacked;
  std::optional<RaggedSequence> ragged;
  // If this is set, it is the tensor's type in the model, and `tensor` holds the same numbers in a wider one.
  const NarrowType* narrow = nullptr;
  // An integer tensor that was computed from floats may offer them here, as f32. Readers that want floats
  // then skip the round trip.
  Expr as_floats;
  // The bytes and the zero point of a dynamic quantization keep the floats that they stand for, and the
  // scale.
  Expr unquantized, scale;

  bool is_sequence() const { return sequence || stacked || ragged; }
  // Stacks a sequence's tensors, or returns an empty vector if it has none. Throws `unsupported` if they
  // differ in shape.
  Expr as_stack(frontend::GraphBuilder& builder) const;
};
using OnnxValues = std::vector<OnnxValue>;

class GraphImporter;

// Gives an operator's handler access to one node. It records which attributes the handler reads, so that any
// other is refused rather than ignored.
class NodeContext {
 public:
  struct Attribute {
    std::string_view name;
    const AttributeProto* value = nullptr;
    bool was_read = false;
  };

  NodeContext(GraphImporter& importer, const NodeProto& node, OnnxValues inputs,
              std::vector<Attribute> attributes)
      : importer_(importer), node_(node), inputs_(std::move(inputs)), attributes_(std::move(attributes)) {}

  frontend::GraphBuilder& builder() const;
  int64_t opset() const;

  const OnnxValues& inputs() const { return inputs_; }
  Expr operator[](size_t index) const;  // Throws unless that input is a tensor.
  Expr optional(size_t index) const;    // Returns an absent Expr if the input is omitted.
  std::vector<Expr> tensors(size_t first = 0) const;
  const OnnxValue& sequence(size_t index) const;  // Throws unless that input is a sequence.
  size_t output_count() const { return node_.outputs.size(); }
  std::string output_name() const { return output_count() > 0 ? std::string(node_.outputs[0]) : ""; }
  bool wants(size_t output) const { return output < output_count() && !node_.outputs[output].empty(); }

  // Returns null unless that input has a narrow type.
  const NarrowType* narrow_type(size_t index) const;
  // Returns the narrow type of the tensor in that attribute, which must have been read, or null.
  const NarrowType* narrow_type_of_attribute(std::string_view attribute);

  // These return the values of an input that must be known at build time, which errors call `what`. Sizes may
  // be symbolic.
  Shape sizes(size_t index, std::string_view what) const;
  Dim size(size_t index, std::string_view what) const;
  std::vector<double> numbers(size_t index, std::string_view what) const;
  double number(size_t index, std::string_view what) const;
  // Returns a list that older opsets give as the attribute `name`, and newer ones as an input.
  std::optional<Shape> list(std::string_view name, size_t index);

  // These read attributes. Without a fallback, an attribute is required.
  bool has(std::string_view name) { return find(name) != nullptr; }
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {});
  bool flag(std::string_view name, bool fallback = false) { return integer(name, fallback) != 0; }
  float real(std::string_view name, float fallback);
  std::string_view text(std::string_view name, std::optional<std::string_view> fallback = {});
  // Returns the index of the attribute's text among `choices`, the first of which is the default.
  int choice(std::string_view name, std::initializer_list<std::string_view> choices);
  DType dtype(std::string_view name, std::optional<DType> fallback = {});
  Ints integers(std::string_view name);  // An absent list is returned as empty.
  std::vector<float> reals(std::string_view name);
  Names texts(std::string_view name);
  Tensor tensor(std::string_view name);
  // Accepts attributes that cannot change the result.
  void ignore(std::initializer_list<std::string_view> names);

  // These rewrite the node, so that a handler written for another form of it can take over.
  void set_input(size_t index, OnnxValue value);
  void set_attribute(AttributeProto attribute);
  OnnxValues lower_as(std::string_view type);

  // Lowers the subgraph in that attribute once more, and returns its outputs.
  OnnxValues run(std::string_view name, const OnnxValues& arguments);

  // Returns the result of `lower`, or nothing if a node in it is unsupported. In that case, or if it throws,
  // its changes to the graph are rolled back.
  std::optional<OnnxValues> attempt(const std::function<OnnxValues()>& lower);
  // Returns the input's values, if the user has fixed the inputs that it depends on. The engine then relies
  // on them.
  std::optional<Tensor> given_values(size_t index) const;

  void refuse_unread_attributes() const;

 private:
  const AttributeProto* find(std::string_view name);

  GraphImporter& importer_;
  const NodeProto& node_;
  OnnxValues inputs_;
  std::vector<Attribute> attributes_;
  std::list<AttributeProto> added_attributes_;
};

}  // namespace kiln::onnx
