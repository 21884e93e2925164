// Keeps what a process has finished reading out of its resident memory.
#pragma once

#include <cstddef>
#include <span>

namespace tilewright {

// A hint that nothing will read this memory again. The pages that lie wholly within it may lose their contents.
void forget_pages(std::span<const std::byte> memory);

}  // namespace tilewright
