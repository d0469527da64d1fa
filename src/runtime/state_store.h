#pragma once

#include <optional>
#include <vector>

#include "plan/state.h"
#include "runtime/device.h"
#include "runtime/input_shapes.h"

namespace kiln {

// A state store holds a context's states (plan/state.h) in device memory. A state that is updated in place
// has one buffer: a run either appends to it, in the room on its length axis, or overwrites some of its
// entries. Any other has two, which swap after each run.
//
// No run may be in flight during a call that touches memory. A `row` is an index on a state's row axis, and
// without one a call applies to the whole tensor. Misuse throws `invalid_argument`.
class StateStore {
 public:
  using Row = std::optional<int64_t>;

  // `shapes` are the context's. The store sets those of the states, and reads the others.
  StateStore(const Plan& plan, Device& device, InputShapes& shapes);

  // Sets the states' shapes for the next run. For timing, states that are reset take the typical sizes of
  // `typical_of` in place of their smallest.
  void present(const Profile* typical_of = nullptr);
  // Puts the addresses that the next run reads and writes into the binding.
  void bind(Binding& binding) const;
  // Binds a copy of each state that a run would overwrite, for runs that must not advance it. The copies last
  // until `begin_run`.
  void bind_copies(Binding& binding);
  // Fills the states that are reset with zeros, at the shapes that were presented.
  void fill_reset_states();
  // Marks the states that a run overwrites as invalid, which they stay if it fails before `advance`.
  void begin_run();
  // Makes the outputs of a run with these sizes the new states.
  void advance(SymbolValues symbols);
  // Refuses every use of the states until they are reset or written, since a failed run has written them.
  void invalidate();

  void reset(Row row);
  void truncate(int64_t length, Row row);
  Ints shape(int state) const;
  void read(int state, Row row, void* host, int64_t bytes);
  void write(int state, Row row, const Ints& shape, const void* host, int64_t bytes);

 private:
  struct AxisOfInput {
    int input = 0, axis = 0;
  };

  struct Entry {
    StateTensor tensor;
    const IOTensor* io = nullptr;  // This is the state's input.
    // For each axis, this lists the axes of the plan's other inputs that always have its size.
    std::vector<std::vector<AxisOfInput>> equals;
    int64_t bytes = 0;  // Each buffer has this size.
    DeviceMemory current, next, copy;
    std::optional<Ints> shape;  // A state that is reset has neither a shape nor values.
    bool is_invalid = false;

    bool is_overwritten() const { return io->form.capacity > 0 && tensor.length_axis < 0; }
  };

  // A box is the part of a tensor that has the sizes `extent`, from the coordinates `start` on.
  struct Box {
    Ints start, extent;
  };

  const Entry& entry_at(int state) const;
  bool is_state(int input) const { return input >= entries_.front().tensor.input; }
  const Ints* known_shape(int input) const;
  Ints shape_of(const Entry& entry, const Profile* typical_of = nullptr) const;
  void check_fits_inputs(const Entry& entry, const Ints& shape) const;
  static Box box_of(const Entry& entry, const Ints& shape, Row row);
  // Calls `visit(address, offset, bytes)` for each contiguous part of a box of the state, in row-major order.
  // `offset` counts the bytes of the parts before it.
  template <class Visit>
  static void for_each_part(const Entry& entry, const Ints& shape, const Box& box, const Visit& visit);
  void fill_with_zeros(const Entry& entry, const Ints& shape, const Box& box);

  const Plan& plan_;
  Device& device_;
  InputShapes& shapes_;
  std::vector<Entry> entries_;
};

}  // namespace kiln
