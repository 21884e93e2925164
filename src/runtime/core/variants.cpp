#include "runtime/core/variants.h"

#include <algorithm>
#include <cstdlib>
#include <tuple>
#include <utility>

#include "runtime/core/run_error.h"

namespace tilewright {
namespace {

constexpr std::string_view kZen = "znver";

// LLVM names CPUs, and a library has no LLVM. This is as much of the name as `is_same_design` reads.
std::string x86_design() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_is("amd")) return std::string(kZen);
#endif
  return "";
}

void add_to_list(std::string& list, std::string_view item) { list += message(list.empty() ? "" : ", ", item); }

std::string why_none_fits(std::span<const CpuTarget> targets, const CpuTarget& lowest, const Machine& machine) {
  std::string names;
  for (const CpuTarget& target : targets) add_to_list(names, target.cpu);
  std::string missing;
  for (const std::string& feature : lowest.features) {
    if (!std::ranges::contains(machine.features, feature)) add_to_list(missing, feature);
  }
  return message("the CPU is below every variant of the library (", names, "): for ", lowest.cpu, " it lacks ", missing,
                 "; build it again with a target for this machine in the list");
}

}  // namespace

bool is_same_design(const CpuTarget& target, const Machine& machine) {
  if (machine.architecture != "x86_64") return target.cpu == machine.cpu;
  return target.cpu.starts_with(kZen) == machine.cpu.starts_with(kZen);
}

std::optional<std::size_t> best_target(std::span<const CpuTarget> targets, const Machine& machine) {
  const auto merit = [&](const CpuTarget& target) {
    const bool suits = is_same_design(target, machine);
    return std::tuple(suits && target.features == machine.features, target.vector_bytes, suits, target.features.size(),
                      -std::abs(target.l2_bytes - machine.cache_bytes[1]));
  };
  std::optional<std::size_t> best;
  for (std::size_t k = 0; k < targets.size(); ++k) {
    const CpuTarget& target = targets[k];
    const bool runs =
        target.triple.starts_with(machine.architecture) && std::ranges::includes(machine.features, target.features);
    if (runs && (!best || merit(target) > merit(targets[*best]))) best = k;
  }
  return best;
}

std::size_t lowest_target(std::span<const CpuTarget> targets) {
  const auto feature_count = [](const CpuTarget& target) { return target.features.size(); };
  return std::ranges::min_element(targets, {}, feature_count) - targets.begin();
}

VariantChoice choose_variant(std::vector<bytecode::Variant> variants, const Machine& machine) {
  if (variants.size() == 1) return {std::move(variants.front())};
  std::vector<CpuTarget> targets(variants.size());
  std::ranges::transform(variants, targets.begin(), &bytecode::Variant::target);
  if (const std::optional<std::size_t> best = best_target(targets, machine)) return {std::move(variants[*best])};
  const std::size_t lowest = lowest_target(targets);
  return {std::move(variants[lowest]), why_none_fits(targets, targets[lowest], machine)};
}

VariantChoice choose_variant(std::vector<bytecode::Variant> variants) {
  // Describing the machine reads files and asks for AMX, which most libraries can do without.
  const Machine machine = variants.size() == 1 ? Machine{} : this_machine(x86_design());
  return choose_variant(std::move(variants), machine);
}

}  // namespace tilewright
