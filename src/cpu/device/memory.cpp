#include "cpu/device/memory.h"

#include <new>

namespace kiln::cpu {

DeviceMemory allocate_memory(int64_t bytes) {
  static constexpr std::align_val_t kAlignment{256};
  void* memory = bytes < 0 ? nullptr : operator new(bytes, kAlignment, std::nothrow);
  if (!memory) fail(ErrorKind::out_of_memory, "There is not enough memory for {} more bytes.", bytes);
  return {memory, [](void* address) { operator delete(address, kAlignment); }};
}

}  // namespace kiln::cpu
