#include "runtime/context.h"

#include <algorithm>

#include "plan/validate.h"
#include "runtime/execution.h"
#include "runtime/input_shapes.h"
#include "runtime/state_store.h"
#include "support/os/system.h"

namespace kiln {

// A slot tracks the memory of one input or output.
struct IOSlot {
  const IOTensor* io = nullptr;
  std::string_view role;         // "Input" or "Output"
  bool depends_on_data = false;  // If its shape depends on data, any run may fill its whole buffer.
  bool grows = false;            // Its size is checked, and its memory allocated, during each run.
  DeviceMemory own;              // This is allocated at first use, for the largest shape.
  void* bound = nullptr;
  int64_t bound_capacity = 0;
  bool is_in_reach = false;  // The bound address has been checked.
  int64_t bytes = 0;         // This is its size at the shapes of the last run.
  bool has_values = false;   // Only values for the current shapes count.
};

namespace {

std::vector<IOSlot> make_slots(const Plan& plan, std::span<const IOTensor> io_tensors,
                               std::string_view role) {
  std::vector<IOSlot> slots;
  for (const IOTensor& io : io_tensors)
    slots.push_back({.io = &io,
                     .role = role,
                     .depends_on_data = depends_on_data(plan, io.shape),
                     .grows = plan.buffers[io.buffer].grows});
  return slots;
}

IOSlot& slot_at(std::vector<IOSlot>& slots, int index, std::string_view role) {
  if (index < 0 || index >= slots.size()) {
    fail(ErrorKind::invalid_argument, "There is no {} {}: the engine has {}.", role, index, slots.size());
  }
  return slots[index];
}

void check_transfer(const IOSlot& slot, const Ints& shape, const void* host, int64_t bytes) {
  const IOFormat io_format = slot.io->form.packing;
  const int64_t needed =
      element_count(packed_shape(io_format, to_shape(shape))).constant() * size_of(slot.io->dtype);
  if (bytes != needed) {
    fail(ErrorKind::invalid_argument, "{} '{}' is {}{}{}, which takes {} bytes, not {}.", slot.role,
         slot.io->name, to_string(slot.io->dtype), to_string(shape),
         io_format == IOFormat::linear ? "" : fmt::format(" in {}", info(io_format).name), needed, bytes);
  }
  if (!host && bytes > 0) {
    fail(ErrorKind::invalid_argument, "{} '{}' was given a null address.", slot.role, slot.io->name);
  }
  if (bytes > 0 && system::is_unreadable(host)) {
    fail(ErrorKind::invalid_argument,
         "{} '{}' was given an address that is not in the host's memory. Bind GPU memory instead.", slot.role,
         slot.io->name);
  }
}

bool overlap(const IOSlot& a, const IOSlot& b) {
  const auto start_a = reinterpret_cast<uintptr_t>(a.bound), start_b = reinterpret_cast<uintptr_t>(b.bound);
  return a.bound && b.bound && std::max(start_a, start_b) < std::min(start_a + a.bytes, start_b + b.bytes);
}

}  // namespace

struct Context::State {
  State(std::shared_ptr<const Engine> shared, ArenaMode arena_mode)
      : engine(std::move(shared)),
        plan(engine->plan()),
        device(engine->device()),
        shapes(plan),
        inputs(make_slots(plan, ordinary_inputs(plan), "Input")),
        outputs(make_slots(plan, ordinary_outputs(plan), "Output")),
        arena(*engine, arena_mode),
        states(plan, device, shapes),
        execution(*engine) {
    for (size_t i = 0; i < plan.buffers.size(); ++i) binding.buffers.push_back(engine->constant(i));
    for (const IOTensor& io : std::span(plan.outputs).last(plan.state_count))
      states_depend_on_data |= depends_on_data(plan, io.shape);
  }

  IOSlot& input(int index) { return slot_at(inputs, index, "input"); }
  IOSlot& output(int index) { return slot_at(outputs, index, "output"); }

  void* address(IOSlot& slot) {
    if (slot.bound) return slot.bound;
    if (slot.grows) return execution.growing_memory().address(slot.io->buffer);
    if (!slot.own) slot.own = device.allocate(plan.buffers[slot.io->buffer].size);
    return slot.own.get();
  }

  void bind(IOSlot& slot, void* memory, int64_t capacity) {
    const int alignment = plan.target.kind == DeviceKind::cpu ? size_of(slot.io->dtype) : kVectorBytes;
    if (reinterpret_cast<uintptr_t>(memory) % alignment != 0) {
      fail(ErrorKind::invalid_argument, "{} '{}' must be bound to an address that is aligned to {} bytes.",
           slot.role, slot.io->name, alignment);
    }
    slot.is_in_reach &= memory == slot.bound;
    slot.bound = memory;
    slot.bound_capacity = capacity;
    if (slot.grows) execution.growing_memory().bind_output(slot.io->buffer, memory, capacity);
    slot.has_values = false;
    binding_is_current = false;
  }

  void place(IOSlot& slot) {
    if (slot.grows) {
      // It may fill its memory. A caller that does not know the capacity gives a huge one.
      slot.bytes = !slot.bound ? 0 : slot.bound_capacity < kUnbounded ? slot.bound_capacity : 1;
      return;
    }
    slot.bytes =
        slot.depends_on_data ? plan.buffers[slot.io->buffer].size : io_bytes(*slot.io, binding.symbols);
    if (slot.bound && slot.bound_capacity < slot.bytes) {
      fail(ErrorKind::invalid_argument, "{} '{}' needs {} bytes, but the memory bound to it holds {}.",
           slot.role, slot.io->name, slot.bytes, slot.bound_capacity);
    }
    binding.buffers[slot.io->buffer] = address(slot);
  }

  // A kernel that faulted on the address would end the process, or all its use of the GPU.
  void check_is_in_reach(IOSlot& slot, void* stream) const {
    if (!slot.bound || slot.bytes == 0 || slot.is_in_reach) return;
    if (const std::string place = device.place_out_of_reach(slot.bound, stream); !place.empty()) {
      fail(ErrorKind::invalid_argument, "{} '{}' is bound to memory that the {} cannot reach: it lies {}.",
           slot.role, slot.io->name, device.target().device_name, place);
    }
    slot.is_in_reach = true;
  }

  void check_is_apart(const IOSlot& written) const {
    for (const auto* slots : {&inputs, &outputs}) {
      for (const IOSlot& other : *slots) {
        if (&other == &written || !overlap(written, other)) continue;
        fail(ErrorKind::invalid_argument, "The memory bound to output '{}' overlaps that bound to '{}'.",
             written.io->name, other.io->name);
      }
    }
  }

  void check_is_outside_arena(const IOSlot& slot) const {
    if (!arena.overlaps(slot.bound, slot.bytes)) return;
    fail(ErrorKind::invalid_argument, "The memory bound to '{}' overlaps that for the context's arena.",
         slot.io->name);
  }

  // Waits for the last run, but leaves its faults to be reported by a later call.
  void wait() { execution.synchronize(busy_stream.value_or(nullptr)); }

  // Calls `run`, and then returns what it borrowed from the growth allocator, even if it failed.
  template <class Run>
  void with_borrowed_memory(const Run& run) {
    const auto give_back = [&] {
      if (!execution.growing_memory().has_borrowed()) return;
      wait();
      execution.growing_memory().give_back();
    };
    try {
      run();
    } catch (...) {
      give_back();
      throw;
    }
    give_back();
  }

  // Checks that the engine can run on the inputs' shapes.
  const Ints& input_symbols(const Profile* typical_of = nullptr) {
    states.present(typical_of);
    const Ints& symbols = shapes.symbols();
    execution.select(shapes.profile(), symbols);
    return symbols;
  }

  void update_binding(void* stream, const Profile* typical_of = nullptr) {
    if (binding_is_current) return;
    binding.symbols = input_symbols(typical_of);
    if (!arena.has_memory()) arena.fit_to(held_profile);
    arena.place(execution.selected(), binding, stream);
    for (auto* slots : {&inputs, &outputs}) {
      for (IOSlot& slot : *slots) {
        place(slot);
        check_is_in_reach(slot, stream);
        check_is_outside_arena(slot);
      }
    }
    for (const IOSlot& slot : outputs) check_is_apart(slot);
    bind_states();
    binding_is_current = !has_state();
  }

  bool has_state() const { return plan.state_count > 0; }

  void bind_states() {
    states.bind(binding);
    for (size_t i = 1; i <= plan.state_count; ++i) {
      const int input = plan.inputs[plan.inputs.size() - i].buffer,
                output = plan.outputs[plan.outputs.size() - i].buffer;
      if (plan.buffers[output].grows)
        execution.growing_memory().bind_output(output, binding.buffers[output], plan.buffers[input].size);
    }
  }

  // An empty cache is not what an engine was tuned for, so states that are reset are timed at the typical
  // sizes of the first profile that suits the other inputs.
  void update_binding_for_timing() {
    for (const Profile& profile : has_state() ? profiles_of(plan) : std::vector<Profile>()) {
      try {
        return update_binding(nullptr, &profile);
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::invalid_argument) throw;
      }
    }
    update_binding(nullptr);
  }

  void forget_outputs() {
    for (IOSlot& slot : outputs) slot.has_values = false;
  }

  // On a GPU the states advance before the run has ended, so a later failure leaves them with bad values.
  void forget_failed_run() {
    forget_outputs();
    if (std::exchange(has_unconfirmed_states, false)) states.invalidate();
  }

  void advance_states() {
    if (!has_state()) return;
    last_symbols = binding.symbols;
    states.advance(states_depend_on_data ? execution.read_symbols() : last_symbols);
    has_unconfirmed_states = busy_stream.has_value();
  }

  void prepare_timing(int samples) {
    if (samples < 1) fail(ErrorKind::invalid_argument, "Timing needs at least one sample, not {}.", samples);
    update_binding_for_timing();
    states.fill_reset_states();
    states.bind_copies(binding);
    if (has_state()) forget_outputs();
    binding.faults = nullptr;  // Made-up inputs may well fail a check.
    for (IOSlot& slot : inputs) {
      if (lacks_values(slot)) device.fill(address(slot), 0, slot.bytes);
    }
  }

  static bool lacks_values(const IOSlot& input) {
    return !input.bound && !input.has_values && input.bytes > 0;
  }

  std::shared_ptr<const Engine> engine;
  const Plan& plan;
  Device& device;
  InputShapes shapes;
  std::vector<IOSlot> inputs, outputs;
  std::optional<int> held_profile;
  Arena arena;
  StateStore states;
  Execution execution;
  Binding binding;
  bool binding_is_current = false;
  bool states_depend_on_data = false, has_unconfirmed_states = false;
  Ints last_symbols;  // These are the sizes of the last run, which the states have since outgrown.
  std::optional<void*> busy_stream;  // This is the stream of a run that may not have ended.
};

Context::Context(std::shared_ptr<const Engine> engine, ArenaMode arena_mode)
    : state_(std::make_unique<State>(std::move(engine), arena_mode)) {}

Context::~Context() {
  try {
    synchronize();
  } catch (const Error&) {
    // A device that has failed no longer uses the memory, and there is nobody left to tell.
  }
}

const Engine& Context::engine() const { return *state_->engine; }

void Context::set_profile(std::optional<int> profile) {
  state_->binding_is_current = false;
  if (state_->arena.mode() == ArenaMode::of_profile) {
    state_->wait();
    state_->arena.fit_to(profile);
  }
  state_->shapes.hold_to(profile);
  state_->held_profile = profile;
}

void Context::set_growth_allocator(const Allocator& allocator) {
  state_->wait();
  state_->execution.growing_memory().set_lender(allocator);
}

void Context::set_growth_limit(int64_t bytes) { state_->execution.growing_memory().set_limit(bytes); }
void Context::set_seed(uint64_t seed) { state_->execution.set_seed(seed); }

void Context::set_input_shape(int input, const Ints& shape) {
  IOSlot& slot = state_->input(input);
  const bool has_changed = state_->shapes.set(input, shape);
  // With state, the next run's outputs may differ in shape even if its inputs do not.
  if (has_changed || state_->has_state()) state_->forget_outputs();
  if (!has_changed) return;
  slot.has_values = false;
  state_->binding_is_current = false;
}

Ints Context::input_shape(int input) const {
  state_->input(input);
  return state_->shapes.get(input);
}

Ints Context::output_shape(int output) const {
  const IOSlot& slot = state_->output(output);
  if (!slot.depends_on_data) {
    const bool is_of_last_run = slot.has_values && state_->has_state();
    return evaluate(slot.io->shape, is_of_last_run ? state_->last_symbols : state_->input_symbols());
  }
  if (!slot.has_values) {
    fail(ErrorKind::invalid_argument,
         "The shape of output '{}' depends on the inputs' values, so it is known only after a run.",
         slot.io->name);
  }
  return evaluate(slot.io->shape, state_->execution.read_symbols());
}

void Context::write_input(int input, const void* host, int64_t bytes) {
  IOSlot& slot = state_->input(input);
  check_transfer(slot, state_->shapes.get(input), host, bytes);
  if (bytes > state_->plan.buffers[slot.io->buffer].size) {
    fail(ErrorKind::invalid_engine, "Input '{}' is larger than the engine's buffer for it.", slot.io->name);
  }
  synchronize();
  if (slot.bound) state_->bind(slot, nullptr, 0);
  if (bytes > 0) state_->device.upload(state_->address(slot), host, bytes);
  slot.has_values = true;
}

const void* Context::output_address(int output) const {
  IOSlot& slot = state_->output(output);
  if (!slot.has_values) {
    fail(ErrorKind::invalid_argument, "Output '{}' has not been computed for the current shapes and memory.",
         slot.io->name);
  }
  return state_->address(slot);
}

void Context::read_output(int output, void* host, int64_t bytes) {
  const void* address = output_address(output);
  check_transfer(state_->output(output), output_shape(output), host, bytes);
  synchronize();
  if (bytes > 0) state_->device.download(host, address, bytes);
}

void Context::bind_input(int input, const void* address, int64_t capacity_bytes) {
  state_->bind(state_->input(input), const_cast<void*>(address), capacity_bytes);
}

void Context::bind_output(int output, void* address, int64_t capacity_bytes) {
  state_->bind(state_->output(output), address, capacity_bytes);
}

void Context::bind_arena(void* address, int64_t capacity_bytes) {
  state_->arena.bind(address, capacity_bytes);
  state_->binding_is_current = false;
}

int64_t Context::arena_bytes() const {
  state_->input_symbols();
  return state_->arena.bytes_for(state_->execution.selected());
}

StateStore& Context::states() {
  synchronize();
  return state_->states;
}

void Context::enqueue(void* stream) {
  if (state_->has_state() && state_->device.is_capturing(stream)) {
    fail(ErrorKind::invalid_argument,
         "The engine keeps state, which a captured run would not advance, so the stream cannot be capturing "
         "a graph.");
  }
  state_->update_binding(stream);
  for (const IOSlot& slot : state_->inputs) {
    if (!State::lacks_values(slot)) continue;
    fail(ErrorKind::invalid_argument, "Input '{}' has been neither written nor bound at its current shape.",
         slot.io->name);
  }
  // Runs on different streams would race for the arena.
  if (state_->busy_stream != stream) synchronize();
  // A caller that synchronizes its stream itself learns of a fault only here.
  if (state_->execution.faults().is_raised()) with_context("an earlier run", [&] { synchronize(); });
  state_->binding.faults = state_->execution.faults().state();
  state_->busy_stream = stream;
  state_->forget_outputs();  // A size that is read may be out of range.
  state_->states.fill_reset_states();
  state_->states.begin_run();
  try {
    state_->with_borrowed_memory([&] { state_->execution.enqueue(state_->binding, stream); });
  } catch (const Error&) {
    state_->forget_failed_run();  // The error may be that of an earlier run.
    throw;
  }
  for (IOSlot& slot : state_->outputs) slot.has_values = true;
  if (state_->plan.target.kind == DeviceKind::cpu) synchronize();  // The run has ended, so this only reports.
  state_->advance_states();
}

void Context::synchronize() {
  if (const auto stream = std::exchange(state_->busy_stream, std::nullopt))
    state_->execution.synchronize(*stream);
  if (!state_->execution.faults().is_raised()) {
    state_->has_unconfirmed_states = false;
    return;
  }
  state_->forget_failed_run();
  state_->execution.faults().throw_if_raised();
}

std::vector<double> Context::time(int samples) {
  synchronize();
  state_->prepare_timing(samples);
  std::vector<double> times;
  state_->with_borrowed_memory([&] { times = state_->execution.time(state_->binding, samples); });
  return times;
}

std::vector<StepProfile> Context::profile(int samples) {
  synchronize();
  state_->prepare_timing(samples);
  std::vector<StepProfile> steps;
  state_->with_borrowed_memory([&] { steps = state_->execution.profile(state_->binding, samples); });
  return steps;
}

Context::Prepared Context::prepare() {
  synchronize();
  state_->prepare_timing(1);
  Prepared prepared{state_->execution, state_->binding};
  for (const IOSlot& slot : state_->inputs) prepared.input_bytes.push_back(slot.bytes);
  if (std::ranges::any_of(state_->outputs, &IOSlot::grows)) state_->execution.time(state_->binding, 1);
  for (IOSlot& slot : state_->outputs) {
    prepared.output_bytes.push_back(slot.grows ? io_bytes(*slot.io, state_->execution.read_symbols())
                                               : slot.bytes);
    // A growing output may move, so the timed transfers use other memory of its size.
    if (slot.grows) {
      slot.own = state_->device.allocate(prepared.output_bytes.back());
      prepared.binding.buffers[slot.io->buffer] = slot.own.get();
    }
  }
  return prepared;
}

std::vector<Tensor> Context::run(std::span<const Tensor> inputs) {
  const Plan& plan = state_->plan;
  if (inputs.size() != state_->inputs.size()) {
    fail(ErrorKind::invalid_argument, "The engine takes {} inputs, but was given {}.", state_->inputs.size(),
         inputs.size());
  }
  for (int i = 0; i < inputs.size(); ++i) {
    if (inputs[i].dtype() != plan.inputs[i].dtype) {
      fail(ErrorKind::invalid_argument, "Input '{}' has type {}, but the engine takes {}.",
           plan.inputs[i].name, to_string(inputs[i].dtype()), to_string(plan.inputs[i].dtype));
    }
    set_input_shape(i, inputs[i].shape());
    write_input(i, inputs[i].bytes().data(), inputs[i].bytes().size());
  }
  enqueue(nullptr);
  std::vector<Tensor> outputs;
  for (int i = 0; i < state_->outputs.size(); ++i) {
    Tensor& output = outputs.emplace_back(plan.outputs[i].dtype, output_shape(i));
    read_output(i, output.mutable_data(), output.bytes().size());
  }
  return outputs;
}

}  // namespace kiln
