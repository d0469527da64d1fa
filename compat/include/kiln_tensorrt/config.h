// What a build is told: profiles, calibrators and options. docs/tensorrt.md lists those without effect.
#pragma once

#include <array>

#include "tensor.h"

namespace nvinfer1 {

enum class CalibrationAlgoType : int32_t {
  kLEGACY_CALIBRATION,
  kENTROPY_CALIBRATION,
  kENTROPY_CALIBRATION_2,
  kMINMAX_CALIBRATION
};

class IInt8Calibrator {
 public:
  virtual ~IInt8Calibrator() = default;
  virtual CalibrationAlgoType getAlgorithm() = 0;
  virtual int32_t getBatchSize() const = 0;
  virtual bool getBatch(void* bindings[], const char* names[], int32_t count) = 0;
  virtual const void* readCalibrationCache(size_t& bytes) = 0;
  virtual void writeCalibrationCache(const void* cache, size_t bytes) = 0;
};

class IInt8EntropyCalibrator : public IInt8Calibrator {
 public:
  CalibrationAlgoType getAlgorithm() override { return CalibrationAlgoType::kENTROPY_CALIBRATION; }
};

class IInt8EntropyCalibrator2 : public IInt8Calibrator {
 public:
  CalibrationAlgoType getAlgorithm() override { return CalibrationAlgoType::kENTROPY_CALIBRATION_2; }
};

class IInt8MinMaxCalibrator : public IInt8Calibrator {
 public:
  CalibrationAlgoType getAlgorithm() override { return CalibrationAlgoType::kMINMAX_CALIBRATION; }
};

// Kiln takes its own percentile, and calls none of these four.
class IInt8LegacyCalibrator : public IInt8Calibrator {
 public:
  CalibrationAlgoType getAlgorithm() override { return CalibrationAlgoType::kLEGACY_CALIBRATION; }
  virtual double getQuantile() const = 0;
  virtual double getRegressionCutoff() const = 0;
  virtual const void* readHistogramCache(size_t& bytes) = 0;
  virtual void writeHistogramCache(const void* cache, size_t bytes) = 0;
};

class IOptimizationProfile {
 public:
  bool setDimensions(const char* input, OptProfileSelector which, const Dims& dims) noexcept {
    const size_t index = static_cast<size_t>(which);
    if (!input || index > 2 || dims.nbDims < 0 || dims.nbDims > Dims::MAX_DIMS) return is_valid_ = false;
    const Dims none = kiln::tensorrt::no_dims();
    shapes_.insert({input, {{none, none, none}}}).first->second[index] = dims;
    return true;
  }
  Dims getDimensions(const char* input, OptProfileSelector which) const noexcept {
    const auto found = shapes_.find(kiln::tensorrt::text_of(input));
    const size_t index = static_cast<size_t>(which);
    return found == shapes_.end() || index > 2 ? kiln::tensorrt::no_dims() : found->second[index];
  }
  // No input's values are a shape.
  bool setShapeValues(const char*, OptProfileSelector, const int32_t*, int32_t) noexcept {
    return is_valid_ = false;
  }
  // The build checks the rest.
  bool isValid() const noexcept { return is_valid_; }

 private:
  std::map<std::string, std::array<Dims, 3>> shapes_;
  bool is_valid_ = true;
};

class ITimingCache : public kiln::tensorrt::Object {
 public:
  using Object::Object;

  virtual IHostMemory* serialize() const noexcept = 0;
  virtual bool combine(const ITimingCache& other, bool ignores_mismatch) noexcept = 0;
  virtual bool reset() noexcept = 0;
};

class IProgressMonitor {
 public:
  virtual ~IProgressMonitor() = default;
  virtual void phaseStart(const char* phase, const char* parent, int32_t steps) = 0;
  virtual bool stepComplete(const char* phase, int32_t step) = 0;  // False cancels the build.
  virtual void phaseFinish(const char* phase) = 0;
};

enum class BuilderFlag : int32_t {
  kFP16,
  kINT8,
  kDEBUG,
  kGPU_FALLBACK,
  kSTRICT_TYPES,
  kREFIT,
  kDISABLE_TIMING_CACHE,
  kTF32,
  kSPARSE_WEIGHTS,
  kSAFETY_SCOPE,
  kOBEY_PRECISION_CONSTRAINTS,
  kPREFER_PRECISION_CONSTRAINTS,
  kDIRECT_IO,
  kREJECT_EMPTY_ALGORITHMS,
  kENABLE_TACTIC_HEURISTIC,
  kVERSION_COMPATIBLE,
  kEXCLUDE_LEAN_RUNTIME,
  kFP8,
  kBF16,
  kDISABLE_COMPILATION_CACHE,
  kREFIT_IDENTICAL
};
using BuilderFlags = uint32_t;

enum class MemoryPoolType : int32_t {
  kWORKSPACE,
  kDLA_MANAGED_SRAM,
  kDLA_LOCAL_DRAM,
  kDLA_GLOBAL_DRAM,
  kTACTIC_DRAM,
  kTACTIC_SHARED_MEMORY
};
enum class TacticSource : int32_t { kCUBLAS, kCUBLAS_LT, kCUDNN, kEDGE_MASK_CONVOLUTIONS, kJIT_CONVOLUTIONS };
using TacticSources = uint32_t;
enum class QuantizationFlag : int32_t { kCALIBRATE_BEFORE_FUSION };
enum class HardwareCompatibilityLevel : int32_t { kNONE, kAMPERE_PLUS };
enum class PreviewFeature : int32_t {
  kFASTER_DYNAMIC_SHAPES_0805,
  kDISABLE_EXTERNAL_TACTIC_SOURCES_FOR_CORE_0805,
  kPROFILE_SHARING_0806
};

class IBuilderConfig : public kiln::tensorrt::Object {
 public:
  using Object::Object;

  KILN_PROPERTY(BuilderFlags, Flags, 0)
  void setFlag(BuilderFlag flag) noexcept { setFlags(getFlags() | kiln::tensorrt::bit_of(flag)); }
  void clearFlag(BuilderFlag flag) noexcept { setFlags(getFlags() & ~kiln::tensorrt::bit_of(flag)); }
  bool getFlag(BuilderFlag flag) const noexcept { return (getFlags() & kiln::tensorrt::bit_of(flag)) != 0; }

  void setMemoryPoolLimit(MemoryPoolType pool, size_t bytes) noexcept { pools_[pool] = bytes; }
  size_t getMemoryPoolLimit(MemoryPoolType pool) const noexcept {
    return pools_.count(pool) ? pools_.at(pool) : size_t{1} << 30;
  }
  void setMaxWorkspaceSize(size_t bytes) noexcept { setMemoryPoolLimit(MemoryPoolType::kWORKSPACE, bytes); }
  size_t getMaxWorkspaceSize() const noexcept { return getMemoryPoolLimit(MemoryPoolType::kWORKSPACE); }

  // Returns its index, or -1.
  int32_t addOptimizationProfile(const IOptimizationProfile* profile) noexcept {
    if (!profile || !profile->isValid()) {
      reporter().fail(
          "The optimization profile is null, was given a shape that is not valid, or has shape values, which "
          "Kiln does not take.");
      return -1;
    }
    profiles.push_back(profile);
    return getNbOptimizationProfiles() - 1;
  }
  int32_t getNbOptimizationProfiles() const noexcept { return static_cast<int32_t>(profiles.size()); }

  KILN_PROPERTY(IInt8Calibrator*, Int8Calibrator, nullptr)
  bool setCalibrationProfile(const IOptimizationProfile* profile) noexcept {
    calibration_profile_ = profile;
    return profile != nullptr;
  }
  const IOptimizationProfile* getCalibrationProfile() const noexcept { return calibration_profile_; }

  virtual ITimingCache* createTimingCache(const void* data, size_t bytes) const noexcept = 0;
  bool setTimingCache(const ITimingCache& cache, bool) noexcept {
    timing_cache_ = &cache;
    return true;
  }
  const ITimingCache* getTimingCache() const noexcept { return timing_cache_; }
  KILN_PROPERTY(IProgressMonitor*, ProgressMonitor, nullptr)

  // A build refuses a DLA unless it may fall back to the GPU, and any other capability or compatibility.
  KILN_PROPERTY(DeviceType, DefaultDeviceType, DeviceType::kGPU)
  KILN_PROPERTY(int32_t, DLACore, -1)
  bool canRunOnDLA(const ILayer*) const noexcept { return false; }
  DeviceType getDeviceType(const ILayer*) const noexcept { return DeviceType::kGPU; }
  void setDeviceType(const ILayer*, DeviceType type) noexcept {
    if (type == DeviceType::kDLA) setDefaultDeviceType(type);
  }
  KILN_PROPERTY(EngineCapability, EngineCapability, EngineCapability::kSTANDARD)
  KILN_PROPERTY(HardwareCompatibilityLevel, HardwareCompatibilityLevel, HardwareCompatibilityLevel::kNONE)

  // These steer TensorRT's search, and cannot change results. A build names those that were changed.
  KILN_PROPERTY(int32_t, MinTimingIterations, 1)
  KILN_PROPERTY(int32_t, AvgTimingIterations, 1)
  KILN_PROPERTY(int32_t, BuilderOptimizationLevel, 3)
  KILN_PROPERTY(int32_t, MaxAuxStreams, -1)
  KILN_PROPERTY(cudaStream_t, ProfileStream, nullptr)
  bool setTacticSources(TacticSources sources) noexcept {
    sources_ = sources;
    return true;
  }
  TacticSources getTacticSources() const noexcept { return sources_; }

  // Kiln always does what these ask for.
  KILN_PROPERTY(ProfilingVerbosity, ProfilingVerbosity, ProfilingVerbosity::kLAYER_NAMES_ONLY)
  void setQuantizationFlag(QuantizationFlag) noexcept {}
  void setPreviewFeature(PreviewFeature, bool) noexcept {}
  bool getPreviewFeature(PreviewFeature) const noexcept { return true; }

  std::vector<const IOptimizationProfile*> profiles;

 private:
  std::map<MemoryPoolType, size_t> pools_;
  const IOptimizationProfile* calibration_profile_ = nullptr;
  const ITimingCache* timing_cache_ = nullptr;
  TacticSources sources_ = 0;
};

}  // namespace nvinfer1
