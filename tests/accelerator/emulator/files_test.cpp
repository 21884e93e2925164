#include <dlfcn.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "accelerator/emulator/files/hardware_file.h"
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

TEST(ExportedC, ComputesWhatTheProgramDoes) {
  Program program = RandomProgram(*find_preset("gemmini16-transformer"), 3).make(200);
  program.tensors[0].name = "ends */ a comment?\?/\n";
  const TemporaryFile source("net.c"), library("net.so");
  {
    std::ofstream out(source.path);
    export_c(program, "net", out);
  }
  const std::string command =
      concat("'" C_COMPILER "' -std=c11 -Wall -Wextra -Werror -shared -fPIC -I'" TEST_FOLDER "' '", source.path,
             "' -o '", library.path, "'");
  ASSERT_EQ(std::system(command.c_str()), 0);  // NOLINT(bugprone-command-processor)
  void* handle = dlopen(library.path.c_str(), RTLD_NOW);
  ASSERT_NE(handle, nullptr) << dlerror();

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

  std::vector<std::byte> expected = initial_arena(program);
  ASSERT_TRUE(FunctionalEngine(program.hardware, expected).consume(program.instructions));
  ASSERT_TRUE(FunctionalEngine(program.hardware, actual).consume(issued.instructions));
  EXPECT_TRUE(actual == expected);
  EXPECT_FALSE(actual == initial_arena(program));
}

}  // namespace
}  // namespace tilewright::emulator
