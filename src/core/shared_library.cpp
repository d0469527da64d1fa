#include "core/shared_library.h"

#include <dlfcn.h>
#include <link.h>

namespace kiln {

std::optional<SharedLibrary> SharedLibrary::open(const std::string& name, std::string& why_not) {
  if (void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) return SharedLibrary(name, handle);
  why_not = dlerror();
  return std::nullopt;
}

std::string SharedLibrary::path() const {
  const link_map* loaded = nullptr;
  return dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) == 0 ? loaded->l_name : name_;
}

void* SharedLibrary::address_of(const char* symbol) const { return dlsym(handle_, symbol); }

}  // namespace kiln
