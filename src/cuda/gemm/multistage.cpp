#include "cuda/gemm/multistage.h"

#include <algorithm>

#include "cuda/codegen/epilogue.h"
#include "cuda/conv/direct_conv.h"
#include "cuda/jit/nvrtc.h"

namespace kiln::cuda {
namespace {

void write_k_axis(KernelWriter& kernel, const MultistageProblem& problem) {
  const GemmIndexMaps& index_maps = problem.index_maps;
  const ops::Window* window = index_maps.padded_window;
  const int per_piece = problem.arithmetic.per_piece();
  const Dim weights_k_size = problem.weights_are_packed ? problem.pieces() * per_piece : problem.channels();
  IndexMap taps = problem.taps();
  taps.tracks.pop_back();
  const int64_t tap_count = element_count(taps.sizes).constant();
  int64_t tap_bits = 0;
  for (const int64_t size : window ? window->size : Ints()) tap_bits += size;

  kernel.alias("TapMask", tap_bits > 32 ? "u64" : "u32");
  kernel.constants({{"kTaps", tap_count},
                    {"kPiecesPerTap", tap_count > 1 ? problem.pieces_per_tap().constant() : 1},
                    {"kLeftBlock", problem.left.block},
                    {"kLeftIsKMajor", problem.left.is_k_major},
                    {"kRightIsKMajor", problem.right.is_k_major},
                    {"kLeftPiecesAreWhole", problem.channels().is_multiple_of(per_piece)},
                    {"kRightPiecesAreWhole", weights_k_size.is_multiple_of(per_piece)}});
  kernel.sizes({{"channels", problem.channels()},
                {"x_step", index_maps.k.tracks.front()[0]},
                {"x_skip", problem.left.skip},
                {"weights_k_size", weights_k_size},
                {"weights_step", index_maps.k.tracks.back()[0]}});
  kernel.size_list("window", window ? to_shape(window->size) : Shape());
  kernel.size_list("dilation", window ? to_shape(window->dilations) : Shape());
  kernel.index_map("tap_of", taps.simplified());
}

}  // namespace

std::optional<Arithmetic> mma_arithmetic(const Gpu& gpu, Precision precision) {
  const auto from = [&](int capability, DType element) -> std::optional<Arithmetic> {
    if (gpu.capability < capability) return std::nullopt;
    return Arithmetic{gpu.has_mma() ? Atom::mma : Atom::volta_mma, precision, element};
  };
  switch (precision) {
    case Precision::fp16: return from(70, DType::f16);
    case Precision::int8: return from(75, DType::i8);
    case Precision::tf32: return from(80, DType::f32);
    case Precision::bf16: return from(80, DType::bf16);
    case Precision::fp8: return nvrtc_version() >= 1204 ? from(89, DType::f8) : std::nullopt;
    default: return std::nullopt;
  }
}

SparsePacking sparse_packing(const MultistageProblem& problem, const MultistageConfig& config) {
  return {.element = problem.arithmetic.element,
          .channel_multiple = problem.arithmetic.per_piece(),
          .warps = 1,
          .stack = config.tile.warp_columns / 16};
}

LaunchGrid write_multistage(KernelWriter& kernel, const Gpu& gpu, const MultistageProblem& problem,
                            const MultistageConfig& config, BufferView x, BufferView weights,
                            int vector_size) {
  const Arithmetic& arithmetic = problem.arithmetic;
  const MultistageTile& tile = config.tile;
  const Dim steps = config.steps(problem);
  const int lanes_across = arithmetic.on_tensor_cores() && !arithmetic.is_sparse() ? 4 : 8;
  kernel.alias("Element", type_name(arithmetic.element));
  kernel.alias("Accumulator", type_name(arithmetic.accumulator()));
  kernel.constants({{"kAtom", static_cast<int>(arithmetic.atom)},
                    {"kUsesAsyncCopies", gpu.has_async_copies()},
                    {"kWarpRows", tile.warp_rows},
                    {"kWarpColumns", tile.warp_columns},
                    {"kVectorSize", std::min(vector_size, tile.warp_columns / lanes_across)},
                    {"kRowBytes", config.row_bytes},
                    {"kColumnBytes", config.column_bytes(problem)},
                    {"kStages", config.stages},
                    {"kReloads", steps.upper() > config.stages},
                    {"kSplit", config.split},
                    {"kWeightsAreRounded", problem.weights_are_packed}});
  kernel.input("x", std::move(x), problem.left.alignment);
  kernel.input("weights", std::move(weights), problem.right.alignment);
  kernel.sizes({{"steps", steps}});
  if (arithmetic.is_sparse()) {
    const SparsePacking packing = sparse_packing(problem, config);
    kernel.sizes({{"sparse_steps", ceil_div(problem.pieces(), config.row_bytes / kVectorBytes)},
                  {"sparse_pitch", packing.pitch(problem.index_maps.columns.constant())}});
  }
  const Dim tiles = write_tiled_index_maps(kernel, problem.index_maps, tile.rows, tile.columns);
  write_k_axis(kernel, problem);
  write_prologue(kernel, problem.left.prologue);
  return {tiles * config.split, tile.threads(), blocks_per_sm(gpu, problem, config),
          config.stages * config.stage_bytes(problem)};
}

BufferView emit_partial_gemm(Emitter& emitter, const Gpu& gpu, const MultistageProblem& problem,
                             const MultistageConfig& config, BufferView x, BufferView weights) {
  constexpr int kVectorSize = 4;
  BufferView partials = emitter.scratch(
      problem.arithmetic.accumulator(),
      {problem.index_maps.batches(), config.split, problem.index_maps.rows(), problem.partials_pitch()});
  KernelWriter kernel(emitter, gpu, "gemm_multistage_partial");
  kernel.output("partials", partials, kVectorSize);
  kernel.sizes({{"pitch", problem.partials_pitch()}});
  kernel.launch(
      write_multistage(kernel, gpu, problem, config, std::move(x), std::move(weights), kVectorSize));
  return partials;
}

void emit_splitk_reduce(Emitter& emitter, const Gpu& gpu, const GemmIndexMaps& index_maps, int split,
                        BufferView partials, const Dim& pitch, bool is_guarded) {
  constexpr int kThreads = 128;
  int vector_size = index_maps.widest_vector(4);
  while (!pitch.is_multiple_of(vector_size)) vector_size /= 2;
  const Epilogue epilogue(emitter.problem());
  KernelWriter kernel(emitter, gpu, "splitk_reduce");
  kernel.alias("Accumulator", type_name(compute_type(partials.layout.dtype)));
  kernel.constants({{"kSplit", split}, {"kVectorSize", vector_size}});
  kernel.input("partials", std::move(partials), vector_size);
  kernel.sizes({{"batches", index_maps.batches()}, {"pitch", pitch}});
  write_result_sizes(kernel, index_maps);
  epilogue.write(kernel, index_maps.column_multiple(vector_size));
  epilogue.write_result(kernel);
  if (is_guarded) write_direct_conv(kernel);
  kernel.launch(
      {ceil_div(index_maps.batches() * index_maps.rows() * pitch, vector_size * kThreads), kThreads});
}

}  // namespace kiln::cuda
