#include <algorithm>
#include <cmath>
#include <numbers>

#include "compose/elementwise.h"
#include "compose/indexing.h"
#include "compose/products.h"
#include "compose/rearrange.h"
#include "import/onnx/operators.h"

namespace kiln::onnx {
namespace {

using namespace compose;

constexpr int64_t kMaxLength = 4096;
constexpr double kTurn = 2 * std::numbers::pi;

struct Transform {
  int64_t length;
  bool is_inverse = false;
  bool is_one_sided = false;  // The spectrum is the half that a real signal's other half follows from.
};

// The matrix [inputs * input_parts, outputs * output_parts] of a transform. The parts are real and imaginary.
Tensor fourier_matrix(const Transform& transform, int64_t inputs, int64_t input_parts, int64_t outputs,
                      int64_t output_parts) {
  const int64_t length = transform.length;
  std::vector<float> entries;
  for (int64_t n = 0; n < inputs; ++n) {
    const bool has_mirror = transform.is_inverse && transform.is_one_sided && n != 0 && 2 * n != length;
    const double gain = transform.is_inverse ? (has_mirror ? 2.0 : 1.0) / static_cast<double>(length) : 1;
    for (int64_t part = 0; part < input_parts; ++part) {
      for (int64_t k = 0; k < outputs; ++k) {
        const double angle = (transform.is_inverse ? kTurn : -kTurn) * static_cast<double>(n * k % length) /
                             static_cast<double>(length);
        const double real = gain * std::cos(angle), imaginary = gain * std::sin(angle);
        entries.push_back(static_cast<float>(part == 0 ? real : -imaginary));
        if (output_parts == 2) entries.push_back(static_cast<float>(part == 0 ? imaginary : real));
      }
    }
  }
  return Tensor::of_floats({inputs * input_parts, outputs * output_parts}, entries);
}

// Transforms x [..., samples, 1 or 2] by a matrix product.
Expr fourier(Expr x, const Transform& transform) {
  const int64_t length = transform.length, parts = x.dim(-1).constant();
  if (length < 1 || parts < 1 || parts > 2) {
    fail(ErrorKind::invalid_model, "A tensor of shape {} has no transform of length {}.",
         to_string(x.shape()), length);
  }
  if (length > kMaxLength)
    fail(ErrorKind::unsupported, "Transforms of more than {} samples are not supported.", kMaxLength);
  const int64_t bins = transform.is_one_sided ? length / 2 + 1 : length;
  const int64_t inputs = std::min(x.dim(-2).constant(), transform.is_inverse ? bins : length);
  const int64_t outputs = transform.is_inverse ? length : bins;
  const int64_t output_parts = transform.is_inverse && transform.is_one_sided ? 1 : 2;
  const Expr matrix = x.composer().constant(fourier_matrix(transform, inputs, parts, outputs, output_parts));
  const Expr samples = flatten(slice(x, -2, 0, inputs), x.rank() - 2, x.rank());
  return split_axis(matmul(samples, matrix), -1, {outputs, output_parts});
}

Expr discrete_fourier(Call& call) {
  const int64_t axis =
      call.optional(2) ? call.size(2, "axis").constant() : call.integer("axis", call.opset() < 20 ? 1 : -2);
  Transform transform{call[0].dim(axis).constant(), call.flag("inverse"), call.flag("onesided")};
  if (transform.is_inverse && transform.is_one_sided) transform.length = 2 * (transform.length - 1);
  if (call.optional(1)) transform.length = call.size(1, "dft_length").constant();
  return move_axis(fourier(move_axis(call[0], axis, -2), transform), -2, axis);
}

Expr short_time_fourier(Call& call) {
  Composer& composer = call.composer();
  const Expr signal = call[0].rank() == 2 ? unsqueeze(call[0], {2}) : call[0];
  const Dim step = call.size(1, "frame_step");
  const Dim length = call.optional(3) ? call.size(3, "frame_length") : call[2].dim(0);
  if (step.typical() < 1) fail(ErrorKind::invalid_model, "Its frame_step must be positive.");
  const Expr starts =
      iota(composer, floor_div(signal.dim(1) - length, step) + 1) * size_value(composer, step);
  Expr frames = gather(signal, unsqueeze(starts, {1}) + iota(composer, length), 1);
  if (call.optional(2)) frames = frames * unsqueeze(call[2], {1});
  return fourier(frames, {length.constant(), false, call.flag("onesided", true)});
}

// a - b cos(t) + c cos(2t), over one turn.
Expr cosine_window(Call& call, double a, double b, double c) {
  const Dim size = call.size(0, "size");
  const Expr period = size_value(call.composer(), call.flag("periodic", true) ? size : size - 1, DType::f64);
  const Expr angle = cast(iota(call.composer(), size), DType::f64) * kTurn / period;
  const Expr window = a - b * apply(ScalarOp::cos, {angle}) + c * apply(ScalarOp::cos, {2 * angle});
  return cast(window, call.dtype("output_datatype", DType::f32));
}

Expr hamming_window(Call& call) {
  const float alpha = call.real("alpha", call.opset() < 29 ? 25.0f / 46 : 0.54f);
  return cosine_window(call, alpha, call.real("beta", call.opset() < 29 ? 21.0f / 46 : 0.46f), 0);
}

}  // namespace

Family signal_operators() {
  constexpr std::string_view kLength = "A matrix product: a fixed length of 4096 at most.";
  constexpr std::string_view kSize = "`size` known at build time.";
  return {"Signals",
          {
              {"DFT", discrete_fourier, kLength},
              {"STFT", short_time_fourier, kLength},
              {"HannWindow", [](Call& call) { return cosine_window(call, 0.5, 0.5, 0); }, kSize},
              {"HammingWindow", hamming_window, kSize},
              {"BlackmanWindow", [](Call& call) { return cosine_window(call, 0.42, 0.5, 0.08); }, kSize},
          }};
}

}  // namespace kiln::onnx
