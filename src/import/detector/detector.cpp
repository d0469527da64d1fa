#include "import/detector/detector.h"

#include <algorithm>

#include "frontend/layers/elementwise.h"
#include "frontend/layers/rearrange.h"
#include "frontend/layers/reductions.h"
#include "import/detector/frames.h"
#include "import/detector/heads.h"
#include "import/import_steps.h"

namespace kiln {
namespace {

using namespace frontend;

// An engine reserves memory for images of this height and width, or of the model's if that is larger.
constexpr int64_t kLargestSide = 2048;

void settle_batch(const std::string& path, ModelFormat format, int64_t batch, ImportOptions& options) {
  const std::vector<DeclaredInput> inputs = list_inputs(path, options);
  if (!options.shapes.empty() || inputs.size() != 1 || !inputs[0].dims || inputs[0].dims->empty()) return;
  Ints shape;
  for (const DeclaredDim& dim : *inputs[0].dims) shape.push_back(dim.size);
  if (format != ModelFormat::onnx || shape[0] < 0) shape[0] = batch;
  if (std::ranges::min(shape) > 0) options.shapes = {{inputs[0].name, shape, shape, shape}};
}

// No file says how its images were preprocessed, so each kind of model gets its conventional settings.
void apply_habits(ModelFormat format, const ImportOptions& options, DetectorOptions& detector,
                  GraphBuilder& builder) {
  const bool is_caffe = format == ModelFormat::caffe;
  if (is_caffe && detector.mean.empty() && detector.scale.empty() && options.mean.empty()) {
    builder.warn(
        "Pixels are scaled to run from -1 to 1, as MobileNet-SSD takes them. For another model, pass "
        "--image-mean and --image-scale.");
    detector.mean.assign(3, 127.5f);
    detector.scale.assign(3, 1 / 127.5f);
  }
  if (detector.mean.empty()) detector.mean.assign(3, 0);
  if (detector.scale.empty()) detector.scale.assign(3, is_caffe ? 1 : 1 / 255.0f);
  if (!detector.fit)
    detector.fit = is_caffe ? DetectorOptions::Fit::stretch : DetectorOptions::Fit::letterbox;
  detector.bgr |= is_caffe;
}

struct ImageInput {
  TensorType type;
  bool has_channels_last = false;
  int64_t channels = 0, height = 0, width = 0;
};

ImageInput image_input_of(const Graph& model) {
  if (model.inputs.size() != 1)
    fail(ErrorKind::unsupported, "A detector takes one image, but this model has {} inputs.",
         model.inputs.size());
  const TensorType& type = model.type(model.inputs[0].value);
  if (type.rank() == 4 && is_float(type.dtype) &&
      is_static(Shape(type.shape.begin() + 1, type.shape.end()))) {
    const auto size = [&](int axis) { return type.shape[axis].constant(); };
    if (size(1) == 1 || size(1) == 3) return {type, false, size(1), size(2), size(3)};
    if (size(3) == 1 || size(3) == 3) return {type, true, size(3), size(1), size(2)};
  }
  fail(ErrorKind::unsupported,
       "A detector takes float images of 1 or 3 channels and of one size, but this model's input is {}.",
       to_string(type));
}

// `image` is RGB, [images, height, width, 3].
Expr as_model_input(Expr image, const ImageInput& input, const DetectorOptions& options) {
  const auto per_channel = [&](std::vector<float> values, int64_t channels) {
    values.resize(channels);
    return image.builder().constant(Tensor::of_floats({channels}, values));
  };
  if (input.channels == 1) {
    image = sum(image * per_channel({0.299f, 0.587f, 0.114f}, 3), {3});
  } else if (options.bgr) {
    image = reverse(image, 3);
  }
  image = (image - per_channel(options.mean, input.channels)) * per_channel(options.scale, input.channels);
  return input.has_channels_last ? image : move_axis(image, 3, 1);
}

// Adds the model's nodes with their names, and returns its outputs. The graph builder must have the model's
// symbols.
std::vector<Expr> splice(const Graph& model, Expr input) {
  GraphBuilder& builder = input.builder();
  std::vector<Expr> values(model.values.size());
  const auto set = [&](ValueId id, Expr value) {
    builder.name_value(values[id] = value, model.values[id].name);
  };
  set(model.inputs[0].value, input);
  for (ValueId id = 0; id < std::ssize(values); ++id) {
    if (model.constant(id)) set(id, builder.constant(*model.constant(id)));
  }
  for (const Node& node : model.nodes) {
    std::vector<Expr> operands;
    for (const ValueId id : node.inputs) operands.push_back(values[id]);
    builder.set_layer(node.layers.empty() ? "" : node.layers[0]);
    set(node.outputs[0], builder.node(node.op, operands));
  }
  std::vector<Expr> outputs;
  for (const GraphIO& output : model.outputs) outputs.push_back(values[output.value]);
  return outputs;
}

// Returns the number of classes.
int64_t build_detector(const Graph& model, ModelFormat format, const detector::Metadata& metadata,
                       const DetectorOptions& options, GraphBuilder& builder) {
  const ImageInput input = image_input_of(model);
  for (const Symbol& symbol : model.symbols) builder.add_symbol(symbol);
  builder.constraints() = model.constraints;
  const int64_t largest = std::max({kLargestSide, input.height, input.width});
  const Dim images = input.type.shape[0], rows = builder.add_symbol({"rows", 1, input.height, largest}),
            columns = builder.add_symbol({"columns", 1, input.width, largest});
  const Expr pixels = builder.input("pixels", {DType::u8, {images, rows, columns, 3}});
  const Expr sizes = builder.input("sizes", {DType::i32, {images, 2}});

  builder.set_layer("fit_images");
  const detector::Frames frames(sizes, input.height, input.width,
                                options.fit.value_or(DetectorOptions::Fit{}));
  const double border = format == ModelFormat::darknet ? 127.5 : 114;
  const std::vector<Expr> outputs =
      splice(model, as_model_input(frames.resample(pixels, border), input, options));

  builder.set_layer("select_boxes");
  const auto [found, classes] =
      detector::read_heads({format, metadata, outputs, input.height, input.width, frames}, options);
  builder.output("boxes", where(unsqueeze(less(found.classes, 0), {2}), 0, frames.to_image(found.boxes)));
  builder.output("scores", found.scores);
  builder.output("classes", found.classes);
  return classes;
}

}  // namespace

ImportedModel import_detector(const std::string& path, ImportOptions options, DetectorOptions detector) {
  const ModelFormat format = format_of_file(path, options);
  settle_batch(path, format, detector.batch, options);
  const ImportedModel model = import_with_decoded_heads(path, options);
  GraphBuilder builder;
  for (const std::string& warning : model.warnings) builder.warn(warning);
  apply_habits(format, options, detector, builder);
  const Bytes content = read_model_file(options.source, ModelSource::kModel, path);
  const Classes classes = with_context(path, [&] {
    const detector::Metadata metadata = detector::read_metadata(format, content.text());
    return Classes{build_detector(model.graph, format, metadata, detector, builder), metadata.names};
  });
  return {.graph = builder.finish(), .warnings = builder.warnings(), .classes = classes};
}

}  // namespace kiln
