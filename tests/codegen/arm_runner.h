// Runs code for Arm through the command in TILEWRIGHT_ARM_RUNNER, which tests/measure/remote/test_arm.py sets to
// run_phase.c under qemu.
#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <ranges>

#include "codegen/codegen.h"
#include "support/array.h"
#include "support/text.h"

namespace tilewright {

// Null if there is none.
inline const char* arm_runner() { return std::getenv("TILEWRIGHT_ARM_RUNNER"); }

struct PhaseRun {
  std::uint64_t entry = 0;
  std::int64_t items = 0;
  std::span<const std::int64_t> sizes;
  std::span<const std::byte> scratch;
};

// Updates the buffers.
inline void run_on_arm(const CodeImage& image, const PhaseRun& run, std::span<const Array> buffers) {
  const std::filesystem::path folder = concat(testing::TempDir(), "/arm-", getpid());
  std::filesystem::create_directories(folder);
  std::string command = concat(arm_runner(), " ", run.entry, " ", run.items);
  const auto add_file = [&](const std::string& name, std::span<const std::byte> bytes) {
    std::ofstream(folder / name, std::ios::binary)
        .write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
    command += concat(" ", folder / name);
  };
  add_file("code", image.bytes);
  add_file("sizes", std::as_bytes(run.sizes));
  add_file("scratch", run.scratch);
  for (const auto& [number, buffer] : std::views::enumerate(buffers)) add_file(concat(number), buffer.bytes());
  // NOLINTNEXTLINE(bugprone-command-processor): the runner is a shell command.
  EXPECT_EQ(std::system(command.c_str()), 0) << command;
  for (const auto& [number, buffer] : std::views::enumerate(buffers)) {
    std::ifstream(folder / concat(number), std::ios::binary)
        .read(reinterpret_cast<char*>(buffer.bytes().data()), std::ssize(buffer.bytes()));
  }
  std::filesystem::remove_all(folder);
}

}  // namespace tilewright
