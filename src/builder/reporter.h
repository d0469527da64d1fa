#pragma once

#include <chrono>

#include "builder/build.h"

namespace kiln {

inline double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// Passes messages and progress to the build's callbacks, which may be absent.
class Reporter {
 public:
  explicit Reporter(const BuildOptions& options) : options_(options) {}

  template <class... Args>
  void log(Severity severity, fmt::format_string<Args...> format, Args&&... args) const {
    if (options_.log) options_.log(severity, fmt::vformat(format, fmt::make_format_args(args...)));
  }

  // Throws `cancelled` if the caller asks for that.
  void progress(std::string_view phase, int64_t done, int64_t total) const {
    if (options_.progress && !options_.progress(phase, done, total)) {
      fail(ErrorKind::cancelled, "The build was cancelled.");
    }
  }

 private:
  const BuildOptions& options_;
};

}  // namespace kiln
