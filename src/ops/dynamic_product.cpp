#include "ops/dynamic_product.h"

#include "ops/operand_checks.h"

namespace kiln::ops {

OutputTypes DynamicProduct::infer(InputTypes inputs, Constraints& /*needs*/) const {
  check_operand_count(name, inputs, 3);
  KILN_ASSERT(inputs[0].rank() == inputs[1].rank() && inputs[2].rank() == 0);
  return {inputs[0]};
}

}  // namespace kiln::ops
