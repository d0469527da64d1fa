#include "import/darknet/keys.h"

#include "import/spelling.h"
#include "support/error.h"

// The keys are those that the parsers of pjreddie's, AlexeyAB's and Hank.ai's Darknet read, and a few more
// that the cfgs which ship with them have.
namespace kiln::darknet {
namespace {

struct SectionKeys {
  std::string_view types;
  std::string_view read;           // Kiln applies these.
  std::string_view ignored;        // These steer training, tracking or the choice of kernels.
  std::string_view unimplemented;  // These must be absent or 0.
};

constexpr std::string_view kIgnoredInAnyLayer =
    "stopbackward onlyforward dont_update burnin_update train_only_bn clip learning_rate dontsave smooth "
    "truth "
    "stream wait_stream";
// These leave weights unread, so they mean nothing in a layer that has none.
constexpr std::string_view kLoading = "dontload dontloadscales numload";

constexpr SectionKeys kSectionKeys[] = {
    {"net network", "width height channels",
     "inputs batch subdivisions max_batches max_epochs seen time_steps sequential_subdivisions "
     "learning_rate_min "
     "momentum decay policy burn_in power step steps scale scales seq_scales gamma sgdr_cycle sgdr_mult adam "
     "b1 b2 "
     "eps ema_alpha loss_scale dynamic_minibatch try_fix_nan weights_reject_freq equidistant_point "
     "badlabels_rejection_percentage num_sigmas_reject_badlabels use_cuda_graph optimized_memory "
     "workspace_size_limit_mb track augment_speed max_crop min_crop max_ratio min_ratio center flip blur "
     "gaussian_noise mixup cutmix mosaic mosaic_bound letter_box angle aspect saturation exposure hue random "
     "resize_step contrastive contrastive_jit_flip contrastive_color unsupervised label_smooth_eps attention "
     "adversarial_lr max_chart_loss notruth show_receptive_field"},
    {"convolutional conv",
     "filters size stride stride_x stride_y pad padding dilation groups batch_normalize cbn share_index "
     "activation",
     "assisted_excitation dot angle grad_centr reverse bin_output",
     "antialiasing binary xnor flipped coordconv sway rotate stretch stretch_sway dontload dontloadscales "
     "numload"},
    {"connected conn", "output batch_normalize activation", "", "dontload dontloadscales"},
    {"batchnorm", "", "", "dontload"},
    {"maxpool max", "size stride stride_x stride_y padding", "out_channels",
     "antialiasing maxpool_depth maxpool_zero_nonmax"},
    {"local_avgpool local_avg", "size stride stride_x stride_y padding"},
    {"activation", "activation"},
    {"route", "layers groups group_id"},
    {"shortcut", "from activation alpha beta weights_type weights_normalization", "", "dontload"},
    // The shapes of the two operands show which axes `scale_wh` broadcasts.
    {"scale_channels sam", "from activation scale_wh"},
    {"upsample", "stride scale"},
    {"reorg reorg3d", "stride", "", "reverse flatten extra"},
    {"softmax soft", "groups temperature", "noloss", "tree spatial"},
    {"crop", "crop_height crop_width noadjust", "flip angle saturation exposure shift"},
    {"dropout", "", "probability dropblock dropblock_size_rel dropblock_size_abs"},
    {"cost", "", "type scale ratio noobj thresh"},
    // A head's thresholds belong to the caller.
    {"yolo gaussian_yolo region detection",
     "classes num mask anchors scale_x_y new_coords softmax coords tree background classfix nms_kind "
     "beta_nms",
     "max show_details max_delta counters_per_class label_smooth_eps objectness_smooth iou_normalizer "
     "obj_normalizer cls_normalizer delta_normalizer uc_normalizer iou_loss iou_thresh iou_thresh_kind "
     "jitter "
     "resize random focal_loss ignore_thresh truth_thresh map log sqrt rescore absolute bias_match "
     "coord_scale "
     "object_scale noobject_scale mask_scale class_scale side forced reorg yolo_point track_history_size "
     "sim_thresh dets_for_track dets_for_show track_ciou_norm embedding_layer thresh nms_threshold beta1"}};

SectionKeys keys_of(const Section& section) {
  for (const SectionKeys& keys : kSectionKeys) {
    if (is_among(section.type, keys.types)) return keys;
  }
  return {};
}

}  // namespace

void check_keys(const Section& section) {
  const SectionKeys keys = keys_of(section);
  const std::string known = fmt::format("{} {} {} {} {}", keys.read, keys.ignored, keys.unimplemented,
                                        kIgnoredInAnyLayer, kLoading);
  for (const auto& [key, value] : section.options) {
    if (!key.empty() && is_among(key, known)) continue;
    const std::string advice = spelling_advice(key, known);
    fail(ErrorKind::invalid_model,
         "The [{}] section on line {} has the key '{}', which Darknet does not read there.{}", section.type,
         section.line, key, advice.empty() ? " Correct it or delete it." : advice);
  }
}

std::vector<std::string> unimplemented_keys(const Section& section) {
  std::vector<std::string> found;
  for (const auto& [key, value] : section.options) {
    if (value != "0" && is_among(key, keys_of(section).unimplemented)) found.push_back(key);
  }
  return found;
}

}  // namespace kiln::darknet
