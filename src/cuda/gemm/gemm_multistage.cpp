#include <algorithm>
#include <numeric>
#include <set>

#include "builder/tactic/storage.h"
#include "core/scalar/convert.h"
#include "cuda/backend/families.h"
#include "cuda/codegen/epilogue.h"
#include "cuda/conv/direct_conv.h"
#include "cuda/gemm/multistage.h"
#include "cuda/gemv/weights.h"
#include "ops/contraction/conv.h"
#include "ops/contraction/matmul.h"

namespace kiln::cuda {
namespace {

constexpr int kLongestStore = 16;
constexpr double kElementwisePenalty = 1.3;  // Loads or stores of single elements leave bandwidth unused.
constexpr int64_t kMostTapBits = 64, kMostScratchElements = 1 << 30;

const Tensor* constant_weights(const Problem& problem) { return problem.graph.constant(problem.input(1)); }

int64_t groups_of(const Problem& problem) {
  const auto* conv = problem.only<ops::Conv>();
  return conv ? conv->groups : 1;
}

// These return the axis of x, and of the weights, that the GEMM reduces over.
int x_k_axis(const Problem& problem) {
  return problem.only<ops::Conv>() ? 1 : problem.input_layout(0).rank() - 1;
}

int weights_k_axis(const Problem& problem) {
  const auto* matmul = problem.only<ops::MatMul>();
  return x_k_axis(problem) - (matmul && !matmul->transpose_b ? 1 : 0);
}

// Packed weights are K-major, with K in the order in which multistage.cuh loads it: by tap, and then by
// channel.
Layout packed_layout(const Problem& problem, const Arithmetic& arithmetic, int64_t merge) {
  const int k_axis = weights_k_axis(problem);
  Layout layout = problem.input_layout(1);
  layout.dtype = arithmetic.element;
  layout.shape[k_axis] = layout.shape[k_axis] * merge;
  layout.strides[k_axis] = 1;
  Dim stride = round_up(layout.shape[k_axis], arithmetic.per_piece());
  for (int axis = layout.rank() - 1; axis >= 0; --axis) {
    if (axis == k_axis) continue;
    layout.strides[axis] = stride;
    stride = stride * layout.shape[axis];
  }
  return layout;
}

// Transposes [outer][k][inner] to [outer][inner][pitch]. Where `merge` groups are treated as one, the result
// is block-diagonal, with zeros between the groups.
template <class T>
Tensor pack(const Tensor& source, int k_axis, int64_t groups, int64_t merge) {
  const Ints& sizes = source.shape();
  const int64_t k_size = sizes[k_axis], pitch = round_up(k_size * merge, kVectorBytes / sizeof(T));
  const int64_t inner = element_count(Ints(sizes.begin() + k_axis + 1, sizes.end()));
  const int64_t outer = source.size() / k_size / inner;
  Tensor packed(source.dtype(), {outer, inner, pitch});
  for (int64_t o = 0; o < outer; ++o) {
    const T* from = source.values<T>().data() + o * k_size * inner;
    T* to = packed.mutable_values<T>().data() + o * inner * pitch + o / (outer / groups) % merge * k_size;
    for (int64_t i = 0; i < inner; ++i) {
      for (int64_t d = 0; d < k_size; ++d) to[i * pitch + d] = from[d * inner + i];
    }
  }
  return packed;
}

BufferView weights_view(Emitter& emitter, const Arithmetic& arithmetic, int64_t merge) {
  const Problem& problem = emitter.problem();
  const Tensor* source = constant_weights(problem);
  if (!source) return emitter.view(problem.input(1));
  const Layout layout = packed_layout(problem, arithmetic, merge);
  if (has_float_matrix(problem.graph, problem.node()))
    return {k_major_weights(emitter, problem.input(1), problem.only<ops::MatMul>()->transpose_b,
                            arithmetic.precision)
                .buffer,
            layout};
  const std::string name = fmt::format("pieces {} {} {} {}", to_string(arithmetic.precision),
                                       to_string(layout), groups_of(problem), weights_k_axis(problem));
  BufferView view = emitter.derived(problem.input(1), name, [&] {
    const int width = size_of(arithmetic.element);
    const auto pack_elements = width == 1 ? pack<uint8_t> : width == 2 ? pack<uint16_t> : pack<float>;
    Tensor packed = pack_elements(source->converted(arithmetic.element), weights_k_axis(problem),
                                  groups_of(problem), merge);
    if (arithmetic.precision != Precision::tf32) return packed;
    for (float& weight : packed.mutable_values<float>()) weight = round_to_tf32(weight);
    return packed;
  });
  view.layout = layout;
  return view;
}

bool has_narrow_blocks(const Blocks& tensor) {
  return tensor.width > 0 && tensor.width * size_of(tensor.within.dtype) < kVectorBytes;
}

// Returns the factor on the memory traffic for a tensor of which `together` elements move in one access.
double penalty(const Blocks& tensor, int together) {
  return together == 1 || has_narrow_blocks(tensor) ? kElementwisePenalty : 1;
}

MultistageProblem multistage_problem(const Problem& problem, const Arithmetic& arithmetic, int64_t merge) {
  const bool is_packed = constant_weights(problem) != nullptr;
  const Blocks x_blocks(problem, problem.input(0)), y_blocks(problem, problem.output());
  const Layout &x = x_blocks.within, &y = y_blocks.within;
  const Layout w = is_packed ? packed_layout(problem, arithmetic, merge) : problem.input_layout(1);
  const GemmIndexMaps index_maps = gemm_index_maps(problem, w, merge);
  const int per_piece = arithmetic.per_piece();
  // An asynchronous copy addresses all 16 bytes of a piece, so a ragged last one could reach past its buffer.
  // Narrower accesses go through registers, and touch only the elements that exist.
  const int widest = index_maps.k.sizes[0].is_multiple_of(per_piece) ? per_piece : per_piece / 2;
  int x_alignment =
      vector_alignment(x, x_k_axis(problem), x_blocks.width > 0 ? std::min(widest, x_blocks.width) : widest);
  while (groups_of(problem) > merge && !index_maps.k.sizes[0].is_multiple_of(x_alignment)) x_alignment /= 2;
  const Epilogue epilogue(problem);
  const int stored_together =
      std::min(vector_alignment(y, epilogue.column_axis(), 8), index_maps.widest_vector(8));
  const double inefficiency = penalty(x_blocks, x_alignment) * penalty(y_blocks, stored_together);
  return {.arithmetic = arithmetic,
          .index_maps = index_maps,
          .left = {x.dtype, x_alignment,
                   !has_narrow_blocks(x_blocks) && (index_maps.left_is_k_major || x_alignment > 1),
                   x_blocks.width, x_blocks.skip},
          .right = {w.dtype, vector_alignment(w, weights_k_axis(problem), is_packed ? per_piece : widest),
                    index_maps.weights_column_stride != 1},
          .weights_are_packed = is_packed,
          .traffic_bytes = problem.traffic_bytes() * inefficiency,
          .instructions_per_result = epilogue.instructions() + 1 + 16.0 / stored_together};
}

void emit_gemm(Emitter& whole, const Gpu& gpu, const Arithmetic& arithmetic, int64_t merge,
               const MultistageConfig& config) {
  const std::optional<Prologue> prologue = Prologue::of(whole.problem());
  const Problem& problem = prologue ? prologue->contraction : whole.problem();
  ContractionEmitter emitter(whole, problem);
  MultistageProblem gemm = multistage_problem(problem, arithmetic, merge);
  if (prologue) gemm.left.prologue = &*prologue;
  const BufferView x = emitter.view(problem.input(0));
  const BufferView weights = arithmetic.is_sparse() ? sparse_weights(emitter, sparse_packing(gemm, config))
                                                    : weights_view(emitter, arithmetic, merge);
  if (config.split > 1)
    return emit_splitk_reduce(emitter, gpu, gemm.index_maps, config.split,
                              emit_partial_gemm(emitter, gpu, gemm, config, x, weights),
                              gemm.partials_pitch(), needs_nan_guard(problem, merge));
  const Epilogue epilogue(problem);
  const std::optional<int> residual = epilogue.residual();
  // Vectors have at most 8 columns, because their per-column constants take registers too.
  const int vector_size = std::min(kVectorBytes / size_of(problem.output_layout().dtype), 8);
  KernelWriter kernel(emitter, gpu, "gemm_multistage");
  const LaunchGrid grid =
      write_multistage(kernel, gpu, gemm, config, x, weights, gemm.index_maps.widest_vector(vector_size));
  epilogue.write(kernel, gemm.index_maps.column_multiple(kLongestStore), residual);
  epilogue.write_result(kernel);
  if (residual) epilogue.write_operand(kernel, "residual", *residual);
  if (needs_nan_guard(problem, merge)) write_direct_conv(kernel);
  kernel.launch(grid);
}

// Returns how many groups to merge: the fewest whose channels make whole 16-byte pieces and whose columns
// fill a tile of 16, and likewise for a tile of 32.
std::set<int64_t> merges_for(const Problem& problem, const Arithmetic& arithmetic) {
  const int64_t groups = groups_of(problem);
  if (groups == 1) return {1};
  const Ints& sizes = constant_weights(problem)->shape();
  std::set<int64_t> merges;
  for (const int64_t columns : {16, 32}) {
    for (int64_t merge = 1; merge <= std::min<int64_t>(groups, 32); ++merge) {
      if (groups % merge != 0 || merge * sizes[1] % arithmetic.per_piece() != 0 ||
          merge * sizes[0] / groups < columns)
        continue;
      merges.insert(merge);
      break;
    }
  }
  if (merges.empty()) merges.insert(1);
  return merges;
}

// Only a convolution's input and result may have a blocked format. The input may not if there are groups,
// which could begin in the middle of a block, or if the kernel has a NaN guard, whose direct convolution
// cannot read blocks.
bool suits_blocks(const Problem& problem) {
  const auto is_blocked = [&](ValueId value) { return Blocks(problem, value).width > 0; };
  return problem.only<ops::Conv>() &&
         ((groups_of(problem) == 1 && !needs_nan_guard(problem)) || !is_blocked(problem.input(0))) &&
         std::ranges::none_of(std::span(problem.node().inputs).subspan(1), is_blocked);
}

bool is_supported(const Problem& problem, const std::optional<Prologue>& prologue,
                  const Arithmetic& arithmetic) {
  for (const ValueId value : {problem.input(0), problem.input(1), problem.output()}) {
    if (element_count(problem.layouts[value].shape).typical() == 0) return false;
  }
  const auto converts = [&](int operand) {
    return is_float(problem.input_layout(operand).dtype) == is_float(arithmetic.element);
  };
  if (!(prologue ? prologue->result_type == arithmetic.element : converts(0)) || !converts(1)) return false;
  const auto* conv = problem.only<ops::Conv>();
  if (arithmetic.is_sparse() && !has_sparse_weights(problem.node())) return false;
  if (has_blocks(problem) && !suits_blocks(problem)) return false;
  return !conv || (constant_weights(problem) &&
                   std::reduce(conv->window.size.begin(), conv->window.size.end()) <= kMostTapBits);
}

// The loader applies a prologue to whole pieces of a plain matrix, whose rows are the prologue's pixels.
bool takes_prologue(const Problem& contraction, const MultistageProblem& gemm) {
  const auto* conv = contraction.only<ops::Conv>();
  if (conv && (conv->groups > 1 || conv->window != ops::Window::of_size(Ints(conv->window.rank(), 1))))
    return false;
  const int per_piece = gemm.arithmetic.per_piece();
  return gemm.arithmetic.on_tensor_cores() && gemm.weights_are_packed && !has_blocks(contraction) &&
         gemm.index_maps.batches() == 1 && gemm.left.is_k_major &&
         gemm.channels().is_multiple_of(per_piece) &&
         gemm.left.alignment == std::min(per_piece, kVectorBytes / size_of(gemm.left.stored));
}

void add_candidates(const Gpu& gpu, const Problem& problem, const std::optional<Prologue>& prologue,
                    std::string_view family, const Arithmetic& arithmetic, int64_t merge,
                    std::vector<Candidate>& candidates) {
  MultistageProblem gemm = multistage_problem(prologue ? prologue->contraction : problem, arithmetic, merge);
  if (prologue && !takes_prologue(prologue->contraction, gemm)) return;
  if (prologue) gemm.left.prologue = &*prologue;
  const Dim partials = gemm.index_maps.batches() * gemm.index_maps.rows() * gemm.partials_pitch();
  const std::string precision(to_string(arithmetic.precision));
  const std::string start =
      fmt::format("{}.{}.{}.{}", arithmetic.unit_name(), operation_name(problem), precision, family);
  const std::string end = merge > 1 ? fmt::format("-merge{}", merge) : "";
  for (const MultistageConfig& config : multistage_configs(gpu, gemm, true)) {
    const int64_t parts = config.split > 1 ? config.split : 0;
    if (parts > 0 && partials.upper() > kMostScratchElements / parts) continue;
    const double reducing =
        parts ? gpu.launch_us() + gpu.traffic_us(8.0 * static_cast<double>(parts * partials.typical())) : 0;
    candidates.push_back({fmt::format("{}-{}{}.any", start, tile_name(gemm, config), end), arithmetic.unit(),
                          precision, estimate_multistage(gpu, gemm, config) + reducing,
                          4 * parts * partials.expected_upper(),
                          [=](Emitter& emitter) { emit_gemm(emitter, gpu, arithmetic, merge, config); }});
  }
}

// `arithmetic_for` returns the family's arithmetic for a GEMM of a given precision, or nothing if the family
// lacks it.
Tactic multistage_tactic(const Gpu& gpu, const std::string& family,
                         const std::function<std::optional<Arithmetic>(Precision)>& arithmetic_for) {
  return {.family = family,
          .candidates =
              [=](const Problem& whole) {
                std::vector<Candidate> candidates;
                const std::optional<Prologue> prologue = Prologue::of(whole);
                const Problem& problem = prologue ? prologue->contraction : whole;
                const std::optional<Precision> precision = gemm_precision(problem);
                const std::optional<Arithmetic> arithmetic =
                    precision ? arithmetic_for(*precision) : std::nullopt;
                if (!arithmetic || !is_supported(problem, prologue, *arithmetic)) return candidates;
                for (const int64_t merge : merges_for(problem, *arithmetic))
                  add_candidates(gpu, whole, prologue, family, *arithmetic, merge, candidates);
                return candidates;
              },
          .takes_blocks = true};
}

Tactic core_tactic(const Gpu& gpu, const std::string& family, Precision precision, DType element) {
  return multistage_tactic(gpu, family, [=](Precision wanted) -> std::optional<Arithmetic> {
    if (wanted != precision) return std::nullopt;
    return Arithmetic{Atom::cuda_cores, precision, element};
  });
}

}  // namespace

Tactic mma_tactic(const Gpu& gpu) {
  Tactic tactic = multistage_tactic(gpu, "mma", std::bind_front(mma_arithmetic, gpu));
  tactic.fusable = pointwise_then_contraction;
  return tactic;
}

Tactic sparse_mma_tactic(const Gpu& gpu) {
  Tactic tactic = multistage_tactic(gpu, "sparse_mma", [=](Precision precision) {
    std::optional<Arithmetic> arithmetic = mma_arithmetic(gpu, precision);
    if (arithmetic) arithmetic->atom = Atom::sparse_mma;
    return precision == Precision::tf32 ? std::nullopt : arithmetic;
  });
  tactic.fusable = pointwise_then_contraction;
  return tactic;
}

Tactic fma_tactic(const Gpu& gpu) {
  return multistage_tactic(gpu, "fma", [](Precision) { return kFloatArithmetic; });
}

Tactic half2_tactic(const Gpu& gpu) { return core_tactic(gpu, "half2", Precision::fp16, DType::f16); }

Tactic dp4a_tactic(const Gpu& gpu) { return core_tactic(gpu, "dp4a", Precision::int8, DType::i8); }

}  // namespace kiln::cuda
