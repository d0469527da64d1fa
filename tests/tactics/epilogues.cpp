#include "tactics/epilogues.h"

namespace kiln::test {

std::string_view tail_name(Tail tail) {
  constexpr std::string_view kNames[] = {"plain", "bias",          "relu",          "relu6",       "leaky",
                                         "swish", "residual+relu", "relu+residual", "image scale", "masked"};
  return kNames[static_cast<int>(tail)];
}

Program add_epilogue(Case& test, Tail tail, const Shape& shape, int channel_axis,
                     std::vector<ValueId>& operands) {
  Program program = Program::identity(DType::f32);
  if (tail == Tail::none) return program;
  const auto read = [&](ValueId value) {
    operands.push_back(value);
    return program.input(static_cast<int>(operands.size()) - 2, test.graph.type(value).dtype);
  };
  const auto number = [&](double value) { return program.constant(value, DType::f32); };
  Shape per_channel(shape.size(), 1), per_pixel = shape;
  std::swap(per_channel[channel_axis], per_pixel[channel_axis]);

  using enum ScalarOp;
  const int biased = program.apply(add, {0, read(test.constant(constants(per_channel)))});
  switch (tail) {
    case Tail::relu: program.apply(relu, {biased}); break;
    case Tail::relu6: program.apply(min, {program.apply(max, {biased, number(0)}), number(0.75)}); break;
    case Tail::leaky: program.apply(prelu, {biased, number(0.1)}); break;
    case Tail::swish: program.apply(mul, {biased, program.apply(sigmoid, {biased})}); break;
    case Tail::residual_relu:
      program.apply(relu, {program.apply(add, {biased, read(test.input(shape))})});
      break;
    case Tail::relu_residual:
      program.apply(add, {read(test.input(shape)), program.apply(relu, {biased})});
      break;
    case Tail::image_scale:
      per_channel[0] = shape[0];
      program.apply(mul, {biased, read(test.input(per_channel))});
      break;
    case Tail::masked:
      program.apply(select, {read(test.input(per_pixel, DType::boolean)), biased, number(-2)});
      break;
    default: break;
  }
  return program;
}

}  // namespace kiln::test
