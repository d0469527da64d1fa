#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cuda/gemm/gemm_index_maps.h"
#include "cuda/gemm/prologue.h"
#include "cuda/gemm/sparse_weights.h"

// This is the host side of multistage.cuh.
namespace kiln::cuda {

// An Atom is a kind of instruction that multiplies. multistage_warps.cuh has a Warp for each, in this order.
enum class Atom { cuda_cores, mma, volta_mma, sparse_mma };

// An Arithmetic names the instruction, and the element type of A and B in shared memory.
struct Arithmetic {
  Atom atom;
  Precision precision;
  DType element;

  bool on_tensor_cores() const { return atom != Atom::cuda_cores; }
  bool is_sparse() const { return atom == Atom::sparse_mma; }
  Unit unit() const { return on_tensor_cores() ? Unit::tensor_cores : Unit::cuda_cores; }
  DType accumulator() const { return element == DType::i8 ? DType::i32 : DType::f32; }
  int per_piece() const { return kVectorBytes / size_of(element); }
  std::string_view unit_name() const { return on_tensor_cores() ? "tensor_core" : "cuda_core"; }
};

inline constexpr Arithmetic kFloatArithmetic = {Atom::cuda_cores, Precision::fp32, DType::f32};

// Returns nothing if the GPU's mma.sync lacks that precision.
std::optional<Arithmetic> mma_arithmetic(const Gpu& gpu, Precision precision);

// A GemmOperand says how A or B lies in global memory.
struct GemmOperand {
  DType stored;
  int alignment;  // This many elements of a 16-byte piece can be loaded at once.
  bool is_k_major;
  int block = 0;  // `block` and `skip` describe a blocked format, as Blocks does.
  Dim skip;
  const Prologue* prologue = nullptr;  // Only A may have one.

  bool is_copied_as_is(const Arithmetic& arithmetic) const {
    return !prologue && stored == arithmetic.element && alignment == arithmetic.per_piece();
  }
};

struct MultistageProblem {
  Arithmetic arithmetic;
  GemmIndexMaps index_maps;
  GemmOperand left, right;
  // Packed weights are already rounded, and each tap is padded to whole pieces.
  bool weights_are_packed = false;
  // Only the cost model reads these.
  double traffic_bytes = 0, instructions_per_result = 0;

  Dim channels() const { return index_maps.k.sizes[0]; }
  Dim pieces_per_tap() const { return ceil_div(channels(), arithmetic.per_piece()); }
  IndexMap taps() const { return index_maps.k.without_axis(0); }
  Dim pieces() const { return pieces_per_tap() * element_count(taps().sizes); }
  // Returns the row pitch of the partial accumulators that gemm_multistage_partial.cuh stores.
  Dim partials_pitch() const { return round_up(index_maps.columns, 8); }
};

struct MultistageTile {
  int rows, columns, warp_rows, warp_columns;

  int threads() const { return rows / warp_rows * (columns / warp_columns) * 32; }
};

struct MultistageConfig {
  MultistageTile tile;
  int row_bytes;  // A step covers this many bytes of K.
  int stages = 2;
  int split = 1;  // This is the split-K factor.

  // A step of one column of B takes this much shared memory.
  int column_bytes(const MultistageProblem& problem) const {
    return problem.arithmetic.is_sparse() ? sparse_column_bytes(problem.arithmetic.element) : row_bytes;
  }
  int stage_bytes(const MultistageProblem& problem) const {
    return tile.rows * row_bytes + tile.columns * column_bytes(problem);
  }
  Dim steps(const MultistageProblem& problem) const {
    return ceil_div(problem.pieces(), row_bytes / kVectorBytes * split);
  }
};

// The list depends on sizes alone, so that a tuned choice is still offered after an operand has become a
// strided view.
std::vector<MultistageConfig> multistage_configs(const Gpu& gpu, const MultistageProblem& problem,
                                                 bool may_split);
std::string tile_name(const MultistageProblem& problem, const MultistageConfig& config);

// Returns how many blocks fit in an SM's registers and shared memory.
int blocks_per_sm(const Gpu& gpu, const MultistageProblem& problem, const MultistageConfig& config);
double estimate_multistage(const Gpu& gpu, const MultistageProblem& problem, const MultistageConfig& config);

// Says how a configuration with the sparse atom needs its weights packed.
SparsePacking sparse_packing(const MultistageProblem& problem, const MultistageConfig& config);

// Declares what multistage.cuh needs. A thread's vectors of results have at most `vector_size` columns.
LaunchGrid write_multistage(KernelWriter& kernel, const Gpu& gpu, const MultistageProblem& problem,
                            const MultistageConfig& config, BufferView x, BufferView weights,
                            int vector_size);

// Adds a step that runs gemm_multistage_partial.cuh, and returns the scratch memory that it fills.
BufferView emit_partial_gemm(Emitter& emitter, const Gpu& gpu, const MultistageProblem& problem,
                             const MultistageConfig& config, BufferView x, BufferView weights);

// Adds a step that reduces [batches, split, rows, pitch] over its second axis and applies the GEMM's
// epilogue. If `is_guarded`, it recomputes the results that are NaN by direct convolution.
void emit_splitk_reduce(Emitter& emitter, const Gpu& gpu, const GemmIndexMaps& index_maps, int split,
                        BufferView partials, const Dim& pitch, bool is_guarded = false);

}  // namespace kiln::cuda
