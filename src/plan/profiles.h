#pragma once

#include <vector>

#include "plan/plan.h"

namespace kiln {

// The plan's symbols, with ranges inside their own. A run's sizes must lie in one profile.
using Profile = std::vector<Symbol>;

// A control step that starts the variants of a profile.
Step profile_step(const Profile& profile);
bool starts_profile(const Step& step);

// A plan without profile steps has one profile. Throws `invalid_engine` if such a step is malformed.
std::vector<Profile> profiles_of(const Plan& plan);

// The shape with the profile's ranges.
Shape within(const Profile& profile, const Shape& shape);

// Throws `invalid_argument` unless there is a profile with that index.
void check_profile_index(int index, size_t count);

}  // namespace kiln
