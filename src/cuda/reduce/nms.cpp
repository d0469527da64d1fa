#include "ops/reduction/nms.h"

#include <bit>

#include "cuda/backend/families.h"
#include "cuda/codegen/kernel_writer.h"

namespace kiln::cuda {
namespace {

void emit_nms(const Gpu& gpu, int threads, Emitter& emitter) {
  const Problem& problem = emitter.problem();
  const ops::NMS& op = *problem.only<ops::NMS>();
  // The scores are bound in place of an absent operand, and the kernel does not read that argument.
  const bool has_boxes = problem.node().inputs.size() > 1,
             reads_threshold = problem.node().inputs.size() == 3;
  const int box_operand = has_boxes ? 1 : 0;
  const Layout &scores = problem.input_layout(0), &boxes = problem.input_layout(box_operand),
               &y = problem.output_layout();
  KernelWriter kernel(emitter, gpu, "nms");
  kernel.constants({{"kHasBoxes", has_boxes},
                    {"kReadsThreshold", reads_threshold},
                    {"kCandidates", op.candidates},
                    {"kScoreThresholdBits", std::bit_cast<int32_t>(op.score_threshold)},
                    {"kOverlapThresholdBits", std::bit_cast<int32_t>(op.overlap_threshold)},
                    {"kAreaMarginBits", std::bit_cast<int32_t>(op.measure.area_margin)},
                    {"kDistancePowerBits", std::bit_cast<int32_t>(op.measure.distance_power)}});
  kernel.output("y", emitter.view(problem.output()));
  kernel.input("scores", emitter.view(problem.input(0)));
  kernel.input("boxes", emitter.view(problem.input(box_operand)));
  kernel.input("overlap", emitter.view(problem.input(reads_threshold ? 2 : 0)));
  kernel.sizes({{"count", scores.shape[2]},
                {"limit", op.limit},
                {"y_step", y.strides[2]},
                {"score_step", scores.strides[2]},
                {"box_step", boxes.strides[2]},
                {"corner_step", boxes.strides.back()}});
  kernel.index_map("locate", {{y.shape[0], y.shape[1]},
                              {{y.strides[0], y.strides[1]},
                               {scores.strides[0], scores.strides[1]},
                               {boxes.strides[0], boxes.shape[1] == 1 ? 0 : boxes.strides[1]}}});
  kernel.launch({.blocks = y.shape[0] * y.shape[1], .threads = threads});
}

std::vector<Candidate> nms_candidates(const Gpu& gpu, const Problem& problem) {
  if (!problem.only<ops::NMS>()) return {};
  constexpr double kMicrosecondsOfBarriers = 5;
  const Shape& scores = problem.input_layout(0).shape;
  // The tuner's random boxes say little about real ones, so the number of rows decides: while each can have
  // an SM to itself, its block is as large as it can be.
  const int threads = (scores[0] * scores[1]).typical() <= gpu.multiprocessors ? 1024 : 256;
  return {{fmt::format("cuda_core.suppress.fp32.block{}.any", threads), Unit::cuda_cores, "fp32",
           gpu.launch_us() + gpu.traffic_us(problem.traffic_bytes()) + kMicrosecondsOfBarriers, 0,
           std::bind_front(emit_nms, gpu, threads)}};
}

}  // namespace

Tactic nms_tactic(const Gpu& gpu) {
  return {.family = "suppress", .candidates = std::bind_front(nms_candidates, gpu), .general = true};
}

}  // namespace kiln::cuda
