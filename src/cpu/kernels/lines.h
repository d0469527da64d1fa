#pragma once

#include <algorithm>

#include "cpu/kernels/axes.h"

// For kernels that take statistics of whole lines.
namespace kiln::cpu {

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

template <class T>
double sum_of(const T* line, int64_t count) {
  return fold(line, count, 0.0, [](double a, double b) { return a + b; });
}

template <class T>
void subtract_largest(T* line, int64_t count) {
  const T largest = fold(line, count, line[0], [](T a, T b) { return std::max(a, b); });
  for (int64_t i = 0; i < count; ++i) line[i] -= largest;
}

// The lines along one axis of a call's first input and of its output, which have one shape.
class Lines {
 public:
  // Lines may be as short as two classes, so a block holds several.
  static constexpr int64_t kBlockElements = 2048;

  explicit Lines(const Call& call)
      : input_(call.input(0)),
        output_(call.output()),
        axis_(call.integer("axis", 0, output_.rank() - 1)),
        starts_(other_axes()) {}

  int64_t count() const { return starts_.count(); }
  int64_t length() const { return output_.shape[axis_]; }
  int64_t block_lines() const { return ceil_div(kBlockElements, length()); }

  // Copies each block of lines [first, end) to `values`, calls `compute(lines)`, and stores `results`.
  template <class T, class Compute>
  void for_each_block(int64_t first, int64_t end, T* values, T* results, const Compute& compute) const {
    while (first < end) {
      const int64_t lines = std::min({block_lines(), starts_.run(first), end - first});
      copy_block(input_.block(starts_.offset(0, first), starts_.step(0), input_.strides[axis_]),
                 block_of(values, length()), lines, length());
      compute(lines);
      copy_block(block_of(results, length()),
                 output_.block(starts_.offset(1, first), starts_.step(1), output_.strides[axis_]), lines,
                 length());
      first += lines;
    }
  }

 private:
  Axes other_axes() const {
    require(input_.shape == output_.shape, "an input of its output's shape");
    Ints order = memory_order(output_);
    std::erase(order, axis_);
    return {output_.shape, order, {input_.strides, output_.strides}};
  }

  const Array &input_, &output_;
  int64_t axis_;
  Axes starts_;
};

}  // namespace kiln::cpu
