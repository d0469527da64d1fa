#include <algorithm>

#include "cuda/backend/families.h"
#include "cuda/codegen/epilogue.h"
#include "cuda/codegen/wgmma_code.h"
#include "cuda/conv/conv_pool.h"
#include "cuda/gemm/gemm_sm90_config.h"
#include "cuda/gemm/sparse_weights.h"
#include "cuda/gemv/weights.h"
#include "ops/contraction/matmul.h"

namespace kiln::cuda {
namespace {

using Loader = WgmmaConfig::Loader;
using Store = WgmmaConfig::Store;

TensorMapArgument input_map(const ImplicitGemm& gemm, const WgmmaConfig& config,
                            const WgmmaGeometry& geometry) {
  const int row_bytes = config.packing.row_bytes;
  TensorMapArgument map = config.loader == Loader::rows
                              ? rows_map(gemm.x, row_bytes, 64 * config.slabs)
                              : image_map(gemm.x, row_bytes, geometry.patch_width, geometry.patch_height);
  map.round_to_tf32 = gemm.precision == Precision::tf32;
  if (config.loader == Loader::im2col) {
    const ops::Window& window = gemm.window;
    map.box = {map.box[0], 64 * config.slabs};
    for (int axis = window.rank() - 1; axis >= 0; --axis) {
      map.element_strides[window.rank() - axis] = window.strides[axis];
      map.im2col_lower.push_back(-window.pads_before[axis]);
      map.im2col_upper.push_back(window.pads_after[axis] - (window.reach(axis) - 1));
    }
  }
  return map;
}

SparsePacking sparse_packing(const ImplicitGemm& gemm, const WgmmaConfig& config) {
  return {.element = gemm.element,
          .channel_multiple = config.packing.step_channels(gemm),
          .warps = 4,
          .stack = config.stack};
}

void write_constants(KernelWriter& kernel, const ImplicitGemm& gemm, const WgmmaConfig& config,
                     const WgmmaGeometry& geometry) {
  const ops::Window& window = gemm.window;
  const WeightPacking& packing = config.packing;
  const int64_t pitch =
      config.is_sparse ? sparse_packing(gemm, config).pitch(gemm.columns) : packing.padded_columns(gemm);
  kernel.constants({{"kIsSparse", config.is_sparse},
                    {"kLoader", static_cast<int>(config.loader)},
                    {"kStore", static_cast<int>(config.store)},
                    {"kWarpgroups", config.groups},
                    {"kStack", config.stack},
                    {"kSlabs", config.slabs},
                    {"kTileColumns", config.columns},
                    {"kSplit", config.split},
                    {"kStages", config.stages},
                    {"kWeightsStay", config.weights_stay},
                    {"kRowBytes", packing.row_bytes},
                    {"kStepChannels", packing.step_channels(gemm)},
                    {"kChannelBlocks", packing.channel_blocks(gemm)},
                    {"kColumnBytes", geometry.column_bytes},
                    {"kWeightPitch", pitch * geometry.column_bytes},
                    {"kColumnTiles", geometry.column_tiles},
                    {"kColumnTilesPerGroup", ceil_div(gemm.columns * packing.merge, config.columns)},
                    {"kGroupChannels", gemm.channels * packing.merge},
                    {"kTapStages", config.tap_stages},
                    {"kIsVolume", gemm.is_volume()},
                    {"kWindowDepth", gemm.taps() / gemm.plane_taps()},
                    {"kWindowHeight", window.size[gemm.down()]},
                    {"kWindowWidth", window.size[gemm.across()]},
                    {"kStrideDeep", window.strides[0]},
                    {"kStrideDown", window.strides[gemm.down()]},
                    {"kStrideAcross", window.strides[gemm.across()]},
                    {"kDilationDeep", window.dilations[0]},
                    {"kDilationDown", window.dilations[gemm.down()]},
                    {"kDilationAcross", window.dilations[gemm.across()]},
                    {"kPatchHeight", geometry.patch_height},
                    {"kPatchWidth", geometry.patch_width},
                    {"kSlabBytes", geometry.slab_bytes},
                    {"kBandColumns", packing.band},
                    {"kOutputSlots", geometry.output_slots},
                    {"kWeightsAt", geometry.weights_at},
                    {"kOutputAt", geometry.output_at},
                    {"kConstantsAt", geometry.constants_at},
                    {"kPrologueAt", geometry.prologue_at},
                    {"kBarriersAt", geometry.barriers_at}});
  kernel.sizes({{"images", gemm.result[0] * gemm.planes()},
                {"planes", gemm.planes()},
                {"height", gemm.height()},
                {"width", gemm.width()},
                {"rows", gemm.rows()},
                {"columns", gemm.all_columns()},
                {"row_tiles", geometry.row_tiles},
                {"slabs_down", geometry.slabs_down},
                {"slabs_across", geometry.slabs_across},
                {"pad_front", gemm.is_volume() ? window.pads_before[0] : 0},
                {"pad_top", window.pads_before[gemm.down()]},
                {"pad_left", window.pads_before[gemm.across()]}});
}

// An engine with dynamic sizes has several specializations, whose tiles would each want the weights packed in
// another way. There TMA permutes and swizzles them as it loads them from the layout that all can share.
void write_weights(KernelWriter& kernel, const ImplicitGemm& gemm, const WgmmaConfig& config) {
  const Problem& problem = kernel.problem();
  const int64_t band = config.packing.band;
  const bool is_shared = !config.is_sparse && !problem.graph.symbols.empty() &&
                         has_float_matrix(problem.graph, problem.node()) && gemm.columns % band == 0;
  const BufferView weights =
      is_shared          ? k_major_weights(kernel.emitter(), problem.input(1),
                                           problem.only<ops::MatMul>()->transpose_b, gemm.precision)
      : config.is_sparse ? sparse_weights(kernel.emitter(), sparse_packing(gemm, config))
                         : packed_weights(kernel.emitter(), gemm, config.packing);
  kernel.prefetch_hint(weights);
  if (!is_shared) return kernel.input("weights", weights);
  const Dim pitch = weights.layout.shape[1] * size_of(gemm.element);
  kernel.input_map("weights", weights,
                   {.sizes = {weights.layout.shape[1], 2, 4, band / 8, gemm.columns / band},
                    .byte_strides = {pitch, pitch * (band / 4), pitch * 2, pitch * band},
                    .box = {config.packing.step_channels(gemm), 2, 4, band / 8, config.columns / band},
                    .element_strides = Ints(5, 1),
                    .swizzle_bytes = config.packing.row_bytes});
}

void write_store(KernelWriter& kernel, const WgmmaProblem& wgmma, const WgmmaConfig& config,
                 const WgmmaGeometry& geometry) {
  const Problem& problem = kernel.problem();
  const Epilogue epilogue(problem);
  const std::optional<int> residual = geometry.fetches_residual ? wgmma.residual : std::nullopt;
  kernel.alias("Accumulator", wgmma_accumulator_type(wgmma.gemm.precision));
  kernel.alias("Result", type_name(wgmma.result_type));
  kernel.alias("Residual", residual ? type_name(problem.input_layout(*residual).dtype) : "float");
  kernel.constants({{"kPoolsAccumulators", wgmma.pools && epilogue.keeps_order()}});
  epilogue.write(kernel, wgmma.gemm.all_columns(), residual);
  if (config.store != Store::staged) {
    epilogue.write_result(kernel);
    if (residual) epilogue.write_operand(kernel, "residual", *residual);
    return;
  }
  const auto chunks_of = [&](const std::optional<Layout>& pixels) {
    KILN_ASSERT(pixels.has_value());
    return config.loader == Loader::halo
               ? image_map(*pixels, geometry.chunk_bytes, 8, config.chunk_rows() / 8)
               : rows_map(*pixels, geometry.chunk_bytes, config.chunk_rows());
  };
  kernel.output_map("y_map", kernel.emitter().view(problem.output()), chunks_of(wgmma.y));
  if (residual)
    kernel.input_map("residual_map", kernel.emitter().view(problem.input(*residual)),
                     chunks_of(wgmma.residual_pixels));
}

void emit_wgmma(Emitter& whole, const Gpu& gpu, const WgmmaConfig& config) {
  const std::optional<Prologue> prologue = Prologue::of(whole.problem());
  ContractionEmitter emitter(whole, prologue ? prologue->contraction : whole.problem());
  const std::optional<WgmmaProblem> wgmma =
      prologue ? wgmma_problem(*prologue) : wgmma_problem(whole.problem());
  KILN_ASSERT(wgmma.has_value());
  const ImplicitGemm& gemm = wgmma->gemm;
  const WgmmaGeometry geometry(gpu, *wgmma, config);
  KernelWriter kernel(emitter, gpu, "gemm_sm90");
  kernel.direction_hint();
  write_weights(kernel, gemm, config);
  kernel.input_map("x_map", emitter.view(emitter.problem().input(0)), input_map(gemm, config, geometry));
  write_constants(kernel, gemm, config, geometry);
  kernel.alias("Element", type_name(gemm.element));
  write_prologue(kernel, prologue ? &*prologue : nullptr);
  if (prologue) {
    kernel.field("zero", 0);
    kernel.sizes({{"channels", gemm.groups * gemm.channels},
                  {"x_height", gemm.x.shape[2]},
                  {"x_width", gemm.x.shape[3]}});
  }
  write_store(kernel, *wgmma, config, geometry);
  kernel.define(config.is_sparse
                    ? sparse_wgmma_function("wgmma", gemm.precision, config.sparse_instruction_rows())
                    : wgmma_function("wgmma", gemm.precision, config.columns));
  if (prologue) kernel.define(wgmma_function("wgmma", gemm.precision, config.columns, true));
  kernel.launch({geometry.row_blocks * geometry.column_tiles * config.split, config.threads(),
                 config.blocks_per_sm, static_cast<int>(geometry.shared_bytes), config.split});
}

std::vector<Candidate> wgmma_candidates(const Gpu& gpu, bool is_sparse, const Problem& problem) {
  if (is_sparse && !has_sparse_weights(problem.node())) return {};
  const std::optional<Prologue> prologue = Prologue::of(problem);
  const std::optional<WgmmaProblem> wgmma = prologue ? wgmma_problem(*prologue) : wgmma_problem(problem);
  if (!wgmma || (is_sparse && wgmma->gemm.precision == Precision::tf32)) return {};
  const std::string precision(to_string(wgmma->gemm.precision)), operation = operation_name(problem);
  const char* format = problem.graph.nodes.back().op.as<ops::MatMul>() ? "linear"
                       : wgmma->gemm.is_volume()                       ? "ndhwc"
                                                                       : "nhwc";
  std::vector<Candidate> candidates;
  for (const WgmmaConfig& config :
       is_sparse ? sparse_wgmma_configs(gpu, *wgmma) : wgmma_configs(gpu, *wgmma)) {
    candidates.push_back(
        {fmt::format("tensor_core.{}.{}.{}wgmma-{}.{}{}", operation, precision, is_sparse ? "sparse_" : "",
                     tile_name(*wgmma, config), format, config.store == Store::staged ? "" : "->any"),
         Unit::tensor_cores, precision, estimate_wgmma(gpu, *wgmma, config), 0,
         [=](Emitter& emitter) { emit_wgmma(emitter, gpu, config); }});
  }
  return candidates;
}

}  // namespace

Tactic wgmma_tactic(const Gpu& gpu) {
  return {.family = "wgmma",
          .candidates = std::bind_front(wgmma_candidates, gpu, false),
          .fusable = [](std::span<const Node> nodes) {
            return std::max(conv_then_max_pool(nodes), pointwise_then_contraction(nodes));
          }};
}

Tactic sparse_wgmma_tactic(const Gpu& gpu) {
  return {.family = "sparse_wgmma", .candidates = std::bind_front(wgmma_candidates, gpu, true)};
}

}  // namespace kiln::cuda
