#include "core/paging.h"

#include <map>
#include <mutex>

#include "core/files.h"
#include "core/system.h"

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
  const system::File file =
      system::open_scratch_file(std::filesystem::temp_directory_path(ignored) / temporary_name());
  if (!file || std::fwrite(bytes.data(), bytes.size(), 1, file.get()) != 1 || std::fflush(file.get()) != 0)
    return {};
  return map_open_file(file.get(), bytes.size());
}

}  // namespace

std::optional<Bytes> map_open_file(std::FILE* file, size_t size) {
  void* start = system::map_pages(file, size);
  if (!start) return {};
  const auto mappings = all_mappings();
  const std::shared_ptr<std::byte> owner(static_cast<std::byte*>(start),
                                         [mappings, size](std::byte* mapping) {
                                           const std::lock_guard lock(mappings->mutex);
                                           mappings->total -= mappings->sizes.erase(mapping) * size;
                                           system::unmap_pages(mapping, size);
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
  for (const auto& [start, size] : mappings->sizes) system::release_pages(start, size);
}

Tensor paged_out(Tensor tensor) {
  if (!is_worth_paging(tensor.bytes())) return tensor;
  if (const auto copy = copy_in_file(tensor.bytes())) tensor = {tensor.dtype(), tensor.shape(), *copy};
  release_mapped_pages();
  return tensor;
}

}  // namespace kiln
