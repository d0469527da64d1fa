#include "shared_flags.h"

#include "common/values.h"

namespace kiln::cli {
namespace {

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

}  // namespace

CLI::Option* add_shapes(CLI::App& command, Arguments& arguments, const char* help) {
  const auto parse = [&arguments](const std::vector<std::string>& values) {
    for (const std::string& value : values) arguments.model.inputs.push_back(parse_shapes(value));
  };
  return command.add_option_function<std::vector<std::string>>("--shape", parse, help)
      ->allow_extra_args(false)
      ->type_name("NAME=SHAPE");
}

CLI::Option* add_dims(CLI::App& command, Arguments& arguments, const char* help) {
  const auto parse = [&arguments](const std::vector<std::string>& values) {
    for (const std::string& value : values) arguments.model.dims.push_back(parse_dim(value));
  };
  return command.add_option_function<std::vector<std::string>>("--dim", parse, help)
      ->allow_extra_args(false)
      ->type_name("NAME=SIZE");
}

void add_states(CLI::App& command, BuildOptions& build) {
  const auto parse = [&build](const std::vector<std::string>& values) {
    for (const std::string& value : values) build.states.push_back(parse_state(value));
  };
  command
      .add_option_function<std::vector<std::string>>(
          "--state", parse, "Keep an output as the next run's input: names, patterns or auto; repeatable")
      ->allow_extra_args(false)
      ->type_name("INPUT=OUTPUT");
}

void add_growth_limit(CLI::App& command, Arguments& arguments) {
  add_parsed(command, "--growth-limit", arguments.growth_limit, parse_byte_count,
             "The most memory for tensors whose sizes come from values, in MiB or as in 2GiB")
      ->type_name("SIZE");
}

void add_profile_choice(CLI::App& command, Arguments& arguments) {
  command.add_option("--use-profile", arguments.profile, "The profile to run (default: the first that fits)")
      ->check(CLI::NonNegativeNumber.description(""))
      ->type_name("N");
}

void add_device_flags(CLI::App& command, Arguments& arguments) {
  add_parsed(command, "--device", arguments.build.device, parse_device, "auto (default), cpu, cuda or cuda:N")
      ->type_name("DEVICE");
  command.add_option("--threads", arguments.build.threads, "CPU threads (default: one per core)")
      ->check(CLI::Range(1, 1024).description(""))
      ->type_name("N");
}

std::vector<CLI::Option*> add_build_flags(CLI::App& command, Arguments& arguments) {
  BuildOptions& build = arguments.build;
  add_device_flags(command, arguments);
  command.add_flag("-v,--verbose", arguments.verbose, "Show each candidate, its time and the choice");
  return {
      add_parsed(command, "--precision", build.precision, parse_precision,
                 "fp32 (default), tf32, fp16, bf16, int8, fp8 or best")
          ->type_name("PRECISION"),
      command
          .add_option("--weight-precision", build.weight_precision,
                      "Store the weights of products as int8, fp8 or int4, in blocks")
          ->type_name("PRECISION"),
      add_shapes(command, arguments, "An input's shape, 1x3x224x224, or its range, MIN:OPT:MAX; repeatable"),
      add_dims(command, arguments, "The size or the range, MIN:OPT:MAX, of the axes with a name; repeatable"),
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
      command.add_flag(
          "--prune-weights", build.prune_weights,
          "Zero the smaller two of every four weights, to time 2:4 sparsity; changes the results"),
      command.add_flag("--skip-padding", build.skip_padding,
                       "Skip an encoder's padded tokens, and give zeros for them"),
      command.add_option("--dump-ir", build.dump_ir, "Write the graph as text after each pass")
          ->type_name("DIR"),
      command.add_option("--pass-limit", build.pass_limit, "Stop optimizing the graph after N rewrites")
          ->check(CLI::Range(int64_t{0}, INT64_MAX).description(""))
          ->type_name("N"),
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
  command.add_flag("--image-raw", images.raw,
                   "Take the samples as stored, such as 0 to 65535, with a scale of 1");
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

}  // namespace kiln::cli
