#include "target/fleet.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <ranges>

#include "runtime/core/variants.h"
#include "support/error.h"
#include "support/text.h"
#include "target/targets.h"

namespace tilewright {
namespace {

constexpr std::array kAllX86Presets{"x86-64",    "x86-64-v2",      "x86-64-v3",      "alderlake", "znver3",
                                    "x86-64-v4", "icelake-server", "sapphirerapids", "znver4",    "znver5"};

Machine machine_of(const CpuTarget& cpu) {
  return {architecture_of(cpu), cpu.cpu, cpu.features, {cpu.l1_bytes, cpu.l2_bytes, cpu.l3_bytes}, cpu.threads};
}

CpuTarget find_cpu(const std::string& name, const Machine& host) {
  if (name.empty()) throw InputError({Term::kTarget, "the list has an empty name", "remove the stray comma"});
  const Target target = find_target(name, host);
  if (const CpuTarget* cpu = cpu_of(target)) return *cpu;
  throw InputError({Term::kTarget, concat("a list is of CPUs, and '", name, "' is ", target->describe()),
                    "build a library of its own for that"});
}

// Unless its own machine would take an earlier member.
bool add_if_distinct(FleetMember member, Fleet& fleet) {
  const Machine own = machine_of(member.cpu);
  fleet.push_back(std::move(member));
  if (member_for(own, fleet) == fleet.size() - 1) return true;
  fleet.pop_back();
  return false;
}

}  // namespace

std::vector<std::string> target_names(const std::string& list) {
  if (std::error_code missing; !list.contains(',') || std::filesystem::exists(list, missing)) return {list};
  std::vector<std::string> names;
  for (const auto name : std::views::split(list, ',')) names.emplace_back(trimmed(std::string_view(name)));
  return names;
}

bool names_fleet(const std::string& list) { return list == kAllX86 || target_names(list).size() > 1; }

Fleet find_fleet(const std::string& list, const Machine& host, const Notes& on_note) {
  std::vector<std::string> names = target_names(list);
  const bool has_all = std::erase(names, kAllX86) > 0;
  Fleet fleet;
  for (const std::string& name : names) {
    const CpuTarget cpu = find_cpu(name, host);
    if (add_if_distinct({.cpu = cpu, .is_preset = preset_target(name).has_value(), .is_named = true}, fleet)) continue;
    on_note(concat("'", name, "' is left out: a library cannot tell it from the ",
                   fleet[nearest_member(machine_of(cpu), fleet)].cpu.cpu, " before it in the list"));
  }
  for (const char* name : kAllX86Presets) {
    if (has_all) add_if_distinct({.cpu = find_cpu(name, host), .is_preset = true}, fleet);
  }
  const CpuTarget& first = fleet.front().cpu;
  for (const FleetMember& member : fleet) {
    if (member.cpu.triple == first.triple) continue;
    throw InputError({Term::kTarget,
                      concat("a library is for one architecture, but ", first.cpu, " is ", architecture_of(first),
                             " and ", member.cpu.cpu, " is ", architecture_of(member.cpu)),
                      "build one library for each"});
  }
  return fleet;
}

std::vector<CpuTarget> cpus_of(const Fleet& fleet) {
  return fleet | std::views::transform(&FleetMember::cpu) | std::ranges::to<std::vector>();
}

std::optional<std::size_t> member_for(const Machine& machine, const Fleet& fleet) {
  return best_target(cpus_of(fleet), machine);
}

std::size_t nearest_member(const Machine& machine, const Fleet& fleet) {
  return member_for(machine, fleet).value_or(lowest_target(cpus_of(fleet)));
}

std::optional<CpuTarget> as_real_machine(const Fleet& fleet, std::size_t member, const CpuTarget& real) {
  const CpuTarget& preset = fleet[member].cpu;
  CpuTarget adapted = real;
  adapted.features = preset.features;
  const bool has_its_features =
      adapted == real || std::ranges::contains(Target(adapted)->earlier_editions(), Target(real));
  const Machine machine = machine_of(adapted);
  const bool stands_in = fleet[member].is_preset && has_its_features && real.vector_bytes == preset.vector_bytes &&
                         is_same_design(preset, machine) && member_for(machine, fleet) == member;
  return stands_in ? std::optional(adapted) : std::nullopt;
}

}  // namespace tilewright
