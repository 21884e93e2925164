// What Linux says of the machine in /proc and /sys. Tests give a `root` to read instead of "/".
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tilewright {

// The start of such a file, or nothing if it cannot be read.
std::string read_system_file(const std::string& path);

// Zero if there is none, as in "max".
std::int64_t leading_number(std::string_view text);

// From a file that says "0-3,8". Empty if it cannot be read.
std::vector<int> read_number_list(const std::string& path);

// The tightest CPU quota on this process's cgroup and those above it, in whole cores.
std::optional<int> cgroup_cores(const std::string& root = "");

// The big cores among `cores`, on a big.LITTLE chip.
std::vector<int> strongest_of(const std::vector<int>& cores, const std::string& root = "");

}  // namespace tilewright
