#pragma once

#include <map>

#include "network/call.h"

namespace kiln::tensorrt {

// For an input, its range in each profile. With an implicit batch, that axis is included.
using RangesOf = std::function<std::vector<ShapeRange>(const ITensor& input)>;

// Turns a definition into a Kiln network, as far as the tensors that are asked for need.
class Lowering {
 public:
  Lowering(const INetworkDefinition& definition, const RangesOf& ranges_of, OnnxWriter* writer = nullptr);

  Tensor value(const ITensor& tensor);
  Shape shape(const ITensor& tensor);  // As the program sees it.
  DType dtype(const ITensor& tensor) { return narrowed(op.dtype(value(tensor))); }
  void add_output(const ITensor& tensor);

  static const char* name_in_kiln(const ILayer& layer);  // A parsed layer keeps its name from the file.
  bool has(const ILayer& layer) const { return results_.contains(&layer); }
  // A UFF node may make more than its layer lists. It is 0 until the layer is lowered.
  size_t result_count(const ILayer& layer) const { return has(layer) ? results_.at(&layer).size() : 0; }
  // False if later layers may rest on it, so that this lowering is of no more use.
  bool forget(const ILayer& layer);

  // Whether an input or output is a float tensor that the program holds as bytes with a scale.
  bool is_scaled(const ITensor& tensor);
  // Whether a layer's result has that type.
  bool uses(DType dtype) const { return types_ >> dtype & 1; }

  Operators op;
  // Zeros then stand for all weights that cannot be sizes. A program may ask for a shape after it has freed
  // them.
  bool is_for_shapes = false;

 private:
  void add_input(const ITensor& input, const std::vector<ShapeRange>& ranges);
  void require_batch_axis(const ITensor& tensor);
  void lower_with_sources(const ILayer& target);
  Tensors lower(const ILayer& layer);
  Tensors lower_defined(Call call);

  const INetworkDefinition& definition_;
  std::map<const ITensor*, Tensor> inputs_;
  std::map<const ILayer*, Tensors> results_;
  const ILayer* newest_ = nullptr;
  Tensor batch_ = KILN_NO_TENSOR;
  uint32_t types_ = 0;
};

}  // namespace kiln::tensorrt
