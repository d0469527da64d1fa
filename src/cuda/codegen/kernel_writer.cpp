#include "cuda/codegen/kernel_writer.h"

#include <algorithm>

#include "builder/tactic/step_checks.h"
#include "cuda/jit/embedded.h"
#include "ops/movement/gather.h"

namespace kiln::cuda {

std::string_view type_name(DType dtype) {
  constexpr std::string_view kNames[kDTypeCount] = {
      "float",          "half", "bfloat",   "double",    "signed char",        "unsigned char", "short",
      "unsigned short", "int",  "unsigned", "long long", "unsigned long long", "bool",          "fp8"};
  return kNames[static_cast<int>(dtype)];
}

bool needs_wide_index(const Problem& problem) {
  // The limit is well below 2^31, since tiles and windows reach beyond a tensor's end.
  // The runtime holds tensors with open sizes to the same limit.
  constexpr int64_t kNarrowLimit = kMostOpenElements;
  return std::any_of(problem.layouts.begin(), problem.layouts.end(), [](const Layout& layout) {
    return growth_of(layout) != Growth::open && std::max(extent_bytes(layout).upper() / size_of(layout.dtype),
                                                         element_count(layout.shape).upper()) > kNarrowLimit;
  });
}

KernelWriter::KernelWriter(Emitter& emitter, const Gpu& gpu, std::string entry)
    : emitter_(emitter),
      gpu_(gpu),
      has_wide_index_(needs_wide_index(emitter.problem())),
      entry_(std::move(entry)) {}

void KernelWriter::constants(std::initializer_list<std::pair<std::string_view, int64_t>> values) {
  for (const auto& [name, value] : values) {
    if (value < INT32_MIN || value > UINT32_MAX)
      fail(ErrorKind::unsupported, "The size {} is too large for the kernel {}.", value, entry_);
    constants_ += fmt::format("constexpr int {} = {};\n", name, value);
  }
}

void KernelWriter::alias(std::string_view name, std::string_view type) {
  constants_ += fmt::format("using {} = {};\n", name, type);
}

void KernelWriter::define(std::string_view code) { definitions_.append(code).append("\n"); }

void KernelWriter::field(std::string_view name, const Dim& value) {
  members_ += fmt::format("  Index {};\n", name);
  arguments_.emplace_back(IntegerArgument{value, has_wide_index_ ? 8 : 4});
}

void KernelWriter::sizes(std::initializer_list<std::pair<std::string_view, Dim>> values) {
  for (const auto& [name, value] : values) {
    if (value.is_constant()) {
      members_ += fmt::format("  static constexpr Index {} = {};\n", name, value.constant());
    } else {
      field(name, value);
    }
  }
}

std::string KernelWriter::expression(const Dim& value) {
  if (value.is_constant()) return fmt::format("Index({})", value.constant());
  const auto found = std::find(dynamic_sizes_.begin(), dynamic_sizes_.end(), value);
  const std::string name = fmt::format("size{}", found - dynamic_sizes_.begin());
  if (found == dynamic_sizes_.end()) {
    dynamic_sizes_.push_back(value);
    field(name, value);
  }
  return "a." + name;
}

void KernelWriter::size_list(std::string_view name, const Shape& values, bool wide) {
  std::string choice;
  for (size_t i = 0; i < values.size(); ++i) {
    std::string value = fmt::format("{}{}", name, i);
    if (values[i].is_constant()) {
      value = std::to_string(values[i].constant());
    } else if (wide) {
      members_ += fmt::format("  long long {};\n", value);
      arguments_.emplace_back(IntegerArgument{values[i], 8});
    } else {
      field(value, values[i]);
    }
    choice += fmt::format("i == {} ? {} : ", i, value);
  }
  members_ += fmt::format("  constexpr {} {}(int i) const {{ return {}0; }}\n", wide ? "long long" : "Index",
                          name, choice);
}

void KernelWriter::index_map(std::string_view name, const IndexMap& index_map, std::string_view count) {
  std::string body;
  for (int axis = index_map.rank() - 1; axis >= 0; --axis) {
    if (axis == 0) {
      body += "  at = rest;\n";
    } else {
      body += fmt::format("  at = rest % {0}, rest /= {0};\n", expression(max(index_map.sizes[axis], 1)));
    }
    for (size_t track = 0; track < index_map.tracks.size(); ++track) {
      const Dim& stride = index_map.tracks[track][axis];
      if (stride != 0) body += fmt::format("  place.at[{}] += at * {};\n", track, expression(stride));
    }
  }
  define(
      fmt::format("inline Place<{0}> {1}(const Args& a, UnsignedIndex rest) {{\n  Place<{0}> place = {{}};\n"
                  "  [[maybe_unused]] Index at;\n{2}  place.count = {3};\n  return place;\n}}",
                  index_map.tracks.size(), name, body, count));
}

// Written views are numbered downwards from -1, until `launch` knows how many reads come before them.
int KernelWriter::add_view(BufferView view, bool is_written) {
  std::vector<BufferView>& views = is_written ? step_.writes : step_.reads;
  views.push_back(std::move(view));
  return is_written ? -static_cast<int>(views.size()) : static_cast<int>(views.size()) - 1;
}

void KernelWriter::add_tensor(std::string_view name, BufferView view, int alignment, bool is_written) {
  members_ += fmt::format("  Tensor<{}, {}> {};\n", type_name(view.layout.dtype), alignment, name);
  arguments_.emplace_back(PointerArgument{add_view(std::move(view), is_written)});
}

void KernelWriter::add_map(std::string_view name, BufferView view, TensorMapArgument descriptor,
                           bool is_written) {
  members_ += fmt::format("  TensorMap {};\n", name);
  descriptor.view = add_view(std::move(view), is_written);
  arguments_.emplace_back(std::move(descriptor));
}

void KernelWriter::input(std::string_view name, BufferView view, int alignment) {
  add_tensor(name, std::move(view), alignment, false);
}

void KernelWriter::output(std::string_view name, BufferView view, int alignment) {
  add_tensor(name, std::move(view), alignment, true);
}

void KernelWriter::input_map(std::string_view name, BufferView view, TensorMapArgument descriptor) {
  add_map(name, std::move(view), std::move(descriptor), false);
}

void KernelWriter::output_map(std::string_view name, BufferView view, TensorMapArgument descriptor) {
  add_map(name, std::move(view), std::move(descriptor), true);
}

void KernelWriter::direction_hint() {
  cache_hints_.direction_argument = static_cast<int>(arguments_.size());
  field("backwards", 0);
}

void KernelWriter::prefetch_hint(BufferView weights) {
  const auto read = static_cast<int>(step_.reads.size());
  input("later_weights", std::move(weights));
  cache_hints_.prefetch = {.read = read, .bytes_argument = static_cast<int>(arguments_.size())};
  field("later_bytes", 0);
}

void KernelWriter::fault_state() {
  constants_ += "#include \"core/fault.h\"\n";
  members_ += "  FaultState* faults;\n";
  arguments_.emplace_back(FaultArgument{});
}

void KernelWriter::value_check() {
  const ops::Check& check = *ops::check_of(problem().node().op);
  const StepCheck& stored = step_.check.emplace(step_check(problem()));
  fault_state();
  field("check", stored.id);  // A field lets the checks of different layers share their code.
  size_list("bound", {check.least, check.most}, true);
  define(
      fmt::format("inline void check_value(const Args& a, long long value) {{\n"
                  "  if ({}) raise_fault(a.faults, a.check, value, a.bound(0), a.bound(1));\n}}",
                  stored.has_range ? "value < a.bound(0) || value > a.bound(1)" : "value == 0"));
}

void KernelWriter::in_namespace(std::string_view name, const std::function<void()>& write) {
  const std::string constants = std::exchange(constants_, {}), members = std::exchange(members_, {}),
                    definitions = std::exchange(definitions_, {});
  std::vector<Dim> dynamic_sizes = std::exchange(dynamic_sizes_, {});
  // Arguments are packed without regard to structs, so this one must start and end on its alignment.
  const auto align = [&](std::string_view member) {
    members_ += fmt::format("  long long {};\n", member);
    arguments_.emplace_back(IntegerArgument{0, 8});
  };
  align("start");
  write();
  align("end");
  constants_ = fmt::format("{}namespace {} {{\n{}struct Args {{\n{}}};\n{}}}\n", constants, name, constants_,
                           members_, definitions_);
  members_ = fmt::format("{0}  ::{1}::Args {1};\n", members, name);
  definitions_ = definitions;
  dynamic_sizes_ = std::move(dynamic_sizes);
}

void KernelWriter::launch(const LaunchGrid& grid) {
  if (grid.blocks == 0) return;
  const auto renumber = [&](int& view) {
    if (view < 0) view = static_cast<int>(step_.reads.size()) - view - 1;
  };
  for (Argument& argument : arguments_) {
    if (auto* pointer = std::get_if<PointerArgument>(&argument)) renumber(pointer->view);
    if (auto* map = std::get_if<TensorMapArgument>(&argument)) renumber(map->view);
  }
  constants({{"kThreads", grid.threads}, {"kBlocksPerSm", grid.blocks_per_sm}});
  const int module = emitter_.module(fmt::format(
      "using Index = {0};\nusing UnsignedIndex = unsigned {0};\n#include \"cuda/codegen/common.cuh\"\n{1}"
      "struct Args {{\n{2}}};\n{3}#include \"{4}\"\n",
      has_wide_index_ ? "long long" : "int", constants_, members_, definitions_, kernel_file(entry_)));
  step_.action = GpuKernel{entry_,
                           {.module = module,
                            .grid = {grid.blocks, 1, 1},
                            .threads = grid.threads,
                            .cluster = grid.cluster,
                            .shared_bytes = grid.shared_bytes,
                            .waits_for_predecessor = gpu_.has_dependent_launch(),
                            .arguments = std::move(arguments_),
                            .cache_hints = cache_hints_}};
  emitter_.add(std::move(step_));
}

}  // namespace kiln::cuda
