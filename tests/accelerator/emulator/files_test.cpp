#include <dlfcn.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <ranges>
#include <sstream>

#include "accelerator/emulator/files/hardware_file.h"
#include "accelerator/emulator/files/loop_nests.h"
#include "accelerator/emulator/files/replay.h"
#include "accelerator/emulator/functional.h"
#include "random_program.h"
#include "support/hash.h"
#include "support/text.h"

namespace tilewright::emulator {
namespace {

struct TemporaryFile {
  explicit TemporaryFile(const char* name) : path(concat(testing::TempDir(), "emulator-", getpid(), "-", name)) {}
  ~TemporaryFile() { unlink(path.c_str()); }
  std::string path;
};

TEST(Hardware, PresetsExistAndSurviveAsWords) {
  for (const Hardware& preset : presets()) {
    EXPECT_EQ(why_impossible(preset), std::nullopt);
    EXPECT_EQ(preset.drain, 2 * preset.dim + 12);
    EXPECT_TRUE(hardware_from_words(to_words(preset)) == preset) << preset.name;
  }
  EXPECT_EQ(to_words(*find_preset("edge16"))[1], 1);  // Built libraries hold these words.
  EXPECT_FALSE(hardware_from_words(to_words({.dim = 0})));
}

// Logs store these hashes.
TEST(Hardware, TheHashFollowsWhatChangesCycles) {
  EXPECT_EQ(hash_of({.name = "mine", .clock_mhz = 5}), hash_text("accelerator"));
  EXPECT_EQ(hash_of(*find_preset("gemmini4-fp32")), hash_text(R"(accelerator dim=4 drain=20 element="float32")"));
  EXPECT_EQ(hash_of(parse_hardware(R"({"scratchpad_kib": 128, "dim": 32})", "")), hash_of(*find_preset("gemmini32")));
  for (const HardwareField& field : hardware_fields()) {
    Hardware changed;
    changed.*field.member *= 2;
    EXPECT_EQ(hash_of(changed) == hash_of({}), field.key == "clock_mhz") << field.key;
  }
}

TEST(ProgramFile, KeepsEverything) {
  const TemporaryFile file("program.twp");
  const Program program = RandomProgram(*find_preset("edge64"), 1).make(50);
  save_program(program, file.path);
  EXPECT_TRUE(load_program(file.path) == program);
}

// A replay times real work only if its program computes the layer.
TEST(Replay, ProgramsComputeTheirLayers) {
  Rng rng{7};
  for (int trial = 0; trial < 40; ++trial) {
    const bool is_convolution = trial % 2 == 0;
    const auto if_convolution = [&](int most) { return is_convolution ? rng.between(1, most) : 1; };
    const std::int64_t channels = rng.between(1, 80), filters = rng.between(1, 80), side = if_convolution(4);
    const std::int64_t stride = if_convolution(2), columns = rng.between(1, 20), rows = if_convolution(3);
    Tiling tiling{{is_convolution, {channels, filters, columns, rows, side, side}, stride}, {}, "QPKSRC"};
    for (int axis = 0; axis < 6; ++axis) tiling.tile[axis] = rng.between(1, tiling.layer.extents[axis] + 1);
    Program program = program_of(tiling, {});
    // After a short tile, the library loads over rows that nothing has waited for.
    for (Instruction& instruction : program.instructions) {
      if (instruction.funct == Funct::kTile) instruction = {Funct::kFence};
    }

    std::vector<std::int8_t> arena(program.arena_bytes);
    for (std::int8_t& value : arena) value = static_cast<std::int8_t>(rng.between(-1, 1));
    FunctionalEngine engine(program.hardware, std::as_writable_bytes(std::span(arena)));
    ASSERT_TRUE(engine.consume(program.instructions)) << trial << ": " << to_text(*engine.fault());

    const auto at = [&](int tensor, std::int64_t index) { return int{arena[program.tensors[tensor].address + index]}; };
    const std::int64_t width = columns * stride, height = rows * stride;
    const std::int64_t output_width = (width + side / 2 * 2 - side) / stride + 1;
    for (std::int64_t i = 0; std::cmp_less(i, program.tensors[2].bytes); ++i) {
      int sum = 0;
      for (std::int64_t tap = 0; tap < side * side; ++tap) {
        const std::int64_t y = i / filters / output_width * stride + tap / side - side / 2;
        const std::int64_t x = i / filters % output_width * stride + tap % side - side / 2;
        for (std::int64_t c = 0; c < channels && y >= 0 && y < height && x >= 0 && x < width; ++c) {
          sum += at(0, (y * width + x) * channels + c) * at(1, (tap * channels + c) * filters + i % filters);
        }
      }
      ASSERT_EQ(at(2, i), std::clamp(sum, -128, 127)) << "trial " << trial << ", element " << i;
    }
  }
}

Recorder issued;

// Without what Gemmini has no bits for: TILE, turning a table off, and the size of a block that is NONE.
std::vector<Instruction> as_gemmini_sees(std::vector<Instruction> instructions) {
  std::erase_if(instructions,
                [](const Instruction& i) { return i.funct >= Funct::kScales && i.funct <= Funct::kTile; });
  for (auto& [funct, rs1, rs2] : instructions) {
    if (funct < Funct::kComputeNew || funct > Funct::kPreload) continue;
    for (std::uint64_t* operand : {&rs1, &rs2}) *operand = Block::decode(*operand).is_none() ? Block::kNone : *operand;
  }
  return instructions;
}

// Compiles and runs the program's C, which may have `most_calls` macro calls in its text.
void check_export(const Program& program, std::size_t most_calls) {
  const TemporaryFile source("net.c"), library("net.so");
  std::ostringstream text;
  export_c(program, "net", text);
  std::ofstream(source.path) << text.view();
  EXPECT_LE(std::ranges::distance(text.view() | std::views::split(std::string_view("  gemmini_"))) - 1, most_calls);
  const std::string command =
      concat("'" C_COMPILER "' -std=c11 -Wall -Wextra -Werror -shared -fPIC -I'" TEST_FOLDER "' '", source.path,
             "' -o '", library.path, "'");
  ASSERT_EQ(std::system(command.c_str()), 0);  // NOLINT(bugprone-command-processor)
  void* handle = dlopen(library.path.c_str(), RTLD_NOW);
  ASSERT_NE(handle, nullptr) << dlerror();

  issued.instructions.clear();
  using Issue = void (*)(int, std::uint64_t, std::uint64_t);
  *static_cast<Issue*>(dlsym(handle, "emulator_issue")) = [](int funct, std::uint64_t rs1, std::uint64_t rs2) {
    issued.instructions.push_back({static_cast<Funct>(funct), rs1, rs2});
  };
  std::vector<std::byte> actual(*static_cast<const std::size_t*>(dlsym(handle, "net_arena_bytes")));
  for (const char* function : {"net_initialise", "net_run"}) {
    reinterpret_cast<void (*)(std::byte*)>(dlsym(handle, function))(actual.data());
  }
  dlclose(handle);
  for (auto& [funct, rs1, rs2] : issued.instructions) {
    const bool has_pointer = funct == Funct::kMvout || funct == mvin_funct(channel_of(funct));
    if (has_pointer && rs1 != 0) rs1 -= reinterpret_cast<std::uintptr_t>(actual.data());
  }

  std::vector<Instruction> expected = program.instructions;
  expected.push_back({Funct::kFence});
  EXPECT_TRUE(as_gemmini_sees(issued.instructions) == as_gemmini_sees(expected));
  EXPECT_TRUE(actual == initial_arena(program));
}

TEST(ExportedC, IssuesTheProgramsInstructionsOnItsData) {
  Program program = RandomProgram(*find_preset("gemmini16-transformer"), 3).make(200);
  program.tensors[0].name = "ends */ a comment?\?/\n";
  check_export(program, program.instructions.size() + 2);
}

TEST(ExportedC, HasTheLoopsOfATiledLayer) {
  // No tile size divides its extent.
  for (const Tiling& tiling : {Tiling{{false, {520, 300, 410, 1, 1, 1}}, {128, 64, 96, 1, 1, 1}, "QPKSRC"},
                               Tiling{{true, {70, 150, 38, 45, 3, 3}}, {48, 64, 20, 4, 3, 3}, "QPKSRC"}}) {
    const Program program = program_of(tiling, Hardware{});
    check_export(program, program.instructions.size() / 25);
  }
}

TEST(ExportedC, SharesANestBetweenPlacesThatNoLoopJoins) {
  Recorder recorder;
  Assembler out(recorder);
  out.configure(LoadConfig{.stride = 16});
  for (std::int64_t place = 0; place < 30; ++place) {
    for (std::int64_t i = 0; i < 5; ++i)
      out.load(0, 256 * (1 + place * place + i), scratchpad(16 * (5 * place + i), 16, 16));
    out.configure(ExecuteConfig{.a_stride = place});
  }
  out.flush();
  check_export({.arena_bytes = 1 << 18, .instructions = recorder.instructions}, 30 + 4);
}

TEST(LoopNests, UnrollToTheirCalls) {
  using Call = std::pair<std::size_t, LoopNests::Addresses>;
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    // Repetitions of repetitions, of few kinds and strides so that they run into each other, with some flaws.
    Rng rng{seed};
    std::vector<Call> calls{{0, {}}};
    while (calls.size() < 300) {
      const std::vector<Call> body(calls.end() - rng.between(1, std::ssize(calls)), calls.end());
      const std::int64_t stride = rng.between(-1, 2);
      for (std::int64_t trip = 1, trips = rng.between(1, 5); trip < trips; ++trip) {
        for (const auto& [kind, at] : body)
          calls.push_back(
              {kind, {at[0] + trip * stride, at[1] + trip * static_cast<std::int64_t>(kind) + rng.chance(0.005)}});
      }
      calls.push_back({rng.below(3), {rng.between(0, 9), 0}});
    }
    LoopNests nests;
    for (const auto& [kind, addresses] : calls) nests.append(kind, addresses);
    nests.find_loops();

    std::vector<Call> unrolled;
    const auto unroll = [&](this const auto& self, std::span<const std::size_t> ids,
                            std::span<const LoopNests::Addresses> addresses) -> void {
      for (const std::size_t id : ids) {
        const LoopNests::Statement& statement = nests[id];
        std::vector<LoopNests::Addresses> own(std::from_range, addresses.first(statement.call_count()));
        addresses = addresses.subspan(own.size());
        if (statement.trips == 0) unrolled.emplace_back(statement.kind, own[0]);
        for (std::int64_t trip = 0; trip < statement.trips; ++trip) {
          self(statement.body, own);
          for (auto [at, stride] : std::views::zip(own, statement.strides)) at = {at[0] + stride[0], at[1] + stride[1]};
        }
      }
    };
    unroll(nests.sequence(), nests.addresses());
    ASSERT_TRUE(unrolled == calls) << "seed " << seed;
    EXPECT_LT(nests.addresses().size(), calls.size()) << "seed " << seed;
  }
}

}  // namespace
}  // namespace tilewright::emulator
