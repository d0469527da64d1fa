#include "ops/movement/cache_update.h"

#include <algorithm>

#include "ops/arrays.h"
#include "ops/operand_checks.h"

namespace kiln::ops {

OutputTypes CacheUpdate::infer(InputTypes inputs, Constraints& needs) const {
  check_operand_count(name, inputs, 3);
  const TensorType &cache = inputs[0], &entries = inputs[1], &starts = inputs[2];
  check_axis(name, axis, cache);
  if (axis == 0)
    fail(ErrorKind::invalid_model, "A cache cannot be updated along axis 0, which is its batch.");
  if (entries.rank() != cache.rank() || compute_type(entries.dtype) != compute_type(cache.dtype)) {
    fail(ErrorKind::invalid_model, "The cache {} cannot be updated with {}: they differ in type or rank.",
         to_string(cache), to_string(entries));
  }
  if (starts.rank() != 1 || starts.dtype != DType::i64) {
    fail(ErrorKind::invalid_model, "A cache's write indices must be a vector of i64, but they are {}.",
         to_string(starts));
  }
  needs.require_equal(cache.shape[0], starts.shape[0], "the numbers of a cache's rows and of write indices");
  needs.require_at_least(cache.shape[axis], entries.shape[axis], "the length of the cache that is updated");
  for (int other = 0; other < cache.rank(); ++other) {
    if (other == axis) continue;
    needs.require_equal(cache.shape[other], entries.shape[other],
                        fmt::format("the sizes of a cache and of its update on axis {}", other));
  }
  return {{compute_type(cache.dtype), cache.shape}};
}

void CacheUpdate::evaluate(const Evaluation& evaluation) const {
  const Tensor &cache = evaluation.inputs[0], &update = evaluation.inputs[1];
  const Ints starts = evaluation.inputs[2].to_ints();
  const int64_t length = cache.shape()[axis], count = update.shape()[axis];
  const int64_t inner = row_major_strides(cache.shape())[axis];
  visit_compute_type(cache.dtype(), [&]<class T>(T) {
    const std::span<T> result = evaluation.outputs[0].mutable_values<T>();
    const std::span<const T> entries = update.values<T>();
    std::ranges::copy(cache.values<T>(), result.begin());
    for (int64_t i = 0; i < std::ssize(entries); ++i) {
      const int64_t start = starts[i / (std::ssize(entries) / std::ssize(starts))], step = i / inner % count;
      if (!is_circular && (start < -step || start >= length - step)) continue;
      const int64_t position = (start % length + length + step) % length;
      result[(i / inner / count * length + position) * inner + i % inner] = entries[i];
    }
  });
}

std::string CacheUpdate::attributes() const {
  return fmt::format("axis={} is_circular={} in_place={}", axis, is_circular, in_place);
}

}  // namespace kiln::ops
