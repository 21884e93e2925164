// How the targets of one backend are named and read. targets.cpp has the table of these.
#pragma once

#include <functional>
#include <nlohmann/json.hpp>

#include "runtime/os/machine.h"
#include "target/target.h"

namespace tilewright {

// Says where in its file a key is.
using LocateKey = std::function<std::string(const std::string& key)>;

struct TargetKind {
  std::vector<std::string> (*preset_names)();
  std::optional<Target> (*preset)(std::string_view name, const Machine& host);
  bool (*has_key)(const std::string& key);  // In its files.
  Target (*from_json)(const nlohmann::ordered_json& json, const LocateKey& locate);
};

extern const TargetKind kCpuTargets;
extern const TargetKind kAcceleratorTargets;

}  // namespace tilewright
