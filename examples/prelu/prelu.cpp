// PReLU as a plugin, in FP32, FP16 and INT8, in both formats, on the CPU and on a GPU. It replaces the
// built-in Caffe layer, whose blob of slopes it gets as a second input:
//
//   kiln build det1.prototxt --weights det1.caffemodel --plugin libprelu.so --precision fp16 -o pnet.engine
#include "prelu.h"

#include <kiln/plugin.hpp>

namespace {

using namespace kiln::plugins;

int64_t product(const kiln_shape& shape, int first_axis) {
  int64_t count = 1;
  for (int axis = first_axis; axis < shape.rank; ++axis) count *= shape.dims[axis];
  return count;
}

class PRelu : public Plugin {
 public:
  explicit PRelu(const Attributes& attributes) : shares_slope_(attributes.number<int>("channel_shared", 0)) {}

  explicit PRelu(Reader& reader) { reader.read(shares_slope_); }
  void serialize(Writer& writer) const { writer.write(shares_slope_); }

  std::vector<Operand> describe_outputs(const std::vector<Operand>& inputs) const {
    if (inputs.size() != 2 || inputs[0].shape.size() < 2)
      throw std::invalid_argument("It needs a tensor with channels, and the slopes.");
    Dim slopes = 1;
    for (const Dim size : inputs[1].shape) slopes = slopes * size;
    if (!slopes.constant() || slopes.constant() != (shares_slope_ ? 1 : inputs[0].shape[1].constant()))
      throw std::invalid_argument("It needs a slope for each channel, or one with channel_shared.");
    return {inputs[0]};
  }

  // The slopes stay in FP32.
  static std::vector<Combination> list_combinations(const Call& /*model*/) {
    std::vector<Combination> combinations;
    for (const kiln_dtype dtype : {KILN_F32, KILN_F16, KILN_I8}) {
      for (const kiln_plugin_format format : {KILN_PLUGIN_LINEAR, KILN_PLUGIN_CHANNELS_LAST})
        combinations.push_back({{dtype, format}, {KILN_F32, KILN_PLUGIN_LINEAR}, {dtype, format}});
    }
    return combinations;
  }

  void run_cpu(const Call& call) const {
    const Job job = job_of(call);
    const auto one = job.dtype == KILN_F16  ? compute<Half>
                     : job.dtype == KILN_I8 ? compute<int8_t>
                                            : compute<float>;
    for (int64_t i = 0; i < job.count; ++i) one(job, i);
  }

#ifdef PRELU_HAS_CUDA
  void run_cuda(const Call& call) const {
    if (const char* failure = launch(job_of(call), call.stream)) throw std::runtime_error(failure);
  }
#endif

 private:
  Job job_of(const Call& call) const {
    const kiln_plugin_tensor &x = call.inputs[0], &y = call.outputs[0];
    const bool is_linear = x.format == KILN_PLUGIN_LINEAR;
    Job job{};
    job.x = x.data;
    job.slopes = static_cast<const float*>(call.inputs[1].data);
    job.y = y.data;
    job.dtype = x.dtype;
    job.count = x.shape.dims[0] * x.strides[0];
    job.channels = x.shape.dims[1];
    job.channels_with_gap = is_linear ? job.channels : x.strides[x.shape.rank - 1];
    job.inner = is_linear ? product(x.shape, 2) : 1;
    job.shares_slope = shares_slope_;
    job.rescale = x.scale / y.scale;
    return job;
  }

  bool shares_slope_ = false;
};

}  // namespace

const kiln_plugin_type* kiln_plugin_library(int32_t index) {
  static const kiln_plugin_type type =
      describe<PRelu>("PReLU", KILN_PLUGIN_CAPTURABLE | KILN_PLUGIN_REPLACES_BUILT_IN);
  return index == 0 ? &type : nullptr;
}
