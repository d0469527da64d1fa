#include "ops/contraction/conv.h"

#include <algorithm>

#include "ops/arrays.h"
#include "ops/contraction/contraction.h"

namespace kiln::ops {

OutputTypes Conv::infer(InputTypes inputs, Constraints& needs) const {
  check_contraction_operands(name, inputs, precision);
  const TensorType &x = inputs[0], &weights = inputs[1];
  Shape shape = infer_window(name, window, x, false, needs);
  if (weights.rank() != x.rank() ||
      Shape(weights.shape.begin() + 2, weights.shape.end()) != to_shape(window.size)) {
    fail(ErrorKind::invalid_model, "The conv's weights are {}, which does not match its window of {}.",
         to_string(weights), kiln::to_string(window.size));
  }
  if (groups < 1 || !weights.shape[0].is_multiple_of(groups)) {
    fail(ErrorKind::invalid_model, "The conv's {} filters cannot be divided into {} groups.",
         to_string(weights.shape[0]), groups);
  }
  needs.require_equal(x.shape[1], weights.shape[1] * groups,
                      "the channels of the conv's input and those that its weights expect");
  shape[1] = weights.shape[0];
  return infer_epilogue(name, epilogue, inputs, shape, needs);
}

void Conv::accumulate(const Evaluation& evaluation, DType dtype) const {
  const Tensor x = evaluation.inputs[0].converted(dtype), weights = evaluation.inputs[1].converted(dtype);
  Tensor& result = evaluation.outputs[0] = evaluation.outputs[0].converted(dtype);
  // Both counts are per group.
  const int64_t channels = weights.shape()[1], filters = weights.shape()[0] / groups;
  const int64_t x_plane = count_between(x.shape(), 2, x.rank());
  const int64_t result_plane = count_between(result.shape(), 2, x.rank());
  const int64_t tap_count = element_count(window.size), length = channels * tap_count;
  const int64_t phases = std::max<int64_t>(std::ssize(absent_taps) / tap_count, 1);
  visit_accumulator_type(dtype, [&]<class T>(T) {
    const T *pixels = x.values<T>().data(), *all_filters = weights.values<T>().data();
    T* accumulators = result.mutable_values<T>().data();
    std::vector<T> patch;  // This is one im2col row: the inputs of one filter, in the order of its weights.
    for_each_window(window, x, result, evaluation.symbols, [&](int64_t position, const Ints& taps) {
      for (int64_t image_group = 0; image_group < x.shape()[0] * groups; ++image_group) {
        const T* group_filters = all_filters + image_group % groups * filters * length;
        for (int64_t phase = 0; phase < phases; ++phase) {
          patch.clear();
          for (int64_t channel = 0; channel < channels; ++channel) {
            const T* plane = pixels + (image_group * channels + channel) * x_plane;
            for (int64_t tap = 0; tap < tap_count; ++tap) {
              const bool is_absent = !absent_taps.empty() && absent_taps[phase * tap_count + tap];
              patch.push_back(taps[tap] >= 0 && !is_absent ? plane[taps[tap]] : 0);
            }
          }
          for (int64_t filter = phase; filter < filters; filter += phases) {
            accumulators[(image_group * filters + filter) * result_plane + position] =
                dot(patch.data(), group_filters + filter * length, length);
          }
        }
      }
    });
  });
}

void Conv::evaluate(const Evaluation& evaluation) const {
  accumulate(evaluation, DType::f32);
  apply_epilogue(epilogue, evaluation);
}

std::string Conv::attributes() const {
  return fmt::format("{} groups={} epilogue={} precision={}{}{}", to_string(window), groups,
                     to_string(epilogue), to_string(precision),
                     absent_taps.empty() ? "" : " absent_taps=" + to_string(absent_taps),
                     has_sparse_weights ? " sparse" : "");
}

}  // namespace kiln::ops
