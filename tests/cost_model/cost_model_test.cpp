#include "cost_model/cost_model.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <ranges>

#include "cost_model/judgement.h"
#include "support/error.h"
#include "support/random.h"

namespace tilewright {
namespace {

Features draw(Rng& rng) {
  Features features(12);
  for (float& feature : features) feature = static_cast<float>(rng.uniform());
  return features;
}

// A sweet spot, a cliff and a slope. The other features mean nothing.
double true_time(const Features& f) { return 1 + 2 * std::abs(f[0] - 0.3) + (f[1] > 0.7 ? 1 : 0) + 0.5 * f[2]; }

// Of the pairs that differ by more than 5%.
double share_in_order(const CostModel& model, Rng& rng) {
  std::vector<Features> unseen;
  for (int i = 0; i < 200; ++i) unseen.push_back(draw(rng));
  const std::vector<float> scores = model.score(unseen);
  double pairs = 0;
  double in_order = 0;
  for (std::size_t a = 0; a < unseen.size(); ++a) {
    for (std::size_t b = 0; b < unseen.size(); ++b) {
      if (1.05 * true_time(unseen[a]) >= true_time(unseen[b])) continue;
      ++pairs;
      in_order += scores[a] > scores[b] ? 1 : 0;
    }
  }
  return in_order / pairs;
}

Groups noisy_groups(Rng& rng) {
  Groups groups(10);
  for (double scale = 1; std::vector<Example>& group : groups) {
    for (int i = 0; i < 30; ++i) {
      const Features features = draw(rng);
      group.push_back({features, scale * true_time(features) * (1 + 0.04 * rng.uniform())});
    }
    scale *= 4;
  }
  return groups;
}

TEST(CostModel, LearnsToRankFromNoisyGroupsOfVeryDifferentScales) {
  Rng rng(1);
  CostModel model;
  EXPECT_EQ(share_in_order(model, rng), 0);
  model.train(noisy_groups(rng));
  EXPECT_GT(share_in_order(model, rng), 0.9);
}

TEST(CostModel, KeepsWhatItArrivedWithAndLearnsWhatIsNew) {
  Rng rng(3);
  CostModel model = CostModel::load(CostModel::pretrain(noisy_groups(rng), "v1"), "v1", "file").value();
  EXPECT_GT(share_in_order(model, rng), 0.9);
  model.train({{{draw(rng), 1.0}, {draw(rng), 2.0}}});
  EXPECT_GT(share_in_order(model, rng), 0.9);

  // On this machine, a feature that meant nothing decides everything.
  Groups here = noisy_groups(rng);
  for (Example& example : here | std::views::join)
    example.time = example.time.value() * (example.features[7] > 0.5 ? 9 : 1);
  const double before = judge(model, here).pairs_in_order;
  model.train(here);
  EXPECT_GT(judge(model, here).pairs_in_order, before + 0.1);
}

TEST(CostModel, LoadsOnlyAWholeFileOfItsOwnVersion) {
  Rng rng(4);
  const std::string file = CostModel::pretrain(noisy_groups(rng), "v12");
  EXPECT_FALSE(CostModel::load(file, "v1", "file").has_value());
  EXPECT_THROW(CostModel::load(file.substr(0, file.size() / 2), "v12", "file"), InputError);
  EXPECT_THROW(CostModel::load("", "v12", "file"), InputError);
}

TEST(Judgement, CountsTiesAgainstAModelThatKnowsNothing) {
  std::vector<Example> group;
  for (int i = 0; i < 20; ++i) group.push_back({{0}, i < 10 ? 1.0 : 2.0});
  const RankingQuality quality = judge(CostModel(), {group, {group[0], group[19]}});
  EXPECT_EQ(quality.groups, 1);
  EXPECT_EQ(quality.pairs, 100);
  EXPECT_EQ(quality.pairs_in_order, 0);
  EXPECT_DOUBLE_EQ(quality.best_of_ten, 2);
}

TEST(CostModel, RanksWhatFailsLast) {
  Rng rng(2);
  std::vector<Example> group;
  for (int i = 0; i < 100; ++i) {
    const Features features = draw(rng);
    group.push_back({features, features[5] > 0.8 ? std::nullopt : std::optional(true_time(features))});
  }
  CostModel model;
  model.train({group});
  Features sound(12, 0.3F);
  Features failing = sound;
  failing[5] = 0.95F;
  const std::vector<float> scores = model.score(std::vector{sound, failing});
  EXPECT_GT(scores[0], scores[1]);
}

TEST(CostModel, CopesWithNothingToLearnAndWithExtremeFeatures) {
  CostModel model;
  model.train({{}, {{{1, 2}, 1.0}}});
  EXPECT_FALSE(model.is_trained());
  const Features extreme{std::numeric_limits<float>::infinity(), std::numeric_limits<float>::quiet_NaN()};
  model.train({{{{1, 2}, std::nullopt}, {extreme, std::nullopt}}});
  EXPECT_TRUE(std::isfinite(model.score(std::span(&extreme, 1)).front()));
}

}  // namespace
}  // namespace tilewright
