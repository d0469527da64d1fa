#include "plan/library_step.h"

#include <algorithm>

namespace kiln {
namespace {

constexpr std::string_view kLibraryKernel = "library";

enum LibraryAttribute { kCall, kStrides, kDilations, kPads, kAttributeCount };
enum Number { kLibrary, kMajor, kChoice, kTail, kAllowsTf32, kGroups, kNumberCount };

void require_of_call(bool condition) {
  if (!condition) fail(ErrorKind::invalid_engine, "The step that calls a library is malformed.");
}

Ints numbers_of(const Attribute& attribute) {
  require_of_call(is_static(attribute.integers));
  Ints numbers = constants(attribute.integers);
  require_of_call(
      std::ranges::all_of(numbers, [](int64_t number) { return number >= 0 && number <= INT32_MAX; }));
  return numbers;
}

void check_operands(const Step& step, const LibraryCall& call) {
  const bool convolves = call.library == LibraryCall::Library::cudnn;
  const int rank = convolves ? 4 : 3;
  require_of_call(step.reads.size() == (call.tail == LibraryCall::Tail::none ? 2 : 3) &&
                  step.writes.size() == 2);
  for (const BufferView& view : {step.reads[0], step.reads[1], step.writes[0]})
    require_of_call(view.layout.rank() == rank);
  for (const Ints* list : {&call.strides, &call.dilations, &call.pads})
    require_of_call(list->size() == (convolves ? 2 : 0));
  require_of_call(step.writes[1].layout.rank() == 1 && is_static(step.writes[1].layout.shape));
}

}  // namespace

bool is_library_call(const Step& step) { return step.kernel == kLibraryKernel; }

Step library_step(const LibraryCall& call, std::vector<BufferView> reads, std::vector<BufferView> writes) {
  const Ints numbers = {static_cast<int64_t>(call.library), call.major,       call.choice,
                        static_cast<int64_t>(call.tail),    call.allows_tf32, call.groups};
  return {.kernel = std::string(kLibraryKernel),
          .reads = std::move(reads),
          .writes = std::move(writes),
          .attributes = {{"call", to_shape(numbers)},
                         {"strides", to_shape(call.strides)},
                         {"dilations", to_shape(call.dilations)},
                         {"pads", to_shape(call.pads)}}};
}

LibraryCall read_library_step(const Step& step) {
  require_of_call(step.attributes.size() == kAttributeCount);
  const Ints numbers = numbers_of(step.attributes[kCall]);
  require_of_call(numbers.size() == kNumberCount &&
                  numbers[kLibrary] <= static_cast<int>(LibraryCall::Library::cudnn) &&
                  numbers[kTail] <= static_cast<int>(LibraryCall::Tail::bias_relu));
  LibraryCall call{.library = static_cast<LibraryCall::Library>(numbers[kLibrary]),
                   .major = static_cast<int>(numbers[kMajor]),
                   .choice = static_cast<int>(numbers[kChoice]),
                   .tail = static_cast<LibraryCall::Tail>(numbers[kTail]),
                   .allows_tf32 = numbers[kAllowsTf32] != 0,
                   .groups = numbers[kGroups],
                   .strides = numbers_of(step.attributes[kStrides]),
                   .dilations = numbers_of(step.attributes[kDilations]),
                   .pads = numbers_of(step.attributes[kPads])};
  check_operands(step, call);
  return call;
}

std::string library_name(const LibraryCall& call) {
  return fmt::format("{} {}", call.library == LibraryCall::Library::cudnn ? "cuDNN" : "cuBLASLt", call.major);
}

}  // namespace kiln
