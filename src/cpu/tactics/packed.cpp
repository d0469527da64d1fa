// The tactics for constant weights, which are rearranged once, at build time.

#include "cpu/kernels/product.h"
#include "cpu/kernels/vector/routines.h"
#include "cpu/tactics/families.h"
#include "ops/conv.h"
#include "ops/matmul.h"

namespace kiln::cpu {
namespace {

const Tensor* constant_weights(const Problem& problem) { return problem.graph.constant(problem.input(1)); }

Array array_of(Tensor tensor) {
  return {tensor.dtype(), tensor.shape(), row_major_strides(tensor.shape()), tensor.mutable_data()};
}

Ints batch_of(const Tensor& matrices) { return {matrices.shape().begin(), matrices.shape().end() - 2}; }

void emit_packed_conv(Emitter& emitter, int64_t width) {
  const Problem& problem = emitter.problem();
  const auto& conv = *problem.only<ops::Conv>();
  const BufferView panels = emitter.derived(
      problem.input(1), fmt::format("cpu filters {} {}", conv.groups, width),
      [&] { return Factor::of_filters(array_of(*constant_weights(problem)), conv.groups).packed(width); });
  Step step = step_of(emitter, "packed_conv", conv_attributes(problem), &panels);
  step.program = conv.epilogue;
  emitter.add(std::move(step));
}

void emit_packed_matmul(Emitter& emitter, int64_t width) {
  const Problem& problem = emitter.problem();
  const auto& product = *problem.only<ops::MatMul>();
  const Tensor& matrix = *constant_weights(problem);
  const BufferView panels =
      emitter.derived(problem.input(1), fmt::format("cpu matrix {} {}", product.transpose_b, width), [&] {
        return Factor::of_matrices(array_of(matrix), product.transpose_b, batch_of(matrix)).packed(width);
      });
  Step step = step_of(emitter, "packed_matmul", {}, &panels);
  step.program = product.epilogue;
  emitter.add(std::move(step));
}

// The depthwise kernel reads floats, so bytes are widened by a step before it.
Layout widened(const Layout& bytes) { return dense_layout(DType::f32, bytes.shape, Format::channels_last); }

BufferView emit_widening(Emitter& emitter, const BufferView& bytes) {
  const Layout layout = widened(bytes.layout);
  BufferView floats{emitter.scratch(DType::f32, {ceil_div(extent_bytes(layout), sizeof(float))}).buffer,
                    layout};
  Program program = Program::identity(DType::i8);
  program.cast(0, DType::f32);
  emitter.add({.kernel = "pointwise", .reads = {bytes}, .writes = {floats}, .program = program});
  return floats;
}

void emit_depthwise(Emitter& emitter) {
  const Problem& problem = emitter.problem();
  const auto& conv = *problem.only<ops::Conv>();
  const BufferView lines = emitter.derived(problem.input(1), "cpu taps by channels", [&] {
    const int64_t taps = element_count(conv.window.size);
    Tensor transposed(DType::f32, {taps, conv.groups});
    copy_block(array_of(*constant_weights(problem)).block(0, 1, taps),
               block_of(transposed.mutable_values<float>().data(), conv.groups), taps, conv.groups);
    return transposed;
  });
  Step step = step_of(emitter, "depthwise_conv", window_attributes(conv.window), &lines);
  if (conv.precision == Precision::int8) step.reads[0] = emit_widening(emitter, step.reads[0]);
  step.program = conv.epilogue;
  emitter.add(std::move(step));
}

bool is_depthwise(const Problem& problem) {
  const auto* conv = problem.only<ops::Conv>();
  const Tensor* weights = conv ? constant_weights(problem) : nullptr;
  return weights && weights->shape()[0] == conv->groups && weights->shape()[1] == 1 &&
         (has_float_lines(problem.input_layout(0), 1) ||
          (has_byte_lines(problem.input_layout(0), 1) && element_count(conv->window.size) <= kExactTerms));
}

}  // namespace

std::vector<Candidate> packed_candidates(const Problem& problem, int threads) {
  const auto* conv = problem.only<ops::Conv>();
  if (!conv && !problem.only<ops::MatMul>()) return {};
  const Tensor* weights = constant_weights(problem);
  if (!weights || (conv ? is_depthwise(problem) : element_count(batch_of(*weights)) != 1)) return {};

  const int64_t columns =
      conv ? weights->shape()[0] / conv->groups : problem.output_layout().shape.back().typical();
  std::vector<Candidate> candidates;
  for (int64_t width = kPanelStep; width <= tile_routines().panel_width; width *= 2) {
    Candidate candidate =
        describe_candidate(problem, Unit::cpu_vector, fmt::format("m{}n{}", kTileRows, width), "any",
                           product_cycles(problem, width), threads);
    candidate.emit = [width, emit = conv ? emit_packed_conv : emit_packed_matmul](Emitter& emitter) {
      emit(emitter, width);
    };
    candidates.push_back(std::move(candidate));
    if (width >= columns) break;
  }
  return candidates;
}

std::vector<Candidate> depthwise_candidates(const Problem& problem, int threads) {
  if (!is_depthwise(problem)) return {};
  const double multiplies = elements_of(problem.output_layout()) *
                            static_cast<double>(element_count(problem.only<ops::Conv>()->window.size));
  Candidate candidate =
      describe_candidate(problem, Unit::cpu_vector, "depthwise", "nhwc",
                         moving_cycles(problem) + multiplies / tile_routines().lanes, threads);
  if (problem.input_layout(0).dtype == DType::i8)
    candidate.workspace_bytes = extent_bytes(widened(problem.input_layout(0))).upper();
  candidate.emit = emit_depthwise;
  return {candidate};
}

}  // namespace kiln::cpu
