#include <dlfcn.h>

#include "system/loader.h"

namespace kiln::tensorrt {

void* open_library(const char* path, std::string& error) {
  void* library = dlopen(path, RTLD_NOW);
  if (!library) error = dlerror();
  return library;
}

void* driver_function(const char* name) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  return driver ? dlsym(driver, name) : nullptr;
}

void* loaded_function(const char* name) { return dlsym(RTLD_DEFAULT, name); }

}  // namespace kiln::tensorrt
