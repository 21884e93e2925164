// A CPU's target file.
#pragma once

#include "target/kind.h"

namespace tilewright {

nlohmann::ordered_json cpu_to_json(const CpuTarget& target);
Target cpu_from_json(const nlohmann::ordered_json& json, const LocateKey& locate);

}  // namespace tilewright
