#pragma once

#include <span>
#include <vector>

#include "core/program.h"

namespace kiln {

// Runs a program in plain scalar code: the definition that every faster path is judged by.
// One interpreter serves one thread, and `program` must outlive it.
class Interpreter {
 public:
  explicit Interpreter(const Program& program);

  // operands[i] points at `count` adjacent elements of that operand's compute type, and so does `result`.
  void run(std::span<const void* const> operands, void* result, int64_t count);

 private:
  const Program& program_;
  std::vector<uint64_t> registers_;
};

}  // namespace kiln
