#pragma once

#include <dlfcn.h>

#include <atomic>
#include <cmath>
#include <kiln/plugin.hpp>
#include <mutex>
#include <set>

#include "api/helpers.h"

// Plugins that run on either device with no CUDA toolkit: on a GPU they call the driver.
namespace kiln::api_test {

using namespace plugins;

inline constexpr kiln_plugin_format kLinear = KILN_PLUGIN_LINEAR, kChannelsLast = KILN_PLUGIN_CHANNELS_LAST;

template <class... Args>
void call_driver(const char* name, Args... args) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (reinterpret_cast<int (*)(Args...)>(dlsym(driver, name))(args...) != 0) throw std::runtime_error(name);
}

inline void copy_bytes(const Call& call, void* to, const void* from, size_t bytes) {
  if (!call.on_cuda) return void(std::memcpy(to, from, bytes));
  call_driver("cuMemcpyAsync", to, from, bytes, call.stream);
  call_driver("cuStreamSynchronize", call.stream);  // No graph can hold this.
}

// The place of each element, in row-major order.
inline std::vector<int64_t> places_of(const kiln_plugin_tensor& tensor) {
  std::vector<int64_t> places = {0};
  for (int axis = 0; axis < tensor.shape.rank; ++axis) {
    std::vector<int64_t> finer;
    for (const int64_t place : places) {
      for (int64_t i = 0; i < tensor.shape.dims[axis]; ++i) finer.push_back(place + i * tensor.strides[axis]);
    }
    places = finer;
  }
  return places;
}

inline Floats load(const Call& call, const kiln_plugin_tensor& tensor) {
  const std::vector<int64_t> places = places_of(tensor);
  Array stored(tensor.dtype, {*std::ranges::max_element(places) + 1});
  copy_bytes(call, stored.data.data(), tensor.data, stored.data.size());
  const Floats all = stored.to_floats();
  Floats values;
  for (const int64_t place : places) values.push_back(all[place] * tensor.scale);
  return values;
}

inline void store(const Call& call, const kiln_plugin_tensor& tensor, const Floats& values) {
  const std::vector<int64_t> places = places_of(tensor);
  Floats all(*std::ranges::max_element(places) + 1);
  for (size_t i = 0; i < places.size(); ++i)
    all[places[i]] = tensor.dtype == KILN_I8 ? std::rint(values[i] / tensor.scale) : values[i];
  Array stored(tensor.dtype, {std::ssize(all)});
  detail::call(kiln_convert, all.data(), KILN_F32, stored.data.data(), tensor.dtype, all.size());
  copy_bytes(call, tensor.data, stored.data.data(), stored.data.size());
}

using Storages = std::set<std::pair<kiln_dtype, kiln_plugin_format>>;

// y = factor * x, in the types that its attribute lists and in both formats.
class Scale : public Plugin {
 public:
  static inline std::mutex mutex;
  static inline Storages ran_in;
  static inline std::atomic<int> alive = 0;

  explicit Scale(float factor, std::vector<int> types = {KILN_F32})
      : factor_(factor), types_(std::move(types)) {
    ++alive;
  }
  explicit Scale(const Attributes& given)
      : Scale(given.number<float>("factor"), given.numbers<int>("types")) {}
  explicit Scale(Reader& reader) : Scale(0.0f) { reader.read(factor_); }
  Scale(const Scale&) = delete;
  ~Scale() { --alive; }

  void serialize(Writer& writer) const { writer.write(factor_); }
  static std::vector<Operand> describe_outputs(const std::vector<Operand>& inputs) { return inputs; }

  std::vector<Combination> list_combinations(const Call& /*model*/) const {
    std::vector<Combination> list;
    for (const int type : types_) {
      for (const kiln_plugin_format format : {kLinear, kChannelsLast})
        list.emplace_back(2, kiln_plugin_storage{static_cast<kiln_dtype>(type), format});
    }
    return list;
  }

  void configure(const Call& call) { configured_ = call.inputs[0]; }

  void run_cpu(const Call& call) {
    const kiln_plugin_tensor& x = call.inputs[0];
    if (x.dtype != configured_.dtype || x.format != configured_.format || x.scale != configured_.scale)
      throw std::logic_error("It was configured for something else.");
    kept_ = load(call, x);  // Two threads in one instance would mix their values here.
    for (float& value : kept_) value *= factor_;
    store(call, call.outputs[0], kept_);
    const std::lock_guard lock(mutex);
    ran_in.emplace(x.dtype, x.format);
  }
  void run_cuda(const Call& call) { run_cpu(call); }

 private:
  float factor_;
  std::vector<int> types_;
  kiln_plugin_tensor configured_{};
  Floats kept_;
};

inline Array integers(const std::vector<int32_t>& values) {
  Array array(KILN_I32, {std::ssize(values)});
  std::memcpy(array.data.data(), values.data(), array.data.size());
  return array;
}

inline Tensor add_scale(Network& network, Tensor x, float factor,
                        const std::vector<int32_t>& types = {KILN_F32}, const std::string& name = "Scale") {
  register_type(describe<Scale>("Scale"));
  return add_layer(network, {name, {{"factor", Array::of_floats({}, {factor})}, {"types", integers(types)}}},
                   {x})[0];
}

inline Array waves(const Shape& shape, float phase = 0) {
  Floats values(byte_size(KILN_U8, shape));
  for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(phase + 1.7f * static_cast<float>(i));
  return Array::of_floats(shape, values);
}

inline double distance(const Array& got, const Array& wanted) {
  EXPECT_EQ(got.shape, wanted.shape);
  const Floats a = got.to_floats(), b = wanted.to_floats();
  double error = 0, norm = 0;
  for (size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
    error += std::pow(a[i] - b[i], 2);
    norm += std::pow(b[i], 2);
  }
  return std::sqrt(error / norm);
}

// Its parameter is the device.
class OnDevice : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    Scale::ran_in.clear();
    try {
      scaled_relu().build(options());
    } catch (const Error& error) {
      if (error.status() != KILN_DEVICE_ERROR) throw;
      GTEST_SKIP() << error.what();
    }
  }

  static bool on_gpu() { return GetParam() == "cuda"; }
  static BuildOptions options(kiln_precision precision = KILN_PRECISION_FP32) {
    return {.device = GetParam(), .precision = precision, .cache_folder = "", .threads = 1};
  }
};

inline std::string device_name(const testing::TestParamInfo<std::string>& info) { return info.param; }

}  // namespace kiln::api_test
