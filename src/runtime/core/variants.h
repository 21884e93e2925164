// A library may hold its model several times, each *variant* for one kind of CPU. The library and the tool choose among
// them by the same rule, so that the variant that a machine tunes is the one that it runs.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "runtime/core/bytecode.h"
#include "runtime/os/cpu_target.h"
#include "runtime/os/machine.h"

namespace tilewright {

// Whether kernels for the target suit the machine's cores as well as their features: both are Zens or neither is, or
// on Arm they are the same core.
bool is_same_design(const CpuTarget& target, const Machine& machine);

// Of the targets whose features the machine has: one for just those features and its design, or else the one with the
// widest vectors, then of its design, then with the most features. The nearest second cache breaks a tie.
std::optional<std::size_t> best_target(std::span<const CpuTarget> targets, const Machine& machine);
// The one that asks least of a machine.
std::size_t lowest_target(std::span<const CpuTarget> targets);

struct VariantChoice {
  bytecode::Variant variant;
  std::string objection;  // If the machine is below every variant. `variant` is then the lowest.
};

// A lone variant is always taken, since its kernels may need fewer features than its target has.
VariantChoice choose_variant(std::vector<bytecode::Variant> variants, const Machine& machine);
VariantChoice choose_variant(std::vector<bytecode::Variant> variants);  // For this machine.

}  // namespace tilewright
