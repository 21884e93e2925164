#include "target/cpu.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "runtime/os/cpu_features.h"
#include "support/error.h"
#include "support/hash.h"
#include "target/cpu_json.h"

namespace tilewright {
namespace {

constexpr std::string_view kX86 = "x86_64";
constexpr std::string_view kArm = "aarch64";

struct ArmCore {
  std::string_view name;
  std::vector<std::string> features;
  std::array<std::int64_t, 3> cache_kibibytes{};  // The smallest among common chips.
};

const std::vector<ArmCore>& arm_cores() {
  static const std::vector<ArmCore> kCores{
      {"cortex-a53", {"neon"}, {32, 512}},
      {"cortex-a55", {"dotprod", "fullfp16", "neon"}, {32, 128, 512}},
      {"cortex-a72", {"neon"}, {32, 1024}},
      {"cortex-a76", {"dotprod", "fullfp16", "neon"}, {64, 512, 2048}},
      {"neoverse-n1", {"dotprod", "fullfp16", "neon"}, {64, 1024, 32768}},
      {"neoverse-v1", {"bf16", "dotprod", "fullfp16", "i8mm", "neon"}, {64, 1024, 32768}},
      {"neoverse-v2", {"bf16", "dotprod", "fullfp16", "i8mm", "neon"}, {64, 1024, 32768}},
  };
  return kCores;
}

struct X86Core {
  std::string_view name;
  int level;
  std::vector<std::string> extensions;            // Beyond its level.
  std::array<std::int64_t, 3> cache_kibibytes{};  // Of a common chip.
};

const std::vector<X86Core>& x86_cores() {
  static const std::vector<X86Core> kCores{
      {"alderlake", 3, {"avxvnni"}, {48, 1280, 18432}},
      {"icelake-server", 4, {"avx512vnni"}, {48, 1280, 36864}},
      {"sapphirerapids", 4, {"amx-bf16", "amx-int8", "avx512bf16", "avx512vnni", "avxvnni"}, {48, 2048, 61440}},
      {"znver3", 3, {}, {32, 512, 32768}},
      {"znver4", 4, {"avx512bf16", "avx512vnni"}, {32, 1024, 32768}},
      {"znver5", 4, {"avx512bf16", "avx512vnni", "avxvnni"}, {48, 1024, 32768}},
  };
  return kCores;
}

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

std::array<std::int64_t, 3> in_bytes(std::array<std::int64_t, 3> kibibytes) {
  for (std::int64_t& size : kibibytes) size <<= 10;
  return kibibytes;
}

Machine x86_machine(const X86Core& core) {
  Machine machine{std::string(kX86), std::string(core.name), x86_level(core.level).features,
                  in_bytes(core.cache_kibibytes)};
  machine.features.append_range(core.extensions);
  std::ranges::sort(machine.features);
  return machine;
}

// Many boards do not say what caches they have.
std::array<std::int64_t, 3> arm_cache_bytes(const Machine& machine) {
  std::array<std::int64_t, 3> bytes = machine.cache_bytes;
  if (bytes[0] == 0 || bytes[1] == 0) {
    const auto known = std::ranges::find(arm_cores(), machine.cpu, &ArmCore::name);
    bytes = in_bytes((known == arm_cores().end() ? arm_cores().front() : *known).cache_kibibytes);
  }
  // Without a third cache, a cluster of cores shares the second.
  if (bytes[2] == 0) bytes = {bytes[0], bytes[1] / 4, bytes[1]};
  return bytes;
}

void require_known_cpu(const CpuTarget& target, const std::string& where) {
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
  const CpuTarget widest = target_of({architecture_of(target), "", target.features});
  if (target.vector_bytes > widest.vector_bytes || target.vector_registers > widest.vector_registers) {
    throw InputError({where,
                      concat("these features give at most ", widest.vector_registers, " vector registers of ",
                             widest.vector_bytes, " bytes"),
                      "lower vector_bytes and vector_registers, or add the features"});
  }
}

class Cpu final : public Processor {
 public:
  explicit Cpu(CpuTarget given) : facts(std::move(given)) {}

  std::string_view backend() const override { return kCpuBackend; }
  CostUnit cost_unit() const override { return CostUnit::kNanoseconds; }
  bool has_exact_costs() const override { return false; }

  std::string key() const override {
    return to_hex(hash_text(concat(facts.triple, " ", facts.cpu, " ", join(facts.features, ","), " ",
                                   facts.vector_bytes, " ", facts.vector_registers, " ", facts.l1_bytes, " ",
                                   facts.l2_bytes, " ", facts.l3_bytes, " ", facts.threads)));
  }

  nlohmann::ordered_json to_json() const override { return cpu_to_json(facts); }

  std::string describe() const override {
    return concat(facts.cpu, ", ", facts.vector_bytes * 8, "-bit vectors, ", facts.threads,
                  facts.threads == 1 ? " thread" : " threads");
  }

  // It grows from another thread count, through other caches and another CPU with the same features, to other
  // features and other vectors.
  std::optional<double> distance_to(const Processor& other) const override {
    const CpuTarget& a = facts;
    const CpuTarget& b = static_cast<const Cpu&>(other).facts;
    if (a.triple != b.triple) return std::nullopt;
    const bool same_caches = a.l1_bytes == b.l1_bytes && a.l2_bytes == b.l2_bytes && a.l3_bytes == b.l3_bytes;
    const bool same_vectors = a.vector_bytes == b.vector_bytes && a.vector_registers == b.vector_registers;
    return std::abs(doublings_of(a.threads) - doublings_of(b.threads)) / 16 + (same_caches ? 0 : 0.5) +
           (a.cpu == b.cpu ? 0 : 1) + (a.features == b.features ? 0 : 2) + (same_vectors ? 0 : kUnlikeTargets);
  }

  std::vector<Target> earlier_editions() const override {
    const auto edition_of = [](const std::string& name) {
      const CpuFeature* feature = find_cpu_feature(name);
      return feature != nullptr ? feature->edition : 1;
    };
    std::vector<Target> editions;
    for (CpuTarget earlier = facts; !earlier.features.empty();) {
      const int latest = edition_of(std::ranges::max(earlier.features, {}, edition_of));
      if (latest == 1) break;
      std::erase_if(earlier.features, [&](const std::string& name) { return edition_of(name) == latest; });
      editions.emplace_back(earlier);
    }
    return editions;
  }

  void require_supported(const std::string& where) const override { require_known_cpu(facts, where); }

  const CpuTarget facts;
};

}  // namespace

const TargetKind kCpuTargets{
    .preset_names =
        [] {
          std::vector names{x86_level_name(1), x86_level_name(2), x86_level_name(3), x86_level_name(4)};
          for (const X86Core& core : x86_cores()) names.emplace_back(core.name);
          for (const ArmCore& core : arm_cores()) names.emplace_back(core.name);
          return names;
        },
    .preset = [](std::string_view name, const Machine& host) -> std::optional<Target> {
      std::optional<CpuTarget> preset = preset_target(name);
      if (preset) preset->threads = is_arm(*preset) && host.architecture != kArm ? kArmPresetThreads : host.threads;
      return preset;
    },
    .has_key = [](const std::string& key) { return cpu_to_json({}).contains(key); },
    .from_json = cpu_from_json,
};

Target::Target(const CpuTarget& cpu) : Target(std::make_shared<Cpu>(cpu)) {}

const CpuTarget* cpu_of(const Target& target) {
  const auto* cpu = dynamic_cast<const Cpu*>(&*target);
  return cpu != nullptr ? &cpu->facts : nullptr;
}

std::string architecture_of(const CpuTarget& target) { return target.triple.substr(0, target.triple.find('-')); }

bool is_arm(const CpuTarget& target) { return architecture_of(target) == kArm; }

CpuTarget target_of(const Machine& machine) {
  CpuTarget target{triple_of(machine.architecture), machine.cpu, machine.features};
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

CpuTarget host_target(std::string cpu_name) { return target_of(this_machine(std::move(cpu_name))); }

std::vector<std::string> features_missing_on(const Machine& machine, const CpuTarget& target) {
  if (architecture_of(target) != machine.architecture) {
    return {concat("the ", architecture_of(target), " instruction set")};
  }
  std::vector<std::string> missing;
  std::ranges::set_difference(target.features, machine.features, std::back_inserter(missing));
  return missing;
}

std::vector<std::string> features_missing_on_host(const CpuTarget& target) {
  return features_missing_on(this_machine(""), target);
}

std::optional<CpuTarget> preset_target(std::string_view name) {
  for (int level = 1; level <= 4; ++level) {
    if (name == x86_level_name(level)) return target_of(x86_level(level));
  }
  if (const auto core = std::ranges::find(x86_cores(), name, &X86Core::name); core != x86_cores().end())
    return target_of(x86_machine(*core));
  const auto core = std::ranges::find(arm_cores(), name, &ArmCore::name);
  if (core == arm_cores().end()) return std::nullopt;
  return target_of({std::string(kArm), std::string(name), core->features});
}

}  // namespace tilewright
