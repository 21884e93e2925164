#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <cstring>
#include <deque>
#include <ranges>

#include "accelerator/driver/streams.h"
#include "accelerator/emulator/files/replay.h"
#include "accelerator/emulator/functional.h"
#include "measure/accelerator/layer_setting.h"
#include "measure/worker/accelerator/emulation_bench.h"
#include "schedules/accelerator/layer_space.h"
#include "schedules/accelerator/region_program.h"
#include "schedules/accelerator/tiling.h"

namespace tilewright {
namespace {

using emulator::Hardware;

Strides image(std::int64_t groups, std::int64_t rows, std::int64_t columns, std::int64_t channels,
              std::int64_t gap = 0) {
  const std::int64_t pixel = groups * channels + gap;
  return {channels, rows * columns * pixel, columns * pixel, pixel, gap};
}

LayerAxis random_axis(Rng& rng, std::int64_t longest, bool has_taps) {
  LayerAxis axis{.output = rng.between(1, longest), .taps = has_taps ? rng.between(1, 4) : 1};
  if (rng.chance(0.4)) axis.stride = rng.between(2, 3);
  if (rng.chance(0.2)) axis.dilation = 2;
  axis.before = rng.between(-1, 3);
  axis.input = std::max<std::int64_t>(axis.position(axis.output - 1, axis.taps - 1) + 1 - rng.between(-1, 3), 1);
  return axis;
}

Layer random_layer(Rng& rng, const Hardware& hardware) {
  Layer layer{
      .kind = rng.pick(std::array{LayerKind::kDense, LayerKind::kDense, LayerKind::kDiagonal, LayerKind::kCopy}),
      .groups = rng.chance(0.2) ? 2 : 1,
      .batch = rng.between(1, 2),
      .outputs = rng.between(1, (rng.chance(0.3) ? 6 : 2) * hardware.dim)};
  const bool is_pointwise = rng.chance(0.2);
  layer.rows = is_pointwise ? LayerAxis{} : random_axis(rng, 6, layer.kind != LayerKind::kCopy);
  layer.columns =
      is_pointwise ? LayerAxis::plain(rng.between(1, 90)) : random_axis(rng, 21, layer.kind != LayerKind::kCopy);
  layer.inputs =
      layer.kind != LayerKind::kDense ? layer.outputs : rng.between(1, rng.chance(0.5) ? 5 : 3 * hardware.dim);
  if (rng.chance(0.25)) {
    const std::int64_t size = rng.between(1, 3);
    const std::int64_t stride = rng.between(1, 3);
    const auto pool = [&](std::int64_t sums) {
      const std::int64_t before = rng.between(0, size - 1);
      return LayerAxis{sums, (sums + before - 1) / stride + 1, size, stride, 1, before};
    };
    layer.pool = {pool(layer.rows.output), pool(layer.columns.output)};
  }
  const auto gap = [&] { return rng.chance(0.3) ? 5 : 0; };
  layer.input = image(layer.groups, layer.rows.input, layer.columns.input, layer.inputs, gap());
  layer.output = image(layer.groups, layer.output_rows(), layer.output_columns(), layer.outputs, gap());
  layer.weights = {.group = layer.rows.taps * layer.columns.taps * layer.inputs * layer.outputs,
                   .column = layer.outputs};
  if (rng.chance(0.3))
    layer.addend = image(layer.groups, layer.rows.output, layer.columns.output, layer.outputs, gap());
  if (is_pointwise && !layer.pool && !layer.addend && layer.kind == LayerKind::kDiagonal) {
    layer.is_paired = true;
    layer.rows = {.input = 2, .taps = 2};
    layer.input.row = 0;
    layer.weights.group *= 2;
  }
  layer.has_bias = rng.chance(0.6);
  layer.pads_with_value = rng.chance(0.5);
  layer.has_table = hardware.extensions && !layer.pool && rng.chance(0.3);
  layer.scaling = static_cast<Scaling>(rng.between(0, hardware.extensions ? 3 : 2));
  layer.stores_sums = hardware.element_bytes() == 1 && !layer.pool && !layer.has_table && rng.chance(0.15);
  if (layer.stores_sums) layer.scaling = Scaling::kUniform;
  return simplified(layer);
}

// A pointwise layer that uses the normaliser, the transposer or an int32 addend.
Layer transformer_layer(Rng& rng, const Hardware& hardware) {
  Layer layer{.kind = rng.chance(0.6) ? LayerKind::kDense : LayerKind::kDiagonal,
              .groups = rng.between(1, 2),
              .batch = rng.between(1, 2),
              .columns = LayerAxis::plain(rng.between(1, 5 * hardware.dim)),
              .outputs = rng.between(1, 6 * hardware.dim),
              .has_bias = rng.chance(0.3),
              .function = static_cast<StoreFunction>(rng.between(0, 3))};
  const std::int64_t pixels = layer.columns.output;
  layer.inputs = layer.kind == LayerKind::kDense ? rng.between(1, 5 * hardware.dim) : layer.outputs;
  const std::int64_t transposed = layer.kind == LayerKind::kDense ? rng.between(0, 2) : 0;
  layer.transposes_input = transposed == 1;
  layer.transposes_weights = transposed == 2;
  layer.input = layer.transposes_input ? image(layer.groups, 1, layer.inputs, pixels, 3)
                                       : image(layer.groups, 1, pixels, layer.inputs);
  layer.weights = {.group = layer.inputs * layer.outputs,
                   .column = layer.transposes_weights ? layer.inputs : layer.outputs};
  layer.output = image(layer.groups, 1, pixels, layer.outputs, rng.between(0, 1));
  layer.adds_sums = rng.chance(0.4);
  if (layer.adds_sums) layer.addend = rng.chance(0.5) ? layer.output : Strides{.batch = layer.outputs};
  return simplified(layer);
}

// With no lean towards good schedules.
Schedule any_schedule(const Layer& layer, const LayerSpace& space, const Hardware& hardware, Rng& rng) {
  for (int attempt = 0; attempt < 200; ++attempt) {
    accelerator::Tiling tiling;
    for (const auto& decision : accelerator::decisions())
      tiling.*decision.member = rng.between(decision.least, decision.most_on(hardware));
    const accelerator::PerLoop extents = accelerator::extents_of(layer, tiling);
    for (const auto loop : accelerator::kTileLoops)
      tiling.sizes[loop] = rng.between(1, extents[loop] + extents[loop] / 3);
    tiling.sizes[accelerator::kOutputs] = rng.between(1, 6) * hardware.dim;
    if (!space.objection(to_schedule(tiling))) return to_schedule(tiling);
  }
  return space.sample(rng);
}

KernelImage packed(const LayerSpace& space, const Schedule& schedule, const Operands& operands, std::uint64_t id) {
  StreamPacker packer;
  space.emit(schedule, operands, packer);
  return {.id = id, .run = {packer.bytes}};
}

Hardware cramped() {
  Hardware hardware = emulator::find_preset("edge16").value();
  hardware.name = "cramped";
  hardware.dim = 8;
  hardware.scratchpad_kib = 4;
  hardware.accumulator_kib = 2;
  return hardware;
}

std::uint64_t seeds(std::uint64_t count) {
  const char* factor = std::getenv("TILEWRIGHT_TEST_FACTOR");
  return count * (factor != nullptr ? std::stoul(factor) : 1);
}

// The baseline must give the plain reference's every element, and each other schedule the baseline's whole memory.
void check_random_layers(std::span<const Hardware> machines, Layer (*draw)(Rng&, const Hardware&),
                         std::uint64_t count) {
  for (std::uint64_t seed = 0; seed < seeds(count); ++seed) {
    Rng rng(seed);
    const Hardware& hardware = machines[seed % machines.size()];
    const auto layer = std::make_shared<const Layer>(draw(rng, hardware));
    const LayerSpace space(layer, hardware);
    LayerSetting setting = layer_setting(*layer, hardware, seed);
    setting.operands.relu = rng.chance(0.3);
    Request request{.reference = packed(space, space.default_schedule(), setting.operands, 0),
                    .probes = layer_probes(*layer, setting, std::numeric_limits<std::int64_t>::max()),
                    .emulation = setting.emulation};
    EmulationBench bench(std::nullopt, [] {});
    for (std::uint64_t trial = 1; trial <= 6; ++trial) {
      const Schedule schedule =
          trial % 3 == 0 ? space.mutate(space.sample(rng), rng) : any_schedule(*layer, space, hardware, rng);
      ASSERT_EQ(space.objection(schedule), std::nullopt);
      request.candidate = packed(space, schedule, setting.operands, trial);
      const Reply reply = bench.answer(request);
      ASSERT_FALSE(reply.failure) << reply.failure->cause << "\nseed " << seed << " on " << hardware.name << "\n"
                                  << to_text(*layer) << "\n"
                                  << to_text(schedule);
    }
  }
}

TEST(Layers, EveryScheduleGivesTheBytesOfThePlainReference) {
  const std::array machines{Hardware{}, emulator::find_preset("edge16").value(),
                            emulator::find_preset("gemmini4-fp32").value(), cramped(),
                            emulator::find_preset("gemmini32").value()};
  check_random_layers(machines, random_layer, 250);
}

TEST(Layers, NormalisingAndTransposingLayersMatchThePlainReference) {
  const std::array machines{emulator::find_preset("gemmini16-transformer").value(), Hardware{.name = "small",
                                                                                             .normaliser = true,
                                                                                             .transposer = true,
                                                                                             .dim = 8,
                                                                                             .scratchpad_kib = 4,
                                                                                             .accumulator_kib = 1}};
  check_random_layers(machines, transformer_layer, 120);
}

// Layers in one arena, each with memory of its own and any schedule.
class RandomRegion {
 public:
  RandomRegion(const Hardware& hardware, std::uint64_t seed) : rng(seed), hardware_(hardware), seed_(seed) {}

  Layer draw() { return (hardware_.normaliser && rng.chance(0.5) ? transformer_layer : random_layer)(rng, hardware_); }

  void add(const Layer& drawn, bool reads_last_result = false) {
    const auto& layer = layers_.emplace_back(std::make_shared<const Layer>(drawn));
    Operands& operands = operands_.emplace_back(layer_setting(*layer, hardware_, seed_).operands);
    for (const auto address : {&Operands::input, &Operands::weights, &Operands::addend, &Operands::output,
                               &Operands::bias, &Operands::channel_scales, &Operands::table, &Operands::padding})
      operands.*address += arena_.size();
    for (std::int64_t byte = arena_for(*layer, hardware_).bytes + 256; byte > 0; --byte)
      arena_.push_back(static_cast<std::byte>(rng.below(4)));
    std::fill_n(&arena_[operands.padding], line_channels(hardware_), std::byte{1});
    if (reads_last_result) {
      operands.input = region_.back().operands->output;
      region_.back().only_feeds_next = true;
      fill_scales_and_tables(*layer, operands);
      fill_scales_and_tables(*region_.back().layer, *region_.back().operands);
    }
    region_.push_back({layer.get(), &operands, any_schedule(*layer, LayerSpace(layer, hardware_), hardware_, rng)});
  }

  // Returns how many results stay in the scratchpad. Their memory must be as it was.
  int expect_the_bytes_of_one_by_one() const {
    std::vector<std::byte> expected = arena_;
    emulator::FunctionalEngine reference(hardware_, expected);
    for (const auto& [layer, scheduled] : std::views::zip(layers_, region_))
      LayerSpace(layer, hardware_).emit(scheduled.schedule, *scheduled.operands, reference);
    EXPECT_FALSE(reference.fault()) << "seed " << seed_;

    const RegionProgram program(region_, hardware_);
    int kept = 0;
    for (std::size_t i = 0; i < region_.size(); ++i) {
      if (!program.keeps_result(i)) continue;
      ++kept;
      const Layer& layer = *layers_[i];
      const std::uint64_t first = operands_[i].output;
      const std::int64_t last_pixel =
          layer.output.at(layer.groups - 1, layer.batch - 1, layer.output_rows() - 1, layer.output_columns() - 1);
      std::copy_n(&arena_[first], last_pixel + layer.outputs, &expected[first]);
    }
    StreamPacker packer;
    program.emit(packer);
    std::vector<std::byte> actual = arena_;
    emulator::FunctionalEngine engine(hardware_, actual);
    unpack_stream(packer.bytes, engine);
    EXPECT_FALSE(engine.fault()) << "seed " << seed_ << ": " << to_text(*engine.fault());
    EXPECT_TRUE(actual == expected) << "seed " << seed_;
    return kept;
  }

  Rng rng;

 private:
  // Small bytes would make scales of nearly zero, and results that are all alike.
  void fill_scales_and_tables(const Layer& layer, const Operands& operands) {
    for (std::int64_t i = 0; i < layer.groups * layer.outputs; ++i) {
      const emulator::ColumnScale scale{1.0F / static_cast<float>(rng.between(4, 40)), -5};
      const auto bias = static_cast<std::int32_t>(rng.between(-50, 50));
      if (layer.scaling == Scaling::kPerChannel)
        std::memcpy(&arena_[operands.channel_scales + 8 * i], &scale, sizeof scale);
      if (layer.has_bias) std::memcpy(&arena_[operands.bias + 4 * i], &bias, sizeof bias);
    }
    if (layer.has_table)
      std::generate_n(&arena_[operands.table], emulator::kLutBytes,
                      [&] { return static_cast<std::byte>(rng.below(32)); });
  }

  Hardware hardware_;
  std::uint64_t seed_;
  std::vector<std::shared_ptr<const Layer>> layers_;
  std::deque<Operands> operands_;
  std::vector<ScheduledLayer> region_;
  std::vector<std::byte> arena_;
};

// The layers share no memory, so each is free to start its loads while the one before is under way.
TEST(Layers, AnyLayerMayFollowAnyOtherInARegion) {
  Hardware transformer = emulator::find_preset("gemmini16-transformer").value();
  transformer.scratchpad_kib = 16;
  const std::array machines{Hardware{.scratchpad_kib = 16}, cramped(), transformer};
  for (std::uint64_t seed = 0; seed < seeds(150); ++seed) {
    RandomRegion region(machines[seed % machines.size()], seed);
    for (int i = 0; i < 6; ++i) region.add(region.draw());
    region.expect_the_bytes_of_one_by_one();
  }
}

// A dense pointwise layer over the pixels of `like`, with tensors of its own.
Layer pointwise(const Layer& like, std::int64_t rows, std::int64_t columns, std::int64_t inputs, std::int64_t outputs) {
  return {.groups = like.groups,
          .batch = like.batch,
          .rows = LayerAxis::plain(rows),
          .columns = LayerAxis::plain(columns),
          .inputs = inputs,
          .outputs = outputs,
          .input = image(like.groups, rows, columns, inputs),
          .weights = {.group = inputs * outputs, .column = outputs},
          .output = image(like.groups, rows, columns, outputs)};
}

TEST(Layers, AnyLayerMayReadAndWriteResultsThatStayInTheScratchpad) {
  Hardware small = cramped();
  small.scratchpad_kib = 16;
  const std::array machines{emulator::find_preset("edge16").value(), small,
                            emulator::find_preset("gemmini16-transformer").value()};
  int kept = 0;
  for (std::uint64_t seed = 0; seed < seeds(300); ++seed) {
    RandomRegion region(machines[seed % machines.size()], seed);
    const Layer layer = region.draw();
    if (layer.transposes_input || layer.is_paired) continue;
    Layer before = pointwise(layer, layer.rows.input, layer.columns.input, 9, layer.inputs);
    Layer after = pointwise(layer, layer.output_rows(), layer.output_columns(), layer.outputs, 9);
    before.output = layer.input;
    after.input = layer.output;
    region.add(simplified(before));
    region.add(layer, /*reads_last_result=*/true);
    region.add(simplified(after), /*reads_last_result=*/true);
    region.add(region.draw());
    kept += region.expect_the_bytes_of_one_by_one();
  }
  EXPECT_GT(kept, 100);
}

std::shared_ptr<const Layer> convolution(std::int64_t side, std::int64_t inputs, std::int64_t outputs,
                                         std::int64_t taps, std::int64_t stride = 1) {
  const LayerAxis axis{side * stride, side, taps, stride, 1, taps / 2};
  return std::make_shared<const Layer>(simplified({.rows = axis,
                                                   .columns = axis,
                                                   .inputs = inputs,
                                                   .outputs = outputs,
                                                   .input = image(1, axis.input, axis.input, inputs),
                                                   .weights = {.column = outputs},
                                                   .output = image(1, side, side, outputs)}));
}

TEST(Layers, AWrongOrFaultingCandidateFailsItsCheck) {
  const auto layer = convolution(6, 20, 20, 3);
  const LayerSpace space(layer, {});
  const LayerSetting setting = layer_setting(*layer, {}, 1);
  Request request{.reference = packed(space, space.default_schedule(), setting.operands, 0),
                  .emulation = setting.emulation};
  const auto failure_with = [&](std::uint64_t weights) {
    Operands operands = setting.operands;
    operands.weights = weights;
    request.candidate = packed(space, space.default_schedule(), operands, 1);
    return EmulationBench(std::nullopt, [] {}).answer(request).failure;
  };
  EXPECT_EQ(failure_with(setting.operands.weights), std::nullopt);
  EXPECT_EQ(failure_with(setting.operands.weights + 1).value().kind, FailureKind::kWrongResult);
  EXPECT_THAT(failure_with(1 << 30).value().cause, testing::HasSubstr("out of range"));

  request.probes = layer_probes(*layer, setting, 40);
  request.probes.values[7] ^= std::byte{1};
  EXPECT_THAT(failure_with(setting.operands.weights).value().cause, testing::HasSubstr("plain reference"));
}

// Logs hold such schedules, so they stay legal.
TEST(Layers, APooledTileThatFillsBothBanksIsShrunkToOne) {
  Layer layer = *convolution(30, 3, 16, 3);
  const LayerAxis pool{30, 15, 3, 2, 1, 1};
  layer.pool = {pool, pool};
  layer.output = image(1, 15, 15, 16);
  const LayerSpace space(std::make_shared<const Layer>(layer), {});
  const Schedule whole{"systolic",
                       {{"buffers.sums", 1},
                        {"packed", 1},
                        {"tile.rows", 15},
                        {"tile.columns", 15},
                        {"tile.outputs", 16},
                        {"tile.inputs", 9}}};
  ASSERT_EQ(space.objection(whole), std::nullopt);
  const LayerSetting setting = layer_setting(layer, {}, 1);
  Request request{.reference = packed(space, space.default_schedule(), setting.operands, 0),
                  .emulation = setting.emulation};
  request.candidate = packed(space, whole, setting.operands, 1);
  const Reply reply = EmulationBench(std::nullopt, [] {}).answer(request);
  EXPECT_FALSE(reply.failure) << reply.failure->cause;
}

struct Pinned {
  std::int64_t side, inputs, outputs, taps, stride;
  accelerator::PerLoop sizes;
  std::int64_t cycles;
};

// Every gain is measured against these. The replay is a separate rendering of the library's loops, which differs in
// giving every buffer a bank of its own, and in loading the pixels past a short tile's last window.
TEST(Baseline, HasTheLibrarysTilesAndCycles) {
  for (const auto& [side, inputs, outputs, taps, stride, sizes, cycles] : std::vector<Pinned>{
           {16, 768, 768, 1, 1, {1, 1, 80, 80, 1, 1, 768}, 646'725},
           {56, 64, 256, 1, 1, {1, 1, 80, 96, 1, 1, 64}, 204'274},
           {56, 64, 64, 3, 1, {1, 22, 23, 16, 3, 3, 64}, 473'124},
           {14, 256, 256, 3, 1, {1, 14, 14, 32, 3, 3, 240}, 576'382},
           {7, 512, 512, 3, 1, {1, 7, 7, 112, 3, 3, 119}, 678'324},
           {28, 128, 128, 3, 2, {1, 22, 23, 16, 3, 3, 48}, 595'652},
           {112, 3, 64, 7, 2, {1, 22, 23, 16, 7, 7, 3}, 2'529'572},
       }) {
    using namespace accelerator;
    const auto layer = convolution(side, inputs, outputs, taps, stride);
    const LayerSpace space(layer, {});
    const PerLoop size = baseline_tiling(*layer, {}).value().sizes;
    EXPECT_EQ(size, sizes) << to_text(*layer);
    const std::int64_t counted = space.statistics(space.default_schedule()).cycles;
    EXPECT_EQ(counted, cycles) << to_text(*layer);

    const emulator::Tiling library{
        {taps > 1, {inputs, outputs, layer->columns.output, layer->rows.output, taps, taps}, stride},
        {size[kInputs], size[kOutputs], size[kColumns], size[kRows], size[kKernelColumns], size[kKernelRows]},
        "QPKSRC"};
    EXPECT_NEAR(static_cast<double>(counted) / static_cast<double>(predict_cycles(library, {})), 1, 0.06)
        << to_text(*layer);
  }
}

TEST(Layers, KeysAndSchedulesKeepTheirSpelling) {
  const auto layer = convolution(14, 256, 256, 3);
  EXPECT_EQ(to_text(*layer),
            "dense groups=1 batch=1 rows=14,14,3,1,1,1 columns=14,14,3,1,1,1 channels=256,256 input=0,0,3584,256,0 "
            "weights=0,0,0,256,0 output=0,0,3584,256,0");
  EXPECT_EQ(to_text(LayerSpace(layer, {}).default_schedule()),
            "systolic order.inner=1 phased=1 tile.columns=14 tile.inputs=240 tile.kernel_columns=3 tile.kernel_rows=3 "
            "tile.outputs=32 tile.rows=14 width.input=4 width.weights=4");
  EXPECT_THAT(LayerSpace(layer, {})
                  .objection({"systolic", {{"tile.rows", 14}, {"tile.columns", 14}, {"tile.outputs", 256}}})
                  .value(),
              testing::HasSubstr("accumulator"));
  EXPECT_TRUE(LayerSpace(layer, {}).objection({"direct"}));
}

}  // namespace
}  // namespace tilewright
