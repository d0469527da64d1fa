#pragma once

#include <kiln/runtime.hpp>

namespace kiln::tensorrt {

// What an engine tells only in its JSON.
struct Description {
  explicit Description(const Engine& engine);

  struct Step {
    std::string line, json;
  };
  std::string json, lines;
  std::vector<Step> steps;
  bool is_for_cpu = false, has_implicit_batch = false;
};

// TensorRT joins the names of fused layers likewise.
std::string step_name(const std::vector<std::string>& layers, const std::string& operation);

}  // namespace kiln::tensorrt
