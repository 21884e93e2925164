// What the runtime needs of an operating system. The folders linux/ and windows/ each implement this header, threads.h
// and text.h, and no other part of the runtime calls a system. A build takes one of the two folders.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace tilewright {

std::chrono::nanoseconds monotonic_time();
std::int64_t process_id();
// Asked for anew each time, so there is no state that a fork could copy.
std::uint64_t entropy();

// The cores that the calling thread may use. Empty on a Linux machine with more than a cpu_set_t holds.
std::vector<int> allowed_cores();
// The allowed cores, but on Arm only the big ones. A little one would hold up the end of every phase.
std::vector<int> big_cores();
// How many cores this process may use: its affinity mask, within its cgroup's CPU quota.
int available_threads();
// By level. Zero where the system does not say.
std::array<std::int64_t, 3> cache_bytes_of(int core);
// Whether the process may use AMX's tile registers. It asks for that.
bool enable_tile_registers();
// Whether Linux sets this bit of AT_HWCAP (word 1) or AT_HWCAP2 (word 2), on Arm.
bool has_arm_capability(int word, int bit);

// At least `bytes` of zeroed pages, which are huge ones if that pays and is allowed. Empty on failure.
std::span<std::byte> map_pages(std::int64_t bytes);
void unmap_pages(std::span<std::byte> pages);
// They can then no longer be written. False if the system forbids it.
bool make_executable(std::span<std::byte> pages);
// Swaps read-only memory, such as a library's weights, for a copy in huge pages at the same address, as far as the
// system allows. Other threads may go on reading it.
void move_to_huge_pages(std::span<const std::byte> memory);
// A hint that nothing will read this memory again. The pages that lie wholly within it may lose their contents.
void forget_pages(std::span<const std::byte> memory);
// The size of a block from malloc, or zero for null.
std::size_t allocated_bytes(void* block);

}  // namespace tilewright
