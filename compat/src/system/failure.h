#pragma once

#include <fmt/core.h>

#include <kiln/runtime.hpp>

namespace kiln::tensorrt {

template <class... Args>
[[noreturn]] void fail(kiln_status status, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(status, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  fail(KILN_INVALID_ARGUMENT, format, std::forward<Args>(args)...);
}

template <class T>
T* required(T* pointer, const char* what) {
  if (!pointer) fail("{} is null.", what);
  return pointer;
}

}  // namespace kiln::tensorrt
