#include <algorithm>
#include <limits>

#include "compose/elementwise.h"
#include "compose/indexing.h"
#include "compose/rearrange.h"
#include "import/onnx/operators.h"

namespace kiln::onnx {
namespace {

using namespace compose;

constexpr int64_t kMaxTurns = 4096;

std::optional<bool> known_truth(Expr condition) {
  const auto values = condition.known_values();
  if (!values || values->size() != 1 || !values->front().is_constant()) return {};
  return values->front() != 0;
}

Expr tensor_of(const Item& item) {
  if (!item.tensor)
    fail(ErrorKind::unsupported, "Where values are chosen or stacked at run time, they must be tensors.");
  return item.tensor;
}

// Chooses at run time between results that have both been computed.
Items select(Expr condition, const Items& if_true, const Items& if_false) {
  if (if_true.size() != if_false.size())
    fail(ErrorKind::invalid_model, "Its branches differ in their number of outputs.");
  Items chosen;
  for (size_t i = 0; i < if_true.size(); ++i) {
    const Expr a = tensor_of(if_true[i]), b = tensor_of(if_false[i]);
    if (a.shape() != b.shape()) {
      fail(ErrorKind::unsupported,
           "The shape of its result depends on a condition that is known only at run time.");
    }
    chosen.emplace_back(where(reshape(condition, {}), a, b));
  }
  return chosen;
}

struct Branch {
  Items results;
  std::optional<Error> error;  // Why it cannot run on inputs of these shapes.
};

Branch try_branch(Call& call, std::string_view name) {
  const Constraints before = call.composer().constraints();
  try {
    return {call.run(name, {})};
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::invalid_model) throw;
    call.composer().constraints() = before;
    return {{}, error};
  }
}

// A model may keep a branch for each of several input shapes. One that fails on the shapes at hand would be
// an error to take, which an engine can report only by giving NaN.
Items not_a_number_like(Call& call, const Items& results, const Error& error) {
  Items poisoned;
  for (const Item& item : results) {
    if (!item.tensor || !is_float(item.tensor.dtype())) throw error;
    const Expr nan = call.composer().scalar(std::numeric_limits<double>::quiet_NaN(), item.tensor.dtype());
    poisoned.emplace_back(expand(nan, item.tensor.shape()));
  }
  call.composer().warn(
      fmt::format("A branch of an If cannot run on inputs of these shapes, and gives NaN if it is taken: {}",
                  error.what()));
  return poisoned;
}

Items branch(Call& call) {
  call.ignore({"then_branch", "else_branch"});
  if (const auto truth = known_truth(call[0])) return call.run(*truth ? "then_branch" : "else_branch", {});
  Branch first = try_branch(call, "then_branch"), second = try_branch(call, "else_branch");
  if (first.error && second.error) throw Error(*first.error);
  if (first.error) first.results = not_a_number_like(call, second.results, *first.error);
  if (second.error) second.results = not_a_number_like(call, first.results, *second.error);
  return select(call[0], first.results, second.results);
}

// The outputs of a body: the values carried to the next turn, then those that are stacked over the turns.
class Turns {
 public:
  explicit Turns(Items initial) : carried(std::move(initial)) {}

  // Returns the new carried values.
  Items record(Items results) {
    if (results.size() < carried.size()) {
      fail(ErrorKind::invalid_model, "Its body has too few outputs to carry {} values.", carried.size());
    }
    stacks.resize(results.size() - carried.size());
    for (size_t i = 0; i < stacks.size(); ++i) stacks[i].push_back(tensor_of(results[carried.size() + i]));
    results.resize(carried.size());
    return results;
  }

  Items carried;
  std::vector<std::vector<Expr>> stacks;
};

[[noreturn]] void fail_turns() {
  fail(ErrorKind::unsupported, "Loops are unrolled, so their number of turns must be fixed, and {} at most.",
       kMaxTurns);
}

Items loop(Call& call) {
  Composer& composer = call.composer();
  const Dim most = call.optional(0) ? call.size(0, "M") : INT64_MAX;
  if (!most.is_constant()) fail_turns();
  const Items& inputs = call.items();
  Turns turns(inputs.size() > 2 ? Items(inputs.begin() + 2, inputs.end()) : Items{});
  Expr is_running = call.optional(1) ? call[1] : composer.scalar(1, DType::boolean);
  // Returns whether the body wants to go on, and the carried values.
  const auto run_body = [&](int64_t turn) {
    Items arguments = {composer.sizes({}, {turn}), is_running};
    arguments.insert(arguments.end(), turns.carried.begin(), turns.carried.end());
    const Items results = call.run("body", arguments);
    if (results.empty()) fail(ErrorKind::invalid_model, "Its body has no outputs.");
    return std::pair(tensor_of(results[0]), turns.record({results.begin() + 1, results.end()}));
  };

  int64_t count = 0;
  for (; count < most.constant() && known_truth(is_running) != false; ++count) {
    const bool is_certain = known_truth(is_running).has_value();
    if (count == kMaxTurns || (!is_certain && most.constant() > kMaxTurns)) fail_turns();
    const auto [goes_on, next] = run_body(count);
    if (!is_certain && !turns.stacks.empty()) fail_turns();
    turns.carried = is_certain ? next : select(is_running, next, turns.carried);
    if (call.optional(1)) is_running = is_running & goes_on;
  }
  call.ignore({"body"});
  if (count == 0 && call.output_count() > turns.carried.size()) run_body(0);  // To learn the stacks' types.
  Items results = turns.carried;
  for (const std::vector<Expr>& parts : turns.stacks)
    results.emplace_back(slice(stack(parts, 0), 0, 0, count));
  return results;
}

Items scan(Call& call) {
  if (call.opset() < 9) fail(ErrorKind::unsupported, "The batched form of opset 8 is not supported.");
  const std::vector<Expr> inputs = call.tensors();
  const int64_t scanned = call.integer("num_scan_inputs"), states = std::ssize(inputs) - scanned;
  if (scanned < 1 || states < 0)
    fail(ErrorKind::invalid_model, "It cannot scan {} of its {} inputs.", scanned, inputs.size());
  const auto setting = [&](std::string_view name, size_t index) {
    const Ints values = call.integers(name);
    return index < values.size() ? values[index] : 0;
  };
  const Dim length = inputs[states].dim(setting("scan_input_axes", 0));
  if (!length.is_constant() || length == 0 || length.constant() > kMaxTurns) fail_turns();

  Turns turns(Items(inputs.begin(), inputs.begin() + states));
  for (int64_t turn = 0; turn < length.constant(); ++turn) {
    Items arguments = turns.carried;
    for (int64_t i = 0; i < scanned; ++i) {
      const int64_t position = setting("scan_input_directions", i) ? -1 - turn : turn;
      arguments.emplace_back(pick(inputs[states + i], setting("scan_input_axes", i), position));
    }
    turns.carried = turns.record(call.run("body", arguments));
  }
  call.ignore({"scan_output_axes", "scan_output_directions"});
  Items results = turns.carried;
  for (size_t i = 0; i < turns.stacks.size(); ++i) {
    if (setting("scan_output_directions", i)) std::ranges::reverse(turns.stacks[i]);
    results.emplace_back(stack(turns.stacks[i], setting("scan_output_axes", i)));
  }
  return results;
}

}  // namespace

Family control_operators() {
  return {
      "Control flow",
      {
          {"If", branch,
           "If the condition is not constant, both branches run, and their results must have equal shapes."},
          {"Loop", loop,
           "Unrolled: 4096 turns at most. It may stop early at run time only with a constant `M` and no scan "
           "outputs."},
          {"Scan", scan, "From opset 9. Unrolled: a fixed length of 1 to 4096."},
      }};
}

}  // namespace kiln::onnx
