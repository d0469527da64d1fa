// This is Kiln's C++ interface, a header-only wrapper of kiln.h, which gives the contracts. It needs C++17.
#pragma once

#include <kiln/kiln.h>

#include <array>
#include <exception>
#include <functional>
#include <kiln/runtime.hpp>
#include <optional>
#include <string_view>
#include <type_traits>

namespace kiln {
inline namespace v1 {

// An exception that leaves a callback cancels the work, and reaches the caller.
using Log = std::function<void(kiln_severity severity, std::string_view message)>;
using Progress = std::function<bool(std::string_view phase, int64_t done, int64_t total)>;
using Sample = std::function<Array(int64_t sample, const TensorInfo& input)>;
using CacheCallback = std::function<void(std::string_view content)>;

struct InputShapes {
  std::string name;
  ShapeRange shapes;
};

struct InputValues {
  std::string name;
  Array min, typical, max;
};

struct DimRange {
  std::string name;
  int64_t min = 0, typical = 0, max = 0;
};

struct ImportOptions {
  std::vector<InputShapes> inputs;
  std::string weights, mean;
  bool random_weights = false, uff_nchw = false;
  Log log;
  std::vector<InputValues> values;
  std::vector<std::vector<InputShapes>> profiles;
  std::vector<std::string> outputs;
  const void* weights_data = nullptr;
  size_t weights_bytes = 0;
  std::vector<DimRange> dims;
};

// As in C, zero is each number's default.
struct DetectorOptions {
  float min_score = 0, max_overlap = 0;
  int64_t max_boxes = 0, batch = 0;
  kiln_detector_head head = KILN_HEAD_AUTO;
  kiln_image_fit fit = KILN_FIT_AUTO;
  bool bgr = false;
  std::optional<std::array<float, 3>> mean, scale;
};

struct LayerPrecision {
  std::string pattern;
  kiln_precision precision = KILN_PRECISION_FP32;
};

// kiln_state_pair documents the fields.
struct StatePair {
  std::string input, output;
};

struct TensorFormat {
  std::string name;
  std::optional<DType> dtype;
  kiln_format format = KILN_FORMAT_LINEAR;
  float scale = 0;
};

struct BuildOptions {
  std::string device = "auto";
  std::optional<std::string> target;
  kiln_precision precision = KILN_PRECISION_FP32;
  bool cache_engine = false;
  std::optional<std::string> cache_folder;
  std::optional<int64_t> workspace_limit;  // Here 0 allows no workspace.
  int threads = 0;
  Log log;
  Progress progress;
  Sample sample;
  int64_t sample_count = 0;
  kiln_calibration_method calibration_method = KILN_CALIBRATION_AUTO;
  std::string calibration_cache, save_calibration_cache;
  double max_error = 0;
  std::vector<LayerPrecision> layer_precisions;
  std::string tactics;
  std::vector<TensorFormat> input_formats, output_formats;
  bool refittable = false;
  std::string timing_cache;
  bool portable = false;
  bool implicit_batch = false;
  bool made_up_scales = false;
  std::string dump_ir;
  std::optional<int64_t> pass_limit;  // Here 0 allows no rewrite.
  std::optional<std::string> calibration_cache_data;
  CacheCallback on_calibration_cache;
  std::string timing_cache_data;
  CacheCallback on_timing_cache;
  std::vector<StatePair> states;
  std::string weight_precision;
  bool prune_weights = false;
  bool skip_padding = false;
};

struct LayerError {
  std::string layer, stored_as;
  double error = 0;
};

struct DeclaredInput {
  std::string name;
  DType dtype = KILN_F32;
  std::optional<Shape> shape;
};

// Each list has an entry per spatial axis, or is empty for the default.
struct Window {
  Shape strides, dilations, pads_before, pads_after;
};

using Tensor = kiln_tensor;

namespace detail {

inline kiln_array to_c(const Array& array) {
  return {array.dtype, to_c(array.shape), array.data.data(), array.data.size()};
}

// Carries C++ callbacks through a C function, and their exceptions around it.
struct Callbacks {
  Log log;
  Progress progress;
  Sample sample;
  CacheCallback calibration_cache, timing_cache;
  std::optional<Array> latest_sample;
  std::vector<DeclaredInput> inputs;
  std::vector<LayerError> layers;
  std::vector<std::string> texts;
  std::exception_ptr thrown;

  template <class Body>
  static bool shielded(void* user, Body body) noexcept {
    Callbacks& self = *static_cast<Callbacks*>(user);
    try {
      return !self.thrown && body(self);
    } catch (...) {
      self.thrown = std::current_exception();
      return false;
    }
  }

  static void on_log(void* user, kiln_severity severity, const char* message) {
    shielded(user, [&](Callbacks& self) {
      if (self.log) self.log(severity, message);
      return true;
    });
  }

  static int on_progress(void* user, const char* phase, int64_t done, int64_t total) {
    return shielded(user,
                    [&](Callbacks& self) { return !self.progress || self.progress(phase, done, total); });
  }

  static int on_sample(void* user, int64_t sample, const kiln_tensor_info* input, kiln_array* array) {
    return shielded(user, [&](Callbacks& self) {
      *array = to_c(self.latest_sample.emplace(self.sample(sample, from_c(*input))));
      return true;
    });
  }

  template <CacheCallback Callbacks::*Receiver>
  static void on_cache(void* user, const void* data, size_t bytes) {
    shielded(user, [&](Callbacks& self) {
      (self.*Receiver)({static_cast<const char*>(data), bytes});
      return true;
    });
  }

  static void on_layer(void* user, const char* layer, const char* stored_as, double error) {
    shielded(user, [&](Callbacks& self) {
      self.layers.push_back({layer, stored_as, error});
      return true;
    });
  }

  static void on_input(void* user, const char* name, DType dtype, const kiln_shape* shape) {
    shielded(user, [&](Callbacks& self) {
      self.inputs.push_back({name, dtype, shape ? std::optional(from_c(*shape)) : std::nullopt});
      return true;
    });
  }

  static void on_text(void* user, const char* text) {
    shielded(user, [&](Callbacks& self) {
      self.texts.emplace_back(text);
      return true;
    });
  }

  template <class Body>
  auto around(Body body) {
    try {
      auto result = body();
      if (!thrown) return result;
    } catch (const Error&) {
      if (!thrown) throw;
    }
    std::rethrow_exception(thrown);
  }
};

template <class Function, class Object>
std::vector<DeclaredInput> list_tensors(Function function, const Object* object) {
  Callbacks callbacks;
  return callbacks.around([&] {
    call(function, object, Callbacks::on_input, &callbacks);
    return callbacks.inputs;
  });
}

inline kiln_shape_range to_c(const ShapeRange& range) {
  return {to_c(range.min), to_c(range.typical), to_c(range.max)};
}

inline std::vector<kiln_input_shapes> to_c(const std::vector<InputShapes>& inputs) {
  std::vector<kiln_input_shapes> result;
  result.reserve(inputs.size());
  for (const InputShapes& input : inputs) result.push_back({input.name.c_str(), to_c(input.shapes)});
  return result;
}

inline std::vector<kiln_tensor_format> to_c(const std::vector<TensorFormat>& tensors) {
  std::vector<kiln_tensor_format> result;
  result.reserve(tensors.size());
  for (const auto& [name, dtype, format, scale] : tensors)
    result.push_back({name.c_str(), dtype.has_value(), dtype.value_or(KILN_F32), format, scale});
  return result;
}

inline kiln_window to_c(const Window& window) {
  auto result = sized<kiln_window>();
  const auto copy = [](const Shape& from, auto& to) {
    if (from.size() > std::size(to)) throw Error(KILN_INVALID_ARGUMENT, "A window has at most three axes.");
    std::copy(from.begin(), from.end(), to);
  };
  copy(window.strides, result.strides);
  copy(window.dilations, result.dilations);
  copy(window.pads_before, result.pads_before);
  copy(window.pads_after, result.pads_after);
  return result;
}

// Holds a C struct for as long as the call that takes its address.
template <class Struct>
struct ByAddress {
  Struct value;
  operator const Struct*() const { return &value; }
};

// Converts an argument to the form that the C functions take.
template <class T>
auto pass(const T& argument) {
  if constexpr (std::is_class_v<T>) {
    return ByAddress<decltype(to_c(argument))>{to_c(argument)};
  } else {
    return argument;
  }
}

// Returns the result of `body(given, callbacks)`, where `given` is the options as the C functions take them.
template <class Body>
auto with_import_options(const ImportOptions& options, Body body) {
  Callbacks callbacks;
  callbacks.log = options.log;
  const std::vector<kiln_input_shapes> inputs = to_c(options.inputs);
  std::vector<std::vector<kiln_input_shapes>> profile_inputs(options.profiles.size());
  std::vector<kiln_profile> profiles(options.profiles.size());
  for (size_t i = 0; i < profiles.size(); ++i) {
    profile_inputs[i] = to_c(options.profiles[i]);
    profiles[i] = {profile_inputs[i].data(), profile_inputs[i].size()};
  }
  std::vector<kiln_input_values> values;
  for (const InputValues& input : options.values)
    values.push_back({input.name.c_str(), to_c(input.min), to_c(input.typical), to_c(input.max)});
  std::vector<const char*> outputs(options.outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = options.outputs[i].c_str();
  std::vector<kiln_dim_range> dims;
  for (const DimRange& dim : options.dims) dims.push_back({dim.name.c_str(), dim.min, dim.typical, dim.max});
  auto given = sized<kiln_import_options>();
  given.dims = dims.data();
  given.dim_count = dims.size();
  given.outputs = outputs.data();
  given.output_count = outputs.size();
  given.values = values.data();
  given.value_count = values.size();
  given.profiles = profiles.data();
  given.profile_count = profiles.size();
  given.inputs = inputs.data();
  given.input_count = inputs.size();
  given.weights = options.weights.c_str();
  given.weights_data = options.weights_data;
  given.weights_bytes = options.weights_bytes;
  given.mean = options.mean.c_str();
  given.random_weights = options.random_weights;
  given.uff_nchw = options.uff_nchw;
  given.log = Callbacks::on_log;
  given.user = &callbacks;
  return callbacks.around([&] { return body(&given, callbacks); });
}

template <class Body>
auto with_build_options(const BuildOptions& options, Body body) {
  Callbacks callbacks;
  callbacks.log = options.log;
  callbacks.progress = options.progress;
  callbacks.sample = options.sample;
  callbacks.calibration_cache = options.on_calibration_cache;
  callbacks.timing_cache = options.on_timing_cache;
  std::vector<kiln_layer_precision> layers;
  layers.reserve(options.layer_precisions.size());
  for (const LayerPrecision& layer : options.layer_precisions)
    layers.push_back({layer.pattern.c_str(), layer.precision});
  auto given = sized<kiln_build_options>();
  given.device = options.device.c_str();
  given.target = options.target ? options.target->c_str() : nullptr;
  given.precision = options.precision;
  given.cache_engine = options.cache_engine;
  given.cache_folder = options.cache_folder ? options.cache_folder->c_str() : nullptr;
  given.workspace_limit =
      options.workspace_limit == 0 ? KILN_NO_WORKSPACE : options.workspace_limit.value_or(0);
  given.threads = options.threads;
  given.log = Callbacks::on_log;
  given.progress = Callbacks::on_progress;
  given.user = &callbacks;
  given.sample = options.sample ? Callbacks::on_sample : nullptr;
  given.sample_count = options.sample_count;
  given.calibration_method = options.calibration_method;
  given.calibration_cache = options.calibration_cache.c_str();
  given.save_calibration_cache = options.save_calibration_cache.c_str();
  given.max_error = options.max_error;
  given.layer_precisions = layers.data();
  given.layer_precision_count = layers.size();
  given.tactics = options.tactics.c_str();
  const std::vector<kiln_tensor_format> inputs = to_c(options.input_formats),
                                        outputs = to_c(options.output_formats);
  given.input_formats = inputs.data();
  given.input_format_count = inputs.size();
  given.output_formats = outputs.data();
  given.output_format_count = outputs.size();
  given.refittable = options.refittable;
  given.portable = options.portable;
  given.implicit_batch = options.implicit_batch;
  given.made_up_scales = options.made_up_scales;
  given.dump_ir = options.dump_ir.c_str();
  given.weight_precision = options.weight_precision.c_str();
  given.prune_weights = options.prune_weights;
  given.skip_padding = options.skip_padding;
  given.pass_limit = options.pass_limit == 0 ? KILN_NO_REWRITES : options.pass_limit.value_or(0);
  given.timing_cache = options.timing_cache.c_str();
  if (options.calibration_cache_data) {
    given.calibration_cache_data = options.calibration_cache_data->data();
    given.calibration_cache_bytes = options.calibration_cache_data->size();
  }
  if (options.on_calibration_cache)
    given.on_calibration_cache = Callbacks::on_cache<&Callbacks::calibration_cache>;
  given.timing_cache_data = options.timing_cache_data.data();
  given.timing_cache_bytes = options.timing_cache_data.size();
  if (options.on_timing_cache) given.on_timing_cache = Callbacks::on_cache<&Callbacks::timing_cache>;
  std::vector<kiln_state_pair> states;
  states.reserve(options.states.size());
  for (const StatePair& pair : options.states) states.push_back({pair.input.c_str(), pair.output.c_str()});
  given.states = states.data();
  given.state_count = states.size();
  return callbacks.around([&] { return body(&given, callbacks); });
}

}  // namespace detail

inline std::vector<DeclaredInput> list_model_inputs(const std::string& path,
                                                    const ImportOptions& options = {}) {
  return detail::with_import_options(
      options, [&](const kiln_import_options* given, detail::Callbacks& callbacks) {
        detail::call(kiln_model_list_inputs, path.c_str(), given, detail::Callbacks::on_input, &callbacks);
        return callbacks.inputs;
      });
}

inline std::vector<DeclaredInput> list_optional_inputs(const std::string& path) {
  return detail::list_tensors(kiln_model_list_optional_inputs, path.c_str());
}

inline std::vector<std::string> list_side_files(const void* model, size_t bytes, const std::string& folder) {
  detail::Callbacks callbacks;
  return callbacks.around([&] {
    detail::call(kiln_model_list_side_files, model, bytes, folder.c_str(), detail::Callbacks::on_text,
                 &callbacks);
    return callbacks.texts;
  });
}

inline Engine adapt(const Engine& engine, const BuildOptions& options = {}) {
  return detail::with_build_options(options, [&](const kiln_build_options* given, detail::Callbacks&) {
    return Engine(detail::get<kiln_engine*>(kiln_engine_adapt, engine.get(), given));
  });
}

inline std::string diagnose() { return detail::get<const char*>(kiln_diagnose); }

class Network {
 public:
  Network() : Network(detail::get<kiln_network*>(kiln_network_create)) {}
  explicit Network(kiln_network* adopted) : handle_(adopted) {}

  static Network import_file(const std::string& path, const ImportOptions& options = {}) {
    return import_with(options, kiln_network_import, path.c_str());
  }
  static Network import_memory(const void* data, size_t bytes, const std::string& folder = {},
                               const ImportOptions& options = {}) {
    return import_with(options, kiln_network_import_memory, data, bytes, folder.c_str());
  }
  static Network import_detector(const std::string& path, const DetectorOptions& detector = {},
                                 const ImportOptions& options = {}) {
    auto given = detail::sized<kiln_detector_options>();
    given.min_score = detector.min_score;
    given.max_overlap = detector.max_overlap;
    given.max_boxes = detector.max_boxes;
    given.batch = detector.batch;
    given.head = detector.head;
    given.fit = detector.fit;
    given.bgr = detector.bgr;
    given.mean = detector.mean ? detector.mean->data() : nullptr;
    given.scale = detector.scale ? detector.scale->data() : nullptr;
    return import_with(options, kiln_network_import_detector, path.c_str(), &given);
  }

  Engine build(const BuildOptions& options = {}) const {
    return detail::with_build_options(options, [&](const kiln_build_options* given, detail::Callbacks&) {
      return Engine(detail::get<kiln_engine*>(kiln_build, get(), given));
    });
  }

  std::vector<LayerError> verify(const BuildOptions& options = {},
                                 const std::vector<Array>& inputs = {}) const {
    std::vector<kiln_array> arrays;
    arrays.reserve(inputs.size());
    for (const Array& input : inputs) arrays.push_back(detail::to_c(input));
    return detail::with_build_options(
        options, [&](const kiln_build_options* given, detail::Callbacks& callbacks) {
          detail::call(kiln_verify, get(), given, arrays.data(), arrays.size(), detail::Callbacks::on_layer);
          return callbacks.layers;
        });
  }

  std::vector<DeclaredInput> inputs() const { return detail::list_tensors(kiln_network_list_inputs, get()); }
  std::vector<std::string> fixed_inputs() const {
    detail::Callbacks callbacks;
    return callbacks.around([&] {
      detail::call(kiln_network_list_fixed_inputs, get(), detail::Callbacks::on_text, &callbacks);
      return callbacks.texts;
    });
  }
  std::vector<DeclaredInput> outputs() const {
    return detail::list_tensors(kiln_network_list_outputs, get());
  }

  void set_layer_name(const std::string& name) {
    detail::call(kiln_network_set_layer_name, get(), name.c_str());
  }
  TensorInfo info(Tensor x) const { return detail::get_info(kiln_network_tensor_info, get(), x); }

  Tensor input(const std::string& name, DType dtype, const ShapeRange& shapes) {
    return add(kiln_add_input, name.c_str(), dtype, shapes);
  }
  // An axis whose name is empty or missing is unnamed.
  Tensor dynamic_input(const std::string& name, DType dtype, const std::vector<ShapeRange>& profiles,
                       const std::vector<std::string>& axis_names = {}) {
    std::vector<kiln_shape_range> ranges(profiles.size());
    for (size_t i = 0; i < ranges.size(); ++i) ranges[i] = detail::to_c(profiles[i]);
    std::array<const char*, KILN_MAX_RANK> names{};
    for (size_t i = 0; i < std::min(axis_names.size(), names.size()); ++i) names[i] = axis_names[i].c_str();
    return add(kiln_add_dynamic_input, name.c_str(), dtype, ranges.data(), ranges.size(), names.data());
  }
  Tensor constant(const Array& array) {
    return add(kiln_add_constant, array.dtype, array.shape, array.data.data(), array.data.size());
  }
  void output(const std::string& name, Tensor x) { detail::call(kiln_add_output, get(), name.c_str(), x); }

  Tensor convolution(Tensor x, Tensor weights, Tensor bias, const Window& window = {}, int64_t groups = 1) {
    return add(kiln_add_convolution, x, weights, bias, window, groups);
  }
  Tensor transposed_convolution(Tensor x, Tensor weights, Tensor bias, const Window& window = {},
                                int64_t groups = 1) {
    return add(kiln_add_transposed_convolution, x, weights, bias, window, groups);
  }
  Tensor pooling(kiln_pooling kind, Tensor x, const Shape& extent, const Window& window = {}) {
    return add(kiln_add_pooling, kind, x, extent, window);
  }
  Tensor resize(kiln_resampling kind, Tensor x, const Shape& sizes) {
    return add(kiln_add_resize, kind, x, sizes);
  }
  Tensor fully_connected(Tensor x, Tensor weights, Tensor bias) {
    return add(kiln_add_fully_connected, x, weights, bias);
  }
  Tensor matmul(Tensor a, Tensor b) { return add(kiln_add_matmul, a, b); }
  Tensor batch_norm(Tensor x, Tensor scale, Tensor bias, Tensor mean, Tensor variance, double epsilon) {
    return add(kiln_add_batch_norm, x, scale, bias, mean, variance, epsilon);
  }
  Tensor layer_norm(Tensor x, int64_t first_axis, Tensor scale, Tensor bias, double epsilon) {
    return add(kiln_add_layer_norm, x, first_axis, scale, bias, epsilon);
  }
  Tensor unary(kiln_unary function, Tensor x) { return add(kiln_add_unary, function, x); }
  Tensor binary(kiln_binary function, Tensor a, Tensor b) { return add(kiln_add_binary, function, a, b); }
  Tensor cast(Tensor x, DType dtype) { return add(kiln_add_cast, x, dtype); }
  Tensor reduce(kiln_reduction kind, Tensor x, const Shape& axes, bool keep_axes) {
    return add(kiln_add_reduce, kind, x, axes, keep_axes);
  }
  Tensor softmax(Tensor x, int64_t axis) { return add(kiln_add_softmax, x, axis); }
  Tensor reshape(Tensor x, const Shape& shape) { return add(kiln_add_reshape, x, shape); }
  Tensor transpose(Tensor x, const Shape& order) { return add(kiln_add_transpose, x, order); }
  Tensor slice(Tensor x, int64_t axis, int64_t start, int64_t end, int64_t step = 1) {
    return add(kiln_add_slice, x, axis, start, end, step);
  }
  Tensor concat(const std::vector<Tensor>& parts, int64_t axis) {
    return add(kiln_add_concat, parts.data(), parts.size(), axis);
  }
  Tensor pad(Tensor x, const Shape& before, const Shape& after, double value = 0) {
    return add(kiln_add_pad, x, before, after, value);
  }
  Tensor gather(Tensor x, Tensor indices, int64_t axis) { return add(kiln_add_gather, x, indices, axis); }

  kiln_network* get() const { return handle_.get(); }

 private:
  template <class Function, class... Args>
  static Network import_with(const ImportOptions& options, Function function, Args... args) {
    return detail::with_import_options(options, [&](const kiln_import_options* given, detail::Callbacks&) {
      return Network(detail::get<kiln_network*>(function, args..., given));
    });
  }

  template <class Function, class... Args>
  Tensor add(Function function, const Args&... args) {
    return detail::get<Tensor>(function, get(), detail::pass(args)...);
  }

  detail::Handle<kiln_network, kiln_network_free> handle_;
};

struct NamedArray {
  std::string name;
  Array array;
};

struct RefitOptions {
  std::vector<NamedArray> arrays;
  std::string model, weights;
  const Network* network = nullptr;
  std::optional<std::string> cache_folder;
  Log log;
  const void* model_data = nullptr;
  size_t model_bytes = 0;
};

// Every entry of the result has a shape.
inline std::vector<DeclaredInput> list_weights(const Engine& engine) {
  return detail::list_tensors(kiln_engine_list_weights, engine.get());
}

inline Engine refit(const Engine& engine, const RefitOptions& options) {
  detail::Callbacks callbacks;
  callbacks.log = options.log;
  std::vector<kiln_named_array> arrays;
  arrays.reserve(options.arrays.size());
  for (const NamedArray& named : options.arrays)
    arrays.push_back({named.name.c_str(), detail::to_c(named.array)});
  auto given = detail::sized<kiln_refit_options>();
  given.arrays = arrays.data();
  given.array_count = arrays.size();
  given.model = options.model.c_str();
  given.model_data = options.model_data;
  given.model_bytes = options.model_bytes;
  given.weights = options.weights.c_str();
  given.network = options.network ? options.network->get() : nullptr;
  given.cache_folder = options.cache_folder ? options.cache_folder->c_str() : nullptr;
  given.log = detail::Callbacks::on_log;
  given.user = &callbacks;
  return callbacks.around(
      [&] { return Engine(detail::get<kiln_engine*>(kiln_refit, engine.get(), &given)); });
}

}  // namespace v1
}  // namespace kiln
