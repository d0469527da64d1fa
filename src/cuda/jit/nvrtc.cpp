#include "cuda/jit/nvrtc.h"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <vector>

#include "cuda/jit/embedded.h"
#include "cuda/libraries/search.h"
#include "support/os/fork.h"
#include "support/os/system.h"

namespace kiln::cuda {
namespace {

constexpr int kOldestNvrtc = 1104;

struct Nvrtc {
  int (*get_version)(int*, int*);
  int (*architecture_count)(int*);
  int (*architectures)(int*);
  int (*create)(void**, const char*, const char*, int, const char* const*, const char* const*);
  int (*destroy)(void**);
  int (*compile)(void*, int, const char* const*);
  int (*log_size)(void*, size_t*);
  int (*log)(void*, char*);
  int (*cubin_size)(void*, size_t*);
  int (*cubin)(void*, void*);
  int version;
};

Nvrtc bind_functions(const SharedLibrary& library) {
  const std::string path = library.path();
  Nvrtc api{};
  library.require("nvrtcVersion", api.get_version);
  int major = 0, minor = 0;
  api.get_version(&major, &minor);
  api.version = 100 * major + minor;
  if (api.version < kOldestNvrtc)
    fail(ErrorKind::device, "{} is NVRTC {}.{}, and Kiln needs 11.4 or later.", path, major, minor);
  library.require("nvrtcGetNumSupportedArchs", api.architecture_count);
  library.require("nvrtcGetSupportedArchs", api.architectures);
  library.require("nvrtcCreateProgram", api.create);
  library.require("nvrtcDestroyProgram", api.destroy);
  library.require("nvrtcCompileProgram", api.compile);
  library.require("nvrtcGetProgramLogSize", api.log_size);
  library.require("nvrtcGetProgramLog", api.log);
  library.require("nvrtcGetCUBINSize", api.cubin_size);
  library.require("nvrtcGetCUBIN", api.cubin);

  // NVRTC opens its builtins library by bare name, which fails in a folder that is not on the loader's path
  // unless that library is already loaded.
  const std::string builtins = system::kIsWindows ? fmt::format("nvrtc-builtins64_{}{}.dll", major, minor)
                                                  : fmt::format("libnvrtc-builtins.so.{}.{}", major, minor);
  std::string ignored;
  SharedLibrary::open(system::text_of(system::path_of(path).replace_filename(builtins)), ignored);
  return api;
}

// A plain static would not do: its initialization would never end in a child that is forked during it.
const Nvrtc& nvrtc() {
  struct Loaded {
    Nvrtc api = with_context("Building for a GPU needs NVRTC",
                             [] { return bind_functions(open_library(nvrtc_kind())); });
  };
  static auto* const loaded = new PerProcess<Loaded>;
  return loaded->get().api;
}

// A compilation counts as under way for the lifetime of this object.
class Compilation {
 public:
  Compilation() {
    const std::lock_guard lock(fork_lock());
    if (!is_possible()) {
      fail(
          ErrorKind::device,
          "This process was forked while its parent was compiling a kernel, so it cannot use NVRTC. Start it "
          "with 'spawn' instead.");
    }
    generation_ = fork_generation();
    ++under_way_;
  }
  Compilation(const Compilation&) = delete;
  ~Compilation() { --under_way_; }

  static bool is_possible() { return under_way_ == 0 || generation_ == fork_generation(); }

 private:
  static inline std::atomic<int> under_way_ = 0;
  static inline std::atomic<uint32_t> generation_ = 0;  // This belongs to the process that started them.
};

// Returns the number that precedes `phrase` in ptxas's report, or 0 if the phrase is absent.
int reported(const std::string& log, std::string_view phrase) {
  const size_t end = log.rfind(phrase);  // Warnings, which come before the figures, may have the same words.
  if (end == std::string::npos || end == 0) return 0;
  return std::atoi(log.c_str() + log.rfind(' ', end - 1) + 1);
}

}  // namespace

int nvrtc_version() { return nvrtc().version; }

bool nvrtc_has_wgmma() { return nvrtc_version() >= 1200; }

std::vector<int> nvrtc_architectures() {
  int count = 0;
  nvrtc().architecture_count(&count);
  std::vector<int> known(std::max(count, 0));
  nvrtc().architectures(known.data());
  return known;
}

// Within a major version, cubins load on older drivers too.
void require_driver_support(int driver_version) {
  const int driver_major = driver_version / 1000;
  if (nvrtc_version() / 100 <= driver_major) return;
  fail(ErrorKind::device,
       "NVRTC {}.{} is newer than the driver, which runs only CUDA {}.{} and could not load its kernels. {}",
       nvrtc_version() / 100, nvrtc_version() % 100, driver_major, driver_version % 1000 / 10,
       fix_for_old_driver(nvrtc_kind(), driver_major));
}

void require_nvrtc_support(int capability) {
  const std::vector<int> known = nvrtc_architectures();
  if (std::find(known.begin(), known.end(), capability) != known.end()) return;
  fail(ErrorKind::unsupported, "NVRTC {}.{} cannot compile for sm_{}. {}", nvrtc_version() / 100,
       nvrtc_version() % 100, capability, fix_for_unknown_gpu(!known.empty() && capability < known.front()));
}

bool can_compile_here() { return Compilation::is_possible(); }

Module compile_to_cubin(const std::string& source, const std::string& architecture) {
  const Compilation compilation;
  const Nvrtc& api = nvrtc();
  std::vector<const char*> names, texts;
  for (const EmbeddedFile& file : embedded_files()) {
    names.push_back(file.name);
    texts.push_back(file.text);
  }
  void* program = nullptr;
  if (api.create(&program, source.c_str(), "kernel.cu", static_cast<int>(names.size()), texts.data(),
                 names.data())) {
    fail(ErrorKind::out_of_memory, "NVRTC could not create a program.");
  }
  const std::unique_ptr<void*, decltype(api.destroy)> owner(&program, api.destroy);

  const std::string target =
      "--gpu-architecture=" + (architecture == "sm_90a" && !nvrtc_has_wgmma() ? "sm_90" : architecture);
  std::vector<const char*> options = {target.c_str(), api.version >= 1200 ? "--std=c++20" : "--std=c++17",
                                      "--device-as-default-execution-space", "--ptxas-options=-v"};
  if (api.version < 1107) options.push_back("-D__grid_constant__=");
  if (api.version >= 1204) options.push_back("--minimal");
  if (api.version >= 1209) options.push_back("--no-cache");  // A hit in NVRTC's cache has no ptxas report.
  const int status = api.compile(program, static_cast<int>(options.size()), options.data());

  size_t size = 0;
  api.log_size(program, &size);
  std::string log(size, '\0');
  api.log(program, log.data());
  if (status != 0) fail(ErrorKind::unsupported, "NVRTC could not compile a kernel:\n{}", log.c_str());

  api.cubin_size(program, &size);
  Module module{Bytes::zeros(size), reported(log, " registers"), reported(log, " bytes spill stores")};
  api.cubin(program, module.code.mutable_data());
  return module;
}

}  // namespace kiln::cuda
