#include "system/description.h"

#include <nlohmann/json.hpp>

namespace kiln::tensorrt {

Description::Description(const Engine& engine) : json(engine.describe()) {
  const nlohmann::json parsed = nlohmann::json::parse(json);
  is_for_cpu = parsed.at("target").at("device") == "cpu";
  has_implicit_batch = parsed.value("implicit_batch", false);
  for (const nlohmann::json& step : parsed.at("steps")) {
    steps.push_back({step_name(step.at("layers"), step.at("operation")), step.dump(2)});
    lines += steps.back().line + '\n';
  }
}

std::string step_name(const std::vector<std::string>& layers, const std::string& operation) {
  std::string name;
  for (const std::string& layer : layers) name += (name.empty() ? "" : " + ") + layer;
  return name.empty() ? operation : name;
}

}  // namespace kiln::tensorrt
