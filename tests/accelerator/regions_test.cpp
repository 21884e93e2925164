#include <gtest/gtest.h>

#include <cstdlib>
#include <cstring>
#include <deque>

#include "accelerator/emulator/functional.h"
#include "accelerator/emulator/timing.h"
#include "schedules/accelerator/layer_space.h"
#include "schedules/accelerator/region_program.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

using emulator::Hardware;

// Convolutions and residual sums on images of one size, in an arena of small random numbers.
class Chain {
 public:
  Chain(Hardware hardware, std::int64_t side, std::int64_t channels, Rng& rng)
      : hardware_(std::move(hardware)), side_(side), channels_(channels), rng_(rng) {
    for (std::uint64_t& image : images_) image = place(side * side * channels, 1, 60);
  }

  // These name images by their numbers.
  void convolve(std::size_t from, std::size_t to, LayerKind kind, std::int64_t taps) {
    const LayerAxis axis{side_, side_, taps, 1, 1, taps / 2};
    add({.kind = kind, .rows = axis, .columns = axis, .input = strides(), .output = strides()},
        {.input = images_[from], .output = images_[to]});
  }

  void sum(std::size_t a, std::size_t b, std::size_t to) {
    add({.kind = LayerKind::kDiagonal,
         .rows = {.input = 2, .taps = 2},
         .columns = LayerAxis::plain(side_ * side_),
         .input = {.column = channels_},
         .output = {.column = channels_},
         .is_paired = true},
        {.input = images_[a], .addend = images_[b], .output = images_[to]});
  }

  // An image that a later layer reads, or that none overwrites, is needed.
  void mark_private_results() {
    for (std::size_t i = 0; i + 1 < layers.size(); ++i) {
      const std::uint64_t image = layers[i].operands->output;
      const auto next_use =
          std::ranges::find_if(layers.begin() + i + 2, layers.end(), [&](const ScheduledLayer& later) {
            return later.operands->input == image || later.operands->addend == image || later.operands->output == image;
          });
      layers[i].only_feeds_next =
          layers[i + 1].operands->addend != image && next_use != layers.end() && next_use->operands->output == image;
    }
  }

  const Hardware& hardware() const { return hardware_; }
  std::uint64_t image(std::size_t number) const { return images_[number]; }

  std::vector<ScheduledLayer> layers;
  std::vector<std::byte> arena{256};

 private:
  Strides strides() const { return {.row = side_ * channels_, .column = channels_}; }

  std::uint64_t place(std::int64_t count, std::size_t bytes, int largest) {
    const std::uint64_t address = round_up(std::ssize(arena), 16);
    arena.resize(address + count * bytes);
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t value = rng_.between(-largest, largest);
      std::memcpy(&arena[address + i * bytes], &value, bytes);
    }
    return address;
  }

  void add(Layer layer, Operands operands) {
    layer.inputs = layer.outputs = layer.weights.column = channels_;
    layer.has_bias = rng_.chance(0.7);
    layer.has_table = hardware_.extensions && rng_.chance(0.4);
    operands.weights = place(layer.rows.taps * layer.columns.taps * layer.depth(hardware_) * channels_, 1, 2);
    operands.bias = place(channels_, 4, 100);
    operands.table = place(256, 1, 60);
    operands.relu = rng_.chance(0.3);
    operands.store_scales = {1.0F / static_cast<float>(rng_.between(8, 30))};
    if (hardware_.extensions && rng_.chance(0.5)) {
      layer.scaling = Scaling::kPerChannel;
      operands.channel_scales = place(channels_, 8, 0);
      for (std::int64_t channel = 0; channel < channels_; ++channel) {
        const emulator::ColumnScale scale{1.0F / static_cast<float>(rng_.between(8, 30)), 3};
        std::memcpy(&arena[operands.channel_scales + 8 * channel], &scale, sizeof scale);
      }
    }
    const auto shared = std::make_shared<const Layer>(simplified(layer));
    const LayerSpace& space = spaces_.emplace_back(shared, hardware_);
    const Schedule schedule = rng_.chance(0.2) ? space.default_schedule() : space.mutate(space.sample(rng_), rng_);
    layers.push_back({shared.get(), &operands_.emplace_back(std::move(operands)), schedule});
  }

  Hardware hardware_;
  std::int64_t side_;
  std::int64_t channels_;
  Rng& rng_;
  std::array<std::uint64_t, 4> images_{};
  std::vector<LayerSpace> spaces_;
  std::deque<Operands> operands_;
};

// With so few images, a layer often overwrites what the one before it reads.
void add_random_layers(Chain& chain, Rng& rng) {
  std::size_t last = 0;
  for (int i = 0; i < 8; ++i) {
    const std::size_t from = rng.chance(0.8) ? last : rng.below(4);
    const std::size_t other = rng.below(4);
    for (last = from; last == from || last == other;) last = rng.below(4);
    if (rng.chance(0.4)) {
      rng.chance(0.5) ? chain.sum(from, other, last) : chain.sum(other, from, last);
    } else {
      chain.convolve(from, last, rng.chance(0.7) ? LayerKind::kDense : LayerKind::kDiagonal, rng.chance(0.6) ? 1 : 3);
    }
  }
  chain.mark_private_results();
}

RegionProgram expect_the_bytes_of_one_by_one(const Chain& chain) {
  std::vector<std::byte> expected = chain.arena;
  emulator::FunctionalEngine reference(chain.hardware(), expected);
  for (const auto& [layer, operands, schedule, only_feeds_next] : chain.layers)
    LayerSpace(std::make_shared<const Layer>(*layer), chain.hardware()).emit(schedule, *operands, reference);
  EXPECT_FALSE(reference.fault()) << to_text(*reference.fault());

  std::vector<std::byte> actual = chain.arena;
  emulator::FunctionalEngine engine(chain.hardware(), actual);
  RegionProgram program(chain.layers, chain.hardware());
  program.emit(engine);
  EXPECT_FALSE(engine.fault()) << to_text(*engine.fault());
  EXPECT_TRUE(actual == expected);
  return program;
}

TEST(Regions, LeaveTheBytesOfTheirLayersRunOneByOne) {
  const std::array machines{Hardware{}, emulator::find_preset("edge16").value(),
                            Hardware{.extensions = true, .dim = 8, .scratchpad_kib = 32, .accumulator_kib = 16}};
  const char* factor = std::getenv("TILEWRIGHT_TEST_FACTOR");
  int joined = 0;
  int kept = 0;
  int kept_beside_a_join = 0;
  for (std::uint64_t seed = 0; seed < 90 * (factor != nullptr ? std::stoul(factor) : 1); ++seed) {
    Rng rng(seed);
    const Hardware& hardware = machines[seed % machines.size()];
    const std::int64_t side = rng.between(1, 24);
    Chain chain(hardware, side, rng.between(1, 140), rng);
    add_random_layers(chain, rng);
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    const RegionProgram program = expect_the_bytes_of_one_by_one(chain);
    for (std::size_t i = 0; i < chain.layers.size(); ++i) {
      joined += program.is_joined(i) ? 1 : 0;
      kept += program.keeps_result(i) ? 1 : 0;
      kept_beside_a_join += program.keeps_result(i) && (program.is_joined(i) || program.is_joined(i + 2)) ? 1 : 0;
    }
  }
  EXPECT_GT(joined, 15);
  EXPECT_GT(kept, 15);
  EXPECT_GT(kept_beside_a_join, 0);
}

TEST(Regions, HideTheLoadsOfAResidualSumBehindItsLayer) {
  Rng rng(1);
  Chain chain({}, 28, 256, rng);
  chain.convolve(0, 1, LayerKind::kDense, 1);
  chain.sum(1, 2, 3);
  chain.layers[0].schedule = to_schedule(accelerator::Tiling{.sizes = {1, 1, 48, 128, 1, 1, 256},
                                                             .keep_input = accelerator::kKeepTile,
                                                             .keep_weights = accelerator::kKeepAll,
                                                             .input_width = 4,
                                                             .weight_width = 4,
                                                             .store_width = 4,
                                                             .banks_apart = 1});
  emulator::TimingEngine engine({});
  RegionProgram(chain.layers, {}).emit(engine);
  // The array takes a cycle for each pixel and block of weights: 16 x 16 blocks for the layer, and 2 x 16 for the sum.
  EXPECT_LT(engine.cycles(), 1.04 * 28 * 28 * (16 * 16 + 2 * 16));
}

TEST(Regions, KeepAnInputThatFitsForItsNextReader) {
  Rng rng(2);
  Chain chain({}, 9, 100, rng);
  chain.convolve(0, 1, LayerKind::kDense, 3);
  Operands operands = *chain.layers[0].operands;
  operands.output = chain.image(2);
  operands.relu = !operands.relu;
  chain.layers.push_back({chain.layers[0].layer, &operands});
  const auto input_bytes_with = [&](std::int64_t keep) {
    chain.layers[0].schedule = chain.layers[1].schedule =
        to_schedule(accelerator::Tiling{.sizes = {1, 9, 9, 64, 3, 3, 32}, .keep_input = keep, .banks_apart = 1});
    expect_the_bytes_of_one_by_one(chain);
    emulator::TimingEngine engine({}, {.tensors = {{"input", operands.input, 9 * 9 * 100}}});
    RegionProgram(chain.layers, {}).emit(engine);
    return engine.statistics().tensor_bytes[0].read;
  };
  EXPECT_EQ(input_bytes_with(accelerator::kKeepAll), 9 * 9 * 100);
  EXPECT_EQ(input_bytes_with(accelerator::kKeepTile), 4 * 9 * 9 * 100);
}

TEST(Regions, KeepAResultInTheScratchpadIfItFitsAndHasOneReader) {
  const auto run = [](const char* preset, std::int64_t side, bool only_feeds_next) {
    Rng rng(4);
    Chain chain(emulator::find_preset(preset).value(), side, 64, rng);
    chain.convolve(0, 1, LayerKind::kDense, 1);
    chain.convolve(1, 2, LayerKind::kDense, 3);
    for (ScheduledLayer& layer : chain.layers)
      layer.schedule = to_schedule(accelerator::baseline_tiling(*layer.layer, chain.hardware()).value());
    chain.layers[0].only_feeds_next = only_feeds_next;
    emulator::TimingEngine engine(chain.hardware(), {.tensors = {{"result", chain.image(1), 64UL * side * side}}});
    RegionProgram(chain.layers, chain.hardware()).emit(engine);
    return engine.statistics();
  };
  const emulator::Statistics kept = run("edge16", 14, true);
  const emulator::Statistics stored = run("edge16", 14, false);
  EXPECT_EQ(kept.tensor_bytes[0].written + kept.tensor_bytes[0].read, 0);
  EXPECT_EQ(stored.tensor_bytes[0].written, 14 * 14 * 64);
  EXPECT_LT(kept.cycles, stored.cycles);
  EXPECT_EQ(run("edge16", 64, true).tensor_bytes[0].written, 64 * 64 * 64);
  EXPECT_EQ(run("gemmini16", 14, true).tensor_bytes[0].written, 14 * 14 * 64);
}

TEST(Regions, WaitForTheUnreadRowsOfANarrowDiagonalBlock) {
  Rng rng(3);
  Chain chain({}, 2, 17, rng);
  chain.convolve(0, 1, LayerKind::kDiagonal, 1);
  chain.convolve(1, 2, LayerKind::kDense, 1);
  // The second layer's one row of weights lands on the last of the first's, which no multiply reads.
  chain.layers[0].schedule = to_schedule(accelerator::Tiling{.sizes = {1, 1, 4, 32, 1, 1, 1}, .banks_apart = 1});
  chain.layers[1].schedule = to_schedule(accelerator::Tiling{.sizes = {1, 1, 4, 16, 1, 1, 1}, .banks_apart = 1});
  expect_the_bytes_of_one_by_one(chain);
}

TEST(Regions, LoadTheNextWeightsBeforeTheLastStoresAreDone) {
  Rng rng(1);
  Chain chain({}, 4, 64, rng);
  chain.convolve(0, 1, LayerKind::kDense, 1);
  chain.convolve(1, 2, LayerKind::kDense, 1);
  emulator::Recorder recorder;
  RegionProgram(chain.layers, {}).emit(recorder);
  const auto load_from = [&](std::uint64_t address) {
    return std::ranges::find_if(recorder.instructions, [&](const emulator::Instruction& instruction) {
      return instruction.rs1 == address && instruction.funct == emulator::mvin_funct(channel_of(instruction.funct));
    });
  };
  const auto fence = std::ranges::find(recorder.instructions, emulator::Instruction{emulator::Funct::kFence});
  EXPECT_LT(load_from(chain.layers[1].operands->weights), fence);
  EXPECT_LT(fence, load_from(chain.layers[1].operands->input));
}

}  // namespace
}  // namespace tilewright
