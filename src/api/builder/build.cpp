#include "builder/build.h"

#include <algorithm>

#include "api/builder/engine_cache.h"
#include "api/builder/network.h"
#include "api/runtime/boundary.h"
#include "api/runtime/engine.h"
#include "core/files.h"
#include "cpu/tactics/cpu_backend.h"
#include "cuda/device/cuda_device.h"
#include "cuda/tactics/cuda_backend.h"

using namespace kiln;
using namespace kiln::api;

namespace {

static_assert(KILN_WARNING == static_cast<int>(Severity::warning) &&
              KILN_VERBOSE == static_cast<int>(Severity::verbose));

struct Permission {
  std::string_view name;
  Precision wanted;  // A backend that lacks it keeps fp32.
};

// In the order of kiln_precision. bf16 promises FP32's range, which tf32 has and fp16 lacks.
constexpr Permission kPermissions[] = {{"fp32", Precision::fp32}, {"tf32", Precision::tf32},
                                       {"fp16", Precision::fp16}, {"bf16", Precision::tf32},
                                       {"int8", Precision::int8}, {"fp8", Precision::fp16},
                                       {"best", Precision::fp16}};

const Permission& to_permission(kiln_precision precision) {
  if (precision == KILN_PRECISION_INT8) {
    fail(ErrorKind::unsupported, "Kiln cannot quantize to int8 yet; fp16 is its narrowest precision.");
  }
  return meaning(kPermissions, precision, "kiln_precision");
}

Precision choose_precision(const Permission& permission, const Backend& backend,
                           const BuildOptions& options) {
  const bool offered = std::ranges::count(backend.precisions, permission.wanted) > 0;
  const Precision chosen = offered ? permission.wanted : Precision::fp32;
  if (to_string(chosen) != permission.name) {
    options.log(Severity::warning,
                fmt::format("Precision {} has no path on {}, so the engine keeps {}.", permission.name,
                            backend.target.architecture, to_string(chosen)));
  }
  return chosen;
}

BuildOptions to_build_options(const kiln_build_options& given) {
  BuildOptions options;
  if (given.workspace_limit < KILN_NO_WORKSPACE) {
    fail(ErrorKind::invalid_argument, "The workspace limit {} is negative.", given.workspace_limit);
  }
  if (given.workspace_limit != 0) options.workspace_limit = std::max<int64_t>(given.workspace_limit, 0);
  options.cache_folder = given.cache_folder ? given.cache_folder : default_cache_folder();
  options.log = [given](Severity severity, std::string_view message) {
    if (given.log) given.log(given.user, static_cast<kiln_severity>(severity), std::string(message).c_str());
  };
  options.progress = [given](std::string_view phase, int64_t done, int64_t total) {
    return !given.progress || given.progress(given.user, std::string(phase).c_str(), done, total) != 0;
  };
  return options;
}

Backend gpu_or_else_cpu(int threads, const BuildOptions& options) {
  std::string why_none;
  if (cuda::device_count(&why_none) == 0) {
    options.log(Severity::info, fmt::format("Building for the CPU, since there is no GPU. {}", why_none));
    return cpu::make_backend(threads);
  }
  try {
    return cuda::make_backend(0, options.cache_folder);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::device && error.kind() != ErrorKind::unsupported) throw;
    options.log(Severity::warning,
                fmt::format("Building for the CPU, since Kiln cannot build for the GPU. {}", error.what()));
    return cpu::make_backend(threads);
  }
}

Backend choose_backend(const kiln_build_options& given, const BuildOptions& options) {
  const DeviceChoice choice = choose_device(given.device, given.threads);
  if (given.target) {
    if (choice.kind == DeviceKind::cpu) {
      fail(ErrorKind::invalid_argument, "The target '{}' asks for a GPU engine, but the device is the CPU.",
           given.target);
    }
    return cuda::make_offline_backend(given.target, options.cache_folder);
  }
  if (choice.kind == DeviceKind::cpu) return cpu::make_backend(choice.threads);
  if (choice.kind == DeviceKind::cuda) return cuda::make_backend(choice.ordinal, options.cache_folder);
  return gpu_or_else_cpu(choice.threads, options);
}

Plan build_through_cache(Graph graph, const Backend& backend, const BuildOptions& options) {
  const std::string path = engine_cache_path(graph, backend, options);
  if (std::optional<Plan> cached = load_cached_engine(path)) {
    options.log(Severity::verbose, fmt::format("Using the cached engine {}.", path));
    return std::move(*cached);
  }
  Plan plan = build_plan(std::move(graph), backend, options);
  store_cached_engine(path, plan, options);
  return plan;
}

Plan build(const kiln_network& network, const kiln_build_options& given) {
  const Permission& permission = to_permission(given.precision);
  BuildOptions options = to_build_options(given);
  Graph graph = network.graph();
  const Backend backend = choose_backend(given, options);
  options.precision = choose_precision(permission, backend, options);
  const bool cached = given.cache_engine && !options.cache_folder.empty();
  return (cached ? build_through_cache : build_plan)(std::move(graph), backend, options);
}

}  // namespace

kiln_status kiln_build(const kiln_network* network, const kiln_build_options* options, kiln_engine** engine,
                       kiln_error** error) {
  return create(engine, "engine", error,
                [&] { return new kiln_engine(build(*required(network, "network"), read_options(options))); });
}
