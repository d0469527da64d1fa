// A short file may rightly ask for much memory. Here operator new then throws, as on a small machine, where
// ASan's would abort. The linker sends each call here.
#include <cstddef>
#include <new>

void* real_new(size_t size) asm("__real__Znwm");
void* limited_new(size_t size) asm("__wrap__Znwm");

void* limited_new(size_t size) {
  constexpr size_t kLargestBlock = size_t{32} << 20;  // libFuzzer itself takes 21 MB at once.
  if (size > kLargestBlock) throw std::bad_alloc();
  return real_new(size);
}
