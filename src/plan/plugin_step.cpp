#include "plan/plugin_step.h"

#include <algorithm>

namespace kiln {
namespace {

constexpr std::string_view kPluginKernel = "plugin";

// The attributes, of which the first four are texts, held as their names. One for each port follows.
enum PluginAttribute { kName, kVersion, kNamespace, kState, kFlags, kFirstPort };

Attribute stored_port(const plugin::Port& port) {
  Attribute attribute{"port", {static_cast<int64_t>(port.storage.format)}, {port.scale}};
  for (const Ints* sizes : {&port.min, &port.typical, &port.max})
    attribute.integers.insert(attribute.integers.end(), sizes->begin(), sizes->end());
  return attribute;
}

void require(bool condition) {
  if (!condition) fail(ErrorKind::invalid_engine, "The step of a plugin is malformed.");
}

plugin::Port read_port(const Attribute& attribute, const Layout& layout) {
  const int rank = layout.rank();
  require(rank <= kMaxRank && attribute.integers.size() == 1 + 3 * rank && is_static(attribute.integers) &&
          attribute.reals.size() == 1);
  const Ints numbers = constants(attribute.integers);
  require(numbers[0] == 0 || numbers[0] == 1);
  const auto sizes = [&](int64_t part) {
    return Ints(numbers.begin() + 1 + part * rank, numbers.begin() + 1 + (part + 1) * rank);
  };
  return {{layout.dtype, static_cast<Format>(numbers[0])},
          static_cast<float>(attribute.reals[0]),
          sizes(0),
          sizes(1),
          sizes(2)};
}

}  // namespace

bool is_plugin(const Step& step) { return step.kernel == kPluginKernel; }

Step plugin_step(const PluginStep& content, const std::vector<BufferView>& views) {
  const auto& [identity, state, setup] = content;
  Step step{.kernel = std::string(kPluginKernel),
            .reads = {views.begin(), views.begin() + setup.input_count},
            .writes = {views.begin() + setup.input_count, views.end()},
            .attributes = {{identity.name},
                           {identity.version},
                           {identity.name_space},
                           {state.bytes},
                           {"flags", {Dim(state.is_attributes), Dim(setup.on_cuda)}}}};
  for (const plugin::Port& port : setup.ports) step.attributes.push_back(stored_port(port));
  return step;
}

PluginStep read_plugin_step(const Step& step) {
  const std::vector<Attribute>& given = step.attributes;
  const size_t inputs = step.reads.size();
  require(step.writes.size() >= 2 && given.size() == kFirstPort + inputs + step.writes.size() - 1 &&
          given[kFlags].integers.size() == 2 && step.writes.back().layout.rank() == 1);
  PluginStep content{{given[kName].name, given[kVersion].name, given[kNamespace].name},
                     {given[kFlags].integers[0] != 0, given[kState].name},
                     {.input_count = static_cast<int>(inputs), .on_cuda = given[kFlags].integers[1] != 0}};
  for (size_t i = 0; kFirstPort + i < given.size(); ++i) {
    const BufferView& view = i < inputs ? step.reads[i] : step.writes[i - inputs];
    content.setup.ports.push_back(read_port(given[kFirstPort + i], view.layout));
  }
  return content;
}

bool lies_as(const Layout& layout, plugin::Storage storage) {
  if (layout.dtype != storage.dtype || !(layout.offset * size_of(layout.dtype)).is_multiple_of(kVectorBytes))
    return false;
  const Layout dense = dense_layout(storage.dtype, layout.shape, storage.format);
  for (int axis = 0; axis < layout.rank(); ++axis) {
    // With channels last, even the stride of an axis of size 1 matters: it shows that the gap is there.
    const bool is_free = storage.format == Format::linear && layout.shape[axis] == 1;
    if (!is_free && layout.strides[axis] != dense.strides[axis]) return false;
  }
  return true;
}

}  // namespace kiln
