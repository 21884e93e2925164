#include "target/accelerator/accelerator.h"

#include "accelerator/emulator/files/hardware_file.h"
#include "support/error.h"
#include "support/format.h"
#include "support/hash.h"
#include "support/text.h"
#include "target/kind.h"

namespace tilewright {
namespace {

constexpr const char* kDeviceKey = "device";

class Accelerator final : public Processor {
 public:
  Accelerator(emulator::Hardware given, std::string name) : hardware(std::move(given)), device(std::move(name)) {}

  std::string_view backend() const override { return kAcceleratorBackend; }
  CostUnit cost_unit() const override { return device.empty() ? CostUnit::kCycles : CostUnit::kNanoseconds; }
  bool has_exact_costs() const override { return device.empty(); }

  std::string key() const override {
    return to_hex(device.empty() ? hash_of(hardware) : hash_text(device, hash_of(hardware)));
  }

  nlohmann::ordered_json to_json() const override {
    nlohmann::ordered_json json = emulator::to_json(hardware);
    if (!device.empty()) json[kDeviceKey] = device;
    return json;
  }

  std::string describe() const override {
    const std::string array = concat(hardware.dim, "x", hardware.dim, " array");
    if (!device.empty()) return concat(hardware.name, ", the ", array, " of the device '", printable(device), "'");
    return concat(hardware.name, ", an emulated ", array, ", timing ", to_text(timing_status(hardware)));
  }

  std::optional<double> distance_to(const Processor& other) const override { return key() == other.key() ? 0 : 1; }

  const emulator::Hardware hardware;
  const std::string device;
};

Target target_from_file(const nlohmann::ordered_json& json, const LocateKey& locate) {
  nlohmann::ordered_json hardware = json;
  hardware.erase(kDeviceKey);
  Target emulated = accelerator_target(emulator::hardware_from_json(hardware, locate("")));
  if (!json.contains(kDeviceKey)) return emulated;
  if (!json[kDeviceKey].is_string())
    throw InputError({locate(kDeviceKey), "'device' is not text", "give the name that its driver gives"});
  return on_device(emulated, json[kDeviceKey]);
}

}  // namespace

const TargetKind kAcceleratorTargets{
    .preset_names =
        [] {
          std::vector<std::string> names;
          for (const emulator::Hardware& hardware : emulator::presets()) names.push_back(hardware.name);
          return names;
        },
    .preset = [](std::string_view name,
                 const Machine& /*host*/) { return emulator::find_preset(name).transform(accelerator_target); },
    .has_key =
        [](const std::string& key) {
          return key == "preset" || key == kDeviceKey || to_json(emulator::Hardware{}).contains(key);
        },
    .from_json = target_from_file,
};

Target accelerator_target(const emulator::Hardware& hardware) {
  return Target(std::make_shared<Accelerator>(hardware, ""));
}

Target on_device(const Target& target, const std::string& device) {
  const emulator::Hardware* hardware = hardware_of(target);
  return hardware != nullptr ? Target(std::make_shared<Accelerator>(*hardware, device)) : target;
}

std::string device_of(const Target& target) {
  const auto* accelerator = dynamic_cast<const Accelerator*>(&*target);
  return accelerator != nullptr ? accelerator->device : "";
}

const emulator::Hardware* hardware_of(const Target& target) {
  const auto* accelerator = dynamic_cast<const Accelerator*>(&*target);
  return accelerator != nullptr ? &accelerator->hardware : nullptr;
}

}  // namespace tilewright
