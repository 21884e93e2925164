// The choice of a variant, on machines that nothing here can stand in for.
#include "runtime/core/variants.h"

#include <gtest/gtest.h>

#include "target/fleet.h"

namespace tilewright {
namespace {

Machine machine_like(std::string_view preset, std::string cpu, const std::vector<std::string>& lacking = {}) {
  CpuTarget target = preset_target(preset).value();
  for (const std::string& feature : lacking) std::erase(target.features, feature);
  return {
      architecture_of(target), std::move(cpu), target.features, {target.l1_bytes, target.l2_bytes, target.l3_bytes}};
}

Fleet fleet_of(const std::string& list) {
  return find_fleet(list, machine_like("x86-64", "x86-64"), [](const Message& note) { FAIL() << note.text(); });
}

std::string taken(const std::string& list, const Machine& machine) {
  const Fleet fleet = fleet_of(list);
  const std::optional<std::size_t> member = member_for(machine, fleet);
  return member ? fleet[*member].cpu.cpu : "none";
}

TEST(Variants, EveryPresetOfAllX86IsTakenByItsOwnMachine) {
  for (const char* name : {"x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4", "alderlake", "icelake-server",
                           "sapphirerapids", "znver3", "znver4", "znver5"})
    EXPECT_EQ(taken("x86-64-all", machine_like(name, name)), name);
}

TEST(Variants, OtherMachinesTakeTheBestThatTheyCanRun) {
  const std::vector<std::string> amx{"amx-bf16", "amx-int8"};
  EXPECT_EQ(taken("x86-64-all", machine_like("sapphirerapids", "sapphirerapids", amx)), "icelake-server");
  EXPECT_EQ(taken("x86-64-all", machine_like("znver4", "cooperlake")), "icelake-server");
  EXPECT_EQ(taken("x86-64-all", machine_like("x86-64-v3", "sandybridge", {"avx2", "fma"})), "x86-64-v2");
  EXPECT_EQ(taken("znver3,x86-64-v4", machine_like("znver4", "znver4")), "x86-64-v4");
  EXPECT_EQ(taken("x86-64,znver3", machine_like("x86-64-v3", "haswell")), "znver3");
  EXPECT_EQ(taken("znver4,icelake-server", machine_like("x86-64-v4", "skylake-avx512")), "none");
  EXPECT_EQ(taken("cortex-a53,cortex-a72,neoverse-n1", machine_like("cortex-a72", "cortex-a72")), "cortex-a72");
  EXPECT_EQ(taken("cortex-a53,neoverse-n1", machine_like("neoverse-v2", "generic")), "neoverse-n1");
}

// The release did not look for avx512bf16, so its Zen 4 has the features of an Ice Lake.
TEST(Variants, AMachineOfAnEarlierReleaseStandsInForItsOwnPresetAlone) {
  const Fleet fleet = fleet_of("x86-64-all");
  for (const std::string name : {"znver4", "znver5"}) {
    const CpuTarget logged = target_of(machine_like(name, name, {"avx512bf16"}));
    for (std::size_t member = 0; member < fleet.size(); ++member) {
      const std::optional<CpuTarget> adapted = as_real_machine(fleet, member, logged);
      EXPECT_EQ(adapted.has_value(), fleet[member].cpu.cpu == name) << name << " for " << fleet[member].cpu.cpu;
      EXPECT_EQ(adapted.value_or(fleet[member].cpu).features, fleet[member].cpu.features);
    }
  }
}

}  // namespace
}  // namespace tilewright
