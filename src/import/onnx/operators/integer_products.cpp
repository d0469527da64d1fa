// With constant weights and one zero point for the input, these contractions are written as float arithmetic
// on 8-bit values, which passes/quantize/match_qdq.h maps to the INT8 kernels. Those return their
// accumulators as f32, so that form is used only where no accumulator can exceed 2^24. Everything else is
// multiplied in i32.
#include "import/onnx/operators/integer_products.h"

#include <algorithm>

#include "frontend/layers/contractions.h"
#include "frontend/layers/elementwise.h"
#include "frontend/layers/rearrange.h"
#include "frontend/layers/reductions.h"
#include "ops/dynamic_product.h"

namespace kiln::onnx {
namespace {

using namespace frontend;

// Dividing by a power of two rounds nothing, and keeps the operands at an ordinary magnitude.
constexpr double kByteRange = 256;
// Below this norm, no accumulator of i8 products exceeds 2^24.
constexpr int64_t kLargestFilterNorm = (1 << 24) / 128;

// Returns an operand minus its zero point, as i32. A vector of zero points lies along `axis`.
Expr centered_integers(const IntegerOperand& operand, int64_t axis) {
  const Expr x = cast(operand.values.tensor, DType::i32), zero = operand.zero_point.tensor;
  if (!zero) return x;
  return x - cast(zero.rank() == 1 ? along_axis(zero, axis, x.rank()) : zero, DType::i32);
}

bool suits_byte_kernels(const IntegerOperand& x, const IntegerOperand& weights) {
  const Expr zero = x.zero_point.tensor, values = weights.values.tensor, shift = weights.zero_point.tensor;
  return size_of(x.values.tensor.dtype()) == 1 && size_of(values.dtype()) == 1 &&
         (!zero || element_count(zero.shape()) == 1) && element_count(values.shape()) != 0 &&
         values.constant() && (!shift || shift.constant());
}

// Returns the largest L1 norm of a constant along those axes.
int64_t largest_norm(Expr weights, const Ints& axes) {
  return std::ranges::max(sum(abs(weights), axes).constant().value().to_ints());
}

Expr floats_of(const OnnxValue& value) {
  return value.as_floats ? value.as_floats : cast(value.tensor, DType::f32);
}

// Holds the first operand, shifted to the range of i8.
struct SignedInput {
  explicit SignedInput(const IntegerOperand& x) {
    const Expr bytes = x.values.tensor;
    const double middle = bytes.dtype() == DType::u8 ? kByteRange / 2 : 0;
    reals = (floats_of(x.values) - middle) * (1 / kByteRange);
    offset = middle - (x.zero_point.tensor ? reshape(floats_of(x.zero_point), {})
                                           : bytes.builder().scalar(0, DType::f32));
  }

  Expr reals;   // These are the i8 values divided by kByteRange.
  Expr offset;  // Adding this f32 to them gives the operand minus its zero point.
};

Expr real_weights(Expr weights) { return cast(weights, DType::f32) * (1 / kByteRange); }
Expr integer_sums(Expr reals) { return cast(round(reals * (kByteRange * kByteRange)), DType::i32); }

// If the input was quantized dynamically, this offers the passes the contraction of its floats as well.
template <class Contract>
Expr with_float_form(Expr sums, const IntegerOperand& x, const Contract& contract) {
  const Expr floats = x.values.unquantized, same = x.zero_point.unquantized;
  if (!floats || !same || floats.id() != same.id()) return sums;
  return sums.builder().node(ops::DynamicProduct{},
                             {sums, contract(cast(floats, DType::f32)), x.values.scale});
}

}  // namespace

OnnxValue integer_convolution(const IntegerOperand& input, const IntegerOperand& filters,
                              const ConvOptions& options) {
  const Expr weights = centered_integers(filters, 0);
  if (!suits_byte_kernels(input, filters) ||
      largest_norm(weights, axis_range(1, weights.rank())) > kLargestFilterNorm)
    return conv(centered_integers(input, 1), weights, {}, options);
  const SignedInput x(input);
  const Expr sums = conv(x.reals, real_weights(weights), {}, options);
  // The offset meets only the taps that lie inside the image.
  Shape plane = x.reals.shape();
  plane[0] = plane[1] = 1;
  const Expr ones = expand(weights.builder().scalar(1, DType::i32), plane);
  const Expr totals = conv(ones, sum(weights, {1}), {}, {options.sliding});
  OnnxValue result = integer_sums(sums) + cast(x.offset, DType::i32) * totals;
  result.as_floats =
      with_float_form(sums * (kByteRange * kByteRange) + x.offset * cast(totals, DType::f32), input,
                      [&](Expr floats) { return conv(floats, cast(weights, DType::f32), {}, options); });
  return result;
}

OnnxValue integer_product(const IntegerOperand& a, const IntegerOperand& b) {
  const Expr weights = centered_integers(b, -1);
  const int rank = a.values.tensor.rank();
  if (weights.rank() != 2 || rank == 0 || !suits_byte_kernels(a, b))
    return matmul(centered_integers(a, rank < 2 ? -1 : -2), weights);
  const SignedInput x(a);
  const int64_t depth =
      weights.builder()
          .constraints()
          .require_equal(x.reals.dim(-1), weights.dim(0), "the inner sizes of a matrix product")
          .constant();
  // A long K is split into parts, whose results are added as integers.
  Expr total;
  for (int64_t done = 0, length = depth; done < depth; done += length) {
    length = std::min(length, depth - done);
    while (length * kByteRange > kLargestFilterNorm &&
           largest_norm(slice(weights, 0, done, length), {0}) > kLargestFilterNorm)
      length = round_up(ceil_div(length, 2), 64);
    const Expr part =
        integer_sums(matmul(slice(x.reals, -1, done, length), real_weights(slice(weights, 0, done, length))));
    total = total ? total + part : part;
  }
  const Expr totals = reduce(weights, Reduction::sum, {0}, false);
  OnnxValue result = total + cast(x.offset, DType::i32) * totals;
  // Floats need no parts, since an accumulator beyond 2^24 is only rounded as the result would be.
  result.as_floats =
      with_float_form(matmul(x.reals, real_weights(weights)) * (kByteRange * kByteRange) +
                          x.offset * cast(totals, DType::f32),
                      a, [&](Expr floats) { return matmul(floats, cast(weights, DType::f32)); });
  return result;
}

Expr scaled_integer_product(const IntegerOperand& a, Expr a_scale, const IntegerOperand& b, Expr b_scale) {
  const Expr sums = floats_of(integer_product(a, b));
  if (element_count(a_scale.shape()) == 1) a_scale = reshape(a_scale, {});
  if (a_scale.rank() == 1) a_scale = unsqueeze(a_scale, {1});
  return sums * (cast(a_scale, DType::f32) * cast(b_scale, DType::f32));
}

DynamicallyQuantized quantize_dynamically(Expr x) {
  const Ints axes = axis_range(0, x.rank());
  const Expr low = minimum(reduce(x, Reduction::min, axes, false), 0),
             high = maximum(reduce(x, Reduction::max, axes, false), 0);
  const Expr scale = where(equal(low, high), 1, (high - low) / 255);
  const Expr zero = clip(cast(round(-low / scale), DType::f32), 0, 255);
  // The values are stored as i8, which the INT8 kernels read. The second rounding changes nothing, but
  // completes the pattern by which the passes know a quantization.
  const Expr bytes = cast(round(round(cast(x / scale, DType::f32)) + (zero - kByteRange / 2)), DType::i8);
  const auto from_floats = [&](Expr floats) {
    OnnxValue value = cast(floats, DType::u8);
    value.as_floats = floats;
    value.unquantized = x;
    value.scale = scale;
    return value;
  };
  return {{from_floats(cast(bytes, DType::f32) + kByteRange / 2), from_floats(zero)}, scale};
}

}  // namespace kiln::onnx
