#include "runtime/plugin_runner.h"

#include <algorithm>
#include <set>

namespace kiln {
namespace {

void require_registered(const std::set<plugin::Identity>& needed) {
  std::string advice;
  for (const plugin::Identity& identity : needed) {
    if (!plugin::find_type(identity)) advice += " " + plugin::advice_on_missing(identity);
  }
  if (!advice.empty())
    fail(ErrorKind::invalid_engine, "The engine needs a plugin that is not loaded.{}", advice);
}

plugin::Instance restored(const PluginStep& content) {
  require_registered({content.identity});
  return plugin::Instance::restore(*plugin::find_type(content.identity), content.state);
}

}  // namespace

PluginRunner::PluginRunner(const Step& step) : PluginRunner(step, read_plugin_step(step)) {}

PluginRunner::PluginRunner(const Step& step, const PluginStep& content)
    : step_(step), setup_(content.setup), instance_(restored(content)) {
  instance_.configure(setup_, true);
}

plugin::Arguments PluginRunner::arguments(const Binding& binding) const {
  plugin::Arguments arguments;
  for (const auto* views : {&step_.reads, &step_.writes}) {
    for (const auto& [buffer, layout] : *views) {
      arguments.shapes.push_back(evaluate(layout.shape, binding.symbols));
      arguments.addresses.push_back(static_cast<std::byte*>(binding.buffers[buffer]) +
                                    layout.offset.evaluate(binding.symbols) * size_of(layout.dtype));
    }
  }
  arguments.workspace = arguments.addresses.back();
  arguments.workspace_bytes = arguments.shapes.back()[0];
  arguments.addresses.pop_back();
  arguments.shapes.pop_back();
  return arguments;
}

void PluginRunner::run(const plugin::Arguments& arguments) {
  const auto has_elements = [](const Ints& shape) { return element_count(shape) > 0; };
  if (std::ranges::any_of(std::span(arguments.shapes).subspan(setup_.input_count), has_elements))
    instance_.run(arguments);
}

PluginRunners make_plugin_runners(const Plan& plan) {
  PluginRunners runners;
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    if (is_plugin(plan.steps[i])) runners.try_emplace(i, plan.steps[i]);
  }
  return runners;
}

void require_plugins(const Plan& plan) {
  std::set<plugin::Identity> needed;
  for (const Step& step : plan.steps) {
    if (is_plugin(step)) needed.insert(read_plugin_step(step).identity);
  }
  require_registered(needed);
}

}  // namespace kiln
