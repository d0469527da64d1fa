#pragma once

#include <string>

#include "plan/plan.h"

namespace kiln::api {

// Scripts read this, so keys may be added, but never renamed or removed. docs/cli.md lists them.
std::string describe_as_json(const Plan& plan, bool portable, bool has_implicit_batch);

}  // namespace kiln::api
