#pragma once

#include "plan/plan.h"
#include "plugin/instance.h"

namespace kiln {

// What a step that runs a plugin holds besides its views, on any device. It reads the plugin's inputs, and
// writes its outputs and then its workspace. docs/engine-format.md gives the stored form.
struct PluginStep {
  plugin::Identity identity;
  plugin::State state;
  plugin::Setup setup;
};

bool is_plugin(const Step& step);

// `views` are the inputs, the outputs and the workspace.
Step plugin_step(const PluginStep& content, const std::vector<BufferView>& views);
PluginStep read_plugin_step(const Step& step);  // Throws `invalid_engine` if it is malformed.

// True if the plugin, which is told of a dense tensor in this storage, may be handed this one.
bool lies_as(const Layout& layout, plugin::Storage storage);

}  // namespace kiln
