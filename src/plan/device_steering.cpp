#include "plan/device_steering.h"

#include <algorithm>

namespace kiln {
namespace {

bool any_mentions(const Shape& sizes, const std::vector<bool>& symbols) {
  return std::ranges::any_of(sizes, [&](const Dim& size) { return mentions(size, symbols); });
}

std::span<const SizeTarget> targets_of(const Segment& segment) {
  return segment.control ? size_targets_of(*segment.control) : std::span<const SizeTarget>();
}

// The host computes these to check and to launch the segment's steps, and to find what it reads back.
Shape host_sizes_of(const Segment& segment) {
  Shape sizes;
  const auto add = [&](const Shape& more) { sizes.insert(sizes.end(), more.begin(), more.end()); };
  for (const Step& step : segment.plan.steps) add(sizes_used_by(step));
  for (const Constraint& rule : segment.plan.constraints.list) add({rule.left, rule.right});
  if (segment.control && segment.control->is<SizeReadback>()) add(sizes_used_by(*segment.control));
  return sizes;
}

class SteeringAnalysis {
 public:
  SteeringAnalysis(const Plan& plan, const Specialization& specialization)
      : segments_(specialization.segments),
        partners_(specialization.partners),
        on_device_(plan.symbols.size()) {
    for (const IOTensor& output : plan.outputs)
      host_sizes_.insert(host_sizes_.end(), output.shape.begin(), output.shape.end());
    output_sizes_ = host_sizes_;
    for (const Segment& segment : segments_) {
      Shape& sizes = mentioned_.emplace_back(host_sizes_of(segment));
      host_sizes_.insert(host_sizes_.end(), sizes.begin(), sizes.end());
      if (segment.control) std::ranges::copy(sizes_used_by(*segment.control), std::back_inserter(sizes));
      for (const SizeTarget& target : targets_of(segment)) sizes.push_back(target.size);
    }
  }

  std::optional<std::vector<bool>> run() && {
    for (const Segment& segment : segments_) {
      if (!segment.control || !segment.control->is<SizeReadback>()) continue;
      for (const SizeTarget& target : targets_of(segment)) move_to_device(target);
    }
    while (std::exchange(has_changed_, false)) {
      if (any_mentions(host_sizes_, on_device_)) return std::nullopt;
      for (size_t index = 0; index + 1 < segments_.size(); ++index) propagate(index);
    }
    if (has_demand_) return std::nullopt;
    return std::move(on_device_);
  }

 private:
  void move_to_device(const SizeTarget& target) {
    const int symbol = target.size.symbol_index();
    has_demand_ |= symbol < 0;
    if (symbol >= 0 && !on_device_[symbol]) on_device_[symbol] = has_changed_ = true;
  }

  void propagate(size_t index) {
    const Step& control = segments_[index].control.value();
    if (const auto* assignment = control.as<SizeAssignment>()) {
      for (size_t i = 0; i < assignment->values.size(); ++i) {
        if (mentions(assignment->values[i], on_device_)) move_to_device(assignment->targets[i]);
      }
    }
    const auto* block = control.as<BlockBegin>();
    if (!block || !mentions(block->condition, on_device_)) return;
    // Only the device knows whether an assignment in this block took place, which matters outside the block.
    const size_t end = partners_[index];
    for (size_t inner = index + 1; inner < end; ++inner) {
      for (const SizeTarget& target : targets_of(segments_[inner])) {
        if (is_mentioned_outside(target.size.symbol_index(), index + 1, end)) move_to_device(target);
      }
    }
  }

  bool is_mentioned_outside(int symbol, size_t first, size_t last) const {
    if (symbol < 0 || on_device_[symbol]) return false;
    std::vector<bool> only(on_device_.size());
    only[symbol] = true;
    for (size_t index = 0; index < mentioned_.size(); ++index) {
      if ((index < first || index > last) && any_mentions(mentioned_[index], only)) return true;
    }
    return any_mentions(output_sizes_, only);
  }

  const std::vector<Segment>& segments_;
  const std::vector<int>& partners_;
  std::vector<bool> on_device_;
  bool has_changed_ = false;
  bool has_demand_ =
      false;  // A value must equal a constant, and the host refuses the run at once if it does not.
  Shape host_sizes_, output_sizes_;
  std::vector<Shape> mentioned_;  // Each segment reads or assigns these.
};

}  // namespace

Shape sizes_used_by(const Step& step) {
  Shape sizes;
  const auto add = [&](const Shape& more) {
    std::ranges::copy_if(more, std::back_inserter(sizes),
                         [](const Dim& size) { return !size.is_constant(); });
  };
  for (const auto* views : {&step.reads, &step.writes}) {
    for (const BufferView& view : *views) {
      for (const Shape& part : {Shape{view.layout.offset}, view.layout.shape, view.layout.strides}) add(part);
    }
  }
  if (const auto* assignment = step.as<SizeAssignment>()) add(assignment->values);
  if (const auto* block = step.as<BlockBegin>()) add({block->condition});
  const auto* kernel = step.as<GpuKernel>();
  if (!kernel) return sizes;
  add({kernel->launch.grid.begin(), kernel->launch.grid.end()});
  for (const Argument& argument : kernel->launch.arguments) {
    if (const auto* integer = std::get_if<IntegerArgument>(&argument)) add({integer->value});
    if (const auto* map = std::get_if<TensorMapArgument>(&argument)) {
      for (const Shape* part : {&map->sizes, &map->byte_strides, &map->im2col_lower, &map->im2col_upper})
        add(*part);
    }
  }
  return sizes;
}

std::span<const SizeTarget> size_targets_of(const Step& step) {
  if (const auto* readback = step.as<SizeReadback>()) return readback->targets;
  const auto* assignment = step.as<SizeAssignment>();
  return assignment ? assignment->targets : std::span<const SizeTarget>();
}

std::optional<std::vector<bool>> device_symbols(const Plan& plan, const Specialization& specialization) {
  return SteeringAnalysis(plan, specialization).run();
}

}  // namespace kiln
