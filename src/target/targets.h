// Where targets come from: this machine, a preset or a file.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/os/machine.h"
#include "target/target.h"

namespace tilewright {

inline constexpr int kMostThreads = 1024;
inline constexpr std::size_t kLargestTargetFile = 1 << 16;

std::string architecture_of(const Target& target);  // As "x86_64".
bool is_arm(const Target& target);

Target target_of(const Machine& machine);

// This machine, with a thread for each core that the process may use. `cpu_name` is `host_cpu_name()`.
Target host_target(std::string cpu_name);

// What the target's code needs and a machine lacks. It runs there only if that is nothing.
std::vector<std::string> features_missing_on(const Machine& machine, const Target& target);
std::vector<std::string> features_missing_on_host(const Target& target);

// A preset has one thread.
std::optional<Target> preset_target(std::string_view name);
std::vector<std::string> preset_names();

// Throws InputError, with `where` as the place, for an unknown key, a missing one or an impossible value.
Target target_from_json(const nlohmann::ordered_json& json, const std::string& where);
nlohmann::ordered_json target_to_json(const Target& target);

// The same, as the text of a target file.
Target parse_target(std::string_view text, const std::string& where);
std::string to_json_text(const Target& target);

// What --target means: "host", a preset or a file. A preset takes the host's thread count, or four for an Arm core
// that the host says nothing about.
Target find_target(const std::string& name, const Machine& host);

// Sixteen hexadecimal digits that stand for every field, threads too. Logs store them, so they may never change.
std::string target_key(const Target& target);

// For people, as "znver4, 512-bit vectors, 2 threads".
std::string describe(const Target& target);

}  // namespace tilewright
