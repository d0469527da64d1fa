#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::onnx {

// Collects what a model needs and Kiln lacks, so that the user learns all of it from one message.
class Refusals {
 public:
  // `kind` is an operator, "input" or "output".
  void add(const std::string& kind, std::string_view name, const std::string& reason);
  bool empty() const { return names_.empty(); }
  void throw_if_any() const;

 private:
  std::map<std::pair<std::string, std::string>, std::vector<std::string_view>> names_;  // By kind and reason.
};

}  // namespace kiln::onnx
