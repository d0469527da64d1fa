#include "ops/contraction/recurrent.h"

#include <algorithm>

#include "ops/arrays.h"
#include "ops/contraction/contraction.h"
#include "ops/operand_checks.h"

namespace kiln::ops {
namespace {

void check_stages(const Recurrent& op, int64_t states, int64_t parameters) {
  const std::vector<TensorType> operands(2 * int64_t{op.gates()} + states + parameters);
  for (const Recurrent::Stage& stage : op.stages) {
    for (const auto& [state, program] : stage.updates) {
      check_program(Recurrent::name, program, operands);
      if (state < 0 || state >= states || program.type_of(program.result()) != DType::f32)
        fail(ErrorKind::invalid_model, "Each update of a recurrent cell must give f32 to one of its states.");
    }
  }
}

// Runs one direction of one sequence.
class ReferenceSequence {
 public:
  ReferenceSequence(const Recurrent& op, const Evaluation& evaluation, int64_t row, int64_t direction)
      : op_(op),
        evaluation_(evaluation),
        row_(row),
        direction_(direction),
        hidden_(evaluation.inputs[Recurrent::kWeights].shape()[2]),
        states_(evaluation.inputs[Recurrent::kInitial].shape()[0]),
        gates_(op.gates()),
        operands_(2 * gates_, Tensor(DType::f32, {hidden_})) {
    for (int64_t i = 0; i < states_; ++i)
      operands_.push_back(vector_of(Recurrent::kInitial, (i * batch() + row) * directions() + direction));
    for (int64_t i = 0; op.has_parameters && i < evaluation.inputs[Recurrent::kParameters].shape()[0]; ++i)
      operands_.push_back(vector_of(Recurrent::kParameters, i * directions() + direction));
  }

  void run() {
    const int64_t steps = evaluation_.inputs[Recurrent::kInputs].shape()[0];
    const int64_t length =
        op_.has_lengths ? std::min(evaluation_.inputs.back().to_ints()[row_], steps) : steps;
    for (int64_t i = 0; i < length; ++i) {
      const int64_t step = op_.backwards || direction_ == 1 ? length - 1 - i : i;
      advance(step);
      write(step, state(0));
    }
    for (int64_t i = 0; i < states_; ++i) write(steps + i, state(i));
  }

 private:
  int64_t batch() const { return evaluation_.inputs[Recurrent::kInputs].shape()[1]; }
  int64_t directions() const { return evaluation_.inputs[Recurrent::kWeights].shape()[0]; }
  Tensor& state(int64_t index) { return operands_[2 * gates_ + index]; }

  // Every operand is a dense list of vectors of the hidden size.
  const float* start_of(int operand, int64_t vector) const {
    return evaluation_.inputs[operand].values<float>().data() + vector * hidden_;
  }
  Tensor vector_of(int operand, int64_t vector) const {
    const float* start = start_of(operand, vector);
    return Tensor::of_floats({hidden_}, std::vector(start, start + hidden_));
  }

  Tensor product(int64_t gate) {
    Tensor sums(DType::f32, {hidden_});
    int64_t row = (direction_ * gates_ + gate) * hidden_;
    for (float& sum : sums.mutable_values<float>())
      sum = dot(start_of(Recurrent::kWeights, row++), state(0).values<float>().data(), hidden_);
    return sums;
  }

  void advance(int64_t step) {
    const int64_t first = ((step * batch() + row_) * directions() + direction_) * gates_;
    for (int64_t gate = 0; gate < gates_; ++gate)
      operands_[gate] = vector_of(Recurrent::kInputs, first + gate);
    int64_t gate = 0;
    for (const Recurrent::Stage& stage : op_.stages) {
      for (const int64_t end = gate + stage.gates; gate < end; ++gate)
        operands_[gates_ + gate] = product(gate);
      for (const auto& [index, program] : stage.updates)
        state(index) = apply_program(program, operands_, {hidden_});
    }
  }

  void write(int64_t place, const Tensor& values) const {
    std::ranges::copy(values.values<float>(),
                      evaluation_.outputs[0].mutable_values<float>().begin() +
                          ((place * batch() + row_) * directions() + direction_) * hidden_);
  }

  const Recurrent& op_;
  const Evaluation& evaluation_;
  int64_t row_, direction_, hidden_, states_, gates_;
  std::vector<Tensor> operands_;  // These are the operands of the updates' programs.
};

}  // namespace

int Recurrent::gates() const {
  int count = 0;
  for (const Stage& stage : stages) count += stage.gates;
  return count;
}

OutputTypes Recurrent::infer(InputTypes inputs, Constraints& needs) const {
  check_operand_count(name, inputs, kParameters + has_parameters + has_lengths);
  const auto require = [](bool holds, std::string_view what, const TensorType& operand) {
    if (!holds)
      fail(ErrorKind::invalid_model, "A recurrent layer needs {}, not {}.", what, to_string(operand));
  };
  for (int i = 0; i < kParameters + has_parameters; ++i) {
    require(compute_type(inputs[i].dtype) == DType::f32 && inputs[i].rank() == (i == kParameters ? 2 : 3),
            "floats of 3 axes, and parameters of 2", inputs[i]);
  }
  const Shape &initial = inputs[kInitial].shape, &weights = inputs[kWeights].shape,
              &x = inputs[kInputs].shape;
  require(is_static(weights) && (weights[0] == 1 || weights[0] == 2) && weights[1] == weights[2] * gates() &&
              weights[1] != 0 && weights[2].constant() <= kLargestHidden,
          "weights of the shape [directions, gates * hidden, hidden]", inputs[kWeights]);
  const Dim width = weights[0] * weights[2];
  require(initial[0].is_constant() && initial[0] != 0 && gates() + initial[0].constant() <= kMostVectors &&
              initial[2] == width,
          "a few initial states for each hidden unit", inputs[kInitial]);
  require(x[2] == width * gates(), "an input for each gate of each hidden unit", inputs[kInputs]);
  needs.require_equal(initial[1], x[1], "the batch sizes of the sequences and of their initial states");
  const Shape parameters = has_parameters ? inputs[kParameters].shape : Shape{0, width};
  require(is_static(parameters) && parameters[1] == width, "parameters for each hidden unit",
          {DType::f32, parameters});
  if (has_lengths) {
    require(inputs.back().dtype == DType::i32 && inputs.back().rank() == 1, "a vector of i32 lengths",
            inputs.back());
    needs.require_equal(inputs.back().shape[0], x[1], "the numbers of sequences and of their lengths");
  }
  check_stages(*this, initial[0].constant(), parameters[0].constant());
  return {{DType::f32, {x[0] + initial[0], x[1], width}}};
}

void Recurrent::evaluate(const Evaluation& evaluation) const {
  for (int64_t row = 0; row < evaluation.inputs[kInputs].shape()[1]; ++row) {
    for (int64_t direction = 0; direction < evaluation.inputs[kWeights].shape()[0]; ++direction)
      ReferenceSequence(*this, evaluation, row, direction).run();
  }
}

std::string Recurrent::attributes() const {
  std::string text;
  for (const Stage& stage : stages) {
    text += fmt::format("gates={} ", stage.gates);
    for (const auto& [state, program] : stage.updates)
      text += fmt::format("state{}={} ", state, to_string(program));
  }
  return text + fmt::format("backwards={} parameters={} lengths={} precision={}", backwards, has_parameters,
                            has_lengths, to_string(precision));
}

}  // namespace kiln::ops
