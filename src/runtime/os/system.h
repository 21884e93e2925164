// What the runtime needs to know about the machine that it finds itself on.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tilewright {

// The start of a file such as those in /proc, or nothing if it cannot be read.
std::string read_system_file(const std::string& path);

// Zero if there is none, as in "max".
std::int64_t leading_number(std::string_view text);

// The tightest CPU quota on this process's cgroup and those above it, in whole cores. Tests give a `root` to read
// instead of "/".
std::optional<int> cgroup_cores(const std::string& root = "");

std::chrono::nanoseconds monotonic_time();

}  // namespace tilewright
