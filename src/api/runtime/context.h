#pragma once

#include <kiln/kiln.h>

#include "runtime/context.h"

struct kiln_context : kiln::Context {
  using Context::Context;
};
