#pragma once

#include "ir/op.h"

namespace kiln::ops {

// CacheUpdate is ONNX's TensorScatter: it returns a cache with a run of entries replaced along `axis`. Its
// operands are the cache [batch, ...], the new entries, and for each row of the batch the i64 position of its
// first new entry. A position outside the cache wraps around if it `is_circular`, and is skipped otherwise.
struct CacheUpdate {
  static constexpr std::string_view name = "cache_update";
  int axis = 1;
  bool is_circular = false;
  // With this, the result takes the cache's memory, and kernels write only the new entries. The cache must be
  // a state that nothing else reads, so only the driver sets it, after the last pass.
  bool in_place = false;

  OutputTypes infer(InputTypes inputs, Constraints& needs) const;
  void evaluate(const Evaluation& evaluation) const;
  std::string attributes() const;
  Traits traits() const { return {.pattern = Pattern::injective, .index_operands = 1}; }
};

inline bool updates_in_place(const Op& op) { return op.as<CacheUpdate>() && op.as<CacheUpdate>()->in_place; }

}  // namespace kiln::ops
