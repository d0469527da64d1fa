#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "builder/tactic/tactic.h"

namespace kiln {

// Caches the constants that tactics derive, such as packed weights, so that each is computed once.
class DerivedConstants {
 public:
  // A constant that `earlier` has is taken from there. It must outlive this.
  explicit DerivedConstants(const DerivedConstants* earlier = nullptr) : earlier_(earlier) {}

  const Tensor& get(const Tensor& source, const std::string& packing, const std::function<Tensor()>& make);
  void keep_only(const std::set<const void*>& addresses);
  void add(const DerivedConstants& other) { entries_.insert(other.entries_.begin(), other.entries_.end()); }

 private:
  struct Entry {
    Tensor source;  // The source is kept alive so that its address, which is in the key, is not reused.
    Tensor derived;
  };
  const DerivedConstants* earlier_;
  std::map<std::tuple<const void*, Ints, std::string>, Entry> entries_;
};

// A draft is a plan whose modules have not been compiled yet.
struct Draft {
  Plan plan;
  std::vector<std::string> sources;
};

// Collects buffers and the steps that candidates emit.
class PlanBuilder {
 public:
  PlanBuilder(const Target& target, const std::vector<Symbol>& symbols, DerivedConstants& derived);

  // Adds a buffer that is large enough for `layout` at the largest shapes.
  int add_buffer(Buffer::Kind kind, const Layout& layout);
  BufferView add_constant(const Tensor& tensor);

  // Emits the candidate's steps. buffers[v] is the buffer of value v, for each input and output of the
  // problem.
  void emit(const Problem& problem, const Candidate& candidate, const std::vector<int>& buffers,
            const std::optional<StepReport>& report = {});

  // Plans the arena's memory, and returns the draft.
  Draft finish() &&;

 private:
  class CandidateEmitter;

  Draft draft_;
  DerivedConstants& derived_;
  std::map<std::pair<const void*, size_t>, int> constant_buffers_;
  std::map<std::string, int> modules_;
};

// Adds a buffer for each input and then each output of the problem. The result is indexed by value.
std::vector<int> add_io_buffers(PlanBuilder& plan_builder, const Problem& problem);

// Drafts a plan that runs one candidate. Its first buffers are the problem's inputs and then its outputs, and
// it has no IOTensors.
Draft draft_of(const Problem& problem, const Candidate& candidate, const Backend& backend,
               DerivedConstants& derived);

// Returns the plan of draft_of, compiled. It is safe to call from many threads.
Plan plan_of(const Problem& problem, const Candidate& candidate, const Backend& backend);

}  // namespace kiln
