#include <cmath>

#include "cpu/kernels/axes.h"
#include "cpu/kernels/kernel.h"
#include "cpu/kernels/vector/routines.h"

namespace kiln::cpu {
namespace {

void exponentiate(const float* x, float* result, int64_t count) {
  element_routines().map(ScalarOp::exp)(x, x, x, result, count);
}

void exponentiate(const double* x, double* result, int64_t count) {
  for (int64_t i = 0; i < count; ++i) result[i] = std::exp(x[i]);
}

// Folds a line in several interleaved parts, so that a step need not wait for the one before.
template <class Total, class T, class Combine>
Total fold(const T* line, int64_t count, Total start, const Combine& combine) {
  constexpr int kParts = 8;
  Total parts[kParts];
  std::fill_n(parts, kParts, start);
  int64_t i = 0;
  for (; i + kParts <= count; i += kParts) {
    for (int part = 0; part < kParts; ++part) parts[part] = combine(parts[part], line[i + part]);
  }
  for (; i < count; ++i) start = combine(start, line[i]);
  for (int part = 0; count >= kParts && part < kParts; ++part) start = combine(start, parts[part]);
  return start;
}

Axes other_axes(const Call& call, int64_t axis) {
  require(call.input(0).shape == call.output().shape, "an input of its output's shape");
  Ints order = memory_order(call.output());
  std::erase(order, axis);
  return {call.output().shape, order, {call.input(0).strides, call.output().strides}};
}

// Works on a block of lines at a time, since they may be as short as two classes.
template <class T>
class Softmax final : public Job {
 public:
  explicit Softmax(Call& call)
      : input_(call.input(0)),
        output_(call.output()),
        axis_(call.integer("axis", 0, output_.rank() - 1)),
        takes_log_(call.integer("log", 0, 1)),
        lines_(other_axes(call, axis_)),
        length_(output_.shape[axis_]),
        block_lines_(ceil_div(kBlock, length_)),
        shifted_(call.reserve<T>(block_lines_ * length_)),
        powers_(call.reserve<T>(block_lines_ * length_)) {
    divide(lines_.count(), 4 * length_);
  }

 private:
  static constexpr int64_t kBlock = 2048;

  void normalize(T* shifted, T* powers, int64_t lines) const {
    for (T* line = shifted; line < shifted + lines * length_; line += length_) {
      const T largest = fold(line, length_, line[0], [](T a, T b) { return std::max(a, b); });
      for (int64_t i = 0; i < length_; ++i) line[i] -= largest;
    }
    exponentiate(shifted, powers, lines * length_);
    for (int64_t start = 0; start < lines * length_; start += length_) {
      const double sum = fold(powers + start, length_, 0.0, [](double a, double b) { return a + b; });
      const T scale = static_cast<T>(takes_log_ ? std::log(sum) : sum);
      for (int64_t i = start; i < start + length_; ++i) {
        powers[i] = takes_log_ ? shifted[i] - scale : powers[i] / scale;
      }
    }
  }

  void run(int64_t first, int64_t end, const Worker& worker) const override {
    T *shifted = shifted_.of(worker), *powers = powers_.of(worker);
    while (first < end) {
      const int64_t lines = std::min({block_lines_, lines_.run(first), end - first});
      copy_block(input_.block(lines_.offset(0, first), lines_.step(0), input_.strides[axis_]),
                 block_of(shifted, length_), lines, length_);
      normalize(shifted, powers, lines);
      copy_block(block_of(powers, length_),
                 output_.block(lines_.offset(1, first), lines_.step(1), output_.strides[axis_]), lines,
                 length_);
      first += lines;
    }
  }

  const Array &input_, &output_;
  int64_t axis_;
  bool takes_log_;
  Axes lines_;
  int64_t length_, block_lines_;
  Scratch<T> shifted_, powers_;
};

}  // namespace

std::unique_ptr<Job> prepare_softmax(Call& call) {
  if (call.input(0).dtype == DType::f64) return std::make_unique<Softmax<double>>(call);
  return std::make_unique<Softmax<float>>(call);
}

}  // namespace kiln::cpu
