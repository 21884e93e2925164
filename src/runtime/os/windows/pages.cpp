// Windows gives huge pages only to accounts with a privilege that none has by default, so these use none.
#include <malloc.h>
#include <windows.h>

#include "runtime/os/system.h"
#include "support/arithmetic.h"

namespace tilewright {

std::span<std::byte> map_pages(std::int64_t bytes) {
  constexpr std::int64_t kAllocationGranularity = 64 << 10;
  const auto size = static_cast<std::size_t>(round_up(bytes, kAllocationGranularity));
  void* memory = ::VirtualAlloc(nullptr, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  return {static_cast<std::byte*>(memory), memory == nullptr ? 0 : size};
}

void unmap_pages(std::span<std::byte> pages) { ::VirtualFree(pages.data(), 0, MEM_RELEASE); }

bool make_executable(std::span<std::byte> pages) {
  DWORD before = 0;
  return ::VirtualProtect(pages.data(), pages.size(), PAGE_EXECUTE_READ, &before) != 0 &&
         ::FlushInstructionCache(::GetCurrentProcess(), pages.data(), pages.size()) != 0;
}

void move_to_huge_pages(std::span<const std::byte> /*memory*/) {}

// Unlocking pages that are not locked takes them out of the working set.
void forget_pages(std::span<const std::byte> memory) {
  ::VirtualUnlock(const_cast<std::byte*>(memory.data()), memory.size());
}

std::size_t allocated_bytes(void* block) { return block == nullptr ? 0 : ::_msize(block); }

}  // namespace tilewright
