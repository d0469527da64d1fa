#include "runtime/state_store.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "support/os/system.h"

namespace kiln {
namespace {

Ints stored_sizes(const IOTensor& io, Ints shape) {
  if (io.form.capacity > 0) shape[io.form.append_axis] = io.form.capacity;
  return shape;
}

void check_transfer(const IOTensor& io, const Ints& shape, const void* host, int64_t bytes) {
  const int64_t needed = element_count(shape) * size_of(io.dtype);
  if (bytes != needed) {
    fail(ErrorKind::invalid_argument, "{}{} of state '{}' takes {} bytes, not {}.", to_string(io.dtype),
         to_string(shape), io.name, needed, bytes);
  }
  if (bytes > 0 && (!host || system::is_unreadable(host)))
    fail(ErrorKind::invalid_argument, "State '{}' was given an address that is not in the host's memory.",
         io.name);
}

void check_is_in_range(const IOTensor& io, const Ints& shape) {
  const auto holds = [](const Dim& range, int64_t size) {
    return size >= range.lower() && size <= range.upper();
  };
  if (std::ranges::equal(io.shape, shape, holds)) return;
  std::vector<std::string> ranges;
  for (const Dim& range : io.shape) ranges.push_back(range_text(range.lower(), range.upper()));
  fail(ErrorKind::invalid_argument, "State '{}' cannot have the shape {}: the engine was built for [{}].",
       io.name, to_string(shape), fmt::join(ranges, ", "));
}

}  // namespace

StateStore::StateStore(const Plan& plan, Device& device, InputShapes& shapes)
    : plan_(plan), device_(device), shapes_(shapes) {
  for (const StateTensor& tensor : states_of(plan)) {
    Entry entry{.tensor = tensor, .io = &plan.inputs[tensor.input]};
    for (const Dim& size : entry.io->shape) {
      std::vector<AxisOfInput>& equals = entry.equals.emplace_back();
      for (int input = 0; !size.is_constant() && input < std::ssize(plan.inputs); ++input) {
        const Shape& other = plan.inputs[input].shape;
        for (int axis = 0; input != tensor.input && axis < std::ssize(other); ++axis) {
          if (!other[axis].is_constant() && is_same_size(plan, size, other[axis]))
            equals.push_back({input, axis});
        }
      }
    }
    // An output of unbounded size gets the memory of the input, since the next run could take no more.
    const Buffer& output = plan.buffers[plan.outputs[tensor.output].buffer];
    entry.bytes = std::max(plan.buffers[entry.io->buffer].size, output.grows ? 0 : output.size);
    entry.current = device.allocate(entry.bytes);
    entry.next = entry.io->form.capacity > 0 ? entry.current : device.allocate(entry.bytes);
    entries_.push_back(std::move(entry));
  }
}

const StateStore::Entry& StateStore::entry_at(int state) const {
  if (state < 0 || state >= std::ssize(entries_))
    fail(ErrorKind::invalid_argument, "There is no state {}: the engine has {}.", state, entries_.size());
  return entries_[state];
}

const Ints* StateStore::known_shape(int input) const {
  const std::optional<Ints>& shape =
      is_state(input) ? entries_[input - entries_.front().tensor.input].shape : shapes_.find(input);
  return shape ? &*shape : nullptr;
}

// A state that is reset takes each size from another input that shares it, and otherwise the smallest.
Ints StateStore::shape_of(const Entry& entry, const Profile* typical_of) const {
  if (entry.is_invalid) {
    fail(ErrorKind::invalid_argument, "A run that failed has overwritten state '{}'. Reset or write it.",
         entry.io->name);
  }
  if (entry.shape) return *entry.shape;
  Ints shape;
  for (const Dim& size : typical_of ? within(*typical_of, entry.io->shape) : entry.io->shape) {
    const std::vector<AxisOfInput>& equals = entry.equals[shape.size()];
    const auto source =
        std::ranges::find_if(equals, [&](AxisOfInput other) { return known_shape(other.input); });
    shape.push_back(source != equals.end() ? (*known_shape(source->input))[source->axis]
                    : typical_of           ? size.typical()
                                           : size.lower());
  }
  return shape;
}

void StateStore::check_fits_inputs(const Entry& entry, const Ints& shape) const {
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (const int64_t most = entry.io->shape[axis].upper(); shape[axis] > most) {
      fail(ErrorKind::invalid_argument,
           "State '{}' has grown to {} on axis {}, but the engine was built for at most {}. Truncate or "
           "reset it.",
           entry.io->name, shape[axis], axis, most);
    }
    for (const AxisOfInput& other : entry.equals[axis]) {
      if (is_state(other.input)) break;
      const int64_t size = shapes_.get(other.input)[other.axis];
      if (size == shape[axis]) continue;
      fail(ErrorKind::invalid_argument,
           "State '{}' has size {} on axis {}, but input '{}' makes that size {}. Reset the state to change "
           "it.",
           entry.io->name, shape[axis], axis, plan_.inputs[other.input].name, size);
    }
  }
}

void StateStore::present(const Profile* typical_of) {
  for (const Entry& entry : entries_) {
    const Ints shape = shape_of(entry, typical_of);
    if (entry.shape) check_fits_inputs(entry, shape);
    shapes_.set(entry.tensor.input, shape);
  }
}

void StateStore::bind(Binding& binding) const {
  for (const Entry& entry : entries_) {
    binding.buffers[entry.io->buffer] = entry.current.get();
    binding.buffers[plan_.outputs[entry.tensor.output].buffer] = entry.next.get();
  }
}

void StateStore::bind_copies(Binding& binding) {
  for (Entry& entry : entries_) {
    if (!entry.is_overwritten() || !entry.shape) continue;  // A state that is reset has nothing to lose.
    if (!entry.copy) entry.copy = device_.allocate(entry.bytes);
    device_.copy(entry.copy.get(), entry.current.get(), entry.bytes);
    binding.buffers[entry.io->buffer] = binding.buffers[plan_.outputs[entry.tensor.output].buffer] =
        entry.copy.get();
  }
}

void StateStore::fill_reset_states() {
  for (const Entry& entry : entries_) {
    const Ints& shape = shapes_.get(entry.tensor.input);
    if (!entry.shape) fill_with_zeros(entry, shape, box_of(entry, shape, {}));
  }
}

void StateStore::begin_run() {
  for (Entry& entry : entries_) {
    entry.copy.reset();
    entry.is_invalid = entry.is_overwritten();
  }
}

void StateStore::advance(SymbolValues symbols) {
  for (Entry& entry : entries_) {
    entry.shape = evaluate(plan_.outputs[entry.tensor.output].shape, symbols);
    entry.is_invalid = false;
    std::swap(entry.current, entry.next);
  }
}

void StateStore::invalidate() {
  for (Entry& entry : entries_) entry.is_invalid = true;
}

StateStore::Box StateStore::box_of(const Entry& entry, const Ints& shape, Row row) {
  Box box{Ints(shape.size()), shape};
  if (!row) return box;
  const int axis = entry.tensor.row_axis;
  if (axis < 0) {
    fail(ErrorKind::invalid_argument, "State '{}' has no rows, since no axis of {} is the inputs' batch.",
         entry.io->name, to_string(entry.io->shape));
  }
  if (*row < 0 || *row >= shape[axis])
    fail(ErrorKind::invalid_argument, "There is no row {}: state '{}' has {}.", *row, entry.io->name,
         shape[axis]);
  box.start[axis] = *row;
  box.extent[axis] = 1;
  return box;
}

template <class Visit>
void StateStore::for_each_part(const Entry& entry, const Ints& shape, const Box& box, const Visit& visit) {
  if (element_count(box.extent) == 0) return;
  const Ints stored = stored_sizes(*entry.io, shape), strides = row_major_strides(stored);
  const int64_t element_size = size_of(entry.io->dtype);
  if (element_count(stored) * element_size > entry.bytes)
    fail(ErrorKind::invalid_engine, "State '{}' is larger than the engine's buffer for it.", entry.io->name);
  // A part covers the inner axes that the box spans in full, and one more.
  Ints counts = box.extent;
  int64_t bytes = element_size;
  for (int axis = static_cast<int>(counts.size()) - 1; axis >= 0; --axis) {
    bytes *= std::exchange(counts[axis], 1);
    if (box.extent[axis] != stored[axis]) break;
  }
  Ints index(counts.size());
  int64_t offset = 0;
  do {
    int64_t first = 0;
    for (size_t axis = 0; axis < index.size(); ++axis)
      first += (box.start[axis] + index[axis]) * strides[axis];
    visit(static_cast<std::byte*>(entry.current.get()) + first * element_size, offset, bytes);
    offset += bytes;
  } while (next_index(index, counts));
}

void StateStore::fill_with_zeros(const Entry& entry, const Ints& shape, const Box& box) {
  for_each_part(entry, shape, box,
                [&](void* address, int64_t, int64_t bytes) { device_.fill(address, 0, bytes); });
}

// Like `truncate`, this checks every state before it changes any.
void StateStore::reset(Row row) {
  for (const Entry& entry : entries_) {
    if (row && (entry.shape || entry.is_invalid)) box_of(entry, shape_of(entry), row);
  }
  for (Entry& entry : entries_) {
    if (!row) {
      entry.shape.reset();
      entry.is_invalid = false;
    } else if (entry.shape) {
      fill_with_zeros(entry, *entry.shape, box_of(entry, *entry.shape, row));
    }
  }
}

void StateStore::truncate(int64_t length, Row row) {
  const auto has_length = [](const Entry& entry) { return entry.tensor.length_axis >= 0; };
  if (std::ranges::none_of(entries_, has_length))
    fail(ErrorKind::invalid_argument, "The engine has no state that grows, so there is nothing to truncate.");
  for (const Entry& entry : entries_) {
    if (!has_length(entry)) continue;
    const int axis = entry.tensor.length_axis;
    const int64_t least = row ? 0 : entry.io->shape[axis].lower();
    const int64_t present = box_of(entry, shape_of(entry), row).extent[axis];
    if (length >= least && length <= present) continue;
    fail(ErrorKind::invalid_argument, "State '{}' can be truncated to {}, but not to {}.", entry.io->name,
         range_text(least, present), length);
  }
  for (Entry& entry : entries_) {
    if (!has_length(entry) || !entry.shape) continue;
    const int axis = entry.tensor.length_axis;
    const Ints shape = *entry.shape;
    Box box = box_of(entry, shape, row);
    if (row) {
      box.start[axis] = length;
      box.extent[axis] -= length;
      fill_with_zeros(entry, shape, box);
      continue;
    }
    box.extent[axis] = length;
    if (entry.next != entry.current) {
      for_each_part(entry, shape, box, [&](const void* address, int64_t offset, int64_t bytes) {
        device_.copy(static_cast<std::byte*>(entry.next.get()) + offset, address, bytes);
      });
      std::swap(entry.current, entry.next);
    }
    entry.shape = box.extent;
  }
}

Ints StateStore::shape(int state) const { return shape_of(entry_at(state)); }

void StateStore::read(int state, Row row, void* host, int64_t bytes) {
  const Entry& entry = entry_at(state);
  const Ints shape = shape_of(entry);
  const Box box = box_of(entry, shape, row);
  check_transfer(*entry.io, box.extent, host, bytes);
  if (!entry.shape) {
    std::fill_n(static_cast<std::byte*>(host), bytes, std::byte{});
    return;
  }
  for_each_part(entry, shape, box, [&](const void* address, int64_t offset, int64_t size) {
    device_.download(static_cast<std::byte*>(host) + offset, address, size);
  });
}

void StateStore::write(int state, Row row, const Ints& shape, const void* host, int64_t bytes) {
  const Ints whole = row ? this->shape(state) : shape;
  if (!row) check_is_in_range(*entry_at(state).io, shape);
  Entry& entry = entries_[state];
  const Box box = box_of(entry, whole, row);
  if (box.extent != shape) {
    fail(ErrorKind::invalid_argument, "A row of state '{}' has the shape {}, not {}.", entry.io->name,
         to_string(box.extent), to_string(shape));
  }
  check_transfer(*entry.io, shape, host, bytes);
  if (row && !entry.shape) fill_with_zeros(entry, whole, box_of(entry, whole, {}));
  for_each_part(entry, whole, box, [&](void* address, int64_t offset, int64_t size) {
    device_.upload(address, static_cast<const std::byte*>(host) + offset, size);
  });
  entry.shape = whole;
  entry.is_invalid = false;
}

}  // namespace kiln
