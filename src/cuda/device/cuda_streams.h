#pragma once

#include "runtime/streams.h"

namespace kiln::cuda {

// For a device from open_device. A thread that waits spins, unless it `sleeps`.
std::unique_ptr<Streams> make_streams(const Device& device, bool sleeps);

}  // namespace kiln::cuda
