#include "runtime/os/memory.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "runtime/os/linux/system_files.h"
#include "runtime/os/system.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

constexpr std::int64_t kLargestPageBytes = 64 << 10;  // Of ordinary pages, on any system.

std::int64_t bytes_to_huge_page(const std::byte* address) {
  return floor_mod(-reinterpret_cast<std::intptr_t>(address), kHugePageBytes);
}

// Null on failure.
std::byte* map_small_pages(std::int64_t bytes) {
  void* memory = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return memory == MAP_FAILED ? nullptr : static_cast<std::byte*>(memory);
}

std::byte* map_huge_pages(std::int64_t bytes) {
  std::byte* memory = map_small_pages(bytes + kHugePageBytes);
  if (memory == nullptr) return nullptr;
  const std::int64_t before = bytes_to_huge_page(memory);
  if (before > 0) ::munmap(memory, before);
  ::munmap(memory + before + bytes, kHugePageBytes - before);
  ::madvise(memory + before, bytes, MADV_HUGEPAGE);
  return memory + before;
}

}  // namespace

std::span<std::byte> map_pages(std::int64_t bytes) {
  const bool is_large = bytes >= kHugePageBytes / 4;
  bytes = round_up(bytes, is_large ? kHugePageBytes : kLargestPageBytes);
  std::byte* memory = is_large ? map_huge_pages(bytes) : map_small_pages(bytes);
  return {memory, memory == nullptr ? 0 : static_cast<std::size_t>(bytes)};
}

void unmap_pages(std::span<std::byte> pages) { ::munmap(pages.data(), pages.size()); }

bool make_executable(std::span<std::byte> pages) {
  if (::mprotect(pages.data(), pages.size(), PROT_READ | PROT_EXEC) != 0) return false;
  char* code = reinterpret_cast<char*>(pages.data());
  __builtin___clear_cache(code, code + pages.size());
  return true;
}

void move_to_huge_pages(std::span<const std::byte> memory) {
  const std::string setting = read_system_file("/sys/kernel/mm/transparent_hugepage/enabled");
  if (!setting.contains("[always]") && !setting.contains("[madvise]")) return;
  // A page at a time, so that there are never two copies of the whole.
  for (auto at = bytes_to_huge_page(memory.data()); at + kHugePageBytes <= std::ssize(memory); at += kHugePageBytes) {
    std::byte* copy = map_huge_pages(kHugePageBytes);
    if (copy == nullptr) return;
    const std::byte* original = memory.data() + at;
    std::memcpy(copy, original, kHugePageBytes);
    ::mprotect(copy, kHugePageBytes, PROT_READ);
    if (::mremap(copy, kHugePageBytes, kHugePageBytes, MREMAP_MAYMOVE | MREMAP_FIXED, original) == MAP_FAILED) {
      ::munmap(copy, kHugePageBytes);
      return;
    }
  }
}

void forget_pages(std::span<const std::byte> memory) {
  const std::int64_t page = ::sysconf(_SC_PAGESIZE);
  const std::int64_t before = floor_mod(-reinterpret_cast<std::intptr_t>(memory.data()), page);
  const std::int64_t bytes = (std::ssize(memory) - before) / page * page;
  if (bytes > 0) ::madvise(const_cast<std::byte*>(memory.data()) + before, bytes, MADV_DONTNEED);
}

std::size_t allocated_bytes(void* block) { return ::malloc_usable_size(block); }

}  // namespace tilewright
