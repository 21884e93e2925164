// A packed stream comes from loops, so nearly all of it repeats earlier bytes. A library stores it without those.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace tilewright {

// The first byte of a stream without its repeats. No packed instruction starts with it.
inline constexpr std::byte kWithoutRepeats{0x0f};

std::vector<std::byte> without_repeats(std::span<const std::byte> stream);
std::vector<std::byte> with_repeats(std::span<const std::byte> shortened);

}  // namespace tilewright
