#include "core/binary_digest.h"

#include <map>
#include <mutex>
#include <random>

#include "core/error.h"
#include "core/files.h"
#include "core/hash.h"
#include "core/system.h"

namespace kiln {
namespace {

std::string digest_of_file(const std::string& path) {
  try {
    return digest(map_file(path).text());
  } catch (const Error&) {
    std::random_device entropy;
    return fmt::format("{:08x}{:08x}", entropy(), entropy());
  }
}

}  // namespace

std::string binary_digest(const void* code) { return binary_digest(system::file_holding(code)); }

std::string binary_digest(const std::string& path) {
  static std::mutex mutex;
  static std::map<std::string, std::string> known;
  const std::lock_guard lock(mutex);
  std::string& value = known[path];
  if (value.empty()) value = digest_of_file(path);
  return value;
}

}  // namespace kiln
