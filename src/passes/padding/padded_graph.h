#pragma once

#include <map>

#include "ir/graph.h"

namespace kiln::passes {

// A PaddedGraph appends nodes that work on padded tensors. A *ragged* size is one that depends on data. An
// axis of such a size is as long as its upper bound, and only its leading elements mean anything. The size
// itself is a scalar on the device.
class PaddedGraph {
 public:
  // `is_ragged` has an entry for each symbol.
  PaddedGraph(Graph& graph, std::vector<bool> is_ragged) : graph_(graph), is_ragged_(std::move(is_ragged)) {}

  bool is_ragged(const Dim& size) const { return mentions(size, is_ragged_); }
  bool is_ragged(const Shape& shape) const;
  Dim padded(const Dim& size) const { return is_ragged(size) ? size.upper() : size; }
  Shape padded(Shape shape) const;

  Shape shape(ValueId value) const { return graph_.type(value).shape; }
  DType dtype(ValueId value) const { return compute_type(graph_.type(value).dtype); }

  void set_layers(std::vector<std::string> layers) { layers_ = std::move(layers); }
  void bind(const Dim& symbol, ValueId scalar) { scalars_[symbol.symbol_index()] = scalar; }
  bool is_bound(const Dim& size) const;  // Returns true if each of its ragged symbols has its scalar.

  ValueId add(const Op& op, const std::vector<ValueId>& operands) {
    return graph_.add_node(op, operands, layers_);
  }
  ValueId reshaped(ValueId value, const Shape& shape);
  ValueId sliced(ValueId value, int axis, const Dim& start, const Dim& size, int64_t step = 1);
  // These cut an axis to that length, or extend it with any values.
  ValueId fitted(ValueId value, int axis, const Dim& length);
  ValueId fitted(ValueId value, const Shape& shape);
  // Replaces the elements beyond `sizes`, on the axes where those are ragged. An integer type takes an
  // infinite `filler` for its extreme.
  ValueId masked(ValueId value, const Shape& sizes, double filler);

  // A Formula writes one Pointwise node. Its methods return instructions.
  class Formula {
   public:
    Formula(PaddedGraph& graph, int rank) : graph_(graph), rank_(rank) {}

    int tensor(ValueId value);  // A scalar may have any rank.
    int size(const Dim& dim);
    int filler(double value, DType dtype);
    int position(int axis, const Dim& length);
    // Tells whether an element lies within `sizes`, on the axes where those are ragged.
    int is_within(const Shape& sizes);
    int cast(int value, DType dtype) { return program_.cast(value, dtype); }
    int operator()(ScalarOp op, std::initializer_list<int> arguments) {
      return program_.apply(op, arguments);
    }
    ValueId finish(int result);

   private:
    PaddedGraph& graph_;
    int rank_;
    Program program_;
    std::vector<ValueId> operands_;
  };

 private:
  ValueId iota(const Dim& length);

  Graph& graph_;
  std::vector<bool> is_ragged_;
  std::vector<std::string> layers_;
  std::map<int, ValueId> scalars_;
  std::map<int64_t, ValueId> iotas_;
};

}  // namespace kiln::passes
