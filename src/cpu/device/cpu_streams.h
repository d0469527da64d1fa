#pragma once

#include "runtime/streams.h"

namespace kiln::cpu {

// Each phase is done by the time that it ends, on the calling thread.
std::unique_ptr<Streams> make_streams();

}  // namespace kiln::cpu
