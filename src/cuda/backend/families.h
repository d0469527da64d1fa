#pragma once

#include "builder/tactic/tactic.h"
#include "cuda/codegen/gpu.h"

namespace kiln::cuda {

// The general tactics run on CUDA cores, and take any types and strides.
Tactic pointwise_tactic(const Gpu& gpu);
Tactic dim_values_tactic(const Gpu& gpu);
Tactic gather_tactic(const Gpu& gpu);
Tactic cache_update_tactic(const Gpu& gpu);
Tactic check_tactic(const Gpu& gpu);
Tactic nms_tactic(const Gpu& gpu);
Tactic sort_tactic(const Gpu& gpu);
Tactic scan_tactic(const Gpu& gpu);
Tactic scatter_tactic(const Gpu& gpu);
Tactic pad_tactic(const Gpu& gpu);
Tactic resize_tactic(const Gpu& gpu);
Tactic pool_tactic(const Gpu& gpu);
Tactic reduce_tactic(const Gpu& gpu);
Tactic softmax_tactic(const Gpu& gpu);
Tactic normalize_tactic(const Gpu& gpu);
Tactic attention_tactic(const Gpu& gpu);
Tactic key_margins_tactic(const Gpu& gpu);
Tactic recurrent_tactic(const Gpu& gpu);
Tactic gemm_simt_tactic(const Gpu& gpu);
Tactic dequantize_tactic(const Gpu& gpu);

// These GEMM tactics share the main loop in gemm/multistage.cuh.
Tactic mma_tactic(const Gpu& gpu);
Tactic sparse_mma_tactic(const Gpu& gpu);
Tactic fma_tactic(const Gpu& gpu);
Tactic half2_tactic(const Gpu& gpu);
Tactic dp4a_tactic(const Gpu& gpu);
Tactic winograd_tactic(const Gpu& gpu);

// These tactics have specialized kernels of their own.
Tactic normalize_columns_tactic(const Gpu& gpu);
Tactic gemv_tactic(const Gpu& gpu);
Tactic dequantizing_gemv_tactic(const Gpu& gpu);
Tactic gated_gemv_tactic(const Gpu& gpu);
Tactic grouped_gemv_tactic(const Gpu& gpu);
Tactic dequantizing_wgmma_tactic(const Gpu& gpu);
Tactic depthwise_tactic(const Gpu& gpu);
Tactic depthwise_mma_tactic(const Gpu& gpu);
Tactic expand_depthwise_tactic(const Gpu& gpu);
Tactic stem_tactic(const Gpu& gpu);
Tactic stem_gather_tactic(const Gpu& gpu);
Tactic stem_rows_tactic(const Gpu& gpu);
Tactic persistent_rnn_tactic(const Gpu& gpu);
Tactic cluster_rnn_tactic(const Gpu& gpu);
Tactic wgmma_tactic(const Gpu& gpu);
Tactic sparse_wgmma_tactic(const Gpu& gpu);
Tactic chain_tactic(const Gpu& gpu);
Tactic mma_attention_tactic(const Gpu& gpu);
Tactic decoding_attention_tactic(const Gpu& gpu);
Tactic wgmma_attention_tactic(const Gpu& gpu);

void emit_poison_steps(const Gpu& gpu, Emitter& emitter);  // This implements Backend::emit_poison.

}  // namespace kiln::cuda
