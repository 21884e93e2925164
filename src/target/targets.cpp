#include "target/targets.h"

#include <algorithm>
#include <fstream>
#include <span>

#include "emulator/files/hardware_file.h"
#include "runtime/thread_pool.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/text.h"
#include "target/accelerators.h"

namespace tilewright {
namespace {

constexpr std::string_view kX86Triple = "x86_64-unknown-linux-gnu";

struct Feature {
  std::string name;
  int level;  // The x86-64 level that has it, or 5 if none does.
  bool is_on_host;
};

// Those that matter to kernels, in sorted order. A feature counts only if the operating system saves its registers.
std::span<const Feature> x86_features() {
#ifdef __x86_64__
#define FEATURE(name, level) Feature{name, level, __builtin_cpu_supports(name) != 0}
#else
#define FEATURE(name, level) \
  Feature { name, level, false }
#endif
  static const std::array kFeatures{
      FEATURE("avx", 3),     FEATURE("avx2", 3),     FEATURE("avx512bw", 4),   FEATURE("avx512dq", 4),
      FEATURE("avx512f", 4), FEATURE("avx512vl", 4), FEATURE("avx512vnni", 5), FEATURE("avxvnni", 5),
      FEATURE("bmi", 3),     FEATURE("bmi2", 3),     FEATURE("f16c", 3),       FEATURE("fma", 3),
      FEATURE("sse4.2", 2),
  };
#undef FEATURE
  return kFeatures;
}

std::string preset_name(int level) { return level == 1 ? "x86-64" : concat("x86-64-v", level); }

template <typename Has>
Target x86_target(std::string cpu, Has has) {
  Target target{.triple = std::string(kX86Triple), .cpu = std::move(cpu)};
  for (const Feature& feature : x86_features()) {
    if (has(feature)) target.features.push_back(feature.name);
  }
  // Without AVX2 there are no wide integer vectors, and without AVX512BW no wide masks of small elements.
  if (std::ranges::contains(target.features, "avx2")) target.vector_bytes = 32;
  if (std::ranges::contains(target.features, "avx512bw")) {
    target.vector_bytes = 64;
    target.vector_registers = 32;
  }
  return target;
}

// Always the first core's, so that a target does not depend on where the process happens to run.
void read_cache_sizes(Target& target) {
  for (int index = 0;; ++index) {
    const std::string folder = concat("/sys/devices/system/cpu/cpu0/cache/index", index, "/");
    int level = 0;
    std::string type;
    std::int64_t kibibytes = 0;
    if (!(std::ifstream(folder + "level") >> level)) return;
    std::ifstream(folder + "type") >> type;
    std::ifstream(folder + "size") >> kibibytes;
    if (type == "Instruction" || kibibytes <= 0) continue;
    if (level == 1) target.l1_bytes = kibibytes << 10;
    if (level == 2) target.l2_bytes = kibibytes << 10;
    if (level == 3) target.l3_bytes = kibibytes << 10;
  }
}

// A log may mention any machine, but code is generated only for those that we know.
void require_supported(const Target& target, const std::string& where) {
  if (target.triple != kX86Triple) {
    throw InputError({where, concat("the triple '", target.triple, "' is not supported"), concat("use ", kX86Triple)});
  }
  std::vector<std::string> known;
  for (const Feature& feature : x86_features()) known.push_back(feature.name);
  for (const std::string& feature : target.features) {
    if (std::ranges::contains(known, feature)) continue;
    throw InputError({where, concat("unknown feature '", feature, "'"), concat("choose from ", join(known, ", "))});
  }
  const Target widest =
      x86_target("", [&](const Feature& f) { return std::ranges::contains(target.features, f.name); });
  if (target.vector_bytes > widest.vector_bytes || target.vector_registers > widest.vector_registers) {
    throw InputError({where,
                      concat("these features give at most ", widest.vector_registers, " vector registers of ",
                             widest.vector_bytes, " bytes"),
                      "lower vector_bytes and vector_registers, or add the features"});
  }
}

}  // namespace

Target host_target(std::string cpu_name) {
  Target target = x86_target(std::move(cpu_name), [](const Feature& feature) { return feature.is_on_host; });
  read_cache_sizes(target);
  target.threads = available_threads();
  return target;
}

std::vector<std::string> features_missing_on_host(const Target& target) {
  std::vector<std::string> missing;
  std::ranges::set_difference(target.features, host_target("").features, std::back_inserter(missing));
  return missing;
}

std::optional<Target> preset_target(std::string_view name) {
  for (int level = 1; level <= 4; ++level) {
    if (name != preset_name(level)) continue;
    Target target = x86_target(preset_name(level), [&](const Feature& feature) { return feature.level <= level; });
    // The smallest among common CPUs of the level.
    target.l2_bytes = level == 4 ? 1024 << 10 : 256 << 10;
    return target;
  }
  return emulator::find_preset(name).transform(accelerator_target);
}

std::vector<std::string> preset_names() {
  std::vector<std::string> names{preset_name(1), preset_name(2), preset_name(3), preset_name(4)};
  for (const emulator::Hardware& hardware : emulator::presets()) names.push_back(hardware.name);
  return names;
}

Target find_target(const std::string& name, std::string host_cpu_name) {
  if (name == "host") return host_target(std::move(host_cpu_name));
  if (std::optional<Target> preset = preset_target(name)) {
    if (!preset->is_accelerator()) preset->threads = available_threads();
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
