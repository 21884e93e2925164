#include "runtime/os/memory.h"

#include <sys/mman.h>

#include <cstring>
#include <new>

#include "runtime/core/run_error.h"
#include "runtime/os/mapped_code.h"
#include "runtime/os/system.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

constexpr std::int64_t kLargestPageBytes = 64 << 10;  // Of ordinary pages, on any system.
constexpr std::int64_t kAddressSpaceBytes = std::int64_t{1} << 56;

std::int64_t bytes_to_huge_page(const std::byte* address) {
  return floor_mod(-reinterpret_cast<std::intptr_t>(address), kHugePageBytes);
}

// Null on failure.
std::byte* map_pages(std::int64_t bytes) {
  void* memory = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return memory == MAP_FAILED ? nullptr : static_cast<std::byte*>(memory);
}

std::byte* map_huge_pages(std::int64_t bytes) {
  std::byte* memory = map_pages(bytes + kHugePageBytes);
  if (memory == nullptr) return nullptr;
  const std::int64_t before = bytes_to_huge_page(memory);
  if (before > 0) ::munmap(memory, before);
  ::munmap(memory + before + bytes, kHugePageBytes - before);
  ::madvise(memory + before, bytes, MADV_HUGEPAGE);
  return memory + before;
}

}  // namespace

Pages::Pages(std::int64_t bytes) {
  if (bytes <= 0) return;
  if (bytes > kAddressSpaceBytes) throw std::bad_alloc();
  const bool is_large = bytes >= kHugePageBytes / 4;
  bytes = round_up(bytes, is_large ? kHugePageBytes : kLargestPageBytes);
  memory_ = {is_large ? map_huge_pages(bytes) : map_pages(bytes), Unmap{static_cast<std::size_t>(bytes)}};
  if (!memory_) throw std::bad_alloc();
}

void Pages::reserve(std::int64_t bytes) {
  if (bytes <= size()) return;
  memory_.reset();
  *this = Pages(bytes);
}

void Pages::Unmap::operator()(std::byte* memory) const { ::munmap(memory, bytes); }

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

MappedCode::MappedCode(std::span<const std::byte> bytes) : pages_(std::ssize(bytes)) {
  if (bytes.empty()) return;
  std::memcpy(pages_.data(), bytes.data(), bytes.size());
  if (::mprotect(pages_.data(), pages_.size(), PROT_READ | PROT_EXEC) != 0) {
    throw RunError("the system does not allow executable memory", RunFailure::kSystem);
  }
  char* code = reinterpret_cast<char*>(pages_.data());
  __builtin___clear_cache(code, code + bytes.size());
}

}  // namespace tilewright
