#include <dlfcn.h>
#include <link.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdlib>

#include "core/system.h"

namespace kiln::system {

std::string environment(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value ? value : "";
}

void set_environment(const std::string& name, const std::string& value) {
  setenv(name.c_str(), value.c_str(), 1);
}

int process_id() { return getpid(); }

File open_file(const std::filesystem::path& path, Access access) {
  const char* mode = access == Access::read ? "rbe" : access == Access::write ? "wbe" : "wbxe";
  return {std::fopen(path.c_str(), mode), std::fclose};
}

File open_scratch_file(const std::filesystem::path& path) {
  std::string name = path.string() + "-XXXXXX";
  const int descriptor = mkstemp(name.data());
  if (descriptor < 0) return {nullptr, std::fclose};
  unlink(name.c_str());
  File file(fdopen(descriptor, "w+b"), std::fclose);
  if (!file) close(descriptor);
  return file;
}

void lock(std::FILE* file) {
  while (flock(fileno(file), LOCK_EX) != 0 && errno == EINTR) continue;
}

size_t regular_size(std::FILE* file) {
  struct stat status {};
  return fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : 0;
}

// Some file systems cannot be asked.
bool flush_to_disk(std::FILE* file) {
  return std::fflush(file) == 0 && (fsync(fileno(file)) == 0 || errno == EINVAL);
}

bool replace_file(const std::filesystem::path& source, const std::filesystem::path& target) {
  return std::rename(source.c_str(), target.c_str()) == 0;
}

void* map_pages(std::FILE* file, size_t size) {
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fileno(file), 0);
  return start == MAP_FAILED ? nullptr : start;
}

void unmap_pages(void* start, size_t size) { munmap(start, size); }

void release_pages(const void* start, size_t size) { madvise(const_cast<void*>(start), size, MADV_DONTNEED); }

// Linux reads the word as a signal mask before it rejects the action, so the call changes nothing.
bool is_unreadable(const void* address) {
  constexpr int kNoSuchAction = -1;
  const uintptr_t word = reinterpret_cast<uintptr_t>(address) & ~(sizeof(uint64_t) - 1);
  return syscall(SYS_rt_sigprocmask, kNoSuchAction, word, nullptr, sizeof(uint64_t)) != 0 && errno == EFAULT;
}

void* open_library(const std::string& name, std::string& why_not) {
  void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) why_not = dlerror();
  return library;
}

void* library_symbol(void* library, const char* name) { return dlsym(library, name); }

std::string library_path(void* library) {
  const link_map* loaded = nullptr;
  return dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) == 0 ? loaded->l_name : "";
}

std::string file_holding(const void* code) {
  Dl_info info{};
  link_map* binary = nullptr;
  if (dladdr1(code, &info, reinterpret_cast<void**>(&binary), RTLD_DL_LINKMAP) == 0) return {};
  if (*binary->l_name) return binary->l_name;
  std::error_code unknown;
  return std::filesystem::read_symlink("/proc/self/exe", unknown);
}

}  // namespace kiln::system
