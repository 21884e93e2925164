#include <gmock/gmock.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <set>

#include "compiler/cpu/backend.h"
#include "compiler/cpu/evaluator.h"
#include "schedules/space/space.h"
#include "search/kernels/budget.h"
#include "search/kernels/workload_search.h"
#include "search/tuner.h"
#include "target/targets.h"
#include "tests/measure/samples.h"

namespace tilewright {
namespace {

using ::testing::HasSubstr;

// A pretend time that grows with the distance from a hidden schedule's features.
double pretend_time(const Features& features, const Features& ideal) {
  double time = 1;
  for (std::size_t i = 0; i < features.size(); ++i) {
    time += std::abs(features[i] - ideal[i]) / (std::abs(features[i]) + std::abs(ideal[i]) + 1);
  }
  return time;
}

double best_after_search(const Space& space, Strategy strategy, std::uint64_t seed) {
  Rng rng(1000 + seed);
  Schedule hidden = space.sample(rng);
  while (space.is_hopeless(hidden)) hidden = space.sample(rng);
  const Features ideal = space.features(hidden);
  Proposer proposer(std::make_shared<Space>(space), strategy, seed);
  CostModel model;
  double best = 1e9;
  for (int batch = 0; batch < 16; ++batch) {
    for (const Proposal& proposal : proposer.propose(6, model)) {
      const double time = pretend_time(space.features(proposal.schedule), ideal);
      proposer.observe(proposal.schedule, time);
      best = std::min(best, time);
    }
    if (strategy == Strategy::kGuided) model.train({proposer.examples()});
  }
  return best;
}

Space matmul_space() { return {last_workload(matmul_graph(384, 768, 512)), preset_target("x86-64-v4").value()}; }

TEST(Proposer, GuidedSearchGetsMuchCloserThanRandom) {
  const Space space = matmul_space();
  double guided = 0;
  double random = 0;
  for (std::uint64_t seed = 0; seed < 6; ++seed) {
    guided += best_after_search(space, Strategy::kGuided, seed) - 1;
    random += best_after_search(space, Strategy::kRandom, seed) - 1;
  }
  EXPECT_LT(guided, random / 2);
}

TEST(Proposer, TriesLegalHintsFirstAndNothingTwice) {
  const Space space = matmul_space();
  Rng rng(5);
  const std::vector<Schedule> hints{{.form = "no such form"}, space.sample(rng)};
  Proposer proposer(std::make_shared<Space>(space), Strategy::kGuided, 1);
  EXPECT_EQ(proposer.propose(4, {}, hints).front().schedule, hints[1]);
  std::set<Schedule> seen{hints[1]};
  for (int batch = 0; batch < 20; ++batch) {
    for (const Proposal& proposal : proposer.propose(8, {}, hints)) {
      EXPECT_EQ(space.objection(proposal.schedule), std::nullopt);
      EXPECT_TRUE(seen.insert(proposal.schedule).second) << to_text(proposal.schedule);
      proposer.observe(proposal.schedule, rng.uniform());
    }
  }
  EXPECT_GT(seen.size(), 100);
}

// The end of a run is like this: tiny batches, all near the best schedule, where few kernels are new.
TEST(WorkloadSearch, RepeatsNearTheBestDoNotEndIt) {
  const Model model{.graph = matmul_graph(5, 9, 3), .typical = {{}}};
  const Workload workload = last_workload(model.graph);
  const CpuTarget target = preset_target("x86-64-v3").value();
  WorkloadSearch search({.workload = workload, .count = 1}, std::make_shared<Space>(workload, target),
                        kernel_evaluator(workload, target, model, 0, true), {.target = target}, Log::in_memory());
  search.proposer().start_descent();
  while (search.history().size() < 150 && !search.is_finished()) {
    for (const WorkloadSearch::Job& job : search.start_batch(1, {})) job();
    if (const auto trial = search.begin_trial()) search.end_trial(*trial, {.timing = {{100}, 2}});
  }
  EXPECT_EQ(search.history().size(), 150);
}

TEST(Budget, FavoursTimeHeadroomYouthAndProgress) {
  const std::vector<double> flat(40, 1.0);
  std::vector<double> improving = flat;
  improving.back() = 0.9;
  const double plain = expected_gain({1, 0.5, flat});
  EXPECT_GT(expected_gain({2, 0.5, flat}), plain);
  EXPECT_GT(expected_gain({1, 0.8, flat}), plain);
  EXPECT_GT(expected_gain({1, 0.5, std::span(flat).first(10)}), plain);
  EXPECT_GT(expected_gain({1, 0.5, improving}), plain);

  const double least = least_useful_gain(1);
  const std::vector<double> spent(flat.size() + trials_until({1, 0.5, flat}, least), 1.0);
  EXPECT_NEAR(expected_gain({1, 0.5, spent}), least, least / 50);
}

TEST(Tune, EachFaultCostsOneTrialAndIsLoggedWithItsCause) {
  const Log log = Log::in_memory();
  const CompilerOptions options{.machine = {.workers = {FAULTY_WORKER " spoil=6"}, .timeout = Seconds(0.5)}};
  const Testbed testbed(options.machine, options.on_note);
  const CpuBackend backend({.graph = matmul_graph(24, 96, 40), .typical = {{}}}, testbed, options);

  const TuneResult result =
      tune(backend, log, {.trials = 40, .strategy = Strategy::kRandom}, {.workers = testbed.workers()});

  const std::vector<Record> records = log.records(key_of(last_workload(backend.model().graph)), testbed.target());
  ASSERT_EQ(records.size(), 40);
  const std::array<Failure, 3> planted{{{FailureKind::kCrash, "signal"},
                                        {FailureKind::kTimeout, "no answer within 0.5 s"},
                                        {FailureKind::kWrongResult, "was not written"}}};
  std::int64_t failures = 0;
  for (const Record& record : std::span(records).subspan(1)) {
    const std::uint64_t lot = record.fingerprint % 6;
    ASSERT_EQ(record.failure.has_value(), lot < planted.size()) << to_text(record.schedule);
    if (!record.failure) continue;
    ++failures;
    EXPECT_EQ(record.failure->kind, planted[lot].kind);
    EXPECT_THAT(record.failure->cause, HasSubstr(planted[lot].cause));
    EXPECT_NE(log.selections().at(0).choices.at(0).schedule, record.schedule);
  }
  EXPECT_GT(failures, 0);
  EXPECT_EQ(result.progress.trials, 40);
  EXPECT_EQ(result.progress.failed_trials, failures);
}

}  // namespace
}  // namespace tilewright
