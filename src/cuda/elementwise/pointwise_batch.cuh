// This kernel runs several independent elementwise programs in one launch. Each has a range of the blocks,
// and its own namespace with what pointwise.cuh would get. The generated `run_part` calls that of the block.
#pragma once

KILN_KERNEL(pointwise_batch) {
  release_next_kernel();
  await_previous_kernel();
  run_part(a, blockIdx.x);
}
