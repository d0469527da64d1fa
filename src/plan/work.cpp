#include "plan/work.h"

#include <algorithm>

namespace kiln {
namespace {

double total(const Count& count, SymbolValues symbols) {
  double sum = 0;
  for (const Shape& term : count.terms) {
    double product = 1;
    for (const Dim& factor : term) product *= static_cast<double>(factor.evaluate(symbols));
    sum += product;
  }
  return sum;
}

double duration(double amount, double rate) { return rate > 0 ? amount / rate : 0; }

}  // namespace

Work work_of(const StepReport& report, SymbolValues symbols) {
  const double flop = total(report.flop, symbols), bytes = total(report.bytes, symbols);
  return {flop, bytes,
          std::max(duration(flop, report.peak.flop_per_us), duration(bytes, report.peak.bytes_per_us))};
}

std::string_view to_string(Unit unit) {
  switch (unit) {
    case Unit::cpu_scalar: return "cpu_scalar";
    case Unit::cpu_vector: return "cpu_vector";
    case Unit::cuda_cores: return "cuda_cores";
    case Unit::tensor_cores: return "tensor_cores";
  }
  return "unknown";
}

}  // namespace kiln
