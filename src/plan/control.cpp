#include "plan/control.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "core/dim_symbols.h"
#include "plan/control_steps.h"
#include "plan/profiles.h"

namespace kiln {
namespace {

constexpr std::string_view kVariant = "variant";

// Which symbols have their values, at some point of a run.
class KnownSymbols {
 public:
  explicit KnownSymbols(const Plan& plan) : symbols_(plan.symbols) {
    for (const Symbol& symbol : symbols_) is_pending_.push_back(symbol.min != symbol.max);
    for (const Port& port : plan.inputs) {
      for (const Dim& dim : port.shape) {
        if (dim.symbol_index() >= 0) is_pending_[dim.symbol_index()] = false;
      }
    }
    is_assignable_ = is_pending_;
  }

  bool settle(const Shape& shape) const {
    return std::ranges::none_of(shape, [&](const Dim& dim) { return mentions(dim, is_pending_); });
  }

  // A size may be set in several places, but read in one alone.
  void learn(const Dim& size, Control control) {
    if (size.is_constant()) return;
    const std::vector<bool>& is_open = control == Control::set_sizes ? is_assignable_ : is_pending_;
    if (size.symbol_index() < 0 || !is_open[size.symbol_index()])
      fail(ErrorKind::invalid_engine, "The size '{}' cannot be read from a tensor.", to_string(size));
    is_pending_[size.symbol_index()] = false;
  }

  void require_all() const {
    const auto missing = std::find(is_pending_.begin(), is_pending_.end(), true);
    if (missing == is_pending_.end()) return;
    fail(ErrorKind::invalid_engine, "No input gives the size '{}', and no step reads it.",
         symbols_[missing - is_pending_.begin()].name);
  }

 private:
  const std::vector<Symbol>& symbols_;
  std::vector<bool> is_pending_, is_assignable_;
};

Variant read_variant(const Plan& plan, const Step& step) {
  const std::vector<Attribute>& given = step.attributes;
  if (given.size() != 2 || given[1].integers.size() != plan.symbols.size() || !is_static(given[1].integers) ||
      depends_on_data(plan, given[0].integers)) {
    fail(ErrorKind::invalid_engine, "A variant needs conditions on the inputs' sizes, and typical sizes.");
  }
  Variant variant{given[0].integers, constants(given[1].integers)};
  for (size_t i = 0; i < plan.symbols.size(); ++i) {
    const Symbol& symbol = plan.symbols[i];
    if (variant.typical[i] < symbol.min || variant.typical[i] > symbol.max)
      fail(ErrorKind::invalid_engine, "A variant was tuned outside the range of size '{}'.", symbol.name);
  }
  return variant;
}

// Copies the steps with just the modules that they launch.
void take_steps(const Plan& whole, std::span<const Step> steps, Plan& part) {
  std::map<int, int> modules;
  for (const Step& step : steps) {
    std::optional<Launch>& launch = part.steps.emplace_back(step).launch;
    if (!launch) continue;
    const auto [entry, is_new] = modules.try_emplace(launch->module, static_cast<int>(modules.size()));
    if (is_new) part.modules.push_back(whole.modules[launch->module]);
    launch->module = entry->second;
  }
}

void add_segments(const Plan& plan, std::span<const Step> steps, Variant& variant) {
  KnownSymbols known(plan);
  std::vector<Constraint> unchecked = plan.constraints.list;
  std::vector<Control> controls;
  for (auto first = steps.begin();;) {
    Segment& segment = variant.segments.emplace_back();
    Plan& part = segment.plan = {.target = plan.target,
                                 .precision = plan.precision,
                                 .symbols = plan.symbols,
                                 .inputs = plan.inputs,
                                 .buffers = plan.buffers,
                                 .arena_bytes = plan.arena_bytes};
    for (size_t i = 0; i < part.symbols.size(); ++i) part.symbols[i].typical = variant.typical[i];
    for (const Port& port : plan.outputs) {
      if (known.settle(port.shape)) part.outputs.push_back(port);
    }
    for (Constraint& rule : std::exchange(unchecked, {})) {
      (known.settle(Shape{rule.left, rule.right}) ? part.constraints.list : unchecked)
          .push_back(std::move(rule));
    }

    const auto last = std::find_if(first, steps.end(), is_control);
    take_steps(plan, {first, last}, part);
    if (last == steps.end()) break;
    check_control_step(*last);
    const Control control = controls.emplace_back(control_of(*last));
    if (control == Control::read_sizes || control == Control::set_sizes) {
      for (const Attribute& size : last->attributes) known.learn(size.integers[0], control);
    } else if (control != Control::end) {
      std::ranges::move(needs_of(*last), std::back_inserter(unchecked));
    }
    segment.control = *last;
    first = last + 1;
  }
  known.require_all();
  variant.partners = pair_blocks(controls);
}

}  // namespace

bool is_control(const Step& step) {
  return control_of(step) != Control::none || step.kernel == kVariant || starts_profile(step);
}

Step variant_step(const Shape& conditions, const Ints& typical) {
  return {.kernel = std::string(kVariant),
          .attributes = {{"conditions", conditions}, {"typical", to_shape(typical)}}};
}

bool Variant::suits(SymbolValues symbols) const {
  return std::ranges::all_of(conditions, [&](const Dim& margin) { return margin.evaluate(symbols) >= 0; });
}

std::vector<Variant> split_plan(const Plan& plan) {
  const auto ends_variant = [](const Step& step) { return step.kernel == kVariant || starts_profile(step); };
  std::vector<Variant> variants;
  int profile = 0;
  auto first = plan.steps.begin();
  do {
    if (first != plan.steps.end() && starts_profile(*first)) profile += first++ != plan.steps.begin();
    const bool is_declared = first != plan.steps.end() && first->kernel == kVariant;
    variants.push_back(is_declared ? read_variant(plan, *first++)
                                   : Variant{{}, typical_values(plan.symbols)});
    variants.back().profile = profile;
    const auto last = std::find_if(first, plan.steps.end(), ends_variant);
    add_segments(plan, {first, last}, variants.back());
    first = last;
  } while (first != plan.steps.end());
  return variants;
}

bool depends_on_data(const Plan& plan, const Shape& shape) { return !KnownSymbols(plan).settle(shape); }

Ints typical_values(const std::vector<Symbol>& symbols) {
  Ints values;
  for (const Symbol& symbol : symbols) values.push_back(symbol.typical);
  return values;
}

}  // namespace kiln
