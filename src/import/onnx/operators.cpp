#include "import/onnx/operators.h"

#include <algorithm>

namespace kiln::onnx {

const std::vector<Family>& operator_families() {
  static const std::vector<Family> families = {
      elementwise_operators(), activation_operators(),    generator_operators(), shape_operators(),
      indexing_operators(),    reduction_operators(),     product_operators(),   window_operators(),
      resize_operators(),      normalization_operators(), sampling_operators(),  attention_operators(),
      recurrent_operators(),   control_operators(),       sequence_operators(),  quantization_operators(),
      bit_operators(),         loss_operators(),          signal_operators(),    detection_operators(),
  };
  return families;
}

const Operator* find_operator(std::string_view name) {
  for (const Family& family : operator_families()) {
    const auto found = std::ranges::find(family.operators, name, &Operator::name);
    if (found != family.operators.end()) return &*found;
  }
  return nullptr;
}

const std::vector<Omission>& omitted_operators() {
  static const std::vector<Omission> omissions = {
      {"Random numbers are not supported.",
       {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform",
        "RandomUniformLike"}},
      {"Text processing is not supported.",
       {"RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit", "TfIdfVectorizer"}},
      {"Images must be decoded before they reach the model.", {"ImageDecoder"}},
      {"The operator is not implemented.", {"DequantizePacked"}},
  };
  return omissions;
}

std::string why_unsupported(std::string_view name) {
  for (const Omission& omission : omitted_operators()) {
    if (std::ranges::count(omission.operators, name)) return std::string(omission.reason);
  }
  if (name.starts_with("ai.onnx.ml.")) return "Classical machine learning operators are not supported.";
  if (name.find(".training.") != std::string_view::npos) return "Training is not supported.";
  if (!name.starts_with("ai.onnx.") && name.find('.') != std::string_view::npos) {
    return "It is a custom operator. Load its plugin with --plugin, or export standard operators instead.";
  }
  return "The operator is not supported.";
}

}  // namespace kiln::onnx
