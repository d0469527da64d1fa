#pragma once

#include "core/tensor.h"
#include "cpu/kernels/axes.h"

namespace kiln::cpu {

inline constexpr int kWidestPanel = 256;

// This is a GEMM's B operand, which has a matrix of `taps * k` rows for each group. Microkernels read it
// packed into panels. A panel holds a few adjacent columns of every row, and the last one is padded with
// zeros.
class GemmOperand {
 public:
  // The operand refers to its array, which must outlive it. These weights are [groups * columns, k, taps...].
  static GemmOperand of_filters(const Array& weights, int64_t groups);
  // These are [groups..., k, columns] or its transpose, broadcast to the leading sizes `batch`.
  static GemmOperand of_matrices(const Array& matrices, bool transposed, const Ints& batch);
  // These are [batch, k, heads, columns], or if transposed [batch, columns, heads, k]. Each head is a group.
  static GemmOperand of_heads(const Array& heads, bool transposed);

  int64_t columns() const { return columns_; }
  int64_t k() const { return k_size_; }

  void pack_panel(int64_t group, int64_t first_column, int64_t width, float* panel) const {
    pack_rows(group, first_column, width, 0, k_size_, panel);
  }
  // Packs only `rows` rows of each tap, from `first_row` on.
  void pack_rows(int64_t group, int64_t first_column, int64_t width, int64_t first_row, int64_t rows,
                 float* panel) const;
  // Returns f32 [groups, panels, taps * k, width].
  Tensor packed(int64_t width) const;
  // Returns bf16 [groups, panels, taps * pairs, width, 2], where each tap's K is padded to whole pairs.
  Tensor packed_pairs(int64_t width) const;
  // Packs i8 as [groups, panels, taps * quads, kPanelStep, kQuad], where each tap's K is padded to whole
  // quads.
  Tensor packed_bytes() const;

 private:
  GemmOperand(const Array& array, Axes groups, Axes taps, int64_t columns, int column_axis, int k_axis);

  const Array& array_;
  Axes groups_, taps_;
  int64_t columns_, column_stride_, k_size_, k_stride_;
};

// Checks a step's f32 or bf16 panels against a GEMM whose K is `length` words, and returns their width.
int64_t panel_width_of(const Array& panels, int64_t groups, int64_t columns, int64_t length,
                       DType dtype = DType::f32);
// Checks panels of i8 in quads, or of i16 in pairs. `length` counts the quads or pairs.
void check_integer_panels(const Array& panels, DType dtype, int64_t groups, int64_t columns, int64_t length);

}  // namespace kiln::cpu
