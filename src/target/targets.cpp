#include "target/targets.h"

#include <algorithm>
#include <fstream>
#include <span>

#include "accelerator/emulator/files/hardware_file.h"
#include "runtime/os/cpu_features.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/text.h"
#include "target/accelerators.h"

namespace tilewright {
namespace {

constexpr std::string_view kX86 = "x86_64";
constexpr std::string_view kArm = "aarch64";

struct ArmCore {
  std::string_view name;
  bool has_dot_product = false;
  std::array<std::int64_t, 3> cache_kibibytes{};  // The smallest among common chips.
};

constexpr std::array<ArmCore, 5> kArmCores{{{"cortex-a53", false, {32, 512}},
                                            {"cortex-a55", true, {32, 128, 512}},
                                            {"cortex-a72", false, {32, 1024}},
                                            {"cortex-a76", true, {64, 512, 2048}},
                                            {"neoverse-n1", true, {64, 1024, 32768}}}};
constexpr int kArmPresetThreads = 4;

std::string triple_of(std::string_view architecture) { return concat(architecture, "-unknown-linux-gnu"); }

std::string x86_level_name(int level) { return level == 1 ? "x86-64" : concat("x86-64-v", level); }

Machine x86_level(int level) {
  // The smallest second cache among common CPUs of the level.
  Machine machine{std::string(kX86), x86_level_name(level), {}, {0, level == 4 ? 1024 << 10 : 256 << 10}};
  for (const CpuFeature& feature : kX86Features) {
    if (feature.x86_level > 0 && feature.x86_level <= level) machine.features.emplace_back(feature.name);
  }
  return machine;
}

// Many boards do not say what caches they have.
std::array<std::int64_t, 3> arm_cache_bytes(const Machine& machine) {
  std::array<std::int64_t, 3> bytes = machine.cache_bytes;
  if (bytes[0] == 0 || bytes[1] == 0) {
    const auto* const known = std::ranges::find(kArmCores, machine.cpu, &ArmCore::name);
    std::ranges::transform((known == kArmCores.end() ? kArmCores.front() : *known).cache_kibibytes, bytes.begin(),
                           [](std::int64_t kibibytes) { return kibibytes << 10; });
  }
  // Without a third cache, a cluster of cores shares the second.
  if (bytes[2] == 0) bytes = {bytes[0], bytes[1] / 4, bytes[1]};
  return bytes;
}

// A log may mention any machine, but code is generated only for those that we know.
void require_supported(const Target& target, const std::string& where) {
  if (target.triple != triple_of(kX86) && target.triple != triple_of(kArm)) {
    throw InputError({where, concat("the triple '", target.triple, "' is not supported"),
                      concat("use ", triple_of(kX86), " or ", triple_of(kArm))});
  }
  std::vector<std::string_view> known;
  for (const CpuFeature& feature : is_arm(target) ? std::span<const CpuFeature>(kArmFeatures) : kX86Features) {
    known.push_back(feature.name);
  }
  for (const std::string& feature : target.features) {
    if (std::ranges::contains(known, feature)) continue;
    throw InputError({where, concat("unknown feature '", feature, "'"), concat("choose from ", join(known, ", "))});
  }
  if (is_arm(target) && !std::ranges::contains(target.features, "neon")) {
    throw InputError({where, "code for Arm always uses neon", "add it to the features"});
  }
  const Target widest = target_of({architecture_of(target), "", target.features});
  if (target.vector_bytes > widest.vector_bytes || target.vector_registers > widest.vector_registers) {
    throw InputError({where,
                      concat("these features give at most ", widest.vector_registers, " vector registers of ",
                             widest.vector_bytes, " bytes"),
                      "lower vector_bytes and vector_registers, or add the features"});
  }
}

}  // namespace

std::string architecture_of(const Target& target) { return target.triple.substr(0, target.triple.find('-')); }

bool is_arm(const Target& target) { return architecture_of(target) == kArm; }

Target target_of(const Machine& machine) {
  Target target{triple_of(machine.architecture), machine.cpu, machine.features};
  // Without AVX2 there are no wide integer vectors, and without AVX512BW no wide masks of small elements.
  if (std::ranges::contains(target.features, "avx2")) target.vector_bytes = 32;
  if (std::ranges::contains(target.features, "avx512bw")) target.vector_bytes = 64;
  if (target.vector_bytes == 64 || is_arm(target)) target.vector_registers = 32;
  const auto [l1, l2, l3] = is_arm(target) ? arm_cache_bytes(machine) : machine.cache_bytes;
  if (l1 > 0) target.l1_bytes = l1;
  if (l2 > 0) target.l2_bytes = l2;
  if (l3 > 0) target.l3_bytes = l3;
  target.threads = machine.threads;
  return target;
}

Target host_target(std::string cpu_name) { return target_of(this_machine(std::move(cpu_name))); }

std::vector<std::string> features_missing_on(const Machine& machine, const Target& target) {
  if (!target.is_accelerator() && architecture_of(target) != machine.architecture) {
    return {concat("the ", architecture_of(target), " instruction set")};
  }
  std::vector<std::string> missing;
  std::ranges::set_difference(target.features, machine.features, std::back_inserter(missing));
  return missing;
}

std::vector<std::string> features_missing_on_host(const Target& target) {
  return features_missing_on(this_machine(""), target);
}

std::optional<Target> preset_target(std::string_view name) {
  for (int level = 1; level <= 4; ++level) {
    if (name == x86_level_name(level)) return target_of(x86_level(level));
  }
  if (const auto* const core = std::ranges::find(kArmCores, name, &ArmCore::name); core != kArmCores.end()) {
    Machine machine{std::string(kArm), std::string(name), {"dotprod", "neon"}};
    if (!core->has_dot_product) std::erase(machine.features, "dotprod");
    return target_of(machine);
  }
  return emulator::find_preset(name).transform(accelerator_target);
}

std::vector<std::string> preset_names() {
  std::vector<std::string> names{x86_level_name(1), x86_level_name(2), x86_level_name(3), x86_level_name(4)};
  for (const ArmCore& core : kArmCores) names.emplace_back(core.name);
  for (const emulator::Hardware& hardware : emulator::presets()) names.push_back(hardware.name);
  return names;
}

Target find_target(const std::string& name, const Machine& host) {
  if (name == "host") return target_of(host);
  if (std::optional<Target> preset = preset_target(name)) {
    if (preset->is_accelerator()) return *preset;
    preset->threads = is_arm(*preset) && host.architecture != kArm ? kArmPresetThreads : host.threads;
    return *preset;
  }
  std::ifstream file(name, std::ios::binary);
  std::string text(kLargestTargetFile + 1, '\0');
  text.resize(file.read(text.data(), std::ssize(text)).gcount());
  if (!file.is_open() || file.bad()) {
    throw InputError({"--target", concat("'", name, "' is neither a preset nor a file that can be read"),
                      concat("use host, ", join(preset_names(), ", "), ", or a file from `tune target -o FILE`")});
  }
  Target target = parse_target(text, name);
  if (!target.is_accelerator()) require_supported(target, name);
  return target;
}

std::string target_key(const Target& target) {
  if (target.is_accelerator()) return to_hex(hash_of(hardware_of(target)));
  return to_hex(hash_text(concat(target.triple, " ", target.cpu, " ", join(target.features, ","), " ",
                                 target.vector_bytes, " ", target.vector_registers, " ", target.l1_bytes, " ",
                                 target.l2_bytes, " ", target.l3_bytes, " ", target.threads)));
}

std::string describe(const Target& target) {
  if (target.is_accelerator()) {
    const emulator::Hardware hardware = hardware_of(target);
    return concat(hardware.name, ", an emulated ", hardware.dim, "x", hardware.dim, " array, timing ",
                  to_text(timing_status(hardware)));
  }
  return concat(target.cpu, ", ", target.vector_bytes * 8, "-bit vectors, ", target.threads,
                target.threads == 1 ? " thread" : " threads");
}

}  // namespace tilewright
