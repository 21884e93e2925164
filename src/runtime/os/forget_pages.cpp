#include "runtime/os/forget_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

#include "support/arithmetic.h"

namespace tilewright {

void forget_pages(std::span<const std::byte> memory) {
  const std::int64_t page = ::sysconf(_SC_PAGESIZE);
  const std::int64_t before = floor_mod(-reinterpret_cast<std::intptr_t>(memory.data()), page);
  const std::int64_t bytes = (std::ssize(memory) - before) / page * page;
  if (bytes > 0) ::madvise(const_cast<std::byte*>(memory.data()) + before, bytes, MADV_DONTNEED);
}

}  // namespace tilewright
