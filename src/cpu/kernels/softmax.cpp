#include <cmath>

#include "cpu/kernels/kernel.h"
#include "cpu/kernels/lines.h"
#include "cpu/kernels/vector/routines.h"

namespace kiln::cpu {
namespace {

void exponentiate(const float* x, float* result, int64_t count) {
  element_routines().map(ScalarOp::exp)(x, x, x, result, count);
}

void exponentiate(const double* x, double* result, int64_t count) {
  for (int64_t i = 0; i < count; ++i) result[i] = std::exp(x[i]);
}

template <class T>
class Softmax final : public Job {
 public:
  explicit Softmax(Call& call)
      : takes_log_(call.integer("log", 0, 1)),
        lines_(call),
        length_(lines_.length()),
        shifted_(call.reserve<T>(lines_.block_lines() * length_)),
        powers_(call.reserve<T>(lines_.block_lines() * length_)) {
    divide(lines_.count(), 4 * length_);
  }

 private:
  void normalize(T* shifted, T* powers, int64_t lines) const {
    for (int64_t line = 0; line < lines; ++line) subtract_largest(shifted + line * length_, length_);
    exponentiate(shifted, powers, lines * length_);
    for (int64_t start = 0; start < lines * length_; start += length_) {
      const double sum = sum_of(powers + start, length_);
      const T scale = static_cast<T>(takes_log_ ? std::log(sum) : sum);
      for (int64_t i = start; i < start + length_; ++i) {
        powers[i] = takes_log_ ? shifted[i] - scale : powers[i] / scale;
      }
    }
  }

  void run(int64_t first, int64_t end, const Worker& worker) const override {
    T *shifted = shifted_.of(worker), *powers = powers_.of(worker);
    lines_.for_each_block(first, end, shifted, powers,
                          [&](int64_t lines) { normalize(shifted, powers, lines); });
  }

  bool takes_log_;
  Lines lines_;
  int64_t length_;
  Scratch<T> shifted_, powers_;
};

}  // namespace

std::unique_ptr<Job> prepare_softmax(Call& call) {
  if (call.input(0).dtype == DType::f64) return std::make_unique<Softmax<double>>(call);
  return std::make_unique<Softmax<float>>(call);
}

}  // namespace kiln::cpu
