#include "binding.h"

namespace kiln::python {
namespace {

// nanobind's std::function takes the GIL to be called, copied or destroyed.
template <class Options>
void set_log(Options& options, const std::function<void(int, std::string)>& log) {
  options.log = [log](kiln_severity severity, std::string_view text) { log(severity, std::string(text)); };
}

void set_progress(BuildOptions& options, const std::function<void(std::string, int64_t, int64_t)>& progress) {
  options.progress = [progress](std::string_view phase, int64_t done, int64_t total) {
    progress(std::string(phase), done, total);
    return true;
  };
}

void set_samples(BuildOptions& options, const Sample& sample, int64_t count) {
  options.sample = sample;
  options.sample_count = count;
}

using ReceiveBytes = std::function<void(nb::bytes)>;

CacheCallback to_cache_callback(const ReceiveBytes& receive) {
  return [receive](std::string_view content) {
    const nb::gil_scoped_acquire gil;
    receive(nb::bytes(content.data(), content.size()));
  };
}

std::string copy_of(const Buffer& content) { return {content.data(), content.data() + content.size()}; }

void bind_import_options(nb::module_& module) {
  nb::class_<InputShapes>(module, "InputShapes").def(nb::init<std::string, ShapeRange>());
  nb::class_<InputValues>(module, "InputValues").def(nb::init<std::string, Array, Array, Array>());
  nb::class_<DimRange>(module, "DimRange").def(nb::init<std::string, int64_t, int64_t, int64_t>());
  nb::class_<ImportOptions>(module, "ImportOptions")
      .def(nb::init<>())
      .def_rw("inputs", &ImportOptions::inputs)
      .def_rw("profiles", &ImportOptions::profiles)
      .def_rw("dims", &ImportOptions::dims)
      .def_rw("values", &ImportOptions::values)
      .def_rw("weights", &ImportOptions::weights)
      .def_rw("mean", &ImportOptions::mean)
      .def_rw("random_weights", &ImportOptions::random_weights)
      .def_rw("uff_nchw", &ImportOptions::uff_nchw)
      .def("set_log", &set_log<ImportOptions>);
}

void bind_build_options(nb::module_& module) {
  nb::class_<LayerPrecision>(module, "LayerPrecision").def(nb::init<std::string, kiln_precision>());
  nb::class_<StatePair>(module, "StatePair").def(nb::init<std::string, std::string>());
  nb::class_<TensorFormat>(module, "TensorFormat")
      .def(nb::init<std::string, std::optional<DType>, kiln_format, float>());
  nb::class_<BuildOptions>(module, "BuildOptions")
      .def(nb::init<>())
      .def_rw("device", &BuildOptions::device)
      .def_rw("target", &BuildOptions::target)
      .def_rw("threads", &BuildOptions::threads)
      .def_rw("precision", &BuildOptions::precision)
      .def_rw("weight_precision", &BuildOptions::weight_precision)
      .def_rw("layer_precisions", &BuildOptions::layer_precisions)
      .def_rw("states", &BuildOptions::states)
      .def_rw("max_error", &BuildOptions::max_error)
      .def_rw("input_formats", &BuildOptions::input_formats)
      .def_rw("output_formats", &BuildOptions::output_formats)
      .def_rw("calibration_method", &BuildOptions::calibration_method)
      .def_rw("calibration_cache", &BuildOptions::calibration_cache)
      .def_rw("save_calibration_cache", &BuildOptions::save_calibration_cache)
      .def_rw("workspace_limit", &BuildOptions::workspace_limit)
      .def_rw("prune_weights", &BuildOptions::prune_weights)
      .def_rw("tactics", &BuildOptions::tactics)
      .def_rw("skip_padding", &BuildOptions::skip_padding)
      .def_rw("refittable", &BuildOptions::refittable)
      .def_rw("portable", &BuildOptions::portable)
      .def_rw("cache_engine", &BuildOptions::cache_engine)
      .def_rw("cache_folder", &BuildOptions::cache_folder)
      .def_rw("timing_cache", &BuildOptions::timing_cache)
      .def("set_log", &set_log<BuildOptions>)
      .def("set_calibration_cache",
           [](BuildOptions& self, const Buffer& content) { self.calibration_cache_data = copy_of(content); })
      .def("set_on_calibration_cache",
           [](BuildOptions& self, const ReceiveBytes& receive) {
             self.on_calibration_cache = to_cache_callback(receive);
           })
      .def("set_timing_cache",
           [](BuildOptions& self, const Buffer& content, const ReceiveBytes& receive) {
             self.timing_cache_data = copy_of(content);
             self.on_timing_cache = to_cache_callback(receive);
           })
      .def("set_progress", &set_progress)
      .def("set_samples", &set_samples);
}

void bind_refit_options(nb::module_& module) {
  nb::class_<NamedArray>(module, "NamedArray").def(nb::init<std::string, Array>());
  nb::class_<RefitOptions>(module, "RefitOptions")
      .def(nb::init<>())
      .def_rw("arrays", &RefitOptions::arrays)
      .def_rw("model", &RefitOptions::model)
      .def_rw("weights", &RefitOptions::weights)
      .def_rw("cache_folder", &RefitOptions::cache_folder)
      .def("set_model",
           [](RefitOptions& self, const Buffer& content) {
             self.model_data = content.data();
             self.model_bytes = content.size();
           })
      .def("set_log", &set_log<RefitOptions>);
}

}  // namespace

void bind_building(nb::module_& module) {
  bind_import_options(module);
  bind_build_options(module);
  bind_refit_options(module);
  module.def(
      "list_side_files",
      [](const Buffer& model, const std::string& folder) {
        return list_side_files(model.data(), model.size(), folder);
      },
      WithoutGil());
  nb::class_<Network>(module, "Network")
      .def_static("from_file", &Network::import_file, WithoutGil())
      .def_static(
          "from_bytes",
          [](const Buffer& model, const std::string& folder, const ImportOptions& options) {
            return Network::import_memory(model.data(), model.size(), folder, options);
          },
          WithoutGil())
      .def("inputs", &Network::inputs)
      .def("fixed_inputs", &Network::fixed_inputs)
      .def("build", &Network::build, WithoutGil());
}

}  // namespace kiln::python
