#pragma once

#include <string>

namespace kiln::cuda {

// Gpu holds what tactics and their cost models know of a device. The rates are rough, since they only rank
// candidates.
struct Gpu {
  int capability = 0;  // major * 10 + minor
  int multiprocessors = 0;
  int shared_bytes = 0;      // This is per SM, and each block takes 1 KiB of it beyond its own.
  double cycles_per_us = 0;  // This is the clock under load.
  double memory_bytes_per_us = 0;
  double l2_bytes = 0;
  // These are the multiply-adds of one SM in a cycle, on CUDA cores for FP32 and by mma.sync for FP16.
  double fp32_per_cycle = 0, fp16_per_cycle = 0;
  bool compiler_has_wgmma = true;

  bool has_dp4a() const { return capability >= 61; }
  bool has_fast_half2() const { return capability != 61; }  // There it has 1/64 of the FP32 rate.
  // Volta's tensor cores have only mma.sync.m8n8k4, in FP16, and no ldmatrix.
  bool has_tensor_cores() const { return capability >= 70; }
  bool has_mma() const { return capability >= 75; }
  bool has_sparse_mma() const { return capability >= 80; }
  bool has_async_copies() const { return capability >= 80; }
  bool has_dependent_launch() const { return capability >= 90; }
  bool has_clusters() const { return capability >= 90; }
  bool has_wgmma() const { return capability == 90 && compiler_has_wgmma; }
  int shared_bytes_per_block(int blocks) const { return shared_bytes / blocks - 1024; }

  // Returns the time that even an empty kernel takes.
  double launch_us() const { return has_dependent_launch() ? 1.4 : 2.5; }
  // Returns the time to move that many bytes. Traffic that fits in half of L2 counts as twice as fast.
  double traffic_us(double bytes) const {
    return bytes / memory_bytes_per_us / (bytes < l2_bytes / 2 ? 2 : 1);
  }
  // Returns the time for that many per-thread instructions, spread evenly over all SMs.
  double instructions_us(double count) const {
    return count / fp32_per_cycle / multiprocessors / cycles_per_us;
  }
};

// Returns a typical GPU of an architecture such as "sm_86". Throws `invalid_argument` for a malformed name,
// and `unsupported` for an architecture before sm_60.
Gpu typical_gpu(const std::string& architecture);

}  // namespace kiln::cuda
