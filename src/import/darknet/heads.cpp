#include "import/darknet/heads.h"

#include <algorithm>

#include "frontend/layers/elementwise.h"
#include "frontend/layers/indexing.h"
#include "frontend/layers/rearrange.h"
#include "frontend/layers/reductions.h"
#include "frontend/layers/vision/boxes.h"

namespace kiln::darknet {
namespace {

using namespace frontend;

// Returns the anchor widths and heights that this head uses, as [1, anchors, 2, 1, 1].
Tensor anchors_of(const Section& section) {
  const int64_t count = section.positive("num", 1);
  const std::vector<double> all = section.reals("anchors");
  if (std::ssize(all) / 2 < count)
    fail(ErrorKind::invalid_model, "'num' is {}, but 'anchors' gives only {} pairs.", count, all.size() / 2);
  std::vector<float> used;
  for (const int64_t index :
       section.has("mask") ? section.integers("mask") : axis_range(0, static_cast<int>(count))) {
    if (index < 0 || index >= count)
      fail(ErrorKind::invalid_model, "'mask' names anchor {}, but there are {}.", index, count);
    used.insert(used.end(), {static_cast<float>(all[2 * index]), static_cast<float>(all[2 * index + 1])});
  }
  return Tensor::of_floats({1, std::ssize(used) / 2, 2, 1, 1}, used);
}

// The result is [2, 1, 1].
Expr width_and_height(Expr image) {
  return reshape(cast(image.builder().sizes({2}, {image.dim(3), image.dim(2)}), DType::f32), {2, 1, 1});
}

// Returns each cell's column and row, as [2, H, W].
Expr cells_of(Expr x) {
  const Shape grid = {1, 1, x.dim(2), x.dim(3)};
  return squeeze(cast(concat({expand(positions(x, 3), grid), expand(positions(x, 2), grid)}, 1), DType::f32),
                 {0});
}

}  // namespace

Candidates decode_head(const Section& section, Expr x, Expr network_input) {
  const bool is_region = section.type == "region";
  if (!is_region && section.type != "yolo")
    fail(ErrorKind::unsupported, "Only [yolo] and [region] heads can be decoded.");
  if (section.has("tree") || section.integer("coords", 4) != 4 || section.integer("background", 0))
    fail(ErrorKind::unsupported,
         "A head with 'tree', 'background' or other 'coords' than 4 cannot be decoded.");
  if (section.integer("classfix", 0) == -1)
    fail(ErrorKind::unsupported, "A head with 'classfix=-1', which drops weak boxes, cannot be decoded.");
  const Expr anchors = x.builder().constant(anchors_of(section));
  const int64_t classes = section.positive("classes", 20);
  const Dim channels = anchors.dim(1) * (Dim(classes) + 5);
  if (x.dim(1) != channels) {
    fail(ErrorKind::invalid_model,
         "Its {} anchors and {} classes need {} channels, but the layer before has {}.",
         to_string(anchors.dim(1)), classes, to_string(channels), to_string(x.dim(1)));
  }
  const Expr fields = split_axis(x, 1, {anchors.dim(1), classes + 5});
  // With new_coords, the layer before has applied the logistic function.
  const bool is_activated = !is_region && section.integer("new_coords", 0) != 0;
  const auto probabilities = [&](int64_t first, int64_t count) {
    const Expr part = slice(fields, 2, first, count);
    return is_activated ? part : sigmoid(part);
  };

  const double spread = section.real("scale_x_y", 1);
  const Expr centres = (probabilities(0, 2) * spread - (spread - 1) / 2 + cells_of(x)) / width_and_height(x);
  const Expr raw_sizes = slice(fields, 2, 2, 2);
  // The anchors of [region] are measured in cells, and those of [yolo] in pixels.
  const Expr sizes = (is_activated ? raw_sizes * raw_sizes * 4 : exp(raw_sizes)) *
                     (anchors / width_and_height(is_region ? x : network_input));
  const Expr given_object = is_region && section.integer("softmax", 0)
                                ? softmax(slice(fields, 2, 5, classes), 2)
                                : probabilities(5, classes);
  return {flatten(box_around(move_axis(centres, 2, -1), move_axis(sizes, 2, -1)), 1, 4),
          flatten(move_axis(given_object * probabilities(4, 1), 2, 1), 2, 5)};
}

float distance_power_of(const Cfg& cfg) {
  // Despite its name, Darknet's "greedynms" is DIoU-NMS too, with this power whatever `beta_nms` says.
  constexpr float kUsualPower = 0.6f;
  const auto head = std::find_if(cfg.sections.rbegin(), cfg.sections.rend(), [](const Section& section) {
    return section.type == "yolo" || section.type == "region";
  });
  if (head == cfg.sections.rend() || head->type == "region") return 0;
  const std::string kind = head->text("nms_kind", "default");
  if (kind == "default" || kind == "cornersnms") return 0;
  if (kind == "greedynms") return kUsualPower;
  if (kind != "diounms") {
    fail(ErrorKind::invalid_model,
         "The [yolo] section on line {} has the nms_kind '{}', which must be default, greedynms or diounms.",
         head->line, kind);
  }
  const auto power = static_cast<float>(head->real("beta_nms", kUsualPower));
  if (!(power > 0))
    fail(ErrorKind::invalid_model, "The [yolo] section on line {} needs a positive beta_nms, not {}.",
         head->line, power);
  return power;
}

}  // namespace kiln::darknet
