#include "core/binary_digest.h"

#include <dlfcn.h>
#include <link.h>

#include <map>
#include <mutex>
#include <random>

#include "core/error.h"
#include "core/files.h"
#include "core/hash.h"

namespace kiln {
namespace {

// Empty for code that was generated at run time.
std::string file_holding(const void* code) {
  Dl_info info{};
  link_map* binary = nullptr;
  if (dladdr1(code, &info, reinterpret_cast<void**>(&binary), RTLD_DL_LINKMAP) == 0) return {};
  return *binary->l_name ? binary->l_name : "/proc/self/exe";
}

std::string digest_of_file(const std::string& path) {
  try {
    return digest(map_file(path).text());
  } catch (const Error&) {
    std::random_device entropy;
    return fmt::format("{:08x}{:08x}", entropy(), entropy());
  }
}

}  // namespace

std::string binary_digest(const void* code) { return binary_digest(file_holding(code)); }

std::string binary_digest(const std::string& path) {
  static std::mutex mutex;
  static std::map<std::string, std::string> known;
  const std::lock_guard lock(mutex);
  std::string& value = known[path];
  if (value.empty()) value = digest_of_file(path);
  return value;
}

}  // namespace kiln
