#include "network/operators.h"
#include "network/weight_names.h"
#include "runtime/engine.h"

namespace kiln::tensorrt {
namespace {

class Refitter final : public IRefitter {
 public:
  Refitter(const ICudaEngine& engine, ILogger* logger)
      : IRefitter({logger, nullptr}), loaded_(loaded_of(engine)) {
    for (DeclaredInput& weights : list_weights(loaded_->engine)) {
      // The others are the constants that lowering a layer adds.
      if (!weights.name.starts_with('#'))
        entries_.push_back({WeightName::parse(weights.name), std::move(weights)});
    }
    if (entries_.empty())
      fail("The engine has no weights to refit. It must be built with BuilderFlag::kREFIT.");
  }

  bool setWeights(const char* layer, WeightsRole role, Weights weights) noexcept override {
    return succeeds(reporter(), [&] {
      const auto matches = [&](const WeightName& name) {
        return name.layer == text_of(layer) && name.role == role;
      };
      if (!replace(matches, weights))
        fail("No layer '{}' has weights of that role. Those of a parsed model go by setNamedWeights.",
             text_of(layer));
    });
  }

  bool setNamedWeights(const char* given, Weights weights) noexcept override {
    return succeeds(reporter(), [&] {
      const auto matches = [&](const WeightName& name) {
        return !name.given.empty() && name.given == text_of(given);
      };
      if (!replace(matches, weights)) fail("The engine has no weights named '{}'.", text_of(given));
    });
  }

  int32_t getAll(int32_t capacity, const char** layers, WeightsRole* roles) noexcept override {
    int32_t count = 0;
    for (const Entry& entry : entries_) {
      if (entry.name.layer.empty()) continue;
      if (count < capacity && layers) layers[count] = entry.name.layer.c_str();
      if (count < capacity && roles) roles[count] = entry.name.role;
      ++count;
    }
    return count;
  }

  int32_t getAllWeights(int32_t capacity, const char** names) noexcept override {
    int32_t count = 0;
    for (const Entry& entry : entries_) {
      if (entry.name.given.empty()) continue;
      if (count < capacity && names) names[count] = entry.name.given.c_str();
      ++count;
    }
    return count;
  }

  bool refitCudaEngine() noexcept override {
    return succeeds(reporter(), [&] {
      RefitOptions options{.log = log_to(reporter())};
      for (const auto& [name, old, fresh] : entries_) {
        if (!fresh) continue;
        const Array values = array_of(to_kiln(fresh->type), old.shape.value_or(Shape()), fresh->values);
        options.arrays.push_back({old.name, values.converted(old.dtype)});
      }
      if (options.arrays.empty()) return;
      loaded_->engine = refit(loaded_->engine, options);
      ++loaded_->refits;
      for (Entry& entry : entries_) entry.fresh.reset();
    });
  }

 private:
  struct Entry {
    WeightName name;
    DeclaredInput old;
    std::optional<Weights> fresh;
  };

  template <class Matches>
  bool replace(Matches matches, const Weights& weights) {
    bool has_matched = false;
    for (Entry& entry : entries_) {
      if (!matches(entry.name)) continue;
      const size_t count = byte_size(KILN_U8, entry.old.shape.value_or(Shape()));
      if (weights.count != count)
        fail("The new weights have {} values, but the old ones have {}.", weights.count, count);
      entry.fresh = weights;
      has_matched = true;
    }
    return has_matched;
  }

  std::shared_ptr<Loaded> loaded_;
  std::vector<Entry> entries_;
};

}  // namespace
}  // namespace kiln::tensorrt

nvinfer1::IRefitter* KILN_TENSORRT_ENTRY(create_refitter)(nvinfer1::ICudaEngine* engine,
                                                          nvinfer1::ILogger* logger) noexcept {
  using namespace kiln::tensorrt;
  return created<Refitter>({logger, nullptr}, *engine, logger);
}
