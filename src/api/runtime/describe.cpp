#include "api/runtime/describe.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "api/runtime/boundary.h"
#include "plan/control.h"
#include "plan/profiles.h"

namespace kiln::api {
namespace {

using Json = nlohmann::ordered_json;

std::string_view unit_name(Unit unit) {
  switch (unit) {
    case Unit::cpu_scalar: return "cpu_scalar";
    case Unit::cpu_vector: return "cpu_vector";
    case Unit::cuda_cores: return "cuda_cores";
    case Unit::tensor_cores: return "tensor_cores";
  }
  return "unknown";
}

Json describe_target(const Target& target) {
  Json json;
  json["device"] = target.kind == DeviceKind::cpu ? "cpu" : "cuda";
  json["architecture"] = target.architecture;
  json["name"] = target.device_name;
  json["processors"] = target.processors;
  return json;
}

Json describe_ports(const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const Port& port : ports) {
    Json& json = list.emplace_back();
    json["name"] = port.name;
    json["dtype"] = to_string(port.dtype);
    Json& shape = json["shape"] = Json::array();
    for (const Dim& dim : port.shape) {
      shape.push_back(dim.is_constant() ? Json(dim.constant()) : Json(to_string(dim)));
    }
    json["min"] = lower(port.shape);
    json["typical"] = typical(port.shape);
    json["max"] = upper(port.shape);
    json["format"] = info(port.form.packing).name;
    if (port.form.scale != 0) json["scale"] = port.form.scale;
  }
  return list;
}

Json describe_profiles(const Plan& plan) {
  Json list = Json::array();
  for (const Profile& profile : profiles_of(plan)) {
    std::vector<Port> inputs = plan.inputs;
    for (Port& input : inputs) input.shape = within(profile, input.shape);
    list.push_back(describe_ports(inputs));
  }
  return list;
}

Json describe_step(const Step& step, const Plan& plan) {
  const StepReport& report = step.report;
  Json json;
  json["operation"] = report.operation;
  json["layers"] = report.layers;
  json["precision"] = report.precision;
  json["format"] = report.format;
  json["tactic"] = report.tactic;
  json["unit"] = unit_name(report.unit);
  json["time_us"] = report.microseconds;
  json["measured"] = report.measured;
  if (step.launch) {
    const Module& module = plan.modules.at(step.launch->module);
    json["registers"] = module.registers;
    json["spill_bytes"] = module.spill_bytes;
    json["shared_bytes"] = step.launch->shared_bytes;
  }
  return json;
}

Json describe_steps(const Variant& variant) {
  Json list = Json::array();
  for (const auto& [plan, reading] : variant.segments) {
    for (const Step& step : plan.steps) list.push_back(describe_step(step, plan));
    if (reading) list.push_back(describe_step(*reading, plan));
  }
  return list;
}

// The inputs' shapes.
Json describe_point(const Plan& plan, SymbolValues symbols) {
  Json list = Json::array();
  for (const Port& port : plan.inputs) list.push_back(evaluate(port.shape, symbols));
  return list;
}

int64_t weight_bytes(const Plan& plan) {
  int64_t total = 0;
  for (const Buffer& buffer : plan.buffers) total += buffer.data.size();
  return total;
}

}  // namespace

std::string describe_as_json(const Plan& plan) {
  Json json;
  json["target"] = describe_target(plan.target);
  json["precision"] = to_string(plan.precision);
  json["inputs"] = describe_ports(plan.inputs);
  json["outputs"] = describe_ports(plan.outputs);
  json["profiles"] = describe_profiles(plan);
  json["weight_bytes"] = weight_bytes(plan);
  json["arena_bytes"] = plan.arena_bytes;
  const std::vector<Variant> variants = split_plan(plan);
  Json& tuned_at = json["tuned_at"] = Json::array();
  for (const Variant& variant : variants) tuned_at.push_back(describe_point(plan, variant.typical));
  const auto usual = std::ranges::find(variants, typical_values(plan.symbols), &Variant::typical);
  json["steps"] = describe_steps(usual == variants.end() ? variants.front() : *usual);
  // Names come from the model, and need not be UTF-8.
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace kiln::api
