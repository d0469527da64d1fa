#include <io.h>
#include <windows.h>

#include <cerrno>
#include <cstdlib>

#include "core/system.h"

namespace kiln::system {
namespace {

constexpr DWORD kLongestPath = 32768;

std::wstring wide(const std::string& text) { return path_of(text).native(); }

HANDLE handle_of(std::FILE* file) {
  return reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(file)));  // NOLINT(performance-no-int-to-ptr)
}

// One line, without its full stop.
std::string last_error() {
  wchar_t words[512];
  const DWORD code = GetLastError();
  constexpr DWORD kFlags = FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS;
  const DWORD length = FormatMessageW(kFlags, nullptr, code, 0, words, std::size(words), nullptr);
  if (length == 0) return "error " + std::to_string(code);
  const std::string text = text_of(std::wstring(words, length));
  return text.substr(0, text.find_last_not_of(". \r\n") + 1);
}

}  // namespace

std::string environment(const std::string& name) {
  std::wstring value(kLongestPath, 0);
  value.resize(GetEnvironmentVariableW(wide(name).c_str(), value.data(), kLongestPath));
  return text_of(value);
}

void set_environment(const std::string& name, const std::string& value) {
  SetEnvironmentVariableW(wide(name).c_str(), wide(value).c_str());
}

int process_id() { return static_cast<int>(GetCurrentProcessId()); }

File open_file(const std::filesystem::path& path, Access access) {
  // Not every C library of Windows knows the mode "x".
  if (std::error_code ignored; access == Access::create_new && exists(path, ignored)) {
    errno = EEXIST;
    return {nullptr, std::fclose};
  }
  return {_wfopen(path.c_str(), access == Access::read ? L"rbN" : L"wbN"), std::fclose};
}

File open_scratch_file(const std::filesystem::path& path) {
  return {_wfopen(path.c_str(), L"w+bND"), std::fclose};
}

void lock(std::FILE* file) {
  OVERLAPPED start{};
  LockFileEx(handle_of(file), LOCKFILE_EXCLUSIVE_LOCK, 0, 1, 0, &start);
}

size_t regular_size(std::FILE* file) {
  LARGE_INTEGER size{};
  return GetFileType(handle_of(file)) == FILE_TYPE_DISK && GetFileSizeEx(handle_of(file), &size)
             ? size.QuadPart
             : 0;
}

bool flush_to_disk(std::FILE* file) { return std::fflush(file) == 0 && _commit(_fileno(file)) == 0; }

bool replace_file(const std::filesystem::path& source, const std::filesystem::path& target) {
  constexpr int kAttempts = 20, kPauseMilliseconds = 25;
  // A reader or a virus scanner may have either file open for a moment.
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    if (MoveFileExW(source.c_str(), target.c_str(), MOVEFILE_REPLACE_EXISTING)) return true;
    // A mapped file cannot be deleted, but it can step aside.
    const std::wstring aside = source.native() + L".old";
    if (MoveFileExW(target.c_str(), aside.c_str(), 0)) {
      const bool is_replaced = MoveFileExW(source.c_str(), target.c_str(), 0);
      if (!is_replaced) MoveFileExW(aside.c_str(), target.c_str(), 0);
      if (is_replaced) DeleteFileW(aside.c_str());
      if (is_replaced) return true;
    }
    Sleep(kPauseMilliseconds);
  }
  errno = EACCES;
  return false;
}

void* map_pages(std::FILE* file, size_t size) {
  HANDLE mapping = CreateFileMappingW(handle_of(file), nullptr, PAGE_READONLY, 0, 0, nullptr);
  if (!mapping) return nullptr;
  void* start = MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, size);
  CloseHandle(mapping);
  return start;
}

void unmap_pages(void* start, size_t /*size*/) { UnmapViewOfFile(start); }

// Unlocking pages that are not locked takes them out of the working set.
void release_pages(const void* start, size_t size) { VirtualUnlock(const_cast<void*>(start), size); }

// A page's protection is not judged, since its owner may lift it in a handler of the fault.
bool is_unreadable(const void* address) {
  MEMORY_BASIC_INFORMATION region{};
  return VirtualQuery(address, &region, sizeof(region)) == 0 || region.State != MEM_COMMIT;
}

void* open_library(const std::string& name, std::string& why_not) {
  std::filesystem::path path = path_of(name);
  // What a library needs is then looked for beside it first.
  const DWORD flags = path.is_absolute() ? LOAD_WITH_ALTERED_SEARCH_PATH : 0;
  DWORD mode = 0;
  SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode);  // No dialog box.
  HMODULE library = LoadLibraryExW(path.make_preferred().c_str(), nullptr, flags);
  if (!library) why_not = name + ": " + last_error();
  SetThreadErrorMode(mode, nullptr);
  return library;
}

void* library_symbol(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}

std::string library_path(void* library) {
  std::wstring path(kLongestPath, 0);
  path.resize(GetModuleFileNameW(static_cast<HMODULE>(library), path.data(), kLongestPath));
  return text_of(path);
}

std::string file_holding(const void* code) {
  constexpr DWORD kFlags =
      GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
  HMODULE module = nullptr;
  return GetModuleHandleExW(kFlags, static_cast<const wchar_t*>(code), &module) ? library_path(module) : "";
}

}  // namespace kiln::system
