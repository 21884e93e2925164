#include "compiler/budget/trials.h"

#include <gmock/gmock.h>

#include "codegen/codegen.h"
#include "runtime/os/cpu_features.h"
#include "schedules/arithmetic/offers.h"
#include "target/targets.h"
#include "tests/measure/samples.h"

namespace tilewright {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class ArithmeticTrials : public testing::Test {
 protected:
  std::vector<const Arithmetic*> passing(const std::vector<const Arithmetic*>& offers, const CpuTarget& target) {
    return without_failed_trials(offers, workload, target, nullptr,
                                 [&](const Message& warning) { warnings.push_back(warning.text()); });
  }

  Workload workload = last_workload(matmul_graph(40, 48, 128));
  std::vector<std::string> warnings;
};

TEST_F(ArithmeticTrials, AmxIsChosenOnlyWhereItRuns) {
  CpuTarget target = preset_target("x86-64-v4").value();
  target.features.insert(target.features.end(), {"amx-bf16", "amx-int8", "avx512bf16", "avx512vnni"});
  std::ranges::sort(target.features);
  std::vector<const Arithmetic*> expected = arithmetics_for(workload, target);
  ASSERT_THAT(expected, testing::IsSupersetOf({find_arithmetic("bfloat16-amx"), find_arithmetic("int8-amx")}));
  const std::vector<const Arithmetic*> passed = passing(expected, target);
  if (!cpu_has("amx-int8")) {
    std::erase_if(expected, [](const Arithmetic* offer) { return offer->uses_tile_registers; });
    EXPECT_THAT(warnings, ElementsAre(HasSubstr("bfloat16-amx failed its trial"), HasSubstr("Illegal instruction")));
  }
  EXPECT_EQ(passed, expected);
}

TEST_F(ArithmeticTrials, AKernelMustKeepItsTolerance) {
  Arithmetic sound = *find_arithmetic("int16");
  sound.needs_trial = true;
  Arithmetic boastful = sound;
  boastful.tolerance = 1e-8;
  EXPECT_THAT(passing({&boastful, &sound}, host_target(host_cpu_name())), ElementsAre(&sound));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("int16 failed its trial")));
}

}  // namespace
}  // namespace tilewright
