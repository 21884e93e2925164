// Random forests under random schedules, on each target that can run here, against the reference interpreter.
#include "graph/patterns/forest.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>

#include "codegen/codegen.h"
#include "graph/interpreter.h"
#include "schedules/space/space.h"
#include "support/text.h"
#include "target/targets.h"
#include "tests/codegen/arm_runner.h"
#include "tests/schedules/properties.h"

namespace tilewright {
namespace {

std::int64_t one_of(Rng& rng, std::initializer_list<std::int64_t> choices) { return rng.pick(std::span(choices)); }

double random_feature(Rng& rng) { return rng.chance(0.1) ? NAN : static_cast<double>(rng.between(-4, 4)); }

// Whole numbers, so that every order of a sum gives the same.
Array random_reals(DType type, const Dims& dims, Rng& rng, bool has_nans) {
  const Array array(type, dims);
  for (std::int64_t i = 0; i < array.size(); ++i)
    array.set_real(i, has_nans ? random_feature(rng) : static_cast<double>(rng.between(-9, 9)));
  return array;
}

// Fills in the forest's nodes and depth, and returns its tables.
std::vector<Array> grow(Forest& forest, Rng& rng) {
  constexpr std::int64_t kDistinctLeaves = 7;
  const DType real = forest.examples.element;
  const std::int64_t deepest = one_of(rng, {0, 1, 3, 6, 12});
  std::vector<std::int64_t> words;
  std::vector<std::int32_t> roots;
  for (std::int64_t tree = 0; tree < forest.groups * forest.trees; ++tree) {
    roots.push_back(static_cast<std::int32_t>(forest.nodes));
    std::vector<std::int64_t> levels{0};
    for (std::int64_t node = 0; node < std::ssize(levels); ++node, ++forest.nodes) {
      const std::int64_t level = levels[node];
      forest.depth = std::max(forest.depth, level);
      if (level == deepest || rng.chance(0.3)) {
        const Expr value = bitcast(forest.word(), Expr::integer(real, rng.between(-9, 9)));
        words.push_back(forest.values == 1 ? value->integer : rng.between(0, kDistinctLeaves - 1));
        words.push_back(forest.keys() - 1);
        continue;
      }
      words.push_back(forest.key_of(Expr::real(real, random_feature(rng)), 0)->integer);
      words.push_back(((std::ssize(levels) - node) << (4 * bytes_of(real))) + rng.between(0, forest.keys() - 2));
      levels.insert(levels.end(), 2, level + 1);
    }
  }
  std::vector tables{Array(forest.word(), {forest.nodes, 2}),
                     Array::of(DType::kInt32, {forest.groups, forest.trees}, roots)};
  for (std::int64_t i = 0; i < std::ssize(words); ++i) tables[0].set_integer(i, words[i]);
  if (forest.values > 1) {
    const Dims dims{kDistinctLeaves, static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(forest.values))};
    forest.leaf_table.assign_range(dims);
    tables.push_back(random_reals(real, dims, rng, false));
  }
  return tables;
}

std::vector<CpuTarget> runnable_targets() {
  if (arm_runner() != nullptr) return {preset_target("neoverse-v1").value()};
  std::vector<CpuTarget> targets{host_target(host_cpu_name())};
  for (const std::string& name : preset_names()) {
    const std::optional<CpuTarget> preset = preset_target(name);
    if (preset && features_missing_on_host(*preset).empty()) targets.push_back(*preset);
  }
  return targets;
}

TEST(RandomTemplates, Forest) {
  const std::vector<CpuTarget> targets = runnable_targets();
  int sweeps = 0;
  for (int seed = 0; seed < (arm_runner() != nullptr ? 6 : 24) && !HasFailure(); ++seed) {
    Rng rng(seed);
    const bool is_open = seed % 3 != 0;
    const std::int64_t features = one_of(rng, {1, 3, 8, 21});
    Forest forest{
        .examples = {rng.chance(0.7) ? DType::kFloat32 : DType::kFloat64,
                     {is_open ? size_symbol("s0") : one_of(rng, {1, 5, 64, 333}), features + rng.between(0, 2)}},
        .features = features,
        .keys_per_feature = rng.between(1, 2),
        .groups = one_of(rng, {1, 1, 3}),
        .trees = one_of(rng, {1, 2, 13, 40}),
        .values = one_of(rng, {1, 1, 2, 3, 19}),
        .reducer = rng.pick(std::array{Reducer::kSum, Reducer::kSum, Reducer::kMin, Reducer::kMax})};
    std::vector<Array> inputs = grow(forest, rng);
    inputs.emplace(inputs.begin());
    CpuTarget target = targets[seed % targets.size()];
    target.threads = static_cast<int>(rng.between(1, 4));
    const auto at_batch = [&, task = std::make_shared<const Task>(task_of(forest))](std::int64_t rows) {
      return Workload{
          .task = task, .layouts = std::vector<Layout>(inputs.size() + 1), .sizes = is_open ? Dims{rows} : Dims{}};
    };

    const Space space(at_batch(one_of(rng, {1, 1000, 1000})), target);
    for (const Schedule& schedule : {space.default_schedule(), space.sample(rng), space.sample(rng)}) {
      ASSERT_EQ(schedule.form, "forest");
      ASSERT_EQ(space.objection(schedule), std::nullopt);
      EXPECT_EQ(space.features(schedule).size(), Space::feature_names().size());
      const Kernel kernel = space.lower(schedule);
      verify(kernel);
      sweeps += kernel.prepare.empty() ? 0 : 1;
      for (const std::int64_t rows : is_open ? Dims{one_of(rng, {0, 1, 7}), one_of(rng, {65, 128, 333})} : Dims{0}) {
        const Workload actual = at_batch(rows);
        const Dims dims = evaluate_sizes(forest.examples.shape, actual.size_values());
        inputs[Forest::kExamples] = random_reals(forest.examples.element, dims, rng, true);
        const Array expected = evaluate(*actual.task, inputs, actual.size_values());
        const Array output = run_anywhere(kernel, target, inputs, actual);
        for (std::int64_t i = 0; i < expected.size(); ++i) {
          ASSERT_EQ(output.real_at(i), expected.real_at(i))
              << concat("element ", i, " of seed ", seed, " at ", dims[0], " rows with ", to_text(schedule));
        }
      }
    }
  }
  EXPECT_GT(sweeps, 0);
}

}  // namespace
}  // namespace tilewright
