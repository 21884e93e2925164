// Where targets come from: this machine, a preset or a file.
#pragma once

#include <cstddef>

#include "target/cpu.h"

namespace tilewright {

inline constexpr std::size_t kLargestTargetFile = 1 << 16;

// Of every kind of target.
std::vector<std::string> preset_names();
// Whether `find_target` takes this for a file's name.
bool names_target_file(const std::string& name);

// "host", a preset or a file. A CPU's preset takes the host's thread count, or four for an Arm core that the host says
// nothing about.
Target find_target(const std::string& name, const Machine& host);

// Throws InputError, with `where` as the place, for an unknown key, a missing one or an impossible value.
Target target_from_json(const nlohmann::ordered_json& json, const std::string& where);
// The same, as the text of a target file.
Target parse_target(std::string_view text, const std::string& where);
std::string to_json_text(const Target& target);

}  // namespace tilewright
