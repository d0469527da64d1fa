#include <list>
#include <set>

#include "api/runtime/boundary.h"
#include "api/runtime/context.h"
#include "cpu/device/cpu_streams.h"
#include "cuda/device/cuda_device.h"
#include "cuda/device/cuda_streams.h"
#include "runtime/streamed_runs.h"

using namespace kiln;
using namespace kiln::api;

namespace {

void add_runs(std::list<StreamedRuns>& all, Context& context, const kiln_stream_options& given) {
  const Device& device = context.engine().device();
  const bool is_cpu = device.target().kind == DeviceKind::cpu;
  all.emplace_back(context, is_cpu ? cpu::make_streams() : cuda::make_streams(device, given.sleeps != 0),
                   given.no_transfers == 0, is_cpu || given.no_overlap ? 1 : Streams::kSlots);
}

kiln_run_times to_c(const RunTimes& times, int32_t context) {
  const Streams::Marks& marks = times.marks;
  return {sizeof(kiln_run_times),
          context,
          times.enqueue_start,
          times.enqueue_end,
          marks[0],
          marks[1],
          marks[2],
          marks[3],
          marks[4],
          marks[5]};
}

}  // namespace

int32_t kiln_gpu_count(void) { return cuda::device_count(); }

kiln_status kiln_time_streams(kiln_context* const* contexts, size_t count, const kiln_stream_options* options,
                              kiln_run_callback callback, void* user, kiln_error** error) {
  return guarded(error, [&] {
    required(callback, "callback");
    const std::span given(required_unless_empty(contexts, count, "contexts"), count);
    if (std::set(given.begin(), given.end()).size() != count)
      fail(ErrorKind::invalid_argument, "A context is listed twice, but each stream needs its own.");
    std::list<StreamedRuns> all;
    for (kiln_context* context : given) add_runs(all, *required(context, "context"), read_options(options));

    bool goes_on = true;
    for (bool is_busy = count > 0; is_busy;) {
      for (StreamedRuns& runs : all) {
        while (goes_on && !runs.is_full()) runs.start();
      }
      is_busy = false;
      int32_t index = 0;
      for (StreamedRuns& runs : all) {
        if (!runs.is_idle()) {
          const kiln_run_times times = to_c(runs.finish(), index);
          goes_on &= callback(user, &times) != 0;
          is_busy = true;
        }
        ++index;
      }
    }
  });
}
