#include "runtime/os/memory.h"

#include <cstring>
#include <new>

#include "runtime/core/run_error.h"
#include "runtime/os/mapped_code.h"

namespace tilewright {

Pages::Pages(std::int64_t bytes) {
  constexpr std::int64_t kAddressSpaceBytes = std::int64_t{1} << 56;
  if (bytes <= 0) return;
  if (bytes > kAddressSpaceBytes) throw std::bad_alloc();
  const std::span<std::byte> pages = map_pages(bytes);
  if (pages.empty()) throw std::bad_alloc();
  memory_ = {pages.data(), Unmap{pages.size()}};
}

void Pages::reserve(std::int64_t bytes) {
  if (bytes <= size()) return;
  memory_.reset();
  *this = Pages(bytes);
}

void Pages::Unmap::operator()(std::byte* memory) const { unmap_pages({memory, bytes}); }

MappedCode::MappedCode(std::span<const std::byte> bytes) : pages_(std::ssize(bytes)) {
  if (bytes.empty()) return;
  std::memcpy(pages_.data(), bytes.data(), bytes.size());
  if (!make_executable({pages_.data(), bytes.size()}))
    throw RunError("the system does not allow executable memory", RunFailure::kSystem);
}

}  // namespace tilewright
