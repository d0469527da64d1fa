#pragma once

#include "cuda/codegen/kernel_writer.h"
#include "ops/contraction/attention.h"

// The attention tactics share these declarations.
namespace kiln::cuda {

struct AttentionSizes {
  explicit AttentionSizes(const Problem& problem)
      : op(*problem.only<ops::Attention>()),
        scores(ops::scores_shape(problem.input_layout(0).shape, problem.input_layout(1).shape)),
        size(problem.input_layout(0).shape[3].constant()),
        value_size(problem.output_layout().shape[3].constant()) {}

  const Dim& queries() const { return scores[2]; }
  const Dim& keys() const { return scores[3]; }
  // Returns the number of work items, if each takes that many queries and that many columns of V.
  Dim items(int64_t block_queries, int64_t columns) const {
    return scores[0] * scores[1] * ceil_div(queries(), block_queries) * ceil_div(value_size, columns);
  }
  bool has_program() const { return op.scores != Program::identity(DType::f32); }
  // Returns true if some scores go through the program in most tiles.
  bool is_mostly_adjusted() const { return has_program() && !op.has_margins; }
  bool has_fixed_tiles() const { return keys().is_constant() && !op.has_band() && !op.has_margins; }
  // Returns the number of keys within the diagonals that a block of queries visits on average, at the typical
  // sizes.
  double visited_keys(int64_t block_queries) const;

  const ops::Attention& op;
  Shape scores;
  int64_t size, value_size;  // These are the head sizes of Q and K, and of V.
};

// Defines `adjust`, which multiplies scores by `scale` and applies the program. Its operands broadcast to
// `shape`.
void write_score_program(KernelWriter& kernel, const Program& program, float scale,
                         std::span<const ValueId> operands, const Shape& shape);

// Declares Q, K, V, the result and their sizes, and what key_spans.cuh needs.
void write_operands(KernelWriter& kernel, const AttentionSizes& sizes);

// A WorkItem is the share of an Attention that a block takes at a time.
struct WorkItem {
  int queries;
  int64_t columns;  // It takes this many of V's.
  int resident;     // The GPU runs this many at once.
};

// Calls write_operands, and declares what attention_block.cuh needs.
void write_block(KernelWriter& kernel, const AttentionSizes& sizes, const WorkItem& item);

// Returns true if the problem is an FP16 or BF16 Attention that the GPU's tensor cores support, and Q, K and
// V have that type and rows aligned to 16 bytes.
bool suits_tensor_cores(const Gpu& gpu, const Problem& problem);

// Returns the columns of V that a tensor-core kernel's work item takes. They divide the head, and are a
// multiple of 8.
int64_t slice_columns(const AttentionSizes& sizes);

// A RowTile is how online_softmax.cuh takes a work item.
struct RowTile {
  int stack, keys;
  int pitch;  // The results pass through shared memory in rows of this many bytes, or not at all if it is 0.
};

// Calls write_block, and declares what online_softmax.cuh needs.
void write_rows(KernelWriter& kernel, const AttentionSizes& sizes, const WorkItem& item, const RowTile& tile);
int row_pitch(int64_t elements);  // Returns the bytes that such a row takes in shared memory.
int64_t last_tile_keys(const AttentionSizes& sizes, int tile_keys);  // Returns kLastKeys.
// Returns the keys that a block of queries computes on average, in tiles of that many.
double computed_keys(const AttentionSizes& sizes, int block_queries, int tile_keys);

}  // namespace kiln::cuda
