#include "plan/control_steps.h"

#include <algorithm>

namespace kiln {
namespace {

// In the order of Control.
constexpr std::string_view kKernels[] = {"", "read_sizes", "set_sizes", "if", "while", "end"};

Step step_of(Control control) { return {.kernel = std::string(kKernels[static_cast<int>(control)])}; }

bool each_holds(std::span<const Attribute> attributes, size_t count) {
  return std::ranges::all_of(attributes, [&](const Attribute& one) { return one.integers.size() == count; });
}

bool reads_one_value_each(const Step& step) {
  if (step.reads.size() != 1) return false;
  const Layout& layout = step.reads[0].layout;
  return layout.dtype == DType::i64 && layout.shape == Shape{std::ssize(step.attributes)} &&
         layout.strides == Shape{1};
}

}  // namespace

Control control_of(const Step& step) {
  const auto* found = std::ranges::find(kKernels, step.kernel);
  return found == std::end(kKernels) ? Control::none : static_cast<Control>(found - kKernels);
}

Step read_sizes_step(BufferView values, const Shape& sizes, const std::vector<std::string>& meanings) {
  values.layout.strides = {1};  // That of a single value may be anything.
  Step step = step_of(Control::read_sizes);
  step.reads = {std::move(values)};
  for (size_t i = 0; i < sizes.size(); ++i) step.attributes.push_back({meanings[i], {sizes[i]}});
  return step;
}

Step set_sizes_step(const Shape& sizes, const Shape& values, const std::vector<std::string>& meanings) {
  Step step = step_of(Control::set_sizes);
  for (size_t i = 0; i < sizes.size(); ++i) step.attributes.push_back({meanings[i], {sizes[i], values[i]}});
  return step;
}

Step begin_step(const Dim& condition, bool repeats, const Constraints& needs) {
  Step step = step_of(repeats ? Control::begin_loop : Control::begin_branch);
  step.attributes.push_back({"condition", {condition}});
  for (const Constraint& need : needs.list)
    step.attributes.push_back({need.what, {need.left, need.right, need.allows_greater}});
  return step;
}

Step end_step() { return step_of(Control::end); }

void check_control_step(const Step& step) {
  const std::span<const Attribute> given = step.attributes;
  switch (control_of(step)) {
    case Control::read_sizes:
      if (reads_one_value_each(step) && each_holds(given, 1)) return;
      fail(ErrorKind::invalid_engine, "A step that reads sizes needs one dense i64 value for each.");
    case Control::set_sizes:
      if (each_holds(given, 2)) return;
      fail(ErrorKind::invalid_engine, "A step that sets sizes needs one value for each.");
    case Control::begin_branch:
    case Control::begin_loop:
      if (!given.empty() && each_holds(given.first(1), 1) && each_holds(given.subspan(1), 3)) return;
      fail(ErrorKind::invalid_engine, "A step that begins a block needs a condition, and then constraints.");
    default: return;
  }
}

const Dim& condition_of(const Step& begin) { return begin.attributes[0].integers[0]; }

std::vector<Constraint> needs_of(const Step& begin) {
  std::vector<Constraint> needs;
  for (const Attribute& need : std::span(begin.attributes).subspan(1))
    needs.push_back({need.integers[0], need.integers[1], need.integers[2] != 0, need.name});
  return needs;
}

std::vector<int> pair_blocks(std::span<const Control> controls) {
  std::vector<int> partners(controls.size(), -1), open;
  for (int i = 0; i < controls.size(); ++i) {
    if (controls[i] == Control::begin_branch || controls[i] == Control::begin_loop) open.push_back(i);
    if (controls[i] != Control::end) continue;
    if (open.empty()) fail(ErrorKind::invalid_engine, "A block ends that never began.");
    partners[i] = open.back();
    partners[open.back()] = i;
    open.pop_back();
  }
  if (!open.empty()) fail(ErrorKind::invalid_engine, "A block begins, but never ends.");
  return partners;
}

}  // namespace kiln
