// This file gives a block of gemv.cuh consecutive rows, which all take the same matrix.
#pragma once

class BlockRows {
 public:
  BlockRows(const Args& a, Index*) : first_(blockIdx.x % a.row_tiles * kRows) {}

  bool find(const Args&) const { return true; }

  int first_panel() const { return 0; }
  bool has(const Args& a, int row) const { return first_ + row < a.rows; }
  // A row beyond the end repeats the last one.
  Index at(const Args& a, int row) const { return lesser<Index>(first_ + row, a.rows - 1); }

 private:
  Index first_;
};
