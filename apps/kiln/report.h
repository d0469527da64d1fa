#pragma once

#include <kiln/runtime.hpp>
#include <string>
#include <vector>

// What the commands print on stdout, as text or as JSON.
namespace kiln::cli {

// "54 steps in fp16 for NVIDIA H100 (sm_90a)"
std::string summarize(const Engine& engine);

void print_description(const Engine& engine, bool as_json);

struct Timing {
  std::vector<double> microseconds;  // Of each run; at least one.
  int64_t batch = 1;
};

void print_timing(const Engine& engine, Timing timing, bool as_json);

}  // namespace kiln::cli
