#include "plan/profiles.h"

#include <algorithm>

namespace kiln {
namespace {

constexpr std::string_view kProfile = "profile";

Profile read_profile(const Plan& plan, const Step& step) {
  if (step.attributes.size() != plan.symbols.size())
    fail(ErrorKind::invalid_engine, "A profile needs a range for each size.");
  Profile profile;
  for (const Symbol& symbol : plan.symbols) {
    const Shape& given = step.attributes[profile.size()].integers;
    const Ints range = is_static(given) ? constants(given) : Ints();
    if (range.size() != 3 ||
        !std::ranges::is_sorted(Ints{symbol.min, range[0], range[1], range[2], symbol.max}))
      fail(ErrorKind::invalid_engine, "A profile has no valid range for size '{}'.", symbol.name);
    profile.push_back({symbol.name, range[0], range[1], range[2]});
  }
  return profile;
}

}  // namespace

Step profile_step(const Profile& profile) {
  Step step{.kernel = std::string(kProfile)};
  for (const Symbol& symbol : profile)
    step.attributes.push_back({symbol.name, {symbol.min, symbol.typical, symbol.max}});
  return step;
}

bool starts_profile(const Step& step) { return step.kernel == kProfile; }

std::vector<Profile> profiles_of(const Plan& plan) {
  std::vector<Profile> profiles;
  if (plan.steps.empty() || !starts_profile(plan.steps[0])) profiles.push_back(plan.symbols);
  for (const Step& step : plan.steps) {
    if (starts_profile(step)) profiles.push_back(read_profile(plan, step));
  }
  return profiles;
}

Shape within(const Profile& profile, const Shape& shape) {
  Shape narrowed;
  for (const Dim& dim : shape) narrowed.push_back(Dim::decode(dim.encode(), profile));
  return narrowed;
}

void check_profile_index(int index, size_t count) {
  if (index < 0 || index >= count)
    fail(ErrorKind::invalid_argument, "There is no profile {}; the engine has {}.", index, count);
}

}  // namespace kiln
