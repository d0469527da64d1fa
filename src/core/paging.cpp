#include "core/paging.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <map>
#include <mutex>

namespace kiln {
namespace {

constexpr size_t kLargeModelBytes = size_t{1} << 30, kLargeTensorBytes = size_t{1} << 20;

struct Mappings {
  std::mutex mutex;
  std::map<const std::byte*, size_t> sizes;
  size_t total = 0;
};

// Each mapping shares it, since one may outlive the program's statics.
std::shared_ptr<Mappings> all_mappings() {
  static const auto mappings = std::make_shared<Mappings>();
  return mappings;
}

bool is_worth_paging(const Bytes& bytes) {
  const auto mappings = all_mappings();
  const std::lock_guard lock(mappings->mutex);
  if (mappings->total < kLargeModelBytes || bytes.size() < kLargeTensorBytes) return false;
  auto before = mappings->sizes.upper_bound(bytes.data());
  if (before == mappings->sizes.begin()) return true;
  --before;
  return bytes.data() >= before->first + before->second;
}

std::optional<Bytes> copy_in_file(const Bytes& bytes) {
  std::error_code ignored;
  std::string path = (std::filesystem::temp_directory_path(ignored) / "kiln-XXXXXX").string();
  const int descriptor = ::mkstemp(path.data());
  if (descriptor < 0) return {};
  ::unlink(path.c_str());
  size_t done = 0;
  for (ssize_t count = 1; count > 0 && done < bytes.size(); done += std::max<ssize_t>(count, 0))
    count = ::write(descriptor, bytes.data() + done, bytes.size() - done);
  std::optional<Bytes> copy = done == bytes.size() ? map_descriptor(descriptor, done) : std::nullopt;
  ::close(descriptor);
  return copy;
}

}  // namespace

std::optional<Bytes> map_descriptor(int descriptor, size_t size) {
  void* start = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (start == MAP_FAILED) return {};
  const auto mappings = all_mappings();
  const std::shared_ptr<std::byte> owner(static_cast<std::byte*>(start),
                                         [mappings, size](std::byte* mapping) {
                                           const std::lock_guard lock(mappings->mutex);
                                           mappings->total -= mappings->sizes.erase(mapping) * size;
                                           ::munmap(mapping, size);
                                         });
  const std::lock_guard lock(mappings->mutex);
  mappings->sizes.emplace(owner.get(), size);
  mappings->total += size;
  return Bytes(owner, start, size);
}

void release_mapped_pages() {
  const auto mappings = all_mappings();
  const std::lock_guard lock(mappings->mutex);
  if (mappings->total < kLargeModelBytes) return;
  for (const auto& [start, size] : mappings->sizes)
    ::madvise(const_cast<std::byte*>(start), size, MADV_DONTNEED);
}

Tensor paged_out(Tensor tensor) {
  if (!is_worth_paging(tensor.bytes())) return tensor;
  if (const auto copy = copy_in_file(tensor.bytes())) tensor = {tensor.dtype(), tensor.shape(), *copy};
  release_mapped_pages();
  return tensor;
}

}  // namespace kiln
