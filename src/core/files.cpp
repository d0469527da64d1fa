#include "core/files.h"

#include <atomic>
#include <cerrno>
#include <chrono>

#include "core/error.h"
#include "core/paging.h"
#include "core/system.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to(std::string_view action, const std::string& path) {
  const std::string reason = std::generic_category().message(errno);
  fail(ErrorKind::io, "Cannot {} '{}': {}.", action, path, reason);
}

Bytes read_to_end(std::FILE* file, const std::string& path) {
  std::string content;
  char block[1 << 16];
  while (!std::feof(file)) {
    content.append(block, std::fread(block, 1, sizeof(block), file));
    if (!std::ferror(file)) continue;
    if (errno != EINTR) fail_to("read", path);
    std::clearerr(file);
  }
  return Bytes::copy_of(content.data(), content.size());
}

void write_and_close(system::File file, std::span<const Bytes> pieces, Durability durability,
                     const std::string& path) {
  if (!file) fail_to("write", path);
  for (const Bytes& piece : pieces) {
    if (!piece.empty() && std::fwrite(piece.data(), piece.size(), 1, file.get()) != 1) fail_to("write", path);
  }
  if (durability == Durability::power_cut && !system::flush_to_disk(file.get())) fail_to("write", path);
  // Some file systems report a failed write only here.
  if (std::fclose(file.release()) != 0) fail_to("write", path);
}

}  // namespace

// It is short, because the name beside it may be as long as a name can be.
std::string temporary_name() {
  static std::atomic<uint64_t> serial = 0;
  // Containers that share a folder may share process ids too.
  const auto now = std::chrono::system_clock::now().time_since_epoch().count();
  return fmt::format(".kiln-{}-{:x}-{}.tmp", system::process_id(), now, serial++);
}

Bytes map_file(const std::string& path) {
  const fs::path native = system::path_of(path);
  std::error_code has_no_size;
  if (fs::is_directory(native, has_no_size)) fail(ErrorKind::io, "Cannot read '{}': Is a directory.", path);
  const system::File file = system::open_file(native, system::Access::read);
  if (!file) fail_to("read", path);
  if (const size_t size = system::regular_size(file.get()); size > 0) {
    if (const auto mapped = map_open_file(file.get(), size)) return *mapped;
  }
  return read_to_end(file.get(), path);
}

void write_file(const std::string& path, std::span<const Bytes> pieces, Durability durability) {
  std::error_code absent;
  const fs::path given = system::path_of(path);
  const fs::file_status old = fs::status(given, absent);
  if (fs::exists(old) && !fs::is_regular_file(old)) {
    // A pipe or a device must not be replaced.
    return write_and_close(system::open_file(given, system::Access::write), pieces, Durability::crash, path);
  }

  const fs::path linked = fs::canonical(given, absent);
  const fs::path& target = absent ? given : linked;
  const fs::path temporary = target.parent_path() / temporary_name();
  system::File file = system::open_file(temporary, system::Access::create_new);
  if (!file) fail_to("write", path);
  try {
    if (fs::exists(old)) fs::permissions(temporary, old.permissions() & fs::perms::all, absent);
    write_and_close(std::move(file), pieces, durability, path);
    if (!system::replace_file(temporary, target)) fail_to("write", path);
  } catch (...) {
    fs::remove(temporary, absent);
    throw;
  }
}

void write_file(const std::string& path, std::string_view content, Durability durability) {
  const Bytes piece(nullptr, content.data(), content.size());
  write_file(path, {&piece, 1}, durability);
}

void make_parent_folders(const std::string& path) {
  std::error_code ignored;
  fs::create_directories(system::path_of(path).parent_path(), ignored);
}

std::string default_cache_folder() {
  if (std::string chosen = system::environment("KILN_CACHE_DIR"); !chosen.empty()) return chosen;
  const std::string caches = system::environment(system::kIsWindows ? "LOCALAPPDATA" : "XDG_CACHE_HOME");
  if (system::path_of(caches).is_absolute()) return caches + "/kiln";
  const std::string home = system::environment("HOME");
  return home.empty() ? "" : home + "/.cache/kiln";
}

}  // namespace kiln
