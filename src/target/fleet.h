// A fleet is a list of CPUs, for one library with a variant for each: "A,B,C", or "x86-64-all".
#pragma once

#include <span>

#include "target/cpu.h"
#include "tilewright/options.h"

namespace tilewright {

inline constexpr std::string_view kAllX86 = "x86-64-all";

struct FleetMember {
  CpuTarget cpu;
  bool is_preset = false;  // Then a real machine of its kind may stand in for it.
  bool is_named = false;   // By the user, and not by "x86-64-all".
};

using Fleet = std::vector<FleetMember>;

// The parts between its commas, unless the whole names a file.
std::vector<std::string> target_names(const std::string& list);
bool names_fleet(const std::string& list);

// Each name is as for `find_target`. A CPU that no library could tell from an earlier one is left out, with a note if
// both were named. Throws InputError unless all are CPUs of one architecture.
Fleet find_fleet(const std::string& list, const Machine& host, const Notes& on_note);

std::vector<CpuTarget> cpus_of(const Fleet& fleet);
// The member that a library takes there. Nothing if the machine is below all.
std::optional<std::size_t> member_for(const Machine& machine, const Fleet& fleet);
// That member, or else the lowest.
std::size_t nearest_member(const Machine& machine, const Fleet& fleet);

// The member with the name, caches and threads of `real`, if it is the preset that such a machine takes, and the two
// have the same features and design. Records of `real` are then its own, and it still runs wherever the preset does.
std::optional<CpuTarget> as_real_machine(const Fleet& fleet, std::size_t member, const CpuTarget& real);

}  // namespace tilewright
