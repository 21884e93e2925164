// Large blocks of memory, straight from the system.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <tuple>

#include "runtime/os/system.h"

namespace tilewright {

inline constexpr std::int64_t kCacheLineBytes = 64;
inline constexpr std::int64_t kHugePageBytes = std::int64_t{2} << 20;

// Zeroed and page-aligned. A large block lies in huge pages where the system allows them.
class Pages {
 public:
  Pages() = default;
  explicit Pages(std::int64_t bytes);  // Throws std::bad_alloc.

  std::byte* data() const { return memory_.get(); }
  // At least what was asked for.
  std::int64_t size() const { return memory_ ? static_cast<std::int64_t>(memory_.get_deleter().bytes) : 0; }

  // Makes room for `bytes`. The contents are lost if that takes a new block.
  void reserve(std::int64_t bytes);
  // Leaves the memory mapped for good.
  void abandon() { std::ignore = memory_.release(); }

 private:
  struct Unmap {
    std::size_t bytes;
    void operator()(std::byte* memory) const;
  };

  std::unique_ptr<std::byte, Unmap> memory_;
};

}  // namespace tilewright
