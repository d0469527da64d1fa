#pragma once

#include <optional>

#include "core/scalar/program.h"

// These analyze an Attention's `scores` program.
namespace kiln::passes {

// A bias this far below zero is meant as a mask. BERT's -10000 is the mildest in use.
inline constexpr float kMildestMask = 9000;
// A key whose bias is this much below another's gets no weight, short of scores that all but overflow. Inputs
// that were never normalized can give scores that outweigh a milder mask.
inline constexpr float kHidingGap = 1e30f;

bool is_score(const Instruction& instruction);
bool reads_operands(const Program& program);  // The score does not count.

// A Bias is a program that gives, for a score of 0, what another program adds to the score.
struct Bias {
  Program code;
  bool only_adds;  // This is false if the other first applies a function, such as a soft cap, to the score
                   // alone.
};

// Putting a hiding constant in the score's place counts as adding it. Returns nothing if the program combines
// the score with its operands in any other way.
std::optional<Bias> bias_of(const Program& program);

// Returns what the program adds to every score, or NaN if that is not one number.
double constant_bias(const Program& program);

}  // namespace kiln::passes
