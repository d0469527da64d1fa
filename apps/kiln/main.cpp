#include <CLI/CLI.hpp>
#include <cstdio>
#include <kiln/plugin.hpp>

#include "commands.h"
#include "console.h"
#include "failure.h"
#include "values.h"

namespace kiln::cli {
namespace {

constexpr int kFailure = 1, kWrongUsage = 2;

// Adds a flag whose value `parse` turns into `field`.
template <class Field, class Parse>
CLI::Option* add_parsed(CLI::App& command, const char* flag, Field& field, Parse parse, const char* help) {
  return command.add_option_function<std::string>(
      flag, [&field, parse](const std::string& text) { field = parse(text); }, help);
}

CLI::Option* add_shapes(CLI::App& command, Arguments& arguments, const char* help) {
  const auto parse = [&arguments](const std::vector<std::string>& values) {
    for (const std::string& value : values) arguments.model.inputs.push_back(parse_shapes(value));
  };
  return command.add_option_function<std::vector<std::string>>("--shape", parse, help)
      ->allow_extra_args(false)
      ->type_name("NAME=SHAPE");
}

CLI::Option* add_profiles(CLI::App& command, Arguments& arguments) {
  const auto parse = [&arguments](const std::vector<std::string>& values) {
    for (const std::string& value : values) arguments.model.profiles.push_back(parse_profile(value));
  };
  return command
      .add_option_function<std::vector<std::string>>(
          "--shape-profile", parse, "The inputs' shapes or ranges in one of several profiles; repeatable")
      ->allow_extra_args(false)
      ->type_name("NAME=SHAPE,...");
}

void add_profile_choice(CLI::App& command, Arguments& arguments) {
  command.add_option("--use-profile", arguments.profile, "The profile to run (default: the first that fits)")
      ->check(CLI::NonNegativeNumber.description(""))
      ->type_name("N");
}

CLI::Option* add_values(CLI::App& command, Arguments& arguments) {
  const auto parse = [&arguments](const std::vector<std::string>& lists) {
    for (const std::string& list : lists) arguments.model.values.push_back(parse_values(list));
  };
  return command
      .add_option_function<std::vector<std::string>>(
          "--values", parse, "A shape input's values, 2,-1,4, or their range, MIN:OPT:MAX; repeatable")
      ->allow_extra_args(false)
      ->type_name("NAME=VALUES");
}

CLI::Option* add_formats(CLI::App& command, const char* flag, std::vector<TensorFormat>& formats,
                         const char* help) {
  const auto parse = [&formats](const std::vector<std::string>& values) {
    for (const std::string& value : values) formats.push_back(parse_tensor_format(value));
  };
  return command.add_option_function<std::vector<std::string>>(flag, parse, help)
      ->allow_extra_args(false)
      ->type_name("[NAME=]TYPE:FORMAT");
}

void add_device_flags(CLI::App& command, Arguments& arguments) {
  add_parsed(command, "--device", arguments.build.device, parse_device, "auto (default), cpu, cuda or cuda:N")
      ->type_name("DEVICE");
  command.add_option("--threads", arguments.build.threads, "CPU threads (default: one per core)")
      ->check(CLI::Range(1, 1024).description(""))
      ->type_name("N");
}

// Returns the flags that have no meaning for a built engine.
std::vector<CLI::Option*> add_build_flags(CLI::App& command, Arguments& arguments) {
  BuildOptions& build = arguments.build;
  add_device_flags(command, arguments);
  command.add_flag("-v,--verbose", arguments.verbose, "Show each candidate, its time and the choice");
  return {
      add_parsed(command, "--precision", build.precision, parse_precision,
                 "fp32 (default), tf32, fp16, bf16, int8, fp8 or best")
          ->type_name("PRECISION"),
      add_shapes(command, arguments, "An input's shape, 1x3x224x224, or its range, MIN:OPT:MAX; repeatable"),
      add_profiles(command, arguments),
      add_values(command, arguments),
      add_formats(command, "--input-format", build.input_formats,
                  "How inputs are held, such as f16:hwc8, chw2 or i8@0.02:chw4; repeatable"),
      add_formats(command, "--output-format", build.output_formats, "The same for outputs"),
      add_parsed(command, "--target", build.target, parse_target,
                 "Build for a GPU architecture, such as sm_90a, without a GPU")
          ->type_name("ARCH"),
      add_parsed(command, "--workspace", build.workspace_limit, parse_byte_count,
                 "Most scratch memory for one step, in MiB or with a unit (default: 1GiB)")
          ->type_name("SIZE"),
      command
          .add_option("--tactics", build.tactics,
                      "Kernel families to allow alone (mma,stem), forbid (-wgmma) or add (+cudnn)")
          ->type_name("LIST"),
      command.add_option("--weights", arguments.model.weights, "A Caffe or Darknet model's weights")
          ->type_name("FILE"),
      command.add_flag("--random-weights", arguments.model.random_weights,
                       "Build a Caffe or Darknet model without weights, for timing"),
      command
          .add_option("--mean", arguments.model.mean, "A Caffe mean image to subtract from the first input")
          ->type_name("FILE"),
      command.add_flag("--uff-nchw", arguments.model.uff_nchw,
                       "Give a UFF model's image inputs channels first"),
  };
}

// None of these has a meaning for a built engine either.
std::vector<CLI::Option*> add_precision_flags(CLI::App& command, Arguments& arguments) {
  BuildOptions& build = arguments.build;
  const auto add_layers = [&build](const std::vector<std::string>& values) {
    for (const std::string& value : values) build.layer_precisions.push_back(parse_layer_precision(value));
  };
  return {
      command
          .add_option("--calib", arguments.calibration,
                      "Calibration data: an .npz, a folder of arrays or images, or a TensorRT cache")
          ->allow_extra_args(false)
          ->type_name("PATH"),
      add_parsed(command, "--calib-method", build.calibration_method, parse_calibration_method,
                 "auto (default), entropy, minmax, percentile or mse")
          ->type_name("METHOD"),
      command
          .add_option("--save-calib", build.save_calibration_cache, "Also write a TensorRT calibration cache")
          ->type_name("FILE"),
      add_parsed(command, "--max-error", build.max_error, parse_error_bound,
                 "Largest relative L2 error of an output (default for best: 0.05)")
          ->type_name("E"),
      command
          .add_option_function<std::vector<std::string>>(
              "--layer-precision", add_layers, "The precision of the layers whose names match; repeatable")
          ->allow_extra_args(false)
          ->type_name("PATTERN=PRECISION")};
}

std::vector<CLI::Option*> add_detector_flags(CLI::App& command, DetectorOptions& detector) {
  const CLI::Validator count = CLI::Range(1, 65536).description("");
  return {add_parsed(command, "--min-score", detector.min_score, parse_fraction,
                     "The score that a box must exceed (default: 0.25)")
              ->type_name("S"),
          add_parsed(command, "--max-overlap", detector.max_overlap, parse_fraction,
                     "Most intersection over union of two boxes of a class (default: 0.45)")
              ->type_name("IOU"),
          command.add_option("--max-boxes", detector.max_boxes, "Most boxes in an image (default: 100)")
              ->check(count)
              ->type_name("N"),
          command.add_option("--batch", detector.batch, "Images in one run of a detector")
              ->check(count)
              ->type_name("N"),
          add_parsed(command, "--head", detector.head, parse_head,
                     "An ONNX detector's kind: auto (default), yolov5 or yolov8")
              ->type_name("KIND")};
}

void add_image_flags(CLI::App& command, ImageOptions& images) {
  add_parsed(command, "--image-resize", images.resize, parse_resize, "stretch (default), crop or letterbox")
      ->type_name("HOW");
  add_parsed(command, "--image-mean", images.mean, parse_numbers,
             "Subtracted from pixels of 0 to 255: one number, or one for each channel")
      ->type_name("M[,M,M]");
  add_parsed(command, "--image-scale", images.scale, parse_numbers,
             "What they are then multiplied by (default: 1/255)")
      ->type_name("S[,S,S]");
  command.add_flag("--image-bgr", images.bgr, "Give images blue first");
}

void add_profile_flags(CLI::App& command, Arguments& arguments) {
  CLI::Option* profile =
      command.add_flag("--profile", arguments.shows_steps,
                       "Show each step's time, work and distance from the hardware's floor");
  add_parsed(command, "--sort", arguments.step_order, parse_step_order,
             "List the steps by run (default), or with the largest time or distance first")
      ->needs(profile)
      ->type_name("ORDER");
  command.add_option("--trace", arguments.trace, "Write the steps' times for Perfetto")->type_name("FILE");
}

class CommandLine {
 public:
  CommandLine() {
    app_.allow_windows_style_options(false);  // Windows takes / in paths too.
    app_.set_version_flag("--version", fmt::format("kiln {}", kiln_version()));
    app_.require_subcommand(0, 1);

    CLI::App& build = add("build", "MODEL", build_command, "Tune a model into an engine file");
    build.add_option("-o,--output", arguments_.output, "The engine to write")
        ->required()
        ->type_name("ENGINE");
    build.add_flag("--portable", arguments_.build.portable,
                   "Keep the model in the engine, to rebuild on other devices");
    build.add_flag("--refittable", arguments_.build.refittable, "Keep what 'kiln refit' needs in the engine");
    add_model_flags(build);
    add_detector_choice(build);

    CLI::App& run = add("run", "ENGINE_OR_MODEL", run_command, "Run an engine, or a model through the cache");
    add_inputs(run);
    run.add_option("-o,--output", arguments_.output, "The .npz to write (default: print the first values)")
        ->type_name("FILE");
    add_profile_choice(run, arguments_);
    add_model_flags(run);

    CLI::App& bench = add("bench", "ENGINE", bench_command, "Measure an engine's latency and throughput");
    bench.add_flag("--json", arguments_.json, "Print JSON");
    bench.add_option("--runs", arguments_.runs, "Timed runs (default: 200, or what fits in 3 s)")
        ->check(CLI::Range(1, 10'000'000).description(""))
        ->type_name("N");
    add_shapes(bench, arguments_, "A dynamic input's shape (default: the one it was tuned at); repeatable");
    add_profile_choice(bench, arguments_);
    add_device_flags(bench, arguments_);
    add_profile_flags(bench, arguments_);

    CLI::App& inspect =
        add("inspect", "ENGINE_OR_MODEL", inspect_command, "Show the inputs, outputs and steps");
    add_parsed(inspect, "--html", arguments_.page, std::identity(),
               "Write a report page (default: to stdout)")
        ->expected(0, 1)
        ->type_name("[FILE]")
        ->excludes(inspect.add_flag("--json", arguments_.json, "Print JSON"));
    add_model_flags(inspect);
    add_detector_choice(inspect);

    CLI::App& verify =
        add("verify", "MODEL", verify_command, "Compare each layer of an engine with the FP32 reference");
    add_inputs(verify);
    add_parsed(verify, "--tolerance", arguments_.tolerance, parse_error_bound,
               "Largest relative L2 error of a layer (default: by precision)")
        ->type_name("E");
    add_model_flags(verify);

    add_detect_command();
    add_refit_command();
    add("doctor", nullptr, doctor_command, "Check the driver, the GPUs and NVIDIA's libraries")
        .add_flag("--json", arguments_.json, "Print JSON");
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& help_or_version) {
      return app_.exit(help_or_version);
    } catch (const CLI::ParseError& error) {
      throw UsageError(error.what());
    }
    if (!command_) {
      std::fputs(app_.help().c_str(), stderr);
      return kWrongUsage;
    }
    if (arguments_.build.target && arguments_.build.device == "cpu") {
      throw UsageError("--target asks for a GPU engine, so it cannot go with --device cpu.");
    }
    for (const CLI::Option* flag : model_flags_) {
      if (flag->count() > 0) arguments_.model_flags.push_back("--" + flag->get_lnames().front());
    }
    for (const std::string& library : arguments_.plugins) plugins::load_library(library);
    command_(arguments_);
    if (std::fflush(stdout) != 0) fail("Cannot write to the standard output.");
    return 0;
  }

 private:
  using Command = void (*)(const Arguments&);

  CLI::App& add(const char* name, const char* source, Command command, const char* help) {
    CLI::App& app = *app_.add_subcommand(name, help)->callback([this, command] { command_ = command; });
    if (!source) return app;
    app.add_option(source, arguments_.source)->required()->type_name("");
    app.add_option("--plugin", arguments_.plugins, "A library of plugins to load; repeatable")
        ->allow_extra_args(false)
        ->type_name("LIB");
    return app;
  }

  void add_detect_command() {
    CLI::App& detect = add("detect", "ENGINE_OR_MODEL", detect_command, "Find objects in images");
    detect.add_option("IMAGE_OR_FOLDER", arguments_.inputs)->required()->type_name("");
    detect.add_option("--names", arguments_.class_names, "The classes' names, one on each line")
        ->type_name("FILE");
    CLI::Option* json = detect.add_flag("--json", arguments_.json, "Print JSON");
    detect.add_flag("--coco", arguments_.coco, "Print results in COCO's format")->excludes(json);
    detect.add_option("--draw", arguments_.output, "Save each image there, with labelled boxes")
        ->type_name("FOLDER");
    for (CLI::Option* flag : add_detector_flags(detect, arguments_.detector)) model_flags_.push_back(flag);
    add_model_flags(detect);
    for (const char* flag : {"--image-resize", "--image-mean", "--image-scale", "--image-bgr"})
      model_flags_.push_back(detect.get_option(flag));
  }

  void add_refit_command() {
    CLI::App& refit = add("refit", "ENGINE", refit_command, "Give an engine new weights, without tuning");
    refit.add_option("MODEL", arguments_.new_model, "The same network with other weights")->type_name("");
    refit
        .add_option("--weights", arguments_.model.weights,
                    "An .npz of named arrays, or Caffe or Darknet weights")
        ->type_name("FILE");
    CLI::Option* output =
        refit.add_option("-o,--output", arguments_.output, "The engine to write")->type_name("ENGINE");
    refit.add_flag("--list", arguments_.lists, "Print each weight's name, type and shape")->excludes(output);
  }

  void add_detector_choice(CLI::App& command) {
    CLI::Option* choice =
        command.add_flag("--detect", arguments_.detects, "Make a detector, from pixels to final boxes");
    model_flags_.push_back(choice);
    for (CLI::Option* flag : add_detector_flags(command, arguments_.detector)) flag->needs(choice);
  }

  void add_inputs(CLI::App& command) {
    command.add_option("-i,--input", arguments_.inputs, "An .npz, .npy or image file; repeatable")
        ->allow_extra_args(false)
        ->type_name("[NAME=]FILE");
  }

  void add_model_flags(CLI::App& command) {
    for (CLI::Option* flag : add_build_flags(command, arguments_)) model_flags_.push_back(flag);
    for (CLI::Option* flag : add_precision_flags(command, arguments_)) model_flags_.push_back(flag);
    add_image_flags(command, arguments_.images);
  }

  CLI::App app_{"Kiln turns a trained network into an engine tuned for one machine, and runs it.", "kiln"};
  Arguments arguments_;
  Command command_ = nullptr;
  std::vector<CLI::Option*> model_flags_;
};

}  // namespace
}  // namespace kiln::cli

int main(int argc, char** argv) {
  using namespace kiln::cli;
  try {
    return CommandLine().run(argc, argv);
  } catch (const UsageError& error) {
    tell("error", fmt::format("{}\nRun 'kiln --help' or 'kiln COMMAND --help' for the usage.", error.what()));
    return kWrongUsage;
  } catch (const std::bad_alloc&) {
    tell("error", "The host ran out of memory.");
  } catch (const std::exception& error) {
    tell("error", error.what());
  }
  return kFailure;
}
