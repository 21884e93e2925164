// Makes the bytes of a CodeImage executable.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/core/kernel_abi.h"
#include "runtime/os/memory.h"

namespace tilewright {

class MappedCode {
 public:
  MappedCode() = default;
  // Copies the bytes. Throws RunError if the system forbids executable memory.
  explicit MappedCode(std::span<const std::byte> bytes);

  // `offset` is one of the image's entries.
  PhaseFunction entry(std::uint64_t offset) const { return reinterpret_cast<PhaseFunction>(pages_.data() + offset); }

 private:
  Pages pages_;
};

}  // namespace tilewright
