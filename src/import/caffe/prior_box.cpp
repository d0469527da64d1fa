// SSD's default boxes. They follow from the sizes alone, so for static shapes they fold to a constant.
#include <algorithm>
#include <cmath>

#include "compose/elementwise.h"
#include "compose/indexing.h"
#include "compose/rearrange.h"
#include "import/caffe/layer.h"

namespace kiln::caffe {
namespace {

using namespace compose;

// Those other than 1.
std::vector<double> aspect_ratios(const Message& parameters) {
  const bool flips = parameters.flag("flip", true);
  std::vector<double> ratios = {1};
  for (const double ratio : parameters.reals("aspect_ratio")) {
    if (std::ranges::any_of(ratios, [&](double known) { return std::abs(known - ratio) < 1e-6; })) continue;
    ratios.push_back(ratio);
    if (flips) ratios.push_back(1 / ratio);
  }
  return {ratios.begin() + 1, ratios.end()};
}

// The widths or the heights, in pixels, of the boxes around one centre. SSD drops the fractions of its sizes.
std::vector<float> box_sizes(const Message& parameters, bool widths) {
  const std::vector<double> least = parameters.reals("min_size"), greatest = parameters.reals("max_size");
  if (least.empty() || (!greatest.empty() && greatest.size() != least.size())) {
    fail(ErrorKind::invalid_model,
         "It needs at least one 'min_size', and either no 'max_size' or one for each.");
  }
  std::vector<double> sizes;
  for (size_t i = 0; i < least.size(); ++i) {
    const double size = std::trunc(least[i]);
    sizes.push_back(size);
    if (!greatest.empty()) sizes.push_back(std::sqrt(size * std::trunc(greatest[i])));
    for (const double ratio : aspect_ratios(parameters))
      sizes.push_back(widths ? size * std::sqrt(ratio) : size / std::sqrt(ratio));
  }
  return {sizes.begin(), sizes.end()};
}

// Where the boxes begin and end along one axis, as fractions of the image: each [height, width, boxes].
std::pair<Expr, Expr> edges(const Layer& layer, const Message& parameters, int axis) {
  Composer& composer = layer.composer();
  const Expr grid = layer.image();
  const std::string suffix = axis == 2 ? "_h" : "_w";
  const int64_t given_extent = parameters.integer("img" + suffix, parameters.integer("img_size", 0));
  const Expr extent =
      size_value(composer, given_extent > 0 ? given_extent : layer.image(1).dim(axis), DType::f32);
  const double given_step = parameters.real("step" + suffix, parameters.real("step", 0));
  const Expr step = given_step > 0 ? composer.scalar(given_step, DType::f32)
                                   : extent / size_value(composer, grid.dim(axis), DType::f32);
  const Expr cells = along_axis(cast(iota(composer, grid.dim(axis)), DType::f32), axis - 2, 3);
  const Expr centres = (cells + parameters.real("offset", 0.5)) * step;

  const std::vector<float> sizes = box_sizes(parameters, axis == 3);
  const Expr halves = composer.constant(Tensor::of_floats({std::ssize(sizes)}, sizes)) / 2;
  const Shape shape = {grid.dim(2), grid.dim(3), std::ssize(sizes)};
  return {expand((centres - halves) / extent, shape), expand((centres + halves) / extent, shape)};
}

}  // namespace

Tops prior_box(Layer& layer) {
  const Message& parameters = layer.parameters("prior_box_param");
  const auto [top, bottom] = edges(layer, parameters, 2);
  const auto [left, right] = edges(layer, parameters, 3);
  Expr boxes = stack({left, top, right, bottom}, 3);
  if (parameters.flag("clip", false)) boxes = clip(boxes, 0, 1);

  std::vector<double> variances = parameters.reals("variance");
  if (variances.empty()) variances = {0.1};
  if (variances.size() != 1 && variances.size() != 4)
    fail(ErrorKind::invalid_model, "It needs one 'variance' or four, not {}.", variances.size());
  const Expr variance = layer.composer().constant(
      Tensor::of_floats({std::ssize(variances)}, {variances.begin(), variances.end()}));
  return {reshape_inferring(stack({boxes, expand(variance, boxes.shape())}, 0), {1, 2, -1}, false)};
}

}  // namespace kiln::caffe
