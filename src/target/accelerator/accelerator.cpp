#include "target/accelerator/accelerator.h"

#include "accelerator/emulator/files/hardware_file.h"
#include "support/hash.h"
#include "support/text.h"
#include "target/kind.h"

namespace tilewright {
namespace {

class Accelerator final : public Processor {
 public:
  explicit Accelerator(emulator::Hardware given) : hardware(std::move(given)) {}

  std::string_view backend() const override { return kAcceleratorBackend; }
  CostUnit cost_unit() const override { return CostUnit::kCycles; }
  bool has_exact_costs() const override { return true; }
  std::string key() const override { return to_hex(hash_of(hardware)); }
  nlohmann::ordered_json to_json() const override { return emulator::to_json(hardware); }

  std::string describe() const override {
    return concat(hardware.name, ", an emulated ", hardware.dim, "x", hardware.dim, " array, timing ",
                  to_text(timing_status(hardware)));
  }

  std::optional<double> distance_to(const Processor& other) const override { return key() == other.key() ? 0 : 1; }

  const emulator::Hardware hardware;
};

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
    .has_key = [](const std::string& key) { return key == "preset" || to_json(emulator::Hardware{}).contains(key); },
    .from_json =
        [](const nlohmann::ordered_json& json, const LocateKey& locate) {
          return accelerator_target(emulator::hardware_from_json(json, locate("")));
        },
};

Target accelerator_target(const emulator::Hardware& hardware) {
  return Target(std::make_shared<Accelerator>(hardware));
}

const emulator::Hardware* hardware_of(const Target& target) {
  const auto* accelerator = dynamic_cast<const Accelerator*>(&*target);
  return accelerator != nullptr ? &accelerator->hardware : nullptr;
}

}  // namespace tilewright
