// The last layers of SSD and of Fast R-CNN.
#include "compose/boxes.h"
#include "compose/elementwise.h"
#include "compose/indexing.h"
#include "compose/rearrange.h"
#include "import/caffe/layer.h"

namespace kiln::caffe {
namespace {

using namespace compose;

// `offsets` is [images, classes or 1, count, 4], and `priors` [2, count, 4]: the boxes, then their variances.
Expr decode_boxes(Expr offsets, Expr priors, const Message& parameters) {
  const Expr prior = pick(priors, 0, 0), low = slice(prior, 1, 0, 2), high = slice(prior, 1, 2, 2);
  const Expr size = high - low;
  if (!parameters.flag("variance_encoded_in_target", false)) offsets = offsets * pick(priors, 0, 1);
  const std::string_view code =
      parameters.choice("code_type", {"", "CORNER", "CENTER_SIZE", "CORNER_SIZE"}, "CORNER");
  if (code == "CENTER_SIZE") {
    return box_around(slice(offsets, 3, 0, 2) * size + (low + high) * 0.5,
                      exp(slice(offsets, 3, 2, 2)) * size);
  }
  return prior + (code == "CORNER_SIZE" ? offsets * concat({size, size}, 1) : offsets);
}

Selection selection_of(const Message& parameters, int64_t classes, int64_t count) {
  const Message& suppression = parameters.child("nms_param");
  if (suppression.real("eta", 1) != 1)
    fail(ErrorKind::unsupported, "An adaptive threshold, which 'eta' asks for, is not implemented.");
  const int64_t top_k = suppression.integer("top_k", -1), keep = parameters.integer("keep_top_k", -1);
  const int64_t candidates = top_k < 0 ? count : std::min(top_k, count);
  return {.per_class = {.candidates = candidates,
                        .score_threshold = static_cast<float>(
                            parameters.real("confidence_threshold", std::numeric_limits<float>::lowest())),
                        .overlap_threshold = static_cast<float>(suppression.real("nms_threshold", 0.3))},
          .limit = keep < 0 ? classes * candidates : keep,
          .background = parameters.integer("background_label_id", 0)};
}

Tops detection_output(Layer& layer) {
  const Message& parameters = layer.parameters("detection_output_param");
  // These only say what to draw and to write to files.
  for (const char* setting : {"save_output_param", "visualize", "visualize_threshold", "save_file"}) {
    for (const Message& field : parameters.fields) field.was_read |= field.name == setting;
  }
  const int64_t classes = parameters.positive("num_classes");
  const Dim images = layer.bottom(0).dim(0);
  const Expr priors = reshape_inferring(pick(layer.bottom(2), 0, 0), {2, -1, 4}, false);
  const Dim count = priors.dim(1);
  const Expr offsets = with_context("its locations", [&] {
    return reshape(layer.bottom(0),
                   {images, count, parameters.flag("share_location", true) ? 1 : classes, 4});
  });
  const Expr scores = with_context("its confidences, of 'num_classes' for each prior box", [&] {
    return reshape(layer.bottom(1), {images, count, classes});
  });
  Expr boxes = decode_boxes(move_axis(offsets, 2, 1), priors, parameters);
  if (parameters.flag("clip", false)) boxes = clip(boxes, 0, 1);
  const Detections found =
      select_boxes(boxes, move_axis(scores, 2, 1), selection_of(parameters, classes, count.upper()));

  const auto column = [](Expr values) { return unsqueeze(cast(values, DType::f32), {2}); };
  const Expr image = expand(positions(found.scores, 0), found.scores.shape());
  Tops tops = {
      unsqueeze(concat({column(image), column(found.classes), column(found.scores), found.boxes}, 2), {1})};
  if (layer.top_count() > 1) tops.push_back(unsqueeze(found.counts(), {2, 3}));
  return tops;
}

Tops roi_pooling(Layer& layer) {
  const Message& parameters = layer.parameters("roi_pooling_param");
  const Expr regions = layer.bottom(1);
  return {max_pool_regions(layer.image(), flatten(regions, std::min(regions.rank(), 1), regions.rank()),
                           parameters.positive("pooled_h"), parameters.positive("pooled_w"),
                           parameters.real("spatial_scale", 1))};
}

constexpr LayerKind kLayers[] = {{"DetectionOutput", detection_output, 3}, {"ROIPooling", roi_pooling, 2}};

}  // namespace

std::span<const LayerKind> detection_layers() { return kLayers; }

}  // namespace kiln::caffe
