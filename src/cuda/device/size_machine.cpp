#include "cuda/device/size_machine.h"

#include <cstddef>

namespace kiln::cuda {

// The text relies on these layouts, and on the order of SizeInstruction::Op.
static_assert(sizeof(SizeMachineArguments) == 2048 && static_cast<int>(SizeInstruction::Op::max) == 9);
static_assert(offsetof(FaultState, is_raised) == 8 && offsetof(FaultRecord, check) == 24);

// The top of the stack is in %top, and %sp points behind the rest. A failed check does what raise_fault does.
const char* const kSizeMachinePtx = R"(
.version 8.0
.target sm_60
.address_size 64

.extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);

.visible .entry size_machine(.param .align 8 .b8 arguments[2048]) {
  .local .align 8 .b64 stack[128];
  .reg .b64 %faults, %pc, %end, %sp, %op, %operand, %top, %second, %third, %record;
  .reg .b32 %raised, %word;
  .reg .pred %p, %has_faults;

  ld.param.b64 %faults, [arguments];
  ld.param.b64 %end, [arguments + 8];
  mov.b64 %pc, arguments;
  mad.lo.s64 %end, %end, 16, %pc;
  mov.b64 %sp, stack;
  mov.b64 %top, 0;
  mov.b32 %raised, 0;
  setp.ne.s64 %has_faults, %faults, 0;
  @%has_faults ld.volatile.global.b32 %raised, [%faults + 8];

NEXT:
  setp.eq.s64 %p, %pc, %end;
  @%p ret;
  add.s64 %pc, %pc, 16;
  ld.param.b64 %op, [%pc];
  ld.param.b64 %operand, [%pc + 8];
  setp.gt.s64 %p, %op, 1;
  @%p bra POP;
  st.local.b64 [%sp], %top;
  add.s64 %sp, %sp, 8;
  mov.b64 %top, %operand;
  setp.eq.s64 %p, %op, 1;
  @%p ld.global.b64 %top, [%operand];
  bra NEXT;

POP:
  mov.b64 %second, %top;
  sub.s64 %sp, %sp, 8;
  ld.local.b64 %top, [%sp];
  setp.eq.s64 %p, %op, 3;
  @%p bra DECIDE;
  setp.eq.s64 %p, %op, 4;
  @%p bra CHECK;
  setp.eq.s64 %p, %op, 2;
  @%p st.global.b64 [%operand], %second;
  setp.eq.s64 %p, %op, 5;
  @%p add.s64 %top, %top, %second;
  setp.eq.s64 %p, %op, 6;
  @%p sub.s64 %top, %top, %second;
  setp.eq.s64 %p, %op, 7;
  @%p mul.lo.s64 %top, %top, %second;
  setp.eq.s64 %p, %op, 8;
  @%p min.s64 %top, %top, %second;
  setp.eq.s64 %p, %op, 9;
  @%p max.s64 %top, %top, %second;
  bra NEXT;

DECIDE:
  setp.eq.s32 %p, %raised, 0;
  setp.gt.and.s64 %p, %second, 0, %p;
  selp.b32 %word, 1, 0, %p;
  {
    .param .b64 handle;
    .param .b32 value;
    st.param.b64 [handle], %operand;
    st.param.b32 [value], %word;
    call.uni cudaGraphSetConditional, (handle, value);
  }
  bra NEXT;

CHECK:
  mov.b64 %third, %top;
  sub.s64 %sp, %sp, 8;
  ld.local.b64 %top, [%sp];
  setp.ge.s64 %p, %top, %third;
  setp.le.and.s64 %p, %top, %second, %p;
  setp.ne.or.s32 %p, %raised, 0, %p;
  @%p bra NEXT;
  mov.b32 %raised, 1;
  @!%has_faults bra NEXT;
  st.volatile.global.b32 [%faults + 8], %raised;
  ld.global.b64 %record, [%faults];
  st.volatile.b64 [%record], %top;
  st.volatile.b64 [%record + 8], %third;
  st.volatile.b64 [%record + 16], %second;
  membar.sys;
  cvt.s32.s64 %word, %operand;
  st.volatile.b32 [%record + 24], %word;
  bra NEXT;
}
)";

}  // namespace kiln::cuda
