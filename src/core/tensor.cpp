#include "core/tensor.h"

#include "core/scalar/convert.h"
#include "core/shape/checked.h"
#include "support/os/paging.h"
#include "support/parallel.h"

namespace kiln {
namespace {

size_t byte_count(DType dtype, const Ints& shape) {
  return checked_mul(element_count(shape), size_of(dtype));
}

template <class T>
std::vector<T> converted_values(const Tensor& tensor, DType dtype) {
  std::vector<T> values(tensor.size());
  convert(tensor.bytes().data(), tensor.dtype(), values.data(), dtype, tensor.size());
  return values;
}

}  // namespace

Tensor::Tensor(DType dtype, Ints shape)
    : dtype_(dtype), shape_(std::move(shape)), data_(Bytes::zeros(byte_count(dtype, shape_))) {}

Tensor::Tensor(DType dtype, Ints shape, const Bytes& data)
    : dtype_(dtype), shape_(std::move(shape)), data_(data) {
  if (data.size() != byte_count(dtype, shape_)) {
    fail(ErrorKind::invalid_model, "A tensor of type {}{} needs {} bytes, but its data has {}.",
         to_string(dtype), to_string(shape_), byte_count(dtype, shape_), data.size());
  }
  if (reinterpret_cast<uintptr_t>(data.data()) % size_of(dtype) != 0)
    data_ = Bytes::copy_of(data.data(), data.size());
}

Tensor Tensor::of_floats(Ints shape, const std::vector<float>& values) {
  return {DType::f32, std::move(shape), Bytes::copy_of(values.data(), values.size() * sizeof(float))};
}

Tensor Tensor::of_ints(Ints shape, const Ints& values) {
  return {DType::i64, std::move(shape), Bytes::copy_of(values.data(), values.size() * sizeof(int64_t))};
}

Tensor Tensor::reshaped(Ints shape) const { return {dtype_, std::move(shape), data_}; }

Tensor Tensor::converted(DType dtype) const {
  if (dtype == dtype_) return *this;
  Tensor result(dtype, shape_);
  // Only a large model's weights have more than one piece.
  constexpr int64_t kPiece = 1 << 20;
  std::byte* to = result.mutable_data();
  const auto convert_piece = [&](int64_t piece) {
    const int64_t first = piece * kPiece;
    convert(data_.data() + first * size_of(dtype_), dtype_, to + first * size_of(dtype), dtype,
            std::min(kPiece, size() - first));
  };
  size() <= kPiece ? convert_piece(0) : parallel_for_each(ceil_div(size(), kPiece), convert_piece);
  return result;
}

Ints Tensor::to_ints() const { return converted_values<int64_t>(*this, DType::i64); }
std::vector<double> Tensor::to_doubles() const { return converted_values<double>(*this, DType::f64); }

Tensor paged_out(Tensor tensor) {
  const Bytes bytes = paged_out(tensor.bytes());
  if (bytes.data() == tensor.bytes().data()) return tensor;
  return {tensor.dtype(), tensor.shape(), bytes};
}

}  // namespace kiln
