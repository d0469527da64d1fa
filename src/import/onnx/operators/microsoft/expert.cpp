// These are ONNX Runtime's mixtures of experts. Each token is a row of a grouped GEMM for each expert that it
// chooses.
#include "frontend/layers/block_quantization.h"
#include "frontend/layers/contractions.h"
#include "frontend/layers/elementwise.h"
#include "frontend/layers/indexing.h"
#include "frontend/layers/rearrange.h"
#include "frontend/layers/reductions.h"
#include "import/onnx/operators.h"

namespace kiln::onnx {
namespace {

using namespace frontend;

// The weights are [experts, outputs, inputs], and the bias is [experts, outputs] or absent.
struct ExpertLayer {
  Expr weights, bias;
};

struct Experts {
  ExpertLayer up, down, linear;  // The last is optional. It multiplies the activated result of the first.
};

// Both are [tokens, k].
struct Routing {
  Expr experts, shares;
};

Expr chosen_experts(NodeContext& call) {
  if (call.flag("use_sparse_mixer")) fail(ErrorKind::unsupported, "'use_sparse_mixer' is not supported.");
  const int64_t count = call.integer("k", 1);
  if (call[1].rank() != 2 || count < 1 || count > call[1].dim(1).lower()) {
    fail(ErrorKind::invalid_model, "It cannot choose {} experts by scores of shape {}.", count,
         to_string(call[1].shape()));
  }
  return top_positions(call[1], 1, count, true);
}

// `linear` is absent unless the experts have a third layer.
Expr activate_experts(NodeContext& call, Expr x, Expr linear, const Dim& width) {
  const double alpha = call.real("activation_alpha", 1), beta = call.real("activation_beta", 0);
  const double limit = call.real("swiglu_limit", std::numeric_limits<float>::infinity());
  const bool limits_late = call.flag("swiglu_limit_after_activation"),
             has_halves = call.integer("swiglu_fusion", 0) == 2;
  const std::string_view type = call.text("activation_type", "relu");
  call.choice("activation_type", {"relu", "relu2", "gelu", "silu", "identity", "swiglu", "geglu"});
  if (type.ends_with("glu") && !linear) {
    const Expr pairs = split_axis(x, 3, has_halves ? Shape{2, width} : Shape{width, 2});
    x = pick(pairs, has_halves ? 3 : 4, 0);
    linear = pick(pairs, has_halves ? 3 : 4, 1);
  }
  if (type == "swiglu") {
    if (!limits_late) x = minimum(x, limit);
    x = x * sigmoid(x * alpha);
    return (limits_late ? minimum(x, limit) : x) * (clip(linear, -limit, limit) + beta);
  }
  if (type == "relu") x = relu(x);
  if (type == "relu2") x = relu(x) * x;
  if (type == "silu") x = silu(x);
  if (type == "gelu" || type == "geglu") x = gelu_tanh(x);
  return linear ? x * linear : x;
}

Expr mix_experts(NodeContext& call, const Experts& experts, const Routing& routing) {
  const Expr tokens = flatten(call[0], 0, call[0].rank() - 1);
  call.builder().constraints().require_equal(tokens.dim(0), call[1].dim(0),
                                             "the numbers of tokens and of router scores");
  call.builder().constraints().require_equal(experts.up.weights.dim(0), call[1].dim(1),
                                             "the numbers of experts and of their scores");
  // The activations are [tokens, k, 1, width].
  const auto through = [&](const ExpertLayer& layer, Expr x) {
    const Expr product = matmul(x, gather(layer.weights, routing.experts, 0), true);
    return layer.bias ? product + unsqueeze(gather(layer.bias, routing.experts, 0), {2}) : product;
  };
  const Expr x = unsqueeze(tokens, {1, 2});
  const Expr hidden = activate_experts(call, through(experts.up, x),
                                       experts.linear.weights ? through(experts.linear, x) : Expr(),
                                       experts.down.weights.dim(2));
  const Expr results = through(experts.down, hidden);
  return cast(reshape(sum(results * unsqueeze(routing.shares, {2, 3}), {1}), call[0].shape()),
              call[0].dtype());
}

Expr mixture_of_experts(NodeContext& call) {
  const Expr chosen = chosen_experts(call);
  const Expr shares = call.flag("normalize_routing_weights")
                          ? softmax(gather_elements(call[1], chosen, 1), 1)
                          : gather_elements(softmax(call[1], 1), chosen, 1);
  return mix_experts(
      call, {{call[2], call.optional(3)}, {call[4], call.optional(5)}, {call.optional(6), call.optional(7)}},
      {chosen, shares});
}

// Each of the three layers has its weights, scales and bias in a row. Scales [experts, outputs] cover whole
// rows.
ExpertLayer quantized_layer(NodeContext& call, size_t layer) {
  const int64_t bits =
      call.integer(fmt::format("fc{}_expert_weight_bits", layer + 1), call.integer("expert_weight_bits", 4));
  const size_t first = 2 + 3 * layer;
  if (!call.optional(first) && layer == 2) return {};
  if (bits < 2 || bits > 8) fail(ErrorKind::unsupported, "Values of {} bits are not supported.", bits);
  const Expr scales = call[first + 1], zero_points = call.optional(11 + layer);
  const auto per_block = [&](Expr x) { return scales.rank() == 2 ? unsqueeze(x, {2}) : x; };
  const int64_t depth = call[first].dim(2).constant() * 8 / bits,
                blocks = per_block(scales).dim(2).constant();
  const int64_t block_size = call.integer("block_size", 0);
  return {dequantize_blocks(
              {.values = call[first],
               .bits = bits,
               .length = depth,
               .block_size =
                   blocks > 1 && block_size > 0 ? block_size : ceil_div(depth, std::max<int64_t>(blocks, 1)),
               .scales = per_block(scales),
               .zero_points = zero_points ? per_block(unpack_bits(zero_points, bits, scales.dim(-1)))
                                          : call.builder().scalar(1 << (bits - 1), DType::f32)}),
          call.optional(first + 2)};
}

// Unlike MoE, it always takes the softmax over the chosen experts alone.
Expr quantized_mixture_of_experts(NodeContext& call) {
  call.ignore({"accuracy_level"});  // It allows a narrower type for the activations, and demands none.
  call.choice("quant_type", {"int"});
  if (call.integer("weights_prepacked", 0) == 1)
    fail(ErrorKind::unsupported,
         "Weights that are prepacked for ONNX Runtime's CUDA kernels are not supported.");
  const bool normalizes = call.flag("normalize_routing_weights");
  const Expr chosen = chosen_experts(call);
  Expr shares = call.optional(14) ? gather_elements(call[14], chosen, 1)
                                  : softmax(gather_elements(call[1], chosen, 1), 1);
  if (call.optional(14) && normalizes)
    shares = where(equal(sum(shares, {1}), 0), 0, shares / sum(shares, {1}));
  return mix_experts(call, {quantized_layer(call, 0), quantized_layer(call, 1), quantized_layer(call, 2)},
                     {chosen, shares});
}

}  // namespace

Family expert_operators() {
  return {"ONNX Runtime's mixtures of experts",
          {
              {"com.microsoft.MoE", mixture_of_experts, "Not `use_sparse_mixer`."},
              {"com.microsoft.QMoE", quantized_mixture_of_experts,
               "Integer weights in the CPU's layout. Not `use_sparse_mixer`."},
          }};
}

}  // namespace kiln::onnx
