#include "cpu/kernels/axes.h"
#include "cpu/kernels/kernel.h"

namespace kiln::cpu {
namespace {

// A work item is a matrix of one row of the batch: all positions, by the innermost of the other axes. It is
// copied from the cache unless the update is in place, and then gets its new entries.
class CacheUpdate final : public PreparedKernel {
 public:
  explicit CacheUpdate(KernelCall& call)
      : arrays_{&call.input(0), &call.input(1), &call.output()},
        starts_(call.input(2)),
        axis_(static_cast<int>(call.integer("axis", 1, call.output().rank() - 1))),
        is_circular_(call.integer("circular", 0, 1) != 0),
        in_place_(call.integer("in_place", 0, 1) != 0),
        matrices_(axes_within_row()),
        columns_(matrices_.split_innermost()),
        length_(arrays_[kOutput]->shape[axis_]),
        count_(arrays_[kEntries]->shape[axis_]) {
    divide(starts_.shape[0] * matrices_.count(), (in_place_ ? count_ : length_) * columns_.count());
  }

 private:
  enum Operand { kCache, kEntries, kOutput };

  // Checks the operands, and returns the axes other than those of the batch and of the positions.
  Axes axes_within_row() const {
    const Array &cache = *arrays_[kCache], &entries = *arrays_[kEntries], &output = *arrays_[kOutput];
    Ints shape = output.shape;
    if (entries.rank() == output.rank()) shape[axis_] = std::min(shape[axis_], entries.shape[axis_]);
    require(cache.shape == output.shape && entries.shape == shape && starts_.dtype == DType::i64 &&
                starts_.shape == Ints{shape[0]},
            "a cache of its output's shape, entries that fit in it, and an i64 position for each row");
    Ints order = memory_order(output);
    std::erase_if(order, [&](int64_t axis) { return axis == 0 || axis == axis_; });
    return {shape, order, {cache.strides, entries.strides, output.strides}};
  }

  Block matrix(Operand operand, int64_t item, int64_t position) const {
    const Array& array = *arrays_[operand];
    const int64_t row = item / matrices_.count(), stride = array.strides[axis_];
    return array.block(
        row * array.strides[0] + matrices_.offset(operand, item % matrices_.count()) + position * stride,
        stride, columns_.step(operand));
  }

  // Writes the entries from the position `start` on, without those that fall outside the cache.
  void write_entries(int64_t item, int64_t start) const {
    if (start <= -count_ || start >= length_) return;
    const int64_t first = std::max<int64_t>(start, 0), end = std::min(start + count_, length_);
    copy_block(matrix(kEntries, item, first - start), matrix(kOutput, item, first), end - first,
               columns_.count());
  }

  void run(int64_t first, int64_t end, const Worker&) const override {
    for (int64_t item = first; item < end; ++item) {
      if (!in_place_)
        copy_block(matrix(kCache, item, 0), matrix(kOutput, item, 0), length_, columns_.count());
      int64_t start = starts_.as<int64_t>()[item / matrices_.count() * starts_.strides[0]];
      if (is_circular_) {
        start = (start % length_ + length_) % length_;
        write_entries(item, start - length_);  // These are the entries that wrap around.
      }
      write_entries(item, start);
    }
  }

  const Array* arrays_[3];
  const Array& starts_;
  int axis_;
  bool is_circular_, in_place_;
  Axes matrices_, columns_;
  int64_t length_, count_;
};

}  // namespace

std::unique_ptr<PreparedKernel> prepare_cache_update(KernelCall& call) {
  return std::make_unique<CacheUpdate>(call);
}

}  // namespace kiln::cpu
