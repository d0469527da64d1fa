#include "cpu/tactics/cpu_backend.h"

#include "cpu/device/cpu_device.h"
#include "cpu/kernels/vector/routines.h"
#include "cpu/tactics/families.h"
#include "ops/contraction/dequantize.h"
#include "ops/contraction/grouped_matmul.h"
#include "passes/fuse/reduction_group.h"

namespace kiln::cpu {

// This must be raised when a kernel's speed changes, so that cached timings are measured again.
constexpr int kKernelRevision = 7;

Backend make_backend(int threads) {
  Backend backend{.device = open_device(threads), .precisions = {Precision::fp32}};
  if (tile_routines().has_bf16) backend.precisions.push_back(Precision::bf16);
  backend.narrows_storage = false;
  backend.target = backend.device->target();
  const int processors = backend.target.processors;
  const auto add = [&](const char* family, auto* candidates, bool general) {
    backend.tactics.push_back(
        {.family = family,
         .candidates = [=](const Problem& problem) { return candidates(problem, processors); },
         .general = general});
  };
  add("general", general_candidates, true);
  add("packed", packed_candidates, false);
  add("depthwise", depthwise_candidates, false);
  add("winograd", winograd_candidates, false);
  add("recurrent", recurrent_candidates, true);
  add("dequantize", dequantize_candidates, true);
  backend.tactics.back().fusable = ops::dequantize_then_matmul;
  add("grouped", grouped_candidates, false);
  backend.tactics.back().fusable = ops::GroupedMatMul::length;
  add("normalize", fused_reduce_candidates, true);
  backend.tactics.back().fusable = passes::reduction_group_length;
  backend.timing_identity =
      fmt::format("{}, {} threads, kernels {}", backend.target.device_name, processors, kKernelRevision);
  backend.peak = [=](Unit unit, const std::string&) { return nominal_peak(unit, processors); };
  return backend;
}

}  // namespace kiln::cpu
