// libFuzzer's entry, for the target that TILEWRIGHT_FUZZ names.
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <new>

#include "tests/fuzz/targets/targets.h"

namespace {

// A valid file may ask for more memory than there is. The sanitizer's own allocator would call that a crash.
void* allocate(std::size_t bytes, std::size_t alignment) {
  constexpr std::size_t kMostBytes = 64 << 20;
  void* memory = nullptr;
  if (bytes > kMostBytes || posix_memalign(&memory, alignment, bytes) != 0) throw std::bad_alloc();
  return memory;
}

}  // namespace

void* operator new(std::size_t bytes) { return allocate(bytes, alignof(std::max_align_t)); }
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return allocate(bytes, static_cast<std::size_t>(alignment));
}

extern "C" const char* __asan_default_options() { return "alloc_dealloc_mismatch=0:allow_user_poisoning=0"; }

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const char* const kTarget = std::getenv("TILEWRIGHT_FUZZ");
  tilewright::feed_target(kTarget, {reinterpret_cast<const char*>(data), size});
  return 0;
}
