#pragma once

#include <string>

// The system's loader. Each function returns null for what is not there.
namespace kiln::tensorrt {

// `error` receives the loader's reason.
void* open_library(const char* path, std::string& error);

void* driver_function(const char* name);
// From any library that the program has loaded.
void* loaded_function(const char* name);

}  // namespace kiln::tensorrt
