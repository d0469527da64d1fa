#include "compose/rearrange.h"
#include "import/onnx/operators.h"

namespace kiln::onnx {
namespace {

using namespace compose;

// Sequences exist only while the model is imported, so their lengths and positions must be constants.

constexpr int64_t kMaxParts = 1 << 16;

// The position that an input names, or `last` if it is omitted.
int64_t position(Call& call, size_t input, int64_t length, int64_t last) {
  const int64_t given = call.optional(input) ? call.size(input, "position").constant() : last;
  const int64_t from_front = given < 0 ? given + length : given;
  if (from_front < 0 || from_front > last) {
    fail(ErrorKind::invalid_model, "Position {} is outside a sequence of {} tensors.", given, length);
  }
  return from_front;
}

Expr element_at(Call& call) {
  const std::vector<Expr> elements = call.sequence(0);
  return elements[position(call, 1, std::ssize(elements), std::ssize(elements) - 1)];
}

Items insert(Call& call) {
  std::vector<Expr> elements = call.sequence(0);
  elements.insert(elements.begin() + position(call, 2, std::ssize(elements), std::ssize(elements)), call[1]);
  return {Item::sequence_of(elements)};
}

Items erase(Call& call) {
  std::vector<Expr> elements = call.sequence(0);
  elements.erase(elements.begin() + position(call, 1, std::ssize(elements), std::ssize(elements) - 1));
  return {Item::sequence_of(elements)};
}

Items empty_sequence(Call& call) {
  call.ignore({"dtype"});
  return {Item::sequence_of({})};
}

Items split_to_sequence(Call& call) {
  const Expr x = call[0];
  const int64_t axis = call.integer("axis", 0);
  const bool keeps_axis = call.flag("keepdims", true) || call.optional(1);
  if (call.optional(1) && call[1].rank() > 0)
    return {Item::sequence_of(split(x, axis, call.sizes(1, "split")))};

  const Dim chunk = call.optional(1) ? call.size(1, "split") : 1, size = x.dim(axis);
  if (chunk.typical() < 1)
    fail(ErrorKind::invalid_model, "Its parts cannot have the size {}.", to_string(chunk));
  const int64_t count = ceil_div(size, chunk).constant();
  if (count > kMaxParts) fail(ErrorKind::unsupported, "A sequence may have {} tensors at most.", kMaxParts);
  std::vector<Expr> parts;
  for (int64_t i = 0; i < count; ++i) {
    const Expr part = slice(x, axis, chunk * i, i + 1 < count ? chunk : size - chunk * i);
    parts.push_back(keeps_axis ? part : squeeze(part, {axis}));
  }
  return {Item::sequence_of(parts)};
}

Expr join_sequence(Call& call) {
  return (call.flag("new_axis") ? stack : concat)(call.sequence(0), call.integer("axis"));
}

Items map_sequences(Call& call) {
  call.ignore({"body"});
  const size_t length = call.sequence(0).size();
  std::vector<std::vector<Expr>> outputs(call.output_count());
  for (size_t i = 0; i < length; ++i) {
    Items arguments;
    for (const Item& input : call.items()) {
      if (input.sequence && input.sequence->size() != length)
        fail(ErrorKind::invalid_model, "Its sequences differ in length.");
      arguments.emplace_back(input.sequence ? (*input.sequence)[i] : input.tensor);
    }
    const Items results = call.run("body", arguments);
    if (results.size() != outputs.size())
      fail(ErrorKind::invalid_model, "Its body must have {} outputs.", outputs.size());
    for (size_t j = 0; j < outputs.size(); ++j) outputs[j].push_back(results[j].tensor);
  }
  Items sequences;
  for (const std::vector<Expr>& elements : outputs) sequences.push_back(Item::sequence_of(elements));
  return sequences;
}

// An optional is its element, or an omitted value.
Items wrap_or_unwrap(Call& call) {
  call.ignore({"type"});
  return call.items().empty() ? Items(1) : call.items();
}

Expr has_element(Call& call) {
  const Item item = wrap_or_unwrap(call)[0];
  return call.composer().scalar(item.tensor || item.sequence, DType::boolean);
}

}  // namespace

Family sequence_operators() {
  constexpr std::string_view kPosition = "Constant `position`.";
  return {"Sequences and optionals",
          {
              {"SequenceEmpty", empty_sequence},
              {"SequenceConstruct", [](Call& call) { return Items{Item::sequence_of(call.tensors())}; }},
              {"SequenceInsert", insert, kPosition},
              {"SequenceErase", erase, kPosition},
              {"SequenceAt", element_at, kPosition},
              {"SequenceLength",
               [](Call& call) { return call.composer().sizes({}, {std::ssize(call.sequence(0))}); }},
              {"SequenceMap", map_sequences},
              {"SplitToSequence", split_to_sequence, "A fixed number of parts."},
              {"ConcatFromSequence", join_sequence},
              {"Optional", wrap_or_unwrap},
              {"OptionalGetElement", wrap_or_unwrap},
              {"OptionalHasElement", has_element},
          }};
}

}  // namespace kiln::onnx
