// These tactics multiply a few rows by constant weights, with gemv.cuh. They differ only in the runs of nodes
// that they take, so that the tuner can weigh a gated pair of products against the two single ones.

#include <algorithm>

#include "cuda/backend/families.h"
#include "cuda/codegen/epilogue.h"
#include "cuda/gemm/gemm_index_maps.h"
#include "cuda/gemv/gemv_config.h"
#include "cuda/gemv/gemv_prologue.h"
#include "cuda/gemv/weights.h"
#include "ops/contraction/matmul.h"

namespace kiln::cuda {
namespace {

// Declares the weights, and `matrix`, which returns those of either product.
void write_matrices(KernelWriter& kernel, const GemvProblem& gemv) {
  for (int i = 0; i < gemv.matrices(); ++i) {
    const bool is_transposed = gemv.matmuls.graph.nodes[i].op.as<ops::MatMul>()->transpose_b;
    const BufferView view =
        gemv.format ? kernel.emitter().view(gemv.weights[i])
                    : k_major_weights(kernel.emitter(), gemv.weights[i], is_transposed, gemv.precision);
    if (!gemv.format && i == 0) kernel.constants({{"kStoredColumns", view.layout.shape[0].constant()}});
    kernel.input(fmt::format("weights{}", i), view);
  }
  kernel.define(fmt::format(
      "inline auto matrix(const Args& a, int i) {{ return (i == 0 ? a.weights0 : a.weights{}).data; }}",
      gemv.matrices() - 1));
  gemv.format ? write_weight_format(kernel, *gemv.format)
              : kernel.alias("Weight", type_name(element_of(gemv.precision)));
  kernel.define(fmt::format("#include \"cuda/gemv/gemv_{}.cuh\"", gemv.format ? "packed" : "dense"));
}

void write_block_rows(KernelWriter& kernel, const GemvProblem& gemv) {
  if (!gemv.grouped) return kernel.define("#include \"cuda/gemv/gemv_rows.cuh\"");
  const BufferView indices = kernel.emitter().view(gemv.grouped->indices);
  const Layout layout = broadcast_layout(ops::GroupedMatMul::indices_per_row(indices.layout),
                                         gemv.matmuls.output_layout().shape);
  kernel.constants({{"kTableGroups", gemv.grouped->groups}});
  kernel.input("indices", indices);
  kernel.index_map("indices_row",
                   IndexMap{layout.shape, {layout.strides}}.without_axis(layout.rank() - 1).simplified());
  kernel.define("#include \"cuda/gemv/gemv_groups.cuh\"");
}

void write_streamed_rows(KernelWriter& kernel, const GemvProblem& gemv) {
  const Layout x = gemv.over_rows(gemv.matmuls.input(0));
  kernel.input("x", kernel.emitter().view(gemv.matmuls.input(0)));
  kernel.index_map("x_row", IndexMap{x.shape, {x.strides}}.without_axis(x.rank() - 1).simplified());
  kernel.define(
      "struct Prologue {\n  explicit Prologue(const Args&) {}\n"
      "  void run(const Args&, const BlockRows&, bool, Element*, float*) {}\n};");
}

void write_epilogues(KernelWriter& kernel, const GemvProblem& gemv) {
  const std::vector<Node>& matmuls = gemv.matmuls.graph.nodes;
  const int64_t column_multiple = gemv.columns % 2 == 0 ? 2 : 1;
  const Epilogue epilogue(gemv.matmuls);
  const std::optional<int> residual = epilogue.residual();
  epilogue.write(kernel, column_multiple, residual);
  epilogue.write_result(kernel);
  kernel.sizes({{"has_residual", int{residual.has_value()}}, {"is_gated", int{matmuls.size() == 2}}});
  kernel.alias("Residual", residual ? type_name(gemv.matmuls.input_layout(*residual).dtype) : "float");
  if (residual) epilogue.write_operand(kernel, "residual", *residual);
  if (matmuls.size() == 1) {
    kernel.constants({{"kNextColumnOperands", 0}});
    return;
  }
  const std::vector<ValueId>& operands = matmuls[1].inputs;
  Epilogue(gemv.matmuls, 1)
      .write(kernel, column_multiple,
             static_cast<int>(std::ranges::find(operands, matmuls[0].outputs[0]) - operands.begin()));
}

void emit_gemv(const Gpu& gpu, GemvRun::Kind kind, const GemvConfig& config, Emitter& emitter) {
  const std::optional<GemvProblem> gemv = GemvProblem::of(emitter.problem(), kind);
  KILN_ASSERT(gemv.has_value());
  const GemvGeometry geometry(gpu, *gemv, config);
  KernelWriter kernel(emitter, gpu, "gemv");
  kernel.alias("Element", type_name(geometry.element));
  kernel.constants({{"kColumns", gemv->columns},
                    {"kK", gemv->k},
                    {"kMatrices", gemv->matrices()},
                    {"kPanel", WeightFormat::kPanel},
                    {"kRows", config.rows},
                    {"kPanels", config.panels},
                    {"kDepth", config.depth},
                    {"kStages", config.stages},
                    {"kEarlyStages", geometry.early_stages},
                    {"kStreamsX", config.streams_x},
                    {"kChunkSize", geometry.chunk_size},
                    {"kChunkBytes", geometry.chunk_bytes},
                    {"kChunks", geometry.chunks},
                    {"kRounds", geometry.rounds},
                    {"kColumnTiles", geometry.column_tiles},
                    {"kColumnBlocks", geometry.column_blocks},
                    {"kXPitch", geometry.x_pitch},
                    {"kSumsPitch", geometry.sums_pitch},
                    {"kXAt", geometry.x_at},
                    {"kSumsAt", geometry.sums_at},
                    {"kStatisticsAt", geometry.statistics_at},
                    {"kMembersAt", geometry.members_at}});
  write_matrices(kernel, *gemv);
  kernel.sizes(
      {{"rows", gemv->rows}, {"row_tiles", geometry.row_tiles}, {"streams_x", int{config.streams_x}}});
  write_block_rows(kernel, *gemv);
  config.streams_x ? write_streamed_rows(kernel, *gemv)
                   : write_row_program(kernel, *gemv, geometry.loads_constants_early);
  write_epilogues(kernel, *gemv);
  kernel.launch({.blocks = geometry.row_tiles * geometry.column_blocks,
                 .threads = 32 * config.warps,
                 .blocks_per_sm = config.blocks_per_sm,
                 .shared_bytes = static_cast<int>(geometry.reserved_bytes)});
}

std::vector<Candidate> gemv_candidates(const Gpu& gpu, GemvRun::Kind kind, const Problem& problem) {
  const std::optional<GemvProblem> gemv = GemvProblem::of(problem, kind);
  if (!gemv) return {};
  const std::optional<GemvConfig> config = gemv_config(gpu, *gemv);
  if (!config) return {};
  const std::string precision(to_string(config->uses_mma ? gemv->precision : Precision::fp32));
  return {{fmt::format("{}.{}.{}.{}.any", config->uses_mma ? "tensor_core" : "cuda_core",
                       operation_name(problem), precision, tile_name(*gemv, *config)),
           config->uses_mma ? Unit::tensor_cores : Unit::cuda_cores, precision,
           estimate_gemv(gpu, *gemv, *config), 0, std::bind_front(emit_gemv, gpu, kind, *config)}};
}

Tactic gemv_family(const Gpu& gpu, std::string family, GemvRun::Kind kind) {
  return {.family = std::move(family),
          .candidates = std::bind_front(gemv_candidates, gpu, kind),
          .fusable = [=](std::span<const Node> nodes) {
            return GemvRun::match(nodes, kind).value_or(GemvRun()).length;
          }};
}

}  // namespace

Tactic gemv_tactic(const Gpu& gpu) { return gemv_family(gpu, "gemv", GemvRun::Kind::floats); }
Tactic dequantizing_gemv_tactic(const Gpu& gpu) {
  return gemv_family(gpu, "dequantizing_gemv", GemvRun::Kind::packed);
}
Tactic gated_gemv_tactic(const Gpu& gpu) { return gemv_family(gpu, "gated_gemv", GemvRun::Kind::gated); }
Tactic grouped_gemv_tactic(const Gpu& gpu) {
  return gemv_family(gpu, "grouped_gemv", GemvRun::Kind::grouped);
}

}  // namespace kiln::cuda
