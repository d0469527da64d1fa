#pragma once

#include "core/program.h"
#include "ir/graph.h"

// What several passes ask of an op.
namespace kiln::passes {

// True if equal operands of equal shapes can give a result that varies with the symbols.
bool depends_on_symbols(const Op& op);

// A product is a Conv or a MatMul. Its first two operands are the factors.
inline constexpr int kFactorCount = 2;
const Program* epilogue_of(const Op& op);  // Null unless it is a product.
inline bool is_product(const Op& op) { return epilogue_of(op) != nullptr; }
Op with_epilogue(const Op& product, const Program& epilogue);
Op with_precision(const Op& product, Precision precision);

// A Pointwise's program or a product's epilogue, else null.
const Program* program_of(const Op& op);

// The node's operand that this `input` instruction of its program reads, or -1 for a product's sum.
ValueId operand_read(const Node& node, const Instruction& input);

// The instructions that this one reads.
std::span<const int> arguments(const Instruction& instruction);

bool is_literal(const Instruction& instruction, double value);

}  // namespace kiln::passes
