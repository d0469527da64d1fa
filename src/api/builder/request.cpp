#include "api/builder/request.h"

#include <cmath>

#include "api/runtime/boundary.h"

namespace kiln::api {
namespace {

using precision::Method;

// In the order of the C enumerations.
constexpr Precision kPrecisions[] = {Precision::fp32, Precision::tf32, Precision::fp16, Precision::bf16,
                                     Precision::int8, Precision::fp8,  Precision::int8};
constexpr Method kMethods[] = {Method::least_error, Method::entropy, Method::min_max, Method::percentile,
                               Method::mse};

precision::Samples to_samples(const kiln_build_options& given, const Graph& graph) {
  if (given.sample_count < 0)
    fail(ErrorKind::invalid_argument, "The sample count {} is negative.", given.sample_count);
  if (given.sample_count == 0) return {};
  if (!given.sample) fail_null("sample");
  return {given.sample_count, [given, &graph](int64_t sample, int index) {
            const Terminal& input = graph.inputs[index];
            kiln_tensor_info info{.size = sizeof(info)};
            store_info(input.name.c_str(), graph.type(input.value).dtype, graph.type(input.value).shape,
                       &info);
            kiln_array array{};
            if (given.sample(given.user, sample, &info, &array) == 0)
              fail(ErrorKind::cancelled, "The build was cancelled.");
            return with_context(fmt::format("sample {} of '{}'", sample, input.name),
                                [&] { return to_tensor(array); });
          }};
}

std::vector<precision::PortRequest> to_ports(const kiln_tensor_format* given, size_t count,
                                             std::string_view argument) {
  std::vector<precision::PortRequest> ports;
  for (const kiln_tensor_format& port : std::span(required_unless_empty(given, count, argument), count)) {
    if (port.scale != 0 && !(std::isnormal(port.scale) && port.scale > 0))
      fail(ErrorKind::invalid_argument, "A tensor's scale must be a positive number, not {}.", port.scale);
    ports.push_back({port.name ? port.name : "",
                     port.sets_dtype ? std::optional(to_dtype(port.dtype)) : std::nullopt,
                     {to_packing(port.format), port.scale}});
  }
  return ports;
}

}  // namespace

precision::Request to_request(const kiln_build_options& given, const Graph& graph) {
  precision::Request request{
      .precision = meaning(kPrecisions, given.precision, "kiln_precision"),
      .seeks_fastest = given.precision == KILN_PRECISION_BEST,
      .samples = to_samples(given, graph),
      .method = meaning(kMethods, given.calibration_method, "kiln_calibration_method"),
      .cache_to_read = given.calibration_cache ? given.calibration_cache : "",
      .cache_to_write = given.save_calibration_cache ? given.save_calibration_cache : "",
      .inputs = to_ports(given.input_formats, given.input_format_count, "input_formats"),
      .outputs = to_ports(given.output_formats, given.output_format_count, "output_formats")};
  if (!std::isfinite(given.max_error) || given.max_error < 0) {
    fail(ErrorKind::invalid_argument, "The error budget must be a positive number, not {}.", given.max_error);
  }
  if (given.max_error > 0) request.max_error = given.max_error;
  const size_t count = given.layer_precision_count;
  for (const kiln_layer_precision& layer :
       std::span(required_unless_empty(given.layer_precisions, count, "layer_precisions"), count)) {
    if (layer.precision == KILN_PRECISION_BEST)
      fail(ErrorKind::invalid_argument, "A single layer's precision cannot be 'best'.");
    request.layers.push_back(
        {required(layer.pattern, "pattern"), meaning(kPrecisions, layer.precision, "kiln_precision")});
  }
  return request;
}

Tensor to_tensor(const kiln_array& array) {
  const DType dtype = to_dtype(array.dtype);
  const Ints shape = to_ints(&array.shape, "shape");
  const int64_t bytes = to_size(array.bytes);
  if (bytes % size_of(dtype) != 0 || bytes / size_of(dtype) != element_count(shape)) {
    fail(ErrorKind::invalid_argument, "An array of type {} and shape {} cannot have {} bytes.",
         to_string(dtype), to_string(shape), bytes);
  }
  return {dtype, shape, Bytes::copy_of(required_unless_empty(array.data, array.bytes, "data"), array.bytes)};
}

}  // namespace kiln::api
