#pragma once

#include <string>

#include "plan/engine_file.h"

namespace kiln::test {

inline Bytes bytes_of(const std::string& text) { return Bytes::copy_of(text.data(), text.size()); }

inline std::string file_of(const Plan& plan) {
  std::string file;
  for (const Bytes& piece : serialize(plan)) file += piece.text();
  return file;
}

// A GPU plan that gives every field a value other than its default.
inline Plan sample_plan() {
  Plan plan{.target = {DeviceKind::cuda, "sm_90a", "A GPU", 132}, .precision = Precision::fp16};
  plan.symbols = {{"batch", 1, 2, 8}};
  const Dim batch = Dim::symbol(0, plan.symbols[0]);
  plan.constraints.list = {{batch * 3, 2, true, "the window"}};
  plan.inputs = {{"x", DType::f16, {batch, 4}, 0}};
  plan.outputs = {{"y", DType::i8, {batch, 4}, 1}};
  plan.buffers = {{Buffer::Kind::input, 64},
                  {Buffer::Kind::output, 32},
                  {Buffer::Kind::constant, 8, 0, bytes_of("we\r\nig\nh")},
                  {Buffer::Kind::arena, 128, 256}};
  plan.arena_bytes = 512;
  plan.modules = {{bytes_of("cubin"), 168, 16}};

  Step step{.kernel = "kernel"};
  step.reads = {{0, {DType::f16, {batch, 4}, {4, -1}, 3}}, {2, {DType::f32, {2}, {1}}}};
  step.writes = {{1, {DType::i8, {batch, 4}, {4, 1}}}, {3, {DType::f32, {batch * 4}, {1}}}};
  step.attributes = {{"pads", {batch + 1, -2}, {0.25}}};
  Program& program = step.program.emplace(Program::identity(DType::f32));
  program.cast(program.apply(ScalarOp::max, {0, program.constant(-0.0, DType::f32)}), DType::i64);
  program.apply(ScalarOp::add, {program.result(), program.integer((int64_t{1} << 60) + 1, DType::i64)});
  const TensorMapArgument map{1, true, {4, 5, batch}, {16, 80}, {64, 128}, {1, 2, 1}, 128, {-1}, {batch - 3}};
  step.launch = {0,
                 {ceil_div(batch, 2), 3, 4},
                 384,
                 2,
                 4096,
                 true,
                 {PointerArgument{3}, IntegerArgument{batch, 8}, map}};
  step.report = {"conv+pool", {"conv1", "pool1"}, "a.tactic", Unit::tensor_cores,
                 "fp16",      "nchw->nhwc",       12.5,       true};
  plan.steps = {step};
  return plan;
}

}  // namespace kiln::test
