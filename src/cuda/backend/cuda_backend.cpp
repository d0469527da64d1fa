#include "cuda/backend/cuda_backend.h"

#include "cuda/backend/cache_hints.h"
#include "cuda/backend/families.h"
#include "cuda/device/cuda_device.h"
#include "cuda/device/driver.h"
#include "cuda/gemm/multistage.h"
#include "cuda/jit/compiler.h"
#include "cuda/jit/embedded.h"
#include "cuda/jit/nvrtc.h"

namespace kiln::cuda {
namespace {

std::vector<Tactic> tactics_for(const Gpu& gpu) {
  std::vector<Tactic> tactics;
  const auto add = [&](std::initializer_list<Tactic (*)(const Gpu&)> families) {
    for (const auto family : families) tactics.push_back(family(gpu));
  };
  add({pointwise_tactic, dim_values_tactic, gather_tactic, nms_tactic, sort_tactic, scan_tactic,
       scatter_tactic, pad_tactic, resize_tactic, pool_tactic, reduce_tactic, softmax_tactic,
       normalize_tactic, attention_tactic, key_margins_tactic});
  if (gpu.has_mma()) add({mma_attention_tactic, decoding_attention_tactic});
  add({gemm_simt_tactic, depthwise_tactic, fma_tactic});
  if (gpu.has_fast_half2()) add({half2_tactic});
  if (gpu.has_dp4a()) add({dp4a_tactic});
  add({winograd_tactic, check_tactic, normalize_columns_tactic, dequantize_tactic, cache_update_tactic});
  add({gemv_tactic, dequantizing_gemv_tactic, gated_gemv_tactic, grouped_gemv_tactic});
  if (gpu.has_wgmma()) add({dequantizing_wgmma_tactic});
  if (gpu.has_tensor_cores()) add({mma_tactic});
  if (gpu.has_mma()) add({stem_tactic, stem_gather_tactic, expand_depthwise_tactic});
  add({recurrent_tactic, persistent_rnn_tactic});
  // A compiler without wgmma lacks st.async too.
  if (gpu.has_clusters() && gpu.compiler_has_wgmma) add({cluster_rnn_tactic});
  if (gpu.has_async_copies()) add({depthwise_mma_tactic});
  if (gpu.has_wgmma()) add({wgmma_tactic, chain_tactic, stem_rows_tactic, wgmma_attention_tactic});
  if (gpu.has_sparse_mma()) add({sparse_mma_tactic});
  if (gpu.has_wgmma()) add({sparse_wgmma_tactic});
  return tactics;
}

// CUDA cores have kernels for FP32, FP16 and INT8. The other precisions need tensor cores.
std::vector<Precision> precisions_for(const Gpu& gpu) {
  using enum Precision;
  std::vector<Precision> precisions;
  for (const Precision precision : {fp32, tf32, fp16, bf16, int8, fp8}) {
    if (precision == fp32 || precision == fp16 || precision == int8 || gpu.has_wgmma() ||
        mma_arithmetic(gpu, precision))
      precisions.push_back(precision);
  }
  return precisions;
}

// Returns an SM's peak rate with the instructions that Kiln uses on this GPU.
double multiply_adds_per_cycle(const Gpu& gpu, Unit unit, const std::string& precision) {
  constexpr double kWgmmaPerCycle = 2048, kDp4aPerCycle = 256;
  const bool has_bytes = precision == "int8" || precision == "fp8";
  if (unit == Unit::tensor_cores) {
    const double halves = gpu.has_wgmma() ? kWgmmaPerCycle : gpu.fp16_per_cycle;
    return has_bytes ? 2 * halves : precision == "tf32" ? halves / 2 : halves;
  }
  if (has_bytes && gpu.has_dp4a()) return kDp4aPerCycle;
  return precision == "fp16" && gpu.has_fast_half2() ? 2 * gpu.fp32_per_cycle : gpu.fp32_per_cycle;
}

Backend backend_for(Gpu gpu, const Target& target, const std::string& cache_folder) {
  require_nvrtc_support(gpu.capability);
  gpu.compiler_has_wgmma = nvrtc_has_wgmma();
  // An engine that had to do without wgmma must not come from the cache once NVRTC is newer.
  const char* restriction = gpu.capability == 90 && !gpu.has_wgmma() ? " without wgmma" : "";
  return {.target = target,
          .compiler = make_compiler(target.architecture, cache_folder),
          .tactics = tactics_for(gpu),
          .precisions = precisions_for(gpu),
          .timing_identity = fmt::format("{} {} {}{}", target.architecture, gpu.multiprocessors,
                                         embedded_files_digest(), restriction),
          .emit_poison = std::bind_front(emit_poison_steps, gpu),
          .finish = give_cache_hints,
          .peak = [gpu](Unit unit, const std::string& precision) {
            const double cycles_per_us = gpu.multiprocessors * gpu.cycles_per_us;
            return Peak{2 * multiply_adds_per_cycle(gpu, unit, precision) * cycles_per_us,
                        gpu.memory_bytes_per_us};
          }};
}

}  // namespace

std::vector<Tactic> all_tactics() { return tactics_for(typical_gpu("sm_90a")); }

Backend make_backend(int ordinal, const std::string& cache_folder) {
  std::shared_ptr<Device> device = open_device(ordinal);
  require_driver_support(driver().version);
  Backend backend = make_offline_backend(device->target(), cache_folder);
  backend.device = std::move(device);
  return backend;
}

Backend make_offline_backend(const Target& target, const std::string& cache_folder) {
  Gpu gpu = typical_gpu(target.architecture);
  gpu.multiprocessors = target.processors;
  return backend_for(gpu, target, cache_folder);
}

Backend make_offline_backend(const std::string& architecture, const std::string& cache_folder) {
  const Gpu gpu = typical_gpu(architecture);
  const std::string name = architecture_name(gpu.capability);
  return backend_for(gpu,
                     {DeviceKind::cuda, name, fmt::format("a typical {} GPU", name), gpu.multiprocessors},
                     cache_folder);
}

}  // namespace kiln::cuda
