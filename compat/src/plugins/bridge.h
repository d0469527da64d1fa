#pragma once

#include "plugins/adapter.h"

namespace kiln::tensorrt {

// Makes Kiln find TensorRT's plugins of that name, through whichever creator the registry has at the time.
void register_with_kiln(const PluginName& name);

bool creates_v3(const IPluginCreatorInterface& creator);

// The creators of the nodes that Kiln has built in.
std::vector<IPluginCreator*> new_standard_creators(const std::string& name_space);
// For a plugin that one of those made.
const Attributes& attributes_of_standard(const IPluginV2& plugin);
bool is_standard(const IPluginCreatorInterface& creator);

}  // namespace kiln::tensorrt
