#include "core/shape/dim_program.h"

#include "core/shape/dim_terms.h"

namespace kiln {
namespace {

class DimTranslator {
 public:
  Program translate(const Dim& dim) && { return program_.pruned(of_dim(dim)); }

 private:
  int of_dim(const Dim& dim) {
    std::optional<int> sum;
    for (const Monomial& term : terms_of(dim)) {
      std::optional<int> product;
      if (term.coefficient != 1 || term.factors.empty())
        product = program_.integer(term.coefficient, DType::i64);
      for (const auto& factor : term.factors) product = combined(ScalarOp::mul, product, of_atom(*factor));
      sum = combined(ScalarOp::add, sum, product.value());
    }
    return sum ? *sum : program_.integer(0, DType::i64);
  }

  int combined(ScalarOp op, std::optional<int> earlier, int value) {
    return earlier ? program_.apply(op, {*earlier, value}) : value;
  }

  int of_atom(const Atom& atom) {
    if (atom.kind == Atom::Kind::symbol) return program_.input(atom.index, DType::i64);
    if (atom.call) return of_call(*atom.call);
    const int left = of_dim(atom.left), right = of_dim(atom.right);
    if (atom.kind != Atom::Kind::floor_div)
      return program_.apply(atom.kind == Atom::Kind::min ? ScalarOp::min : ScalarOp::max, {left, right});
    // A program's division truncates, and its remainder has the sign of the divisor.
    const int multiple = program_.apply(ScalarOp::sub, {left, program_.apply(ScalarOp::mod, {left, right})});
    return program_.apply(ScalarOp::div, {multiple, right});
  }

  int of_call(const Call& call) {
    if (const auto found = calls_.find(call.hash); found != calls_.end()) return found->second;
    std::vector<int> arguments;
    for (const Dim& argument : call.arguments) arguments.push_back(of_dim(argument));
    const int value = call.program ? program_.inline_program(*call.program, arguments) : arguments[0];
    return calls_[call.hash] =
               program_.type_of(value) == DType::i64 ? value : program_.cast(value, DType::i64);
  }

  Program program_;
  std::map<uint64_t, int> calls_;
};

}  // namespace

Program dim_program(const Dim& dim) { return DimTranslator().translate(dim); }

}  // namespace kiln
