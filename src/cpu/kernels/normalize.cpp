#include <cmath>

#include "cpu/kernels/kernel.h"
#include "cpu/kernels/lines.h"

namespace kiln::cpu {
namespace {

class Normalize final : public Job {
 public:
  explicit Normalize(Call& call)
      : scale_(call.input(1)),
        shift_(call.input(2)),
        centers_(call.integer("centers", 0, 1)),
        epsilon_(call.reals("epsilon", 1)[0]),
        lines_(call),
        length_(lines_.length()),
        values_(call.reserve<float>(lines_.block_lines() * length_)),
        vectors_(call.reserve<float>(3 * length_)) {
    require(scale_.shape == Ints{length_} && shift_.shape == scale_.shape,
            "a scale and a shift for each element of a line");
    divide(lines_.count(), length_);
  }

 private:
  double mean_of(const float* line) const { return sum_of(line, length_) / static_cast<double>(length_); }

  void normalize(float* line, const float* scale, const float* shift, float* squares) const {
    const auto mean = static_cast<float>(centers_ ? mean_of(line) : 0);
    for (int64_t i = 0; i < length_; ++i) squares[i] = (line[i] - mean) * (line[i] - mean);
    const auto factor = static_cast<float>(1 / std::sqrt(mean_of(squares) + epsilon_));
    for (int64_t i = 0; i < length_; ++i) line[i] = (line[i] - mean) * factor * scale[i] + shift[i];
  }

  void run(int64_t first, int64_t end, const Worker& worker) const override {
    float *values = values_.of(worker), *scale = vectors_.of(worker), *shift = scale + length_;
    copy_line(scale_.line(0, scale_.strides[0]), block_of(scale), length_);
    copy_line(shift_.line(0, shift_.strides[0]), block_of(shift), length_);
    lines_.for_each_block(first, end, values, values, [&](int64_t lines) {
      for (int64_t i = 0; i < lines; ++i) normalize(values + i * length_, scale, shift, shift + length_);
    });
  }

  const Array &scale_, &shift_;
  bool centers_;
  double epsilon_;
  Lines lines_;
  int64_t length_;
  Scratch<float> values_, vectors_;
};

}  // namespace

std::unique_ptr<Job> prepare_normalize(Call& call) { return std::make_unique<Normalize>(call); }

}  // namespace kiln::cpu
