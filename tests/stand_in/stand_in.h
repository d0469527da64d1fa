#pragma once

#include <cstdint>
#include <string>
#include <vector>

// A libcuda.so.1 for tests. It has several GPUs, holds their memory on the host and runs no kernel. It
// refuses each call that breaks a rule of the driver's documentation, so it shows that Kiln's calls are
// legal, and nothing about its kernels.
#pragma GCC visibility push(default)
namespace kiln::stand_in {

// Of the GPUs, by ordinal.
inline constexpr int kCapabilities[] = {90, 90, 75, 80, 86, 100, 120, 60, 61, 70, 72, 87, 88, 89, 110};

struct Usage {
  int64_t bytes = 0;
  int64_t objects = 0;   // Allocations, modules, streams, events and graphs.
  int64_t launches = 0;  // This counts kernels, those in graphs included.
  int64_t graph_launches = 0, conditional_nodes = 0;
  int64_t unfinished = 0;   // Launches that the host has not waited for.
  int64_t early_reads = 0;  // Copies to the host beside unfinished launches of another stream.
};

Usage usage(int ordinal);  // It covers the GPU's primary context.
// Returns the first word of each launched kernel's arguments since the last call, those in graphs included.
// For most of Kiln's kernels it is a tensor's address.
std::vector<uintptr_t> take_first_arguments(int ordinal);
void limit_memory(int ordinal, int64_t bytes);
// A larger block is then refused, as it would be for its registers.
void limit_threads(int ordinal, int threads);

// The rules that were broken since the last call. Each is also written to stderr.
std::vector<std::string> take_faults();

}  // namespace kiln::stand_in
#pragma GCC visibility pop
