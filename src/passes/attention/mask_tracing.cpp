#include "passes/attention/mask_tracing.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>

#include "ops/arrays.h"
#include "ops/dim_values.h"
#include "ops/pointwise.h"
#include "passes/analysis/queries.h"
#include "passes/canonicalize/view_chain.h"

namespace kiln::passes {
namespace {

constexpr int kQueryAxis = 2, kKeyAxis = 3;
constexpr int kMostInlinedNodes = 64;
constexpr int64_t kLargestPosition = int64_t{1} << 28;  // Sums of a few of these fit in 32 bits.

bool is_matrix(const Shape& shape) { return shape[kQueryAxis] != 1 && shape[kKeyAxis] != 1; }
bool is_position_type(DType dtype) { return dtype == DType::i64 || dtype == DType::i32; }
bool is_position(int64_t value) { return value >= -kLargestPosition && value <= kLargestPosition; }

// An Affine is the integer offset + per_query * query + per_key * key.
struct Affine {
  Dim offset;
  int64_t per_query = 0, per_key = 0;

  Affine plus(const Affine& other, int64_t factor) const {
    return {offset + other.offset * factor, per_query + other.per_query * factor,
            per_key + other.per_key * factor};
  }
  Dim largest(const Shape& scores) const {
    return offset + std::max<int64_t>(per_query, 0) * (scores[kQueryAxis] - 1) +
           std::max<int64_t>(per_key, 0) * (scores[kKeyAxis] - 1);
  }
};

// Views `operand` as `steps` view a tensor of shape `whole` to which it broadcasts, but leaves every
// broadcast implicit.
std::optional<ViewChain> without_broadcasts(ViewChain operand, Shape whole, const Steps& steps) {
  for (const ops::ViewStep& step : steps) {
    const Shape own = operand.shape(), next = ops::shape_after(step, whole);
    if (std::holds_alternative<ops::Reshape>(step)) {
      const std::optional<Shape> shape = shape_before_reshape(own, whole, next);
      if (!shape) return std::nullopt;
      operand.append(ops::Reshape{*shape});
    } else if (const auto* given = std::get_if<ops::Slice>(&step)) {
      ops::Slice slice = *given;
      for (size_t axis = 0; axis < own.size(); ++axis) {
        if (own[axis] == 1) slice.starts[axis] = 0, slice.sizes[axis] = slice.steps[axis] = 1;
      }
      operand.append(slice);
    } else if (std::holds_alternative<ops::Transpose>(step)) {
      operand.append(step);
    }
    whole = next;
  }
  return operand;
}

// Returns the value of each element of the view, if the source's element at an index holds the index's dot
// product with `strides`.
std::optional<Affine> affine_view(const ViewChain& chain, const Shape& strides) {
  std::optional<Layout> layout = Layout{DType::i64, chain.source_shape, strides, 0};
  for (const ops::ViewStep& step : chain.steps) {
    if (layout) layout = ops::layout_after(step, *layout);
  }
  if (!layout) return std::nullopt;
  Ints steps;
  for (int axis = 0; axis < layout->rank(); ++axis) {
    const Dim stride = layout->shape[axis] == 1 ? 0 : layout->strides[axis];
    if (!stride.is_constant() || (axis < kQueryAxis && stride != 0)) return std::nullopt;
    steps.push_back(stride.constant());
  }
  return Affine{layout->offset, steps[kQueryAxis], steps[kKeyAxis]};
}

// A DiagonalRun is a range of a matrix's diagonals with one value, which ends at column - row == last.
struct DiagonalRun {
  int64_t last;
  double value;
};

// Returns the runs of a constant whose matrices are all one Toeplitz matrix, or none if it has more than
// three.
std::vector<DiagonalRun> diagonal_runs(const Tensor& constant) {
  if (constant.rank() < 2 || constant.size() == 0 || size_of(constant.dtype()) > 4) return {};
  const int64_t rows = constant.shape().end()[-2], columns = constant.shape().back();
  const Tensor matrix =
      ops::one_period(constant.reshaped({constant.size() / (rows * columns), rows, columns}), 0);
  if (matrix.shape()[0] != 1) return {};
  const int64_t element = size_of(matrix.dtype());
  for (int64_t row = 1; row < rows; ++row) {
    const std::byte* start = matrix.bytes().data() + row * columns * element;
    if (std::memcmp(start + element, start - columns * element, (columns - 1) * element) != 0) return {};
  }
  std::vector<double> values =
      ops::copy_strided(matrix, {rows - 1}, {-columns}, (rows - 1) * columns).to_doubles();
  std::ranges::copy(ops::copy_strided(matrix, {columns}, {1}, 0).to_doubles(), std::back_inserter(values));
  std::vector<DiagonalRun> runs;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (i + 1 == std::ssize(values) || values[i] != values[i + 1])
      runs.push_back({i - (rows - 1), values[i]});
  }
  return runs.size() <= 3 ? runs : std::vector<DiagonalRun>();
}

// These are the functions that masks are made of, and each is one or two machine instructions.
bool is_mask_work(const Instruction& instruction) {
  using enum ScalarOp;
  constexpr ScalarOp kFunctions[] = {input,   constant, cast,    select, neg,  abs,
                                     add,     sub,      mul,     min,    max,  bit_not,
                                     bit_and, bit_or,   bit_xor, equal,  less, less_equal};
  return std::ranges::count(kFunctions, instruction.op) > 0;
}

class MaskTracer {
 public:
  MaskTracer(Rewriter& rewriter, const Shape& shape) : rewriter_(rewriter), shape_(shape) {}

  TracedMask run(const ScoreProgram& given) {
    std::vector<int> operands = {code().input(0, DType::f32)};
    for (const ValueId operand : given.operands) operands.push_back(trace({rewriter_, operand}));
    // The result must be the last instruction.
    code().cast(inline_code(given.code, operands), DType::f32);
    return std::move(mask_);
  }

 private:
  Program& code() { return mask_.program.code; }

  // Returns the instruction that computes the chain's elements.
  int trace(const ViewChain& given) {
    const ViewChain source(rewriter_, given.source);
    if (!source.steps.empty()) return read(given);
    const ViewChain chain = without_broadcasts(source, given.source_shape, given.steps).value_or(given);
    if (const std::optional<Tensor> constant = rewriter_.constant(chain.source))
      return read_constant(chain, *constant);
    if (const auto* sizes = rewriter_.producer_as<ops::DimValues>(chain.source);
        sizes && sizes->values.size() == 1)
      return read(chain, Affine{sizes->values[0]});
    const auto* pointwise = rewriter_.producer_as<ops::Pointwise>(chain.source);
    if (!pointwise || !std::ranges::all_of(pointwise->program.code(), is_mask_work) ||
        ++inlined_ > kMostInlinedNodes)
      return read(chain);
    std::vector<ViewChain> views;
    for (const ValueId operand : rewriter_.producer(chain.source)->inputs) {
      const auto view = without_broadcasts({rewriter_, operand}, chain.source_shape, chain.steps);
      if (!view) return read(chain);
      views.push_back(*view);
    }
    std::vector<int> operands;
    for (const ViewChain& view : views) operands.push_back(trace(view));
    return inline_code(pointwise->program, operands);
  }

  int read(const ViewChain& chain, const std::optional<Affine>& affine = std::nullopt) {
    const std::pair key(chain.source, ops::View{chain.steps}.attributes());
    if (const auto found = inputs_.find(key); found != inputs_.end()) return found->second;
    const ValueId value = chain.add_to(rewriter_);
    mask_.program.operands.push_back(value);
    const int input = code().input(static_cast<int>(mask_.program.operands.size()), rewriter_.dtype(value));
    if (affine) affines_[input] = *affine;
    return inputs_[key] = input;
  }

  int read_constant(const ViewChain& chain, const Tensor& constant) {
    if (is_position_type(constant.dtype()) && constant.size() > 0) {
      const Ints values = constant.to_ints();
      const int64_t step = values.size() > 1 && values[1] < values[0] ? -1 : 1;
      const auto breaks = [&](int64_t before, int64_t after) { return after != before + step; };
      const std::optional<Affine> index = affine_view(chain, row_major_strides(chain.source_shape));
      if (index && is_position(values[0]) && std::ranges::adjacent_find(values, breaks) == values.end())
        return read(chain, Affine{values[0]}.plus(*index, step));
    }
    const std::vector<DiagonalRun> runs = diagonal_runs(constant);
    if (runs.empty()) return read(chain);
    Shape strides(constant.rank(), 0);
    strides.end()[-2] = -1;
    strides.back() = 1;
    const std::optional<Affine> diagonal = affine_view(chain, strides);
    const bool is_upright =
        diagonal && diagonal->per_key == 1 && (diagonal->per_query == -1 || shape_[kQueryAxis] == 1);
    return is_upright && constant.shape().end()[-2] > 1 ? select_run(runs, diagonal->offset, constant)
                                                        : read(chain);
  }

  // Returns the value of the run that holds the diagonal key - query + offset of the constant.
  int select_run(const std::vector<DiagonalRun>& runs, const Dim& offset, const Tensor& constant) {
    const int64_t most = std::ranges::max(constant.shape());
    const int key = read_positions(kKeyAxis, most), query = read_positions(kQueryAxis, most);
    int result = code().constant(runs.back().value, constant.dtype());
    for (auto run = runs.rbegin() + 1; run != runs.rend(); ++run) {
      const Dim last = run->last - offset;
      const ValueId number = rewriter_.add(ops::DimValues{Ints(4, 1), {last}}, {});
      const int limit = apply({ScalarOp::add, DType::i64, {query, read({rewriter_, number}, Affine{last})}});
      const int is_below = apply({ScalarOp::less_equal, DType::boolean, {key, limit}});
      result =
          code().apply(ScalarOp::select, {is_below, code().constant(run->value, constant.dtype()), result});
    }
    return result;
  }

  // Reads the index along an axis of the scores, which has at most `most` entries.
  int read_positions(int axis, int64_t most) {
    Ints numbers(most);
    std::iota(numbers.begin(), numbers.end(), 0);
    ViewChain chain(rewriter_, rewriter_.add_constant(Tensor::of_ints({most}, numbers)));
    Shape shape(4, 1);
    shape[axis] = shape_[axis];
    chain.append(ops::Slice{{0}, {shape_[axis]}, {1}});
    chain.append(ops::Reshape{shape});
    return read(chain, Affine{0, axis == kQueryAxis, axis == kKeyAxis});
  }

  int inline_code(const Program& program, const std::vector<int>& operands) {
    std::vector<int> new_index;
    for (Instruction instruction : program.code()) {
      for (size_t arg = 0; arg < arguments(instruction).size(); ++arg)
        instruction.args[arg] = new_index[instruction.args[arg]];
      new_index.push_back(instruction.op == ScalarOp::input ? operands[instruction.args[0]]
                                                            : apply(instruction));
    }
    return new_index.back();
  }

  // Appends the instruction, and notes whether it is affine in the positions or tests a diagonal.
  int apply(const Instruction& instruction) {
    using enum ScalarOp;
    const int index = code().append(instruction);
    if (!std::ranges::all_of(arguments(instruction), [&](int arg) { return affines_.contains(arg); }))
      return index;
    const auto of = [&](int arg) { return affines_.at(instruction.args[arg]); };
    if (instruction.op == less || instruction.op == less_equal) {
      // The test is difference <= 0.
      const Affine difference = of(0).plus(of(1), -1).plus({1}, instruction.op == less);
      if (difference.largest(shape_).upper() <= 0) {
        mask_.tests.push_back({index, shape_[kKeyAxis] - 1, true});
        return index;
      }
      const int64_t sign = difference.per_key;
      if (std::abs(sign) == 1 && (difference.per_query == -sign || shape_[kQueryAxis] == 1))
        mask_.tests.push_back({index, sign > 0 ? -difference.offset : difference.offset - 1, sign > 0});
    }
    if (!is_position_type(instruction.type)) return index;
    if (instruction.op == constant && is_position(instruction.integer))
      affines_[index] = {instruction.integer};
    if (instruction.op == cast) affines_[index] = of(0);
    if (instruction.op == neg) affines_[index] = Affine().plus(of(0), -1);
    if (instruction.op == add || instruction.op == sub)
      affines_[index] = of(0).plus(of(1), instruction.op == add ? 1 : -1);
    return index;
  }

  Rewriter& rewriter_;
  const Shape& shape_;
  TracedMask mask_;
  std::map<int, Affine> affines_;                          // The keys are instructions.
  std::map<std::pair<ValueId, std::string>, int> inputs_;  // This has the instruction that reads each view.
  int inlined_ = 0;
};

// Returns the part of the program that computes an instruction, with only the operands that it reads. Those
// are numbered from `first` on, and the score keeps the number 0.
ScoreProgram part_of(const ScoreProgram& whole, int result, int first) {
  ScoreProgram part;
  const Program code = whole.code.pruned(result);
  for (Instruction instruction : code.code()) {
    if (instruction.op == ScalarOp::input && instruction.args[0] > 0) {
      part.operands.push_back(whole.operands[instruction.args[0] - 1]);
      instruction.args[0] = first + static_cast<int>(part.operands.size()) - 1;
    }
    part.code.append(instruction);
  }
  return part;
}

// Dependence says what an instruction's value varies with.
struct Dependence {
  bool on_score = false, on_query = false, on_key = false;
  // It reads a stored matrix, or compares floats, whose precision is kept only for a Pointwise.
  bool is_unstructured = false;
  bool reads_operands = false;

  bool stays_inline() const { return on_score || (on_query && on_key && !is_unstructured); }
};

std::vector<Dependence> dependences(const Rewriter& rewriter, const ScoreProgram& program) {
  std::vector<Dependence> all;
  for (const Instruction& instruction : program.code.code()) {
    Dependence own{.on_score = instruction.op == ScalarOp::input && instruction.args[0] == 0};
    if (instruction.op == ScalarOp::input && !own.on_score) {
      const Shape shape = rewriter.shape(program.operands[instruction.args[0] - 1]);
      own = {false, shape[kQueryAxis] != 1, shape[kKeyAxis] != 1, is_matrix(shape), true};
    }
    for (const int arg : arguments(instruction)) {
      own.on_score |= all[arg].on_score;
      own.on_query |= all[arg].on_query;
      own.on_key |= all[arg].on_key;
      own.is_unstructured |= all[arg].is_unstructured;
      own.reads_operands |= all[arg].reads_operands;
    }
    own.is_unstructured |= own.on_query && own.on_key && is_discontinuous(program.code, instruction);
    all.push_back(own);
  }
  return all;
}

}  // namespace

bool ScoreProgram::reads_matrix(const Rewriter& rewriter) const {
  return std::ranges::any_of(operands, [&](ValueId operand) { return is_matrix(rewriter.shape(operand)); });
}

TracedMask trace_mask(Rewriter& rewriter, const ScoreProgram& program, const Shape& shape) {
  return MaskTracer(rewriter, shape).run(program);
}

ScoreProgram outline_operands(Rewriter& rewriter, const ScoreProgram& program,
                              const std::vector<std::string>& layers) {
  const std::vector<Dependence> all = dependences(rewriter, program);
  ScoreProgram result{{}, program.operands};
  std::vector<int> new_index(all.size(), -1);
  const std::function<int(int)> emit = [&](int index) {
    if (new_index[index] >= 0) return new_index[index];
    Instruction instruction = program.code.code()[index];
    if (all[index].reads_operands && !all[index].stays_inline() && instruction.op != ScalarOp::input) {
      const ScoreProgram part = part_of(program, index, 0);
      result.operands.push_back(rewriter.add(ops::Pointwise{part.code}, part.operands, layers));
      return new_index[index] = result.code.input(static_cast<int>(result.operands.size()), instruction.type);
    }
    for (size_t arg = 0; arg < arguments(instruction).size(); ++arg)
      instruction.args[arg] = emit(instruction.args[arg]);
    return new_index[index] = result.code.append(instruction);
  };
  const int last = emit(program.code.result());
  return part_of(result, last, 1);
}

}  // namespace kiln::passes
