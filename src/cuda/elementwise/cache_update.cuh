// This kernel writes entries into a cache, each row of the batch from a position of its own. Each thread
// copies one vector of the entries, unless it falls outside the cache. The tracks of `locate` are the offsets
// in y without the axis of the positions, in the entries and in the starts, and then the entry's number.
// Without kHasStarts the kernel is a plain copy, and the first track covers all of y.
#pragma once

KILN_KERNEL(cache_update) {
  release_next_kernel();
  await_previous_kernel();
  if (global_thread() >= a.vectors) return;
  const auto place = locate(a, global_thread());
  long long position = 0;
  if constexpr (kHasStarts) {
    const long long length = a.length, step = place.at[3];
    long long start = a.starts.data[place.at[2]];
    if constexpr (kIsCircular) {
      // An empty cache has no thread, but its length may be a constant.
      start %= length > 0 ? length : 1;
      if (start < -step) start += length;
      if (start >= length - step) start -= length;
    }
    if (start < -step || start >= length - step) return;
    position = start + step;
  }
  Value values[kWidth];
  load(a.entries, place.at[1], a.entries_step, place.count, values);
  store(a.y, place.at[0] + Index(position) * a.position_stride, a.y_step, place.count, values);
}
