#include "import/onnx/operators/heads.h"

#include <cmath>

#include "frontend/layers/contractions.h"
#include "frontend/layers/elementwise.h"
#include "frontend/layers/rearrange.h"

namespace kiln::onnx {

using namespace frontend;

Expr heads_of(Expr x, const Dim& count) {
  if (x.rank() != 3) fail(ErrorKind::invalid_model, "Its inputs must have 3 or 4 axes, not {}.", x.rank());
  return move_axis(split_axis(x, 2, {count, -1}), 2, 1);
}

Expr merge_heads(Expr x) { return flatten(move_axis(x, 1, 2), 2, 4); }

Expr repeat_heads(Expr x, const Dim& heads) {
  if (x.dim(1) == heads || x.dim(1) == 1) return x;
  Shape copies(x.rank() - 1, 1);
  copies[0] = floor_div(heads, x.dim(1));
  return flatten(expand(unsqueeze(x, {2}), copies), 1, 3);
}

double usual_scale(Expr query) { return 1 / std::sqrt(static_cast<double>(query.dim(3).constant())); }

Expr scaled_scores(NodeContext& call, Expr query, Expr key) {
  const float scale = call.real("scale", 0);
  return matmul(query, repeat_heads(key, query.dim(1)), true) * (scale != 0 ? scale : usual_scale(query));
}

Expr rotate_pairs(Expr x, Expr cosine, Expr sine, bool is_interleaved) {
  const Dim half = cosine.dim(-1), rotated = 2 * half;
  const auto member = [&](int which) {
    return is_interleaved ? pick(split_axis(slice(x, 3, 0, rotated), 3, {half, 2}), 4, which)
                          : slice(x, 3, which * half, half);
  };
  const Expr first = member(0), second = member(1);
  const std::vector turned = {cosine * first - sine * second, sine * first + cosine * second};
  return concat({is_interleaved ? flatten(stack(turned, 4), 3, 5) : concat(turned, 3),
                 slice(x, 3, rotated, x.dim(3) - rotated)},
                3);
}

}  // namespace kiln::onnx
