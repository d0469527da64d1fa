#include "flags.h"

namespace kiln::exec {
namespace {

constexpr Flag kIdle[] = {
    {"--input", "The model names its inputs."},
    {"--explicitPrecision", "Kiln always keeps a model's quantization."},
    {"--int4", "Kiln does not quantize to 4 bits."},
    {"--directIO", "Kiln reformats an input or output only where that is faster or needed."},
    {"--minShapesCalib --optShapesCalib --maxShapesCalib --calibProfile",
     "Calibration takes the samples' own shapes."},
    {"--minTiming --avgTiming --heuristic --builderOptimizationLevel --maxTactics --tilingOptimizationLevel "
     "--l2LimitForTiling",
     "Kiln's tuner has one level of effort."},
    {"--preview --decomposableAttentions --nativeInstanceNorm --ni --pluginInstanceNorm --pi "
     "--enablePluginOverride",
     "It chooses among TensorRT's kernels, and Kiln has its own."},
    {"--maxAuxStreams", "The tuner times branches side by side, on up to four streams of one graph."},
    {"--allocationStrategy --useManagedMemory --persistentCacheRatio --monitorMemory",
     "A context allocates its device memory once, for the largest shapes."},
    {"--allowWeightStreaming --weightStreamingBudget", "All weights stay on the device."},
    {"--versionCompatible --vc --excludeLeanRuntime --useRuntime --leanDLLPath",
     "Every later release of Kiln runs an engine, and none is embedded in it."},
    {"--runtimePlatform", "An engine file is the same on every operating system."},
    {"--tempdir --tempfileControls", "Running an engine writes no temporary files."},
    {"--asyncFileReader", "An engine file is read whole before it is used."},
    {"--setPluginsToSerialize --ignoreParsedPluginLibs",
     "An engine holds no plugin library. Give --plugins when it is loaded."},
    {"--useCudaGraph --noCudaGraph", "Kiln always launches a repeated run as a CUDA graph."},
    {"--separateProfileRun", "Steps are always profiled in runs of their own."},
    {"--sleepTime", "Kiln puts no delay between a launch and its work. --idleTime pauses between runs."},
    {"--allowGPUFallback", "No layer runs on a DLA."},
};

constexpr Flag kRefused[] = {
    {"--useDLACore", "Kiln does not run on a DLA.", nullptr, "-1"},
    {"--buildDLAStandalone --layerDeviceTypes --adjustForDLA --reportCapabilityDLA "
     "--uint8AsymmetricQuantizationDLA",
     "Kiln does not run on a DLA."},
    {"--safe --consistency --restricted --safetyPlugins --dumpKernelText --remoteAutoTuningConfig --cpuOnly "
     "--serialized --std",
     "Kiln has no runtime that is certified for safety."},
    {"--distributiveIndependence", "Kiln does not promise equal bits along an axis."},
    {"--engine", "Use --saveEngine or --loadEngine, as trtexec 5.1 also asks."},
    {"--markDebug --saveDebugTensors --markUnfusedTensorsAsDebugTensors --saveAllDebugTensors",
     "Name inner tensors with --output, or compare every layer with kiln verify."},
    {"--refPair", "Run kilnexec once for each pair of inputs and outputs."},
    {"--tuneBuildRoutes --tuneBuildRouteFile --tuningSearch --tuningCacheFile --tuningResultFile "
     "--tuningTimeOut --saveAllEngines --dryRun --continue --setBuildRoute --helpBuildRoute",
     "Build routes are settings of TensorRT's compiler."},
};

}  // namespace

std::span<const Flag> idle_flags() { return kIdle; }
std::span<const Flag> refused_flags() { return kRefused; }

}  // namespace kiln::exec
