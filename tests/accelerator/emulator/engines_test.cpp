#include <gtest/gtest.h>

#include <deque>
#include <functional>
#include <set>

#include "accelerator/emulator/functional.h"
#include "accelerator/emulator/shared_cache.h"
#include "accelerator/emulator/timing.h"
#include "oracle.h"
#include "random_program.h"

namespace tilewright::emulator {
namespace {

using Writer = std::function<void(Assembler&)>;

const Hardware kEdge = *find_preset("edge16");
constexpr Block kA = scratchpad(0, 16, 16), kB = scratchpad(8192, 16, 16), kC = accumulator(0, 16, 16);

// After three instructions that configure dense 16x16 blocks.
std::vector<Instruction> assemble(const Writer& write) {
  Recorder recorder;
  Assembler out(recorder);
  out.configure(ExecuteConfig{});
  out.configure(LoadConfig{.stride = 16, .block_stride = 16});
  out.configure(StoreConfig{.stride = 16});
  write(out);
  out.flush();
  return recorder.instructions;
}

void one_product(Assembler& out) {
  out.load(0, 1024, kB);
  out.load(0, 2048, kA);
  out.multiply(kA, kB, kC);
  out.store(3072, kC);
}

std::vector<std::int64_t> completions(const Writer& write, const Hardware& hardware = kEdge) {
  TimingEngine engine(hardware, {.trace_limit = 100});
  EXPECT_TRUE(engine.consume(assemble(write)));
  std::vector<std::int64_t> times;
  for (const TraceEvent& event : engine.trace()) times.push_back(event.complete);
  return times;
}

using Times = std::vector<std::int64_t>;

TEST(Quantise, RoundsToEvenAndClamps) {
  EXPECT_EQ(quantise(5, 0.5F), 2);
  EXPECT_EQ(quantise(7, 0.5F), 4);
  EXPECT_EQ(quantise(-5, 0.5F), -2);
  EXPECT_EQ(quantise(1000, 1), 127);
  EXPECT_EQ(quantise(-1000, 1e38F), -128);
  EXPECT_EQ(quantise(5, 0.5F, 1), 3);  // The zero point comes after rounding, and before clamping.
  EXPECT_EQ(quantise(200, 1, -100), 100);
  EXPECT_EQ(quantise(0, INFINITY), 0);
  EXPECT_EQ(quantise((1 << 24) + 1, 0x1p-25F), 0);  // The sum becomes a float first, which makes this a tie.
}

TEST(Timing, CountsOneProduct) {
  const Writer write = [](Assembler& out) {
    out.tile();
    one_product(out);
  };
  // Four rows share a line, so a load takes 4 * (7 + 2 + 2 + 2) cycles and the store 4 * (6 + 2 + 2 + 2).
  EXPECT_EQ(completions(write), (Times{299, 351, 411, 506}));

  TimingEngine engine({}, {.tensors = {{"b", 1024, 256}, {"c", 3072, 256}}});
  engine.consume(assemble(write));
  const Statistics statistics = engine.statistics();
  EXPECT_EQ(statistics.cycles, 1506);
  EXPECT_EQ(statistics.instructions, 9);
  EXPECT_EQ(statistics.macs, 4096);
  EXPECT_DOUBLE_EQ(statistics.utilisation, 16.0 / 1506);
  EXPECT_EQ(statistics.busy, (std::array<std::int64_t, 3>{104, 16, 48}));
  EXPECT_EQ(statistics.stalls[std::to_underlying(Stall::kInput)], 351);
  EXPECT_EQ(statistics.bytes.read, 512);
  EXPECT_EQ(statistics.tensor_bytes[0].read, 256);
  EXPECT_EQ(statistics.tensor_bytes[1].written, 256);
  EXPECT_EQ(statistics.peak_scratchpad_rows, 32);
  EXPECT_EQ(statistics.peak_accumulator_rows, 16);
}

TEST(Timing, AMultiplyWaitsForAStoreToTheScratchpad) {
  const Times times = completions([](Assembler& out) {
    out.multiply(kA, kB, kC);
    out.store_to_scratchpad(kA.row(), kC);
    out.multiply_again(kA, accumulator(16, 16, 16));
  });
  EXPECT_EQ(times[1] - times[0], 16 + 47);
  EXPECT_EQ(times[2] - times[1], 16 + 44);
}

TEST(Timing, TransfersCostARequestForEachLine) {
  const auto busy = [](std::uint64_t address, std::int64_t stride, Block block, const Hardware& hardware = kEdge) {
    const Writer write = [&](Assembler& out) {
      out.configure(LoadConfig{.stride = stride, .block_stride = 16});
      out.load(0, address, block);
    };
    return completions(write, hardware)[0] - (address == 0 ? 4 : 47);
  };
  EXPECT_EQ(busy(64, 64, scratchpad(0, 16, 64)), 16 * 7);
  EXPECT_EQ(busy(65, 64, scratchpad(0, 16, 64)), 17 * 7 + 15 * 4);  // All lines but two are asked for twice.
  EXPECT_EQ(busy(64, 48, scratchpad(0, 4, 48)), 3 * 7 + 2 + 2 + 4);
  EXPECT_EQ(busy(64, 0, scratchpad(0, 2, 16)), 7);
  EXPECT_EQ(busy(64, 0, scratchpad(0, 16, 64)), 64);
  EXPECT_EQ(busy(0, 64, scratchpad(0, 3, 17)), 6);
  EXPECT_EQ(busy(64 + 15, 64, scratchpad(0, 1, 2), {.read_gap = 1}), 2);
  EXPECT_EQ(busy(64 + 31, 64, scratchpad(0, 1, 2), {.read_gap = 1}), 4);
}

TEST(Timing, LinesComeAtTheSpeedOfTheBusUntilTheCacheOverflows) {
  const auto second_pass = [](std::uint64_t lines) {
    TimingEngine engine({});
    const std::vector<Instruction> pass = assemble([&](Assembler& out) {
      out.configure(LoadConfig{.stride = 64, .block_stride = 16});
      for (std::uint64_t line = 0; line < lines; line += 16) out.load(0, 64 + 64 * line, scratchpad(0, 16, 64));
    });
    engine.consume(pass);
    const std::int64_t first_pass = engine.statistics().busy[0];
    engine.consume(pass);
    return engine.statistics().busy[0] - first_pass;
  };
  EXPECT_EQ(second_pass(8192), 8192 * 4);
  EXPECT_EQ(second_pass(8208), 8208 * 7);
}

TEST(Timing, ASecondLaunchKeepsOnlyTheCache) {
  const std::vector<Instruction> program = assemble([](Assembler& out) {
    out.tile();
    one_product(out);
  });
  TimingEngine engine({});
  engine.consume(program);
  engine.relaunch();
  engine.consume(program);
  EXPECT_EQ(engine.cycles(), 2 * 1506 - 8 * (7 - 2) - 4 * (6 - 2));
}

TEST(SharedCache, HoldsTheLinesThatCameLast) {
  Rng rng(7);
  for (const std::uint64_t capacity : {1, 4, 64}) {
    SharedCache cache(capacity);
    std::deque<std::uint64_t> held;
    for (int i = 0; i < 20'000; ++i) {
      const std::uint64_t line = rng.below(capacity + 2) << (6 * rng.below(3));
      const bool is_held = std::ranges::contains(held, line);
      ASSERT_EQ(cache.touch(line), is_held) << "capacity " << capacity << ", touch " << i;
      if (!is_held) held.push_back(line);
      if (held.size() > capacity) held.pop_front();
    }
  }
}

TEST(Timing, ShortMultipliesWaitForAPlaceInTheQueue) {
  const Times times = completions([](Assembler& out) {
    out.multiply(scratchpad(0, 4, 16), kB, accumulator(0, 4, 16));
    for (int i = 0; i < 8; ++i) out.multiply_again(scratchpad(0, 4, 16), accumulator(0, 4, 16));
  });
  EXPECT_EQ(times[7], times[0] + 7 * 4);
  EXPECT_EQ(times[8], times[0] + 12 + 4 + 44);
}

TEST(Timing, TilesWaitForTheirGates) {
  // The third tile opens when the first has stored, at 200 + 1600, and the fourth one gap later.
  const Writer write = [](Assembler& out) {
    out.configure(StoreConfig{.stride = 64});
    out.tile();
    out.store(64, kC);
    for (int row = 0; row < 3; ++row) {
      out.tile();
      out.load_zeros(0, scratchpad(row, 1, 1));
    }
  };
  EXPECT_EQ(completions(write, {.write_gap = 100}), (Times{1847, 405, 1805, 2005}));
}

TEST(Timing, PhasedTilesDoNotOverlapTheirParts) {
  const auto tile = [](bool phased) {
    return completions([=](Assembler& out) {
      out.tile(phased);
      out.load(0, 1024, scratchpad(100, 16, 16));
      out.multiply(kA, kB, kC);
      out.store(3072, accumulator(16, 16, 16));
    });
  };
  EXPECT_EQ(tile(false), (Times{299, 216 + 60, 200 + 95}));
  EXPECT_EQ(tile(true), (Times{299, 268 + 60, 284 + 95}));
}

TEST(Timing, WeightsStreamBehindAMultiplyUnlessTheyShareItsBank) {
  const auto twice = [](Block weights) {
    return completions([=](Assembler& out) {
      out.multiply(kA, weights, kC);
      out.multiply(kA, weights, kC.adding());
      out.multiply_again(scratchpad(0, 1, 16), accumulator(0, 1, 16));
    });
  };
  EXPECT_EQ(twice(kB), (Times{76, 92, 96}));
  EXPECT_EQ(twice(scratchpad(16, 16, 16)), (Times{76, 108, 112}));
}

TEST(Timing, RowsAndFencesOrderTheUnits) {
  EXPECT_EQ(completions([](Assembler& out) {
              out.multiply(kA, kB, kC);
              out.load_zeros(0, kA);       // After the multiply has read it.
              out.store(64, kC);           // After the multiply has written it.
              out.multiply_again(kB, kC);  // After the store has read it.
              out.fence();
              out.lookup_table(64);
              out.store(64, accumulator(99, 1, 1));  // After its table.
            }),
            (Times{76, 96, 171, 231, 231 + 16 + 47, 294 + 2 + 47}));
}

TEST(Timing, StopsAGeneratorAtTheLimit) {
  TimingEngine engine({}, {.cycle_limit = 50'000});
  Assembler out(engine);
  for (const Instruction& instruction : assemble([](Assembler&) {})) out.emit(instruction);
  int tiles = 0;
  for (; tiles < 10'000 && !out.stopped(); ++tiles) one_product(out);
  EXPECT_TRUE(engine.over_limit());
  EXPECT_FALSE(engine.fault());
  EXPECT_LT(tiles, 600);
}

TEST(Functional, MatchesTheOracleOnRandomPrograms) {
  const std::vector<Hardware> machines = {{},
                                          kEdge,
                                          *find_preset("gemmini32"),
                                          *find_preset("edge64"),
                                          {.extensions = true, .dim = 2},
                                          {.dim = 8},
                                          *find_preset("gemmini16-transformer"),
                                          {.normaliser = true, .transposer = true, .dim = 4}};
  for (const Hardware& hardware : machines) {
    FunctionalEngine engine(hardware, {});
    for (std::uint64_t seed = 0; seed < (hardware.dim > 16 ? 1 : 4); ++seed) {
      const Program program = RandomProgram(hardware, seed).make(150);
      std::vector<std::byte> expected = initial_arena(program);
      std::vector<std::byte> actual = expected;
      Oracle oracle(hardware.dim, expected);
      engine.reset(actual);
      for (const Instruction& instruction : program.instructions) {
        ASSERT_TRUE(engine.consume({&instruction, 1})) << to_text(*engine.fault());
        oracle.run(instruction);
        ASSERT_TRUE(instruction.funct != Funct::kMvout ||
                    std::memcmp(actual.data(), expected.data(), actual.size()) == 0)
            << "D " << hardware.dim << ", seed " << seed << ", " << disassemble(instruction);
      }
    }
  }
}

TEST(Functional, ARunWithoutHazardChecksGivesTheSameBytesAndLeavesThemOnForTheNext) {
  const Program program = RandomProgram(kEdge, 5).make(150);
  std::vector<std::byte> checked = initial_arena(program);
  std::vector<std::byte> unchecked = checked;
  FunctionalEngine engine(kEdge, checked);
  ASSERT_TRUE(engine.consume(program.instructions));
  engine.reset(unchecked, Hazards::kKnownAbsent);
  ASSERT_TRUE(engine.consume(program.instructions));
  EXPECT_TRUE(unchecked == checked);

  engine.reset(checked);
  Assembler out(engine);
  out.configure(StoreConfig{.stride = 16});
  out.store(64, scratchpad(0, 1, 16));
  out.flush();
  EXPECT_TRUE(engine.fault() && engine.fault()->kind == FaultKind::kUnwrittenLane);
}

TEST(Functional, SumsFloatsInAscendingOrderAndThenAccumulates) {
  // In float32, 2^24 + 1 is 2^24. So the products sum to 1, and any other order or a wider sum would give more.
  std::vector<float> arena = {0, /*a*/ 0x1p24F, 1, -0x1p24F, 1, /*w*/ 1, /*bias*/ 0.5F, /*result*/ 0};
  FunctionalEngine engine(*find_preset("gemmini4-fp32"), std::as_writable_bytes(std::span(arena)));
  ASSERT_TRUE(engine.consume(assemble([](Assembler& out) {
    out.configure(LoadConfig{.stride = 0});
    out.configure(StoreConfig{.scale = 3});
    out.load(0, 4, scratchpad(0, 1, 4));
    out.load(0, 20, scratchpad(4, 4, 1));
    out.load(0, 24, accumulator(0, 1, 1));
    out.multiply(scratchpad(0, 1, 4), scratchpad(4, 4, 1), accumulator(0, 1, 1).adding());
    out.store(28, accumulator(0, 1, 1));
  })));
  EXPECT_EQ(arena[7], 4.5F);
}

TEST(Faults, NameTheInstructionAndTheCause) {
  using enum FaultKind;
  struct Case {
    FaultKind kind;
    const char* detail;
    std::vector<Instruction> last;  // After one product. The last of them faults.
    bool needs_data = false;
  };
  const auto load = [](std::uint64_t address, Block to) { return Instruction{Funct::kMvin0, address, to.encode()}; };
  const auto store = [](std::uint64_t address, Block from) {
    return Instruction{Funct::kMvout, address, from.encode()};
  };
  const auto compute = [](Funct funct, Block a) { return Instruction{funct, a.encode(), Block{}.encode()}; };
  const Instruction preload{Funct::kPreload, kB.encode(), kC.encode()};
  Instruction transposing = encode(ExecuteConfig{});
  transposing.rs1 |= 1 << 8;
  const std::vector<Case> cases = {
      {kUnknownFunct, "number 9", {{Funct{9}}}},
      {kUnknownMode, "no transposes", {transposing}},
      {kUnknownMode, "too large for its field", {encode(StoreConfig{.pooling = {.stride = 4}})}},
      {kUnknownMode, "is empty", {load(64, scratchpad(0, 0, 1))}},
      {kUnknownMode, "must be in the scratchpad", {preload, compute(Funct::kComputeNew, kC)}},
      {kOutOfRange, "row 16384", {load(64, scratchpad(16384 - 31, 16, 17))}},
      {kOutOfRange,
       "accumulator has 1024",
       {encode(ExecuteConfig{.c_stride = 69}), preload, compute(Funct::kComputeNew, kA)}},
      {kOutOfRange, "reserved", {store(0, kC)}},
      {kOutOfRange, "arena of 4096", {load(4096 - 255, kA)}, true},
      {kOutOfRange, "arena of 4096", {store(-1, kC)}, true},
      {kOversizedBlock, "17 rows", {load(64, scratchpad(0, 17, 16))}},
      {kOversizedBlock, "65535 rows", {load(64, scratchpad(0, 65537, 16))}},
      {kOversizedBlock, "at most 16 fit", {load(64, accumulator(0, 1, 17))}},
      {kUnwrittenLane,
       "lane 3 of scratchpad row 99",
       {load(64, scratchpad(99, 1, 3)), store(64, scratchpad(99, 1, 4))},
       true},
      {kUnwrittenLane, "accumulator row 16", {load(64, accumulator(1, 16, 1).adding())}, true},
      {kUnsetConfiguration, "channel 2", {{Funct::kMvin2, 64, kA.encode()}}},
      {kUnpairedPreload, "no PRELOAD", {compute(Funct::kComputeKeep, kA)}},
      {kUnpairedPreload, "no COMPUTE", {preload, preload}},
      {kMissingFence, "address 3327", {load(3072 + 255, scratchpad(0, 1, 1))}, true},
      {kUnorderedLoads, "scratchpad row 99", {load(64, scratchpad(90, 10, 16)), load(0, scratchpad(99, 1, 3))}, true},
      {kUnorderedLoads, "accumulator row 0", {load(64, kC), load(64, kC.adding())}, true},
      {kPoolAcrossBanks,
       "rows 509 to 512",
       {encode(StoreConfig{.pooling = {2, 2, 0, 0, 1, 1, 1, 2, 2}}), store(64, accumulator(509, 1, 16))}},
      {kNoExtensions, "X_LUT", {{Funct::kLut, 64}}},
  };
  const auto expect_fault = [](const Case& test, std::vector<Instruction> program) {
    program.append_range(test.last);
    std::vector<std::byte> arena(4096);
    FunctionalEngine functional({}, arena);
    TimingEngine timing({});
    ASSERT_FALSE(functional.consume(program)) << test.detail;
    const Fault fault = *functional.fault();
    EXPECT_EQ(fault.index, std::ssize(program) - 1) << to_text(fault);
    EXPECT_EQ(fault.kind, test.kind) << to_text(fault);
    EXPECT_TRUE(fault.detail.contains(test.detail)) << to_text(fault);
    EXPECT_EQ(timing.consume(program), test.needs_data) << to_text(fault);
  };
  for (const Case& test : cases) expect_fault(test, assemble(one_product));
  expect_fault({kNoWeights,
                "before any COMPUTE_NEW",
                {{Funct::kPreload, Block{}.encode(), kC.encode()}, compute(Funct::kComputeKeep, kA)}},
               assemble([](Assembler&) {}));
  expect_fault({kUnsetConfiguration, "CONFIG_ST", {store(64, kC)}}, {});
  expect_fault({kUnsetConfiguration, "CONFIG_EX", {preload, compute(Funct::kComputeNew, kA)}}, {});
}

TEST(Faults, AStoreToTheScratchpadTakesOneScaledBlock) {
  const auto fault_of = [](std::uint64_t to, Block from, const Hardware& hardware = kEdge, Pooling pooling = {}) {
    TimingEngine engine(hardware);
    engine.consume(
        std::array{encode(StoreConfig{.pooling = pooling}), Instruction{Funct::kMvoutSpad, to, from.encode()}});
    return engine.fault() ? engine.fault()->detail : "";
  };
  constexpr std::uint64_t kStepOfOne = 1UL << 32;
  EXPECT_EQ(fault_of(kStepOfOne + 16368, kC), "");
  EXPECT_EQ(disassemble({Funct::kMvoutSpad, kStepOfOne + 7, kC.encode()}), "mvout_spad acc[0] 16x16 -> spad[7]");
  EXPECT_TRUE(fault_of(kStepOfOne + 16369, kC).contains("reaches row 16384"));
  EXPECT_TRUE(fault_of(kStepOfOne, kC, {}).contains("needs hardware that has it"));
  EXPECT_TRUE(fault_of(kStepOfOne, kC, kEdge, {2, 2, 0, 0, 1, 1, 1, 2, 2}).contains("cannot pool"));
  EXPECT_TRUE(fault_of(2 * kStepOfOne, kC).contains("stride of 1"));
  EXPECT_TRUE(fault_of(kStepOfOne + Block::kAccumulator, kC).contains("must be in the scratchpad"));
  EXPECT_TRUE(fault_of(kStepOfOne, accumulator(0, 1, 17)).contains("17 columns"));
  for (const Block from : {kA, kC.raw(), kC.gathering(Gather::kMax)})
    EXPECT_TRUE(fault_of(kStepOfOne, from).contains("only scaled values"));
}

TEST(Faults, OnlyTheStoredBytesNeedAFence) {
  std::vector<std::byte> arena(4096);
  EXPECT_TRUE(FunctionalEngine({}, arena).consume(assemble([](Assembler& out) {
    one_product(out);
    out.store(64, accumulator(0, 16, 7));
    out.load(0, 64 + 7, scratchpad(0, 16, 9));
    out.fence();
    out.load(0, 64, kA);
  })));
}

TEST(Faults, ASecondLoadOfARowMustFollowSomethingThatWaitsForTheFirst) {
  constexpr Block kTop = scratchpad(0, 8, 16), kBottom = scratchpad(8, 8, 16);
  const auto races = [](const Writer& between, Block again = kA, bool is_read = true) {
    std::vector<std::byte> arena(4096);
    FunctionalEngine engine({}, arena);
    engine.consume(assemble([&](Assembler& out) {
      out.load(0, 1024, kB);
      out.load(0, 2048, kA);
      between(out);
      out.load_zeros(0, again);
      out.fence();
      if (is_read) out.store(3072, kA);
    }));
    EXPECT_TRUE(!engine.fault() || engine.fault()->kind == FaultKind::kUnorderedLoads);
    return engine.fault().has_value();
  };
  const Writer reads_the_top = [&](Assembler& out) { out.multiply(kTop, kB, kC); };
  const Writer reads_other_rows = [](Assembler& out) { out.multiply(kB, kB, kC); };
  EXPECT_FALSE(races([](Assembler& out) { out.fence(); }));
  EXPECT_FALSE(races([](Assembler& out) { out.store(64, kA); }));
  EXPECT_FALSE(races(reads_the_top));
  EXPECT_TRUE(races(reads_the_top, kBottom));  // This load does not wait for that multiply.
  EXPECT_TRUE(races([](Assembler& out) { out.tile(true); }));
  EXPECT_TRUE(races(reads_other_rows));
  EXPECT_FALSE(races(reads_other_rows, kA, false));
}

Instruction damaged(Instruction instruction, Rng& rng) {
  std::uint64_t& operand = rng.chance(0.5) ? instruction.rs1 : instruction.rs2;
  if (rng.chance(0.2)) {
    instruction.funct = rng.chance(0.7) ? Funct(rng.below(7)) : rng.pick(std::array{Funct::kLut, Funct(rng.next())});
  } else if (rng.chance(0.2)) {
    operand = rng.pick(std::array{rng.next(), ~std::uint64_t{0}, std::uint64_t{0}});
  } else {
    operand ^= std::uint64_t{1} << rng.below(64);
  }
  return instruction;
}

TEST(Faults, DamagedProgramsNeverCrashAndBothEnginesAgree) {
  constexpr std::size_t kGuard = 4096;
  std::set<FaultKind> seen;
  for (const Hardware& hardware :
       {Hardware{}, kEdge, *find_preset("gemmini4-fp32"), *find_preset("gemmini16-transformer")}) {
    const Program program = RandomProgram(hardware, 1).make(40);
    std::vector<std::byte> guarded(program.arena_bytes + 2 * kGuard);
    FunctionalEngine functional(hardware, {});
    for (std::uint64_t seed = 0; seed < 1000; ++seed) {
      SCOPED_TRACE(hardware.name + ", seed " + std::to_string(seed));
      Rng rng{seed};
      std::vector<Instruction> stream = program.instructions;
      do {
        Instruction& victim = stream[rng.below(stream.size())];
        victim = rng.chance(0.1) ? Instruction{Funct::kTile} : damaged(victim, rng);
      } while (rng.chance(0.6));
      functional.reset(std::span(guarded).subspan(kGuard, program.arena_bytes));
      TimingEngine timing(hardware);
      functional.consume(stream);
      timing.consume(stream);

      const std::optional<Fault>& fault = functional.fault();
      if (timing.fault()) {
        ASSERT_TRUE(fault && fault->index <= timing.fault()->index);
      }
      if (!fault) continue;
      seen.insert(fault->kind);
      ASSERT_FALSE(disassemble(stream.at(fault->index)).empty());
      const bool needs_data = fault->kind == FaultKind::kUnwrittenLane || fault->kind == FaultKind::kMissingFence ||
                              fault->kind == FaultKind::kUnorderedLoads || fault->detail.contains("arena");
      ASSERT_TRUE(needs_data || (timing.fault() && to_text(*timing.fault()) == to_text(*fault))) << to_text(*fault);
    }
    EXPECT_EQ(std::ranges::count(std::span(guarded).first(kGuard), std::byte{0}), kGuard);
    EXPECT_EQ(std::ranges::count(std::span(guarded).last(kGuard), std::byte{0}), kGuard);
  }
  EXPECT_GE(seen.size(), 9);
}

}  // namespace
}  // namespace tilewright::emulator
