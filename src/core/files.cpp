#include "core/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <system_error>

#include "core/error.h"
#include "core/paging.h"

namespace kiln {
namespace {

[[noreturn]] void fail_to(std::string_view action, const std::string& path) {
  const std::string reason = std::generic_category().message(errno);
  fail(ErrorKind::io, "Cannot {} '{}': {}.", action, path, reason);
}

class Descriptor {
 public:
  Descriptor(const std::string& path, int flags) : number_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  Descriptor(const Descriptor&) = delete;
  ~Descriptor() { close(); }

  int number() const { return number_; }
  bool is_open() const { return number_ >= 0; }
  // Some file systems report a failed write only here.
  bool close() { return !is_open() || ::close(std::exchange(number_, -1)) == 0; }

 private:
  int number_;
};

Bytes read_to_end(const Descriptor& file, const std::string& path) {
  std::string content;
  char block[1 << 16];
  while (const ssize_t count = ::read(file.number(), block, sizeof(block))) {
    if (count > 0) content.append(block, count);
    if (count < 0 && errno != EINTR) fail_to("read", path);
  }
  return Bytes::copy_of(content.data(), content.size());
}

void write_and_close(Descriptor& file, std::span<const Bytes> pieces, const std::string& path) {
  if (!file.is_open()) fail_to("write", path);
  for (const Bytes& piece : pieces) {
    for (size_t done = 0; done < piece.size();) {
      const ssize_t count = ::write(file.number(), piece.data() + done, piece.size() - done);
      if (count > 0) done += count;
      if (count < 0 && errno != EINTR) fail_to("write", path);
    }
  }
  if (!file.close()) fail_to("write", path);
}

std::string follow_links(const std::string& path) {
  const std::unique_ptr<char, decltype(&std::free)> resolved(::realpath(path.c_str(), nullptr), std::free);
  return resolved ? resolved.get() : path;
}

// Its name is short, because the target's may be as long as a name can be.
std::string temporary_beside(const std::string& target) {
  static std::atomic<uint64_t> serial = 0;
  timespec now{};
  std::timespec_get(&now, TIME_UTC);  // Containers that share a folder may share process ids too.
  return fmt::format("{}.kiln-{}-{}-{}.tmp", target.substr(0, target.rfind('/') + 1), ::getpid(), now.tv_nsec,
                     serial++);
}

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

Bytes map_file(const std::string& path) {
  const Descriptor file(path, O_RDONLY);
  struct stat status {};
  if (!file.is_open() || ::fstat(file.number(), &status) != 0) fail_to("read", path);
  if (S_ISREG(status.st_mode) && status.st_size > 0) {
    if (const auto mapped = map_descriptor(file.number(), status.st_size)) return *mapped;
  }
  return read_to_end(file, path);
}

void write_file(const std::string& path, std::span<const Bytes> pieces) {
  struct stat old {};
  const bool exists = ::stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    Descriptor stream(path, O_WRONLY);  // A pipe or a device must not be replaced.
    return write_and_close(stream, pieces, path);
  }

  const std::string target = follow_links(path);
  const std::string temporary = temporary_beside(target);
  Descriptor file(temporary, O_WRONLY | O_CREAT | O_EXCL);
  if (!file.is_open()) fail_to("write", path);
  try {
    if (exists) ::fchmod(file.number(), old.st_mode & 0777);
    write_and_close(file, pieces, path);
    if (std::rename(temporary.c_str(), target.c_str()) != 0) fail_to("write", path);
  } catch (...) {
    ::unlink(temporary.c_str());
    throw;
  }
}

void write_file(const std::string& path, std::string_view content) {
  const Bytes piece(nullptr, content.data(), content.size());
  write_file(path, {&piece, 1});
}

void make_parent_folders(const std::string& path) {
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
}

std::string default_cache_folder() {
  if (std::string chosen = environment("KILN_CACHE_DIR"); !chosen.empty()) return chosen;
  if (const std::string caches = environment("XDG_CACHE_HOME"); caches.starts_with('/'))
    return caches + "/kiln";
  const std::string home = environment("HOME");
  return home.empty() ? "" : home + "/.cache/kiln";
}

}  // namespace kiln
