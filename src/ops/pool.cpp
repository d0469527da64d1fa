#include "ops/pool.h"

#include <cmath>
#include <limits>

#include "ops/arrays.h"
#include "ops/checks.h"

namespace kiln::ops {
namespace {

double window_max(const double* plane, const Ints& taps) {
  double largest = -std::numeric_limits<double>::infinity();
  for (const int64_t tap : taps) {
    if (tap >= 0 && (plane[tap] > largest || std::isnan(plane[tap]))) largest = plane[tap];
  }
  return largest;
}

double window_average(const double* plane, const Ints& taps, bool count_pads) {
  double sum = 0, count = 0;
  for (const int64_t tap : taps) {
    if (tap >= 0) sum += plane[tap];
    if (tap >= 0 || (count_pads && tap == kTapInPads)) ++count;
  }
  return count == 0 ? 0 : sum / count;
}

}  // namespace

OutputTypes Pool::infer(InputTypes inputs, Constraints& needs) const {
  check_operand_count(name, inputs, 1);
  const TensorType& x = inputs[0];
  const bool is_byte = x.dtype == DType::i8 || x.dtype == DType::u8;
  if (kind == Kind::average || !is_byte) check_float(name, x);
  return {{x.dtype, infer_window(name, window, x, ceil_mode, needs)}};
}

void Pool::evaluate(const Evaluation& evaluation) const {
  const Tensor x = evaluation.inputs[0].converted(DType::f64);
  Tensor result(DType::f64, evaluation.outputs[0].shape());
  const int64_t planes = count_between(x.shape(), 0, 2), x_plane = count_between(x.shape(), 2, x.rank());
  const int64_t result_plane = count_between(result.shape(), 2, x.rank());
  const double* pixels = x.values<double>().data();
  double* pooled = result.mutable_values<double>().data();
  for_each_window(window, x, result, evaluation.symbols, [&](int64_t position, const Ints& taps) {
    for (int64_t index = 0; index < planes; ++index) {
      const double* plane = pixels + index * x_plane;
      pooled[index * result_plane + position] =
          kind == Kind::max ? window_max(plane, taps) : window_average(plane, taps, count_pads);
    }
  });
  evaluation.outputs[0] = result.converted(evaluation.outputs[0].dtype());
}

std::string Pool::attributes() const {
  return fmt::format("{} {} ceil_mode={} count_pads={}", kind == Kind::max ? "max" : "average",
                     to_string(window), ceil_mode, count_pads);
}

}  // namespace kiln::ops
