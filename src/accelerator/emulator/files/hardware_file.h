// Hardware as JSON: {"preset": "edge16", "scratchpad_kib": 512}. A key that is absent keeps the preset's value, and
// the preset is gemmini16 unless named. Bad input throws InputError.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "accelerator/emulator/hardware.h"

namespace tilewright::emulator {

// `where` names the source in messages.
Hardware hardware_from_json(const nlohmann::json& description, std::string_view where);
nlohmann::json to_json(const Hardware& hardware);

// The text of a file, which may have comments.
Hardware parse_hardware(std::string_view text, std::string_view where);

// A preset's name or a file's path.
Hardware load_hardware(const std::string& preset_or_path);

// Of all that can change a program's results or cycles, so not of the name or the clock. The same in every release.
std::uint64_t hash_of(const Hardware& hardware);

}  // namespace tilewright::emulator
