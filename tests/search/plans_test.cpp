#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "search/plans/alternatives.h"
#include "search/plans/evidence.h"
#include "support/random.h"

namespace tilewright {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

Rewrite chained(const std::string& site) { return {"chain-tasks", site, "on"}; }

// Two pairs of layers, one after the other. In the second graph each pair is one task.
const std::vector<PlannedStep> kApart{{"a", "plain", {"x"}, {"A"}},
                                      {"b", "plain", {"a"}, {"B"}},
                                      {"c", "plain", {"b"}, {"C"}},
                                      {"d", "plain", {"c"}, {"D"}}};
const std::vector<PlannedStep> kJoined{{"b", "plain", {"x"}, {"AB"}}, {"d", "plain", {"b"}, {"CD"}}};

TEST(Alternatives, OneRaceJudgesEachRegionByItself) {
  const TimedGraph before{kApart, {{"A", 10}, {"B", 10}, {"C", 10}, {"D", 10}}};
  const Rewrites both{chained("a"), chained("c")};
  EXPECT_THAT(paying_changes(before, {kJoined, {{"AB", 17}, {"CD", 40}}}, both), ElementsAre(chained("a")));
  EXPECT_THAT(paying_changes(before, {kJoined, {{"AB", 19.8}, {"CD", 12}}}, both), ElementsAre(chained("c")));
}

TEST(Alternatives, AChangeThatLeavesTheKernelsAloneNeverPays) {
  const TimedGraph slow{kApart, {{"A", 10}, {"B", 10}, {"C", 10}, {"D", 10}}};
  const TimedGraph lucky{kApart, {{"A", 5}, {"B", 5}, {"C", 5}, {"D", 5}}};
  EXPECT_THAT(paying_changes(slow, lucky, {chained("a")}), IsEmpty());
}

TEST(Alternatives, ALayoutIsJudgedByItsWriterAndItsReaders) {
  const TimedGraph before{kApart, {{"A", 10}, {"B", 10}, {"C", 10}, {"D", 10}}};
  std::vector<PlannedStep> relaid = kApart;
  relaid[0] = {"a", "last1", {"x"}, {"A2"}};
  relaid[1].workloads = {"B2"};
  const Rewrites change{{"layout", "a", "channels-last"}};
  EXPECT_EQ(paying_changes(before, {relaid, {{"A2", 12}, {"B2", 5}, {"C", 30}, {"D", 10}}}, change), change);
  EXPECT_THAT(paying_changes(before, {relaid, {{"A2", 5}, {"B2", 16}, {"C", 1}, {"D", 10}}}, change), IsEmpty());
}

TEST(Alternatives, ReversingADepartureRestoresTheRule) {
  const Rewrites departures{chained("a"), {"layout", "b", "plain"}};
  const Rewrites changes{{"chain-tasks", "a", "off"}, chained("c"), {"layout", "b", "blocked"}};
  EXPECT_EQ(with_changes(departures, changes), (Rewrites{chained("c"), {"layout", "b", "blocked"}}));
}

Plan with_unroll(std::int64_t unroll) {
  Plan plan;
  plan.schedules["layer"] = {"direct", {{"unroll", unroll}}};
  return plan;
}

TEST(Evidence, SmallGainsShowAfterSeveralRunsThoughTheMachineDrifts) {
  const Schedule better = with_unroll(2).schedules["layer"];
  int found = 0;
  for (int seed = 0; seed < 100; ++seed) {
    Rng rng(seed);
    std::vector<Showing> logged;
    for (int run = 0; run < 8; ++run) {
      Evidence evidence;
      evidence.recall("layer", logged);
      const double speed = 1 + rng.uniform();
      const auto timed = [&](double time) {
        return Evidence::Times{{"layer", speed * time * (0.985 + 0.03 * rng.uniform())}};
      };
      const Evidence::Times usual = timed(1);
      evidence.add(with_unroll(1), usual, with_unroll(1), usual);
      evidence.add(with_unroll(2), timed(0.99), with_unroll(1), usual);
      evidence.add(with_unroll(4), timed(1.01), with_unroll(1), usual);
      logged = evidence.best_showings("layer");
    }
    found += logged.front().schedule == better ? 1 : 0;
  }
  EXPECT_GE(found, 95);
}

TEST(Evidence, OneLuckyRaceDoesNotBeatManyGoodOnes) {
  Evidence evidence;
  const Schedule proven = with_unroll(2).schedules["layer"];
  evidence.recall("layer", {{.schedule = proven, .relative_time = 0.95, .races = 8}});
  evidence.add(with_unroll(4), {{"layer", 94.8}}, with_unroll(1), {{"layer", 100}});
  EXPECT_EQ(evidence.ranking("layer").front(), proven);
  EXPECT_DOUBLE_EQ(evidence.relative_time("layer", with_unroll(4).schedules["layer"]), 0.948);
}

}  // namespace
}  // namespace tilewright
