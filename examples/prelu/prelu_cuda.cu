#include <algorithm>

#include "prelu.h"

namespace {

constexpr int64_t kThreads = 256, kMostBlocks = 1 << 16;

template <class T>
__global__ void prelu(Job job) {
  for (int64_t i = blockIdx.x * kThreads + threadIdx.x; i < job.count; i += gridDim.x * kThreads)
    compute<T>(job, i);
}

}  // namespace

const char* launch(const Job& job, void* stream) {
  const auto kernel = job.dtype == KILN_F16  ? prelu<Half>
                      : job.dtype == KILN_I8 ? prelu<int8_t>
                                             : prelu<float>;
  const auto blocks = static_cast<unsigned>(std::min((job.count + kThreads - 1) / kThreads, kMostBlocks));
  kernel<<<blocks, kThreads, 0, static_cast<cudaStream_t>(stream)>>>(job);
  const cudaError_t status = cudaGetLastError();
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}
