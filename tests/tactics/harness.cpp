#include "tactics/harness.h"

#include <hwy/targets.h>

#include <cstdlib>
#include <map>
#include <random>

#include "builder/tactic/modules.h"
#include "builder/tactic/storage.h"
#include "cpu/tactics/cpu_backend.h"
#include "cuda/backend/cuda_backend.h"
#include "cuda/backend/families.h"
#include "cuda/backend/library_tactics.h"
#include "cuda/device/cuda_device.h"
#include "helpers/blank_compiler.h"
#include "helpers/tensors.h"
#include "ir/evaluate.h"
#include "ops/contraction/conv.h"
#include "ops/contraction/matmul.h"
#include "ops/contraction/sparsity.h"
#include "support/files.h"
#include "tactics/bench.h"

namespace kiln::test {
namespace {

constexpr int kFailuresShownPerCase = 12;

Tensor random_bytes(const Ints& shape, unsigned seed) {
  return random_tensor(shape, seed, 129).converted(DType::i8);
}

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

bool is_selected(const char* filter, const std::string& name) {
  return name.find(setting(filter)) != std::string::npos;
}

size_t number_setting(const char* name, size_t usual) {
  const std::string text = setting(name);
  return text.empty() ? usual : std::strtoul(text.c_str(), nullptr, 10);
}

bool is_stand_in(const Backend& backend) { return backend.target.device_name.starts_with("Stand-in"); }

// Chooses the candidates to run, the same in every run. Compiling all of a GPU's would take days.
class Sampler {
 public:
  explicit Sampler(const Backend& backend)
      : limit_(number_setting("KILN_TEST_CANDIDATES", is_stand_in(backend) ? 4
                                                      : backend.compiler   ? 1
                                                                           : 0)),
        one_in_(number_setting("KILN_TEST_ONE_IN", backend.compiler && !is_stand_in(backend) ? 24 : 1)) {}

  std::vector<Candidate> choose(const std::string& family, std::vector<Candidate> all) {
    constexpr int kAlwaysTaken = 4;  // So that a family which few cases suit is not missed.
    std::erase_if(
        all, [](const Candidate& candidate) { return !is_selected("KILN_TEST_TACTIC", candidate.name); });
    if (all.empty() || (++offers_[family] > kAlwaysTaken && one_in_ > 1 && random_() % one_in_ != 0))
      return {};
    if (limit_ == 0 || all.size() <= limit_) return all;
    const size_t first = random_();
    std::vector<Candidate> kept;
    for (size_t i = 0; i < limit_; ++i) kept.push_back(all[(first + i * all.size() / limit_) % all.size()]);
    return kept;
  }

 private:
  size_t limit_, one_in_;
  std::minstd_rand random_;
  std::map<std::string, int> offers_;
};

// These round intermediate values to halves, where all others keep FP32.
int slack_of(const std::string& candidate) {
  const auto holds = [&](const char* part) { return candidate.find(part) != std::string::npos; };
  return holds(".fp16.half2") || holds(".fp16.winograd") || holds("tensor_core.recurrent") ? 6 : 1;
}

// Later GPUs still run Volta's instruction, slowly, so its kernels are tested on them too.
Backend with_volta_mma(Backend backend) {
  if (!cuda::typical_gpu(backend.target.architecture).has_mma()) return backend;
  backend.tactics.push_back(cuda::mma_tactic(cuda::typical_gpu("sm_70")));
  Tactic& tactic = backend.tactics.back();
  tactic.family = "volta_mma";
  tactic.candidates = [plain = tactic.candidates](const Problem& problem) {
    std::vector<Candidate> candidates = plain(problem);
    for (Candidate& candidate : candidates) candidate.name += " as on Volta";
    return candidates;
  };
  return backend;
}

Backend backend_named(const std::string& name) {
  if (name == "cpu") return cpu::make_backend();
  const std::string target = setting("KILN_TEST_TARGET");
  if (!target.empty()) return with_volta_mma(cuda::make_offline_backend(target, default_cache_folder()));
  const auto gpu = static_cast<int>(number_setting("KILN_TEST_GPU", 0));
  Backend backend = cuda::make_backend(gpu, default_cache_folder());
  if (is_stand_in(backend)) {
    backend.compiler = std::make_shared<BlankCompiler>();
    return backend;
  }
  for (const std::string_view family : cuda::kLibraryFamilies) {
    try {
      cuda::add_library_family(backend, gpu, family);
    } catch (const Error& error) {
      fmt::print("Skipping the family {}. {}\n", family, error.what());
    }
  }
  return with_volta_mma(std::move(backend));
}

struct Subject {
  Backend backend;
  Sampler sampler{backend};
  std::map<std::string, int64_t> runs;  // Of each family.
};

// Keeps the backends between tests, and at the end accounts for every family.
class Subjects : public ::testing::Environment {
 public:
  void SetUp() override {
    if (!setting("KILN_TEST_PORTABLE").empty()) hwy::DisableTargets(~(HWY_EMU128 | HWY_SCALAR));
  }

  Subject& named(const std::string& name) {
    if (!subjects_.contains(name)) subjects_.emplace(name, Subject{backend_named(name)});
    return subjects_[name];
  }

  void TearDown() override {
    for (auto& [name, subject] : subjects_) {
      for (const Tactic& tactic : subject.backend.tactics) {
        const int64_t runs = subject.runs[tactic.family];
        fmt::print("{}, {}: {} candidates run\n", subject.backend.target.device_name, tactic.family, runs);
        EXPECT_TRUE(runs > 0 || !ran_everything(name)) << "No case exercises the family " << tactic.family;
      }
    }
    subjects_.clear();
  }

 private:
  static bool ran_everything(const std::string& backend) {
    const ::testing::UnitTest& program = *::testing::UnitTest::GetInstance();
    for (int i = 0; i < program.total_test_suite_count(); ++i) {
      const ::testing::TestSuite& suite = *program.GetTestSuite(i);
      for (int j = 0; j < suite.total_test_count(); ++j) {
        const ::testing::TestInfo& test = *suite.GetTestInfo(j);
        if (std::string_view(test.name()).ends_with(backend) && !test.should_run()) return false;
      }
    }
    return (setting("KILN_TEST_CASE") + setting("KILN_TEST_VARIANT") + setting("KILN_TEST_TACTIC") +
            setting("KILN_TEST_TARGET"))
        .empty();
  }

  std::map<std::string, Subject> subjects_;
};

Subjects& subjects = *static_cast<Subjects*>(::testing::AddGlobalTestEnvironment(new Subjects));

class Examination {
 public:
  Examination(const Case& test, Subject& subject) : case_(test), subject_(subject), graph_(test.graph) {
    graph_.outputs = {{"result", test.result()}};
    variants_ = variants_of(graph_, subject.backend);
    std::erase_if(variants_,
                  [](const Variant& variant) { return !is_selected("KILN_TEST_VARIANT", variant.name); });
    if (!test.has_outliers) return;
    std::erase_if(variants_, [](const Variant& variant) { return variant.exact_in != DType::f32; });
    for (Variant& variant : variants_) variant.largest_typical_size = 1;
  }

  void run() {
    std::vector<std::vector<Entry>> entries;
    for (const Variant& variant : variants_) entries.push_back(entries_for(variant));
    std::vector<const Draft*> drafts;
    for (const std::vector<Entry>& group : entries) {
      for (const Entry& entry : group) drafts.push_back(&entry.draft);
    }
    modules_.prepare(drafts);
    for (const Ints& symbols : case_.runs) {
      for (size_t i = 0; i < variants_.size(); ++i) examine(variants_[i], entries[i], symbols);
    }
    EXPECT_EQ(failures_, 0) << "In the case " << case_.name;
  }

 private:
  struct Entry {
    std::string family, name;
    Draft draft;
  };
  struct Reference {
    std::vector<Tensor> inputs;
    Tensor output;
  };

  void report(const Variant& variant, const std::string& candidate, const std::string& fault) {
    if (++failures_ > kFailuresShownPerCase) return;
    fmt::print("FAILED {} | {} | {} | {}\n", case_.name, variant.name, candidate, fault);
  }

  void trace(const Variant& variant, const std::string& candidate) const {
    if (setting("KILN_TEST_TRACE").empty()) return;
    fmt::print(stderr, "Running {} | {} | {}\n", case_.name, variant.name, candidate);
  }

  std::vector<Entry> entries_for(const Variant& variant) {
    const Problem& problem = variant.problem;
    const size_t nodes = problem.graph.nodes.size();
    std::vector<Entry> entries;
    bool has_general = has_blocks(problem);  // Those are only ever an option.
    for (const Tactic& tactic : subject_.backend.tactics) {
      if (nodes > 1 && !(tactic.fusable && tactic.fusable(problem.graph.nodes) == nodes)) continue;
      if (has_blocks(problem) && !tactic.takes_blocks) continue;
      const std::vector<Candidate> candidates = tactic.candidates(problem);
      has_general |= tactic.general && !candidates.empty() && candidates[0].workspace_bytes == 0;
      for (const Candidate& candidate : subject_.sampler.choose(tactic.family, candidates)) {
        const auto is_namesake = [&](const Entry& entry) { return entry.name == candidate.name; };
        if (std::any_of(entries.begin(), entries.end(), is_namesake))
          report(variant, candidate.name, "listed twice");
        try {
          entries.push_back(
              {tactic.family, candidate.name, draft_of(problem, candidate, subject_.backend, derived_)});
          if (case_.edit_plan) case_.edit_plan(entries.back().draft.plan);
        } catch (const Error& error) {
          report(variant, candidate.name, error.what());
        }
      }
    }
    if (nodes == 1 && !has_general) report(variant, "none", "no general tactic takes it without a workspace");
    return entries;
  }

  const Reference& reference_for(const Ints& symbols, const Variant& variant) {
    const DType exact_in = variant.exact_in;
    Graph graph = graph_;
    // What one node hands to the next as fp8 is rounded far beyond any tolerance.
    const ValueId first = graph.nodes[0].outputs[0];
    if (graph.nodes.size() > 1 && variant.problem.layouts[first].dtype == DType::f8)
      graph.values[first].type.dtype = DType::f8;
    const auto [found, is_new] = references_.try_emplace({symbols, exact_in, graph.type(first).dtype});
    Reference& reference = found->second;
    if (!is_new) return reference;
    for (const Tensor& input : case_.input_values(symbols)) {
      reference.inputs.push_back(made_exact(input, exact_in));
    }
    std::vector<Tensor> constants;
    for (const ValueId operand : graph_.inputs.empty() ? graph_.nodes[0].inputs : std::vector<ValueId>())
      constants.push_back(*graph_.constant(operand));
    reference.output = graph_.inputs.empty()
                           ? evaluate(graph_, graph_.nodes[0], constants, symbols)[0]
                           : evaluate(with_exact_constants(graph, exact_in), reference.inputs)[0];
    return reference;
  }

  void examine_code(const Variant& variant, const std::vector<Entry>& entries) {
    for (const Entry& entry : entries) {
      try {
        modules_.link(entry.draft);
      } catch (const Error& error) {
        report(variant, entry.name, error.what());
      }
    }
  }

  // A launch that the driver refuses would end a whole build.
  void examine_launches(const Variant& variant, const std::vector<Entry>& entries, const Ints& symbols) {
    KernelBenchmark benchmark(variant.problem, subject_.backend.device, symbols);
    for (const Entry& entry : entries) {
      ++subject_.runs[entry.family];
      try {
        benchmark.run(modules_.link(entry.draft));
      } catch (const Error& error) {
        report(variant, fmt::format("{} at {}", entry.name, to_string(symbols)), error.what());
      }
    }
  }

  void examine(const Variant& variant, const std::vector<Entry>& entries, const Ints& symbols) {
    if (entries.empty()) return;
    if (!subject_.backend.device) return examine_code(variant, entries);
    if (is_stand_in(subject_.backend)) return examine_launches(variant, entries, symbols);
    const Reference& reference = reference_for(symbols, variant);
    Bench bench(variant, subject_.backend.device, symbols, reference.inputs, reference.output);
    for (const Entry& entry : entries) {
      ++subject_.runs[entry.family];
      trace(variant, entry.name);
      std::string fault;
      try {
        fault = bench.fault_of(modules_.link(entry.draft), slack_of(entry.name));
      } catch (const Error& error) {
        fault = error.what();
      }
      if (!fault.empty())
        report(variant, entry.name + (symbols.empty() ? "" : " at " + to_string(symbols)), fault);
    }
  }

  const Case& case_;
  Subject& subject_;
  Graph graph_;
  std::vector<Variant> variants_;
  DerivedConstants derived_;
  const Reporter reporter_;
  ModuleStore modules_{subject_.backend, reporter_};
  std::map<std::tuple<Ints, DType, DType>, Reference> references_;
  int failures_ = 0;
};

}  // namespace

ValueId Case::input(const Shape& shape, DType dtype) {
  given_inputs.emplace_back();
  return graph.add_input(fmt::format("x{}", graph.inputs.size()), {dtype, shape});
}

ValueId Case::input(const Tensor& values) {
  const ValueId value = input(to_shape(values.shape()), values.dtype());
  given_inputs.back() = values;
  return value;
}

ValueId Case::constant(const Ints& shape, float scale) {
  return graph.add_constant(random_tensor(shape, 100 + graph.values.size(), scale));
}

ValueId Case::weights(const Ints& shape, float scale) {
  return has_byte_factors() ? graph.add_constant(random_bytes(shape, 100)) : constant(shape, scale);
}

Case& Case::node(Op op, std::vector<ValueId> operands) {
  graph.add_node(std::move(op), std::move(operands));
  return *this;
}

Case with_sparse_weights(Case test) {
  Node& node = test.graph.nodes.back();
  Value& value = test.graph.values[node.inputs[1]];
  int k_axis = 1;
  if (const auto* dense = node.op.as<ops::MatMul>()) {
    ops::MatMul matmul = *dense;
    k_axis = value.type.rank() - (matmul.transpose_b ? 1 : 2);
    matmul.has_sparse_weights = true;
    node.op = matmul;
  } else {
    ops::Conv conv = *node.op.as<ops::Conv>();
    conv.has_sparse_weights = true;
    node.op = conv;
  }
  Tensor pruned = ops::pruned_to_sparse_pattern(*test.graph.constant(node.inputs[1]), k_axis);
  // Some groups get fewer than two weights, and some zeros are negative.
  const std::span<float> weights = pruned.mutable_values<float>();
  for (size_t i = 0; i < weights.size(); i += 7) weights[i] = -0.0f;
  value.constant = pruned.converted(value.type.dtype);
  test.name = "sparse " + test.name;
  return test;
}

std::vector<Tensor> Case::input_values(const Ints& symbols) const {
  std::vector<Tensor> values = random_inputs(graph, symbols);
  for (size_t i = 0; i < values.size(); ++i) {
    if (has_byte_factors() && values[i].dtype() == DType::i8) values[i] = random_bytes(values[i].shape(), i);
    values[i] = given_inputs[i].value_or(values[i]);
  }
  return values;
}

void Tactics::SetUp() {
  std::string why_none;
  const bool needs_gpu = GetParam() == "cuda" && setting("KILN_TEST_TARGET").empty();
  if (needs_gpu && cuda::device_count(&why_none) == 0) GTEST_SKIP() << why_none;
  try {
    subjects.named(GetParam());
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::device || !setting("KILN_TEST_REQUIRE_NVRTC").empty()) throw;
    GTEST_SKIP() << error.what();
  }
}

bool Tactics::only_launches() { return is_stand_in(subjects.named(GetParam()).backend); }

void Tactics::check(const Case& test) {
  if (is_selected("KILN_TEST_CASE", test.name)) Examination(test, subjects.named(GetParam())).run();
}

INSTANTIATE_TEST_SUITE_P(On, Tactics, ::testing::Values("cpu", "cuda"),
                         [](const auto& backend) { return backend.param; });

}  // namespace kiln::test
