// The normaliser and the transposer.
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <numbers>
#include <numeric>

#include "accelerator/emulator/files/program.h"
#include "accelerator/emulator/functional.h"
#include "accelerator/emulator/timing.h"
#include "support/random.h"

namespace tilewright::emulator {
namespace {

using enum Gather;

const Hardware kTransformer = *find_preset("gemmini16-transformer");
constexpr Block kRow = accumulator(0, 1, 16);
constexpr std::uint64_t kSums = 64, kResults = 128;

Instruction store(Block block) { return {Funct::kMvout, kResults, block.encode()}; }

using Row = std::array<std::int32_t, 16>;

// Loads a row of sums, runs the instructions, and stores the row.
std::array<std::int8_t, 16> stored(const Row& sums, std::vector<Instruction> program) {
  std::vector<std::byte> arena(256);
  std::memcpy(&arena[kSums], sums.data(), sizeof sums);
  program.insert(program.begin(), {encode(LoadConfig{}), {Funct::kMvin0, kSums, kRow.encode()}});
  program.push_back(store(kRow));
  FunctionalEngine engine(kTransformer, arena);
  EXPECT_TRUE(engine.consume(program)) << to_text(*engine.fault());
  std::array<std::int8_t, 16> results{};
  std::memcpy(results.data(), &arena[kResults], results.size());
  return results;
}

// The constants are those that Gemmini's library derives, for sums in steps of 0.005.
TEST(Normaliser, ApproximatesTheRealFunctions) {
  constexpr double kStep = 0.005;
  Row sums{};
  Rng rng(1);
  for (std::int32_t& sum : sums) sum = static_cast<std::int32_t>(rng.between(-600, 600));
  const auto total = [&](auto term) { return std::transform_reduce(sums.begin(), sums.end(), 0.0, std::plus{}, term); };
  const double mean = total([](double x) { return x / 16; });
  const double deviation = std::sqrt(total([&](double x) { return (x - mean) * (x - mean) / 16; }));
  const double exps = total([](double x) { return std::exp(x * kStep); });

  const auto gelu =
      stored(sums, {encode(StoreConfig{.scale = 40 * kStep / 2 / -277'008, .activation = Activation::kGelu}),
                    encode(NormaliserConfig{.b = -500, .c = -277'008})});
  const auto norm = stored(sums, {encode(StoreConfig{.scale = 50, .activation = Activation::kLayerNorm}),
                                  store(kRow.gathering(kMean)), store(kRow.gathering(kInverseDeviation))});
  const auto softmax =
      stored(sums, {encode(StoreConfig{.scale = 2}), encode(NormaliserConfig{.softmax = true, .constant = 138}),
                    encode(NormaliserConfig{0, false, true, true, 474, 270, 38'382}), store(kRow.gathering(kMax)),
                    store(kRow.gathering(kInverseSumExp))});
  for (std::size_t i = 0; i < sums.size(); ++i) {
    const double x = sums[i] * kStep;
    EXPECT_NEAR(gelu[i], 40 * x * (1 + std::erf(x / std::numbers::sqrt2)) / 2, 1.3) << x;
    EXPECT_NEAR(norm[i], 50 * (sums[i] - mean) / deviation, 1) << x;
    EXPECT_NEAR(softmax[i], 254 * std::exp(x) / exps, 1) << x;
  }
}

TEST(Normaliser, MisuseFaultsInBothEngines) {
  struct Case {
    const char* detail;
    std::vector<Instruction> program;
    Hardware hardware = kTransformer;
  };
  const Instruction gelu = encode(StoreConfig{.activation = Activation::kGelu});
  const Instruction norm = encode(StoreConfig{.activation = Activation::kLayerNorm});
  for (const auto& [detail, program, hardware] : std::vector<Case>{
           {"no normaliser", {gelu}, {}},
           {"needs hardware with a normaliser", {encode(NormaliserConfig{})}, {}},
           {"no transposer", {encode(ExecuteConfig{.transposes_weights = true})}, {}},
           {"only one operand", {encode(ExecuteConfig{.transposes_a = true, .transposes_weights = true})}},
           {"too large for its field", {encode(NormaliserConfig{.slot = 2})}},
           {"constants", {gelu, store(kRow)}},
           {"slot 0 has no statistics", {norm, store(kRow)}},
           {"without an activation", {norm, encode(NormaliserConfig{.softmax = true})}},
           {"cannot pool", {encode(StoreConfig{.pooling = {1, 1, 0, 0, 1, 1, 1, 1, 1}}), store(kRow.gathering(kMax))}},
       }) {
    std::vector<std::byte> arena(256);
    FunctionalEngine functional(hardware, arena);
    TimingEngine timing(hardware);
    ASSERT_FALSE(functional.consume(program) || timing.consume(program)) << detail;
    EXPECT_TRUE(functional.fault()->detail.contains(detail)) << to_text(*functional.fault());
    EXPECT_EQ(to_text(*timing.fault()), to_text(*functional.fault()));
  }
}

TEST(Normaliser, HasAListing) {
  EXPECT_EQ(disassemble(store(kRow.gathering(kSumExp))), "mvout acc[0] 1x16 -> sum_exp");
  EXPECT_EQ(disassemble(encode(NormaliserConfig{1, false, true, true, 7, -8, 9})),
            "config_norm slot=1 inverse_ln2=7 b=-8 c=9 softmax");
  EXPECT_EQ(to_text(timing_status(kTransformer)), "unchecked");
}

}  // namespace
}  // namespace tilewright::emulator
