#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cuda/jit/helper.h"
#include "plan/plan.h"

namespace kiln::cuda {

// NVRTC holds one lock for about a quarter of each compilation, so a process keeps only a few cores busy.
// A worker is a helper that compiles for this process.
class Worker {
 public:
  // Null if the program is missing or cannot start.
  static std::unique_ptr<Worker> start(const std::string& architecture);
  explicit Worker(std::unique_ptr<Helper> helper) : helper_(std::move(helper)) {}

  // Nothing if that failed for any reason, which ends the worker. Compiling in this process tells the reason.
  std::optional<Module> compile(const std::string& source) const;

 private:
  std::unique_ptr<Helper> helper_;
};

// The worker's side: answers on its standard input until that closes. Returns the exit code.
int serve_compilations(const std::string& architecture, const std::string& identity);

// Equal where equal source gives equal code.
std::string compiler_identity();

}  // namespace kiln::cuda
