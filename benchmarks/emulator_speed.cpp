// The speed of the emulator's engines, on one core:
//   cmake --build build --target emulator_speed && build/bin/emulator_speed
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <utility>

#include "accelerator/emulator/files/replay.h"
#include "accelerator/emulator/functional.h"
#include "accelerator/emulator/timing.h"
#include "support/error.h"
#include "support/random.h"

namespace tilewright::emulator {
namespace {

double median_seconds(const std::function<void()>& run) {
  std::array<double, 5> samples{};
  for (double& sample : samples) {
    const auto start = std::chrono::steady_clock::now();
    run();
    sample = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

void measure(const char* name, const Tiling& tiling, const Hardware& hardware) {
  const Program program = program_of(tiling, hardware);
  TimingEngine counter(program.hardware);
  check(counter.consume(program.instructions), "the program is legal");
  const Statistics statistics = counter.statistics();

  // Small bytes make neither NaNs nor subnormal floats.
  std::vector<std::byte> arena = initial_arena(program);
  Rng rng{1};
  for (std::byte& byte : arena) byte = static_cast<std::byte>(rng.between(0x38, 0x40));
  FunctionalEngine engine(program.hardware, arena);

  const double timing = median_seconds([&] { predict_cycles(tiling, hardware); });
  const double functional = median_seconds([&] {
    engine.reset(arena);
    check(engine.consume(program.instructions), "the program runs");
  });
  std::printf("%-15s %-22s %12ld %22.1f %20.1f\n", hardware.name.c_str(), name, statistics.instructions,
              statistics.instructions / timing / 1e6, statistics.macs / functional / 1e9);
}

}  // namespace
}  // namespace tilewright::emulator

int main() {
  using namespace tilewright::emulator;
  const std::vector<std::pair<const char*, Tiling>> layers = {
      {"matmul 128x768x3072", {{false, {768, 3072, 128, 1, 1, 1}}, {768, 64, 128, 1, 1, 1}, "QPKSRC"}},
      {"conv 3x3, 128 at 28", {{true, {128, 128, 28, 28, 3, 3}}, {128, 64, 28, 4, 3, 3}, "QPKSRC"}},
      {"conv 1x1, 64-256 at 56", {{true, {64, 256, 56, 56, 1, 1}}, {64, 64, 56, 2, 1, 1}, "QPKSRC"}},
  };
  std::printf("%-15s %-22s %12s %22s %20s\n", "preset", "layer", "instructions", "timing, M instr./s",
              "functional, G MAC/s");
  for (const char* preset : {"gemmini16", "edge64", "gemmini4-fp32"}) {
    for (const auto& [name, tiling] : layers) measure(name, tiling, *find_preset(preset));
  }
}
