#include <windows.h>
// It needs windows.h first.
#include <psapi.h>

#include <system_error>
#include <vector>

#include "system/loader.h"

namespace kiln::tensorrt {

void* open_library(const char* path, std::string& error) {
  HMODULE library = LoadLibraryA(path);
  if (!library) error = std::system_category().message(static_cast<int>(GetLastError()));
  return library;
}

void* driver_function(const char* name) {
  static HMODULE driver = LoadLibraryA("nvcuda.dll");
  return driver ? reinterpret_cast<void*>(GetProcAddress(driver, name)) : nullptr;
}

void* loaded_function(const char* name) {
  constexpr DWORD kMostModules = 4096;
  std::vector<HMODULE> modules(kMostModules);
  DWORD bytes = 0;
  K32EnumProcessModules(GetCurrentProcess(), modules.data(), kMostModules * sizeof(HMODULE), &bytes);
  for (HMODULE module : modules) {
    if (const FARPROC function = module ? GetProcAddress(module, name) : nullptr)
      return reinterpret_cast<void*>(function);
  }
  return nullptr;
}

}  // namespace kiln::tensorrt
