#pragma once

#include "passes/quantize/precision_plan.h"

// These are the passes that `simplify` and `lower` run. Each preserves what the graph computes and the types
// of its inputs and outputs, and leaves the graph valid. Each source file opens with the rewrite that it
// makes.
namespace kiln::passes {

// Removes the nodes that no output or side effect depends on, and frees the data of unused constants.
void remove_dead_code(Graph& graph);

// Replaces each DynamicProduct with its integer sums, or with its product of floats where those are preferred
// and its scale cancels.
void choose_dynamic_products(Graph& graph, bool prefers_floats);

// Replaces the nodes whose results are known at build time with constants.
void fold_constants(Graph& graph);

// Removes the run-time checks that interval analysis proves to hold, and fuses checks of indices into the
// gathers that read them.
void simplify_checks(Graph& graph);

// Keeps the sizes that come from data on the device, and pads the tensors that have them to their bounds, so
// that a run needs no readback. It changes nothing unless it can do that for all of them, at little cost.
void pad_data_sizes(Graph& graph);

// Replaces nodes that compute the same result with one node.
void merge_common_subexpressions(Graph& graph);

// Lets a concatenation that starts with all the operands of an earlier one, as in a DenseNet, read that one's
// result instead.
void nest_concatenations(Graph& graph);

// Lets a concatenation of adjacent slices of one tensor read them as one slice, or as that tensor itself.
void join_slices(Graph& graph);

// Replaces slices that only undo a nested Concat with its operands, and moves a unary Pointwise above a
// Concat of contractions.
void split_concatenations(Graph& graph);
// Moves a Pointwise above a Concat that swaps two slices of one tensor, as rotary embedding does.
void split_swapped_slices(Graph& graph);

// Merges a chain of Views into one with the fewest steps, and drops the Views that change nothing.
void merge_views(Graph& graph);

// Moves transposes and reshapes below the ops that commute with them, so that they cancel or stop blocking
// fusion.
void sink_views(Graph& graph);

// Turns scalar constants into literals, and drops operations without effect, such as x * 1 or an empty Pad.
void simplify_algebra(Graph& graph);

// Joins reductions, and the elementwise work that spreads their results over the reduced axes, into
// FusedReduce nodes. It runs before views are moved, since that could come between the parts of a
// normalization.
void group_reductions(Graph& graph);

// Replaces two MatMuls around a softmax, with their scales, masks and repeated heads, with an Attention.
// Heads above `largest_head` are left as they are.
void recognize_attention(Graph& graph, int64_t largest_head);

// Gives each Attention the diagonals and the margins that its mask implies.
void recognize_masks(Graph& graph);

// Makes an encoder compute only the tokens that its padding mask leaves, and give zeros for the others.
// Throws `unsupported` if the model is no such encoder.
void skip_padding(Graph& graph);

// Brings products with matrices that are gathered from a constant table into the form of an
// ops::GroupedMatMul.
void canonicalize_grouped_matmuls(Graph& graph);

// Turns a Conv that cuts an image of few channels into large patches into a View and a MatMul.
void patch_conv_to_matmul(Graph& graph);

// Merges MatMuls that multiply the same operand by constant matrices, such as the Q, K and V projections.
void fuse_horizontal(Graph& graph);

// Computes only the rows of a result that are read, where those are few, as with a transformer's class token.
void hoist_slices(Graph& graph);

// Turns chains of Views and Concats that permute rows into Gathers, and merges them across row-wise work.
void gather_rows(Graph& graph);

// Turns a nearest-neighbour upsampling by 2 and the 3x3 convolution after it into a sub-pixel convolution.
void fold_upsampling(Graph& graph);

// Folds a Pad into the Conv or the Pool that reads it.
void fold_pads(Graph& graph);

// Folds per-channel constant arithmetic after a Conv or a MatMul into its weights and one bias, unless the
// changed rounding could be visible (see reassociation.h and comparisons.h).
void fold_scales(Graph& graph);

// Turns the sum of two 1x1 convolutions, as at a projection shortcut, into one convolution of their
// concatenated inputs.
void merge_shortcut_convs(Graph& graph);

// Fuses Pointwise nodes, wherever no element is then computed more than once.
void fuse_pointwise(Graph& graph);

// Fuses a Pointwise node into a FusedReduce whose only reader it is.
void fuse_reduction_epilogues(Graph& graph);

// Fuses a Pointwise node into the epilogue of a Conv or a MatMul whose only reader it is.
void fuse_epilogues(Graph& graph);

// Gives the 2:4 pattern to the weights of every contraction that has sparse kernels, by zeroing the smaller
// ones. Unlike the other passes, it changes what the graph computes, so it runs only on request.
void prune_weights(Graph& graph);

// Sets has_sparse_weights wherever the weights have the 2:4 pattern, in a precision that has sparse kernels.
void mark_sparse_weights(Graph& graph);

// Chooses the storage type of each intermediate float value, and the precision of each contraction.
// Afterwards the operands and the result of a View or a Concat have one type. Returns the result of
// `quantize`.
QuantizedValues assign_precision(Graph& graph, const PrecisionPlan& plan);

// This part of assign_precision quantizes the operands A and B of the plan's int8 and fp8 contractions. A
// value with quantization parameters is stored only in quantized form if all its readers accept that, and
// those values are returned. A value marked in `stays_wide` keeps its float form as well.
QuantizedValues quantize(Graph& graph, const PrecisionPlan& plan, const std::vector<bool>& stays_wide);

// Orders the nodes so that the only reader of a value follows its producer directly, wherever it can.
void schedule(Graph& graph);

}  // namespace kiln::passes
