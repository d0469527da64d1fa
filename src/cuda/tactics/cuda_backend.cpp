#include "cuda/tactics/cuda_backend.h"

#include "cuda/device/cuda_device.h"
#include "cuda/jit/compiler.h"
#include "cuda/jit/embedded.h"
#include "cuda/jit/nvrtc.h"
#include "cuda/tactics/cache_hints.h"
#include "cuda/tactics/families.h"

namespace kiln::cuda {
namespace {

Backend backend_for(const Gpu& gpu, const Target& target, const std::string& cache_folder) {
  require_nvrtc_support(gpu.capability);
  Backend backend{.target = target,
                  .compiler = make_compiler(target.architecture, cache_folder),
                  .precisions = {Precision::fp32, Precision::fp16},
                  .timing_identity = fmt::format("{} {} {}", target.architecture, gpu.multiprocessors,
                                                 embedded_files_digest()),
                  .finish = give_cache_hints};
  for (const auto family :
       {pointwise_tactic, dim_values_tactic, gather_tactic, suppress_tactic, pad_tactic, resize_tactic,
        pool_tactic, reduce_tactic, softmax_tactic, normalize_tactic, attention_tactic, mma_attention_tactic,
        tiled_product_tactic, depthwise_tactic, expand_depthwise_tactic, stem_tactic}) {
    backend.tactics.push_back(family(gpu));
  }
  if (gpu.has_wgmma()) {
    backend.tactics.push_back(wgmma_tactic(gpu));
    backend.tactics.push_back(chain_tactic(gpu));
    backend.precisions = {Precision::fp32, Precision::tf32, Precision::fp16,
                          Precision::bf16, Precision::int8, Precision::fp8};
  }
  return backend;
}

}  // namespace

Backend make_backend(int ordinal, const std::string& cache_folder) {
  std::shared_ptr<Device> device = open_device(ordinal);
  Gpu gpu = typical_gpu(device->target().architecture);
  gpu.multiprocessors = device->target().processors;
  Backend backend = backend_for(gpu, device->target(), cache_folder);
  backend.device = std::move(device);
  return backend;
}

Backend make_offline_backend(const std::string& architecture, const std::string& cache_folder) {
  const Gpu gpu = typical_gpu(architecture);
  const std::string name = architecture_name(gpu.capability);
  return backend_for(gpu,
                     {DeviceKind::cuda, name, fmt::format("a typical {} GPU", name), gpu.multiprocessors},
                     cache_folder);
}

}  // namespace kiln::cuda
