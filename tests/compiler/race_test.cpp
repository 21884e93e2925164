#include "measure/race/race.h"

#include <gtest/gtest.h>

#include "codegen/codegen.h"
#include "compiler/cpu/compile.h"
#include "compiler/inputs.h"
#include "target/cpu.h"
#include "tests/measure/samples.h"

namespace tilewright {
namespace {

// Their work differs a thousandfold, which no noise can hide.
TEST(Race, FindsTheWinnerDropsALoserAndKeepsTheFirst) {
  std::vector<Entrant> entrants;
  int loads = 0;
  for (const std::int64_t size : {256, 8, 256}) {
    const Graph graph = matmul_graph(size, size, size);
    entrants.push_back({[&loads, library = build_untuned(graph, {{}}, host_target(host_cpu_name()))] {
                          ++loads;
                          return library;
                        },
                        {generate_inputs(input_ports(graph), {})}});
  }
  const std::vector<RaceTimes> times =
      race(entrants, {.threshold_percent = 5, .longest = Seconds(600), .steps = StepTiming::kAlso});
  EXPECT_EQ(winner_of(times), 1);
  EXPECT_EQ(judge(times[1].over(times[0]), 5), SpeedVerdict::kFaster);
  EXPECT_EQ(times[0].rounds.size(), times[1].rounds.size());
  EXPECT_LT(times[2].rounds.size(), times[1].rounds.size());
  EXPECT_EQ(loads, 2 * times[0].rounds.size() + times[2].rounds.size());
  EXPECT_LT(times[1].steps.at(0).seconds, times[0].steps.at(0).seconds);
}

}  // namespace
}  // namespace tilewright
