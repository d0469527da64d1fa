// This kernel fills the rolls and the mailboxes of a GridExchange (rnn_exchange.cuh) with ones. A thread
// fills 16 bytes of the mailboxes.
#pragma once

KILN_KERNEL(rnn_reset) {
  release_next_kernel();
  await_previous_kernel();
  const u64 thread = u64(blockIdx.x) * kThreads + threadIdx.x;
  if (thread < a.teams) a.rolls.data[thread] = ~0u;
  if (thread < a.pieces(0)) ((uint4*)a.mailboxes.data)[thread] = {~0u, ~0u, ~0u, ~0u};
}
