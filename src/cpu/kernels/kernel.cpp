#include "cpu/kernels/kernel.h"

namespace kiln::cpu {

std::unique_ptr<Job> prepare(std::string_view kernel, Call& call) {
  struct Entry {
    std::string_view name;
    std::unique_ptr<Job> (*prepare)(Call&);
  };
#define KILN_KERNEL_ENTRY(name) {#name, &prepare_##name},
  static constexpr Entry kKernels[] = {KILN_CPU_KERNELS(KILN_KERNEL_ENTRY)};
#undef KILN_KERNEL_ENTRY

  for (const Entry& entry : kKernels) {
    if (entry.name == kernel) return element_count(call.output().shape) == 0 ? nullptr : entry.prepare(call);
  }
  fail(ErrorKind::invalid_engine,
       "This release has no such CPU kernel. Upgrade Kiln, or rebuild the engine with this release.");
}

}  // namespace kiln::cpu
