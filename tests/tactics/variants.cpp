#include "tactics/variants.h"

#include <algorithm>
#include <set>

#include "builder/tactic/storage.h"
#include "ops/contraction/conv.h"
#include "passes/analysis/queries.h"

namespace kiln::test {
namespace {

enum class Arrangement {
  linear,
  channels_last,
  linear_slice,         // Some channels of a wider tensor, as for an operand of a concatenation.
  channels_last_slice,  // The same. It conforms to its format.
  unaligned_slice,      // Of channels_last, starting at an odd channel.
  scattered,            // Column-major, with gaps, and the last axis backwards.
  chw2,
  chw4,
  chw32,
};
constexpr std::string_view kArrangementNames[] = {
    "linear", "channels_last", "linear slice", "channels_last slice", "unaligned slice", "scattered",
    "chw2",   "chw4",          "chw32"};

struct Arrangements {
  Arrangement first, others, output;
};

// What the f32 values are stored as.
struct Storage {
  Precision precision;
  DType first, others, output, constants = DType::f32;
  bool in_all_layouts = true;
};

Layout slice_of_wider(const TensorType& type, Format format, int64_t before, int64_t after) {
  const int axis = std::min(1, type.rank() - 1);
  if (axis < 0) return {type.dtype, {}, {}, before};
  Shape wider = type.shape;
  wider[axis] = wider[axis] + before + after;
  Layout layout = dense_layout(type.dtype, wider, format);
  layout.shape = type.shape;
  layout.offset = layout.strides[axis] * before;
  return layout;
}

Layout scattered(const TensorType& type) {
  Layout layout{type.dtype, type.shape, {}, 1};
  Dim stride = 2;
  for (const Dim& size : type.shape) {
    layout.strides.push_back(stride);
    stride = stride * max(size, 1);
  }
  if (type.rank() > 0) {
    layout.offset = layout.offset + (max(type.shape.back(), 1) - 1) * layout.strides.back();
    layout.strides.back() = -layout.strides.back();
  }
  return layout;
}

Layout arranged(const TensorType& type, Arrangement arrangement) {
  const Format format = type.rank() == 4 || type.rank() == 5 ? Format::channels_last : Format::linear;
  const int64_t vector = kVectorBytes / size_of(type.dtype);
  switch (arrangement) {
    case Arrangement::linear: return dense_layout(type.dtype, type.shape, Format::linear);
    case Arrangement::channels_last: return dense_layout(type.dtype, type.shape, format);
    case Arrangement::linear_slice: return slice_of_wider(type, Format::linear, vector, vector);
    case Arrangement::channels_last_slice: return slice_of_wider(type, format, vector, 2 * vector);
    case Arrangement::unaligned_slice: return slice_of_wider(type, format, 1, 2);
    case Arrangement::chw2: return dense_layout(type, {.packing = IOFormat::chw2});
    case Arrangement::chw4: return dense_layout(type, {.packing = IOFormat::chw4});
    case Arrangement::chw32:
      return dense_layout(type, {.packing = type.rank() == 4 ? IOFormat::chw32 : IOFormat::cdhw32});
    default: return scattered(type);
  }
}

std::vector<Arrangements> arrangements_for(const Storage& storage, const Graph& graph) {
  using enum Arrangement;
  if (!storage.in_all_layouts)
    return {{channels_last, channels_last, channels_last}, {scattered, linear, linear}};
  std::vector<Arrangements> all;
  for (const Arrangement first : {linear, channels_last}) {
    for (const Arrangement others : {linear, channels_last}) {
      for (const Arrangement output : {linear, channels_last}) all.push_back({first, others, output});
    }
  }
  all.push_back({linear_slice, channels_last_slice, channels_last_slice});
  all.push_back({channels_last_slice, channels_last_slice, channels_last_slice});
  if (storage.first == storage.output && storage.precision != Precision::tf32) {
    for (const Arrangement odd : {linear_slice, unaligned_slice, scattered}) all.push_back({odd, odd, odd});
  }
  if (graph.nodes.size() == 1 && graph.nodes[0].op.as<ops::Conv>() && !graph.inputs.empty()) {
    all.insert(all.end(), {{chw32, channels_last, chw32}, {channels_last, channels_last, chw32}});
    if (graph.type(graph.outputs[0].value).rank() == 4)
      all.insert(all.end(), {{chw2, channels_last, chw4}, {chw4, channels_last, chw2}});
  }
  return all;
}

std::vector<Storage> storages_for(const Graph& graph, const Backend& backend) {
  using enum DType;
  const bool is_contraction = passes::is_contraction(graph.nodes[0].op);
  const Node& last = graph.nodes.back();
  const bool has_int8_prologue = !is_contraction && passes::precision_of(last.op) == Precision::int8;
  if (has_int8_prologue || (is_contraction && graph.type(graph.nodes[0].inputs[0]).dtype == i8)) {
    return {{Precision::int8, f16, f16, f16}, {Precision::int8, f32, f32, f32}};
  }
  std::vector<Storage> all = {{Precision::fp32, f32, f32, f32},
                              {Precision::fp32, f16, bf16, bf16, f16, false},
                              {Precision::fp32, bf16, f16, f32, bf16, false}};
  for (const Precision precision : backend.precisions) {
    if (precision == Precision::tf32) all.push_back({precision, f32, f32, f32});
    if (precision == Precision::bf16) {
      all.push_back({precision, bf16, bf16, bf16, f32, is_contraction});
      all.push_back({precision, f32, bf16, bf16, f32, false});
      all.push_back({precision, bf16, bf16, f32, f32, false});
    }
    if (precision == Precision::fp8) {
      all.push_back({precision, f8, f8, f8, f32, is_contraction});
      all.push_back({precision, f8, f16, f16, f32, is_contraction});
      all.push_back({precision, f8, f16, f32, f32, false});
    }
    if (precision != Precision::fp16) continue;
    all.push_back({precision, f16, f16, f16});
    all.push_back({precision, f32, f16, f16});
    all.push_back({precision, f16, f16, f32});
    all.push_back({precision, f16, f32, f16, f16, false});
    all.push_back({precision, f32, f32, f32, f32, false});
  }
  return all;
}

// Returns whether a product's precision was narrowed.
bool retype(Graph& graph, const Storage& storage) {
  bool has_product = false;
  for (Node& node : graph.nodes) {
    if (passes::multiplied_operands(node).empty()) continue;
    has_product = true;
    node.op = passes::with_precision(node.op, storage.precision);
  }
  const ValueId fp8_weights = passes::is_contraction(graph.nodes[0].op) && storage.precision == Precision::fp8
                                  ? graph.nodes[0].inputs[1]
                                  : -1;
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    Value& value = graph.values[id];
    if (value.type.dtype != DType::f32) continue;
    const bool is_first = !graph.inputs.empty() && id == graph.inputs[0].value;
    value.type.dtype = id == fp8_weights              ? DType::f8
                       : value.constant               ? storage.constants
                       : id == graph.outputs[0].value ? storage.output
                       : is_first                     ? storage.first
                                                      : storage.others;
    if (value.constant) value.constant = value.constant->converted(value.type.dtype);
  }
  return has_product && storage.precision != Precision::fp32 && storage.precision != Precision::int8;
}

// The operands are exact, so only the order of a sum and the rounding of results can differ.
double tolerance_for(const Graph& graph, bool has_narrow_product, Precision precision) {
  // Tensor cores sum fp8 products in fewer bits than f32 has.
  double tolerance = !has_narrow_product ? 5e-5 : precision == Precision::fp8 ? 4e-3 : 1e-3;
  for (const Node& node : graph.nodes) {
    const DType dtype = graph.type(node.outputs[0]).dtype;
    if (dtype == DType::f16) tolerance = std::max(tolerance, 2e-3);
    if (dtype == DType::bf16) tolerance = std::max(tolerance, 1e-2);
  }
  return tolerance;
}

Problem posed(const Graph& graph, const Arrangements& arrangements) {
  Problem problem{graph};
  for (const Value& value : graph.values)
    problem.layouts.push_back(arranged(value.type, Arrangement::linear));
  const auto arrange = [&](ValueId value, Arrangement how) {
    problem.layouts[value] = arranged(graph.type(value), how);
  };
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    arrange(graph.inputs[i].value, i == 0 ? arrangements.first : arrangements.others);
  }
  arrange(graph.outputs[0].value, arrangements.output);
  return problem;
}

std::string name_of(const Storage& storage, const Arrangements& arrangements) {
  const auto operand = [](DType dtype, Arrangement arrangement) {
    return fmt::format("{} {}", to_string(dtype), kArrangementNames[static_cast<int>(arrangement)]);
  };
  return fmt::format("{}: {}, others {}, constants {} -> {}", to_string(storage.precision),
                     operand(storage.first, arrangements.first), operand(storage.others, arrangements.others),
                     to_string(storage.constants), operand(storage.output, arrangements.output));
}

}  // namespace

Tensor made_exact(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() != DType::f32 || dtype == DType::f32) return tensor;
  return tensor.converted(DType::f16).converted(dtype).converted(DType::f32);
}

Graph with_exact_constants(Graph graph, DType dtype) {
  for (Value& value : graph.values) {
    if (value.constant) value.constant = made_exact(*value.constant, dtype);
  }
  return graph;
}

std::vector<Variant> variants_of(const Graph& graph, const Backend& backend) {
  const DType result = graph.type(graph.outputs[0].value).dtype;
  const bool requantizes =
      result == DType::i8 && std::ranges::any_of(graph.nodes, passes::is_contraction, &Node::op);
  std::vector<Variant> variants;
  std::set<std::string> seen;
  for (const Storage& storage : storages_for(graph, backend)) {
    const bool is_narrow = storage.precision != Precision::fp32 || storage.first != DType::f32;
    const DType exact_in = storage.first == DType::f8 ? DType::f8 : is_narrow ? DType::bf16 : DType::f32;
    Graph typed = with_exact_constants(graph, exact_in);
    const bool has_narrow_product = retype(typed, storage);
    const double tolerance = tolerance_for(typed, has_narrow_product, storage.precision);
    for (const Arrangements& arrangements : arrangements_for(storage, graph)) {
      Problem problem = posed(typed, arrangements);
      if (!seen.insert(problem_key(problem)).second) continue;
      const bool rounds_to_bytes = requantizes || problem.output_layout().dtype == DType::f8;
      variants.push_back(
          {name_of(storage, arrangements), std::move(problem), exact_in, tolerance, rounds_to_bytes});
    }
  }
  return variants;
}

}  // namespace kiln::test
