#include "builder/tactic/plan_builder.h"

#include "builder/memory/memory_planning.h"
#include "builder/tactic/step_report.h"
#include "core/shape/checked.h"
#include "plan/growth.h"
#include "support/os/paging.h"

namespace kiln {

const Tensor& DerivedConstants::get(const Tensor& source, const std::string& packing,
                                    const std::function<Tensor()>& make) {
  auto key = std::make_tuple(static_cast<const void*>(source.bytes().data()), source.shape(), packing);
  for (const DerivedConstants* other = earlier_; other; other = other->earlier_) {
    if (other->entries_.contains(key)) return other->entries_.at(key).derived;
  }
  auto found = entries_.find(key);
  if (found == entries_.end()) {
    found = entries_.emplace(std::move(key), Entry{source, make()}).first;
    release_mapped_pages();
  }
  return found->second.derived;
}

void DerivedConstants::keep_only(const std::set<const void*>& addresses) {
  std::erase_if(entries_,
                [&](const auto& entry) { return !addresses.contains(entry.second.derived.bytes().data()); });
}

class PlanBuilder::CandidateEmitter final : public Emitter {
 public:
  CandidateEmitter(PlanBuilder& plan_builder, const Problem& problem, const std::vector<int>& buffers)
      : plan_builder_(plan_builder), problem_(problem), buffers_(buffers) {}

  const Problem& problem() const override { return problem_; }

  BufferView view(ValueId value) override {
    if (const Tensor* constant = problem_.graph.constant(value)) return plan_builder_.add_constant(*constant);
    KILN_ASSERT(buffers_[value] >= 0);
    return {buffers_[value], problem_.layouts[value]};
  }

  BufferView derived(ValueId source, const std::string& packing,
                     const std::function<Tensor()>& make) override {
    const Tensor* constant = problem_.graph.constant(source);
    KILN_ASSERT(constant != nullptr);
    return plan_builder_.add_constant(plan_builder_.derived_.get(*constant, packing, make));
  }

  BufferView scratch(DType dtype, const Shape& shape) override {
    const Layout layout = dense_layout(dtype, shape, Format::linear);
    return {plan_builder_.add_buffer(Buffer::Kind::arena, layout), layout};
  }

  int module(std::string source) override {
    std::vector<std::string>& sources = plan_builder_.draft_.sources;
    const auto [entry, is_new] = plan_builder_.modules_.try_emplace(source, static_cast<int>(sources.size()));
    if (is_new) sources.push_back(std::move(source));
    return entry->second;
  }

  void add(Step step) override { plan_builder_.draft_.plan.steps.push_back(std::move(step)); }

 private:
  PlanBuilder& plan_builder_;
  const Problem& problem_;
  const std::vector<int>& buffers_;
};

PlanBuilder::PlanBuilder(const Target& target, const std::vector<Symbol>& symbols, DerivedConstants& derived)
    : derived_(derived) {
  draft_.plan.target = target;
  draft_.plan.symbols = symbols;
}

int PlanBuilder::add_buffer(Buffer::Kind kind, const Layout& layout) {
  const Dim bytes = extent_bytes(layout);
  Buffer buffer{.kind = kind, .size = std::max<int64_t>(bytes.upper(), 0)};
  // An input has such a size only while a kernel is benchmarked, and the benchmark then provides it.
  const bool is_large = should_grow(bytes);
  buffer.grows = is_large && kind != Buffer::Kind::input;
  if (!is_large && buffer.size >= kUnbounded) fail_on_overflow();
  draft_.plan.buffers.push_back(std::move(buffer));
  return static_cast<int>(draft_.plan.buffers.size()) - 1;
}

BufferView PlanBuilder::add_constant(const Tensor& tensor) {
  const Layout layout = dense_layout(tensor.dtype(), to_shape(tensor.shape()), Format::linear);
  const auto [entry, is_new] = constant_buffers_.try_emplace({tensor.bytes().data(), tensor.bytes().size()});
  if (is_new) {
    entry->second = add_buffer(Buffer::Kind::constant, layout);
    draft_.plan.buffers.back().data = tensor.bytes();
  }
  return {entry->second, layout};
}

void PlanBuilder::emit(const Problem& problem, const Candidate& candidate, const std::vector<int>& buffers,
                       const std::optional<StepReport>& report) {
  std::vector<Step>& steps = draft_.plan.steps;
  const size_t first = steps.size();
  CandidateEmitter emitter(*this, problem, buffers);
  candidate.emit(emitter);
  share_report(report.value_or(StepReport{.tactic = candidate.name}), std::span(steps).subspan(first));
}

Draft PlanBuilder::finish() && {
  plan_arena(draft_.plan);
  return std::move(draft_);
}

std::vector<int> add_io_buffers(PlanBuilder& plan_builder, const Problem& problem) {
  std::vector<int> buffers(problem.layouts.size(), -1);
  for (const GraphIO& input : problem.graph.inputs) {
    buffers[input.value] = plan_builder.add_buffer(Buffer::Kind::input, problem.layouts[input.value]);
  }
  for (const GraphIO& output : problem.graph.outputs) {
    buffers[output.value] = plan_builder.add_buffer(Buffer::Kind::output, problem.layouts[output.value]);
  }
  return buffers;
}

Draft draft_of(const Problem& problem, const Candidate& candidate, const Backend& backend,
               DerivedConstants& derived) {
  PlanBuilder plan_builder(backend.target, problem.graph.symbols, derived);
  plan_builder.emit(problem, candidate, add_io_buffers(plan_builder, problem));
  return std::move(plan_builder).finish();
}

Plan plan_of(const Problem& problem, const Candidate& candidate, const Backend& backend) {
  DerivedConstants derived;
  Draft draft = draft_of(problem, candidate, backend, derived);
  for (const std::string& source : draft.sources)
    draft.plan.modules.push_back(backend.compiler->compile(source));
  return std::move(draft.plan);
}

}  // namespace kiln
