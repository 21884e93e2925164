#include "accelerator/driver/streams.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "accelerator/driver/repeats.h"

namespace tilewright {
namespace {

using emulator::Funct;
using Halves = std::array<std::uint32_t, 4>;

// An instruction starts with a byte. Its low four bits index this list, and its high four say which operand halves have
// a new step. Those steps follow as zigzag varints. The last place stays empty, for kWithoutRepeats.
constexpr std::array<Funct, 16> kFuncts{Funct::kPreload,  Funct::kComputeKeep, Funct::kComputeNew, Funct::kMvin0,
                                        Funct::kMvin1,    Funct::kMvin2,       Funct::kMvout,      Funct::kConfig,
                                        Funct::kTile,     Funct::kFence,       Funct::kScales,     Funct::kLut,
                                        Funct::kMvoutSpad};

}  // namespace

bool StreamPacker::consume(std::span<const emulator::Instruction> instructions) {
  for (const auto& [funct, rs1, rs2] : instructions) {
    const std::size_t place = std::ranges::find(kFuncts, funct) - kFuncts.begin();
    const auto halves = std::bit_cast<Halves>(std::array{rs1, rs2});
    History& history = histories_[place];
    const std::size_t head = bytes.size();
    bytes.push_back(static_cast<std::byte>(place));
    for (std::size_t half = 0; half < halves.size(); ++half) {
      const std::uint32_t step = halves[half] - history.halves[half];
      if (std::exchange(history.steps[half], step) == step) continue;
      bytes[head] |= std::byte{0x10} << half;
      std::uint32_t rest = (step << 1) ^ (0U - (step >> 31));
      for (; rest >= 0x80; rest >>= 7) bytes.push_back(static_cast<std::byte>(rest | 0x80));
      bytes.push_back(static_cast<std::byte>(rest));
    }
    history.halves = halves;
  }
  return true;
}

// The halves are updated as one vector, and a changed step is blended in. Storing it alone would stall the next load.
void unpack_stream(std::span<const std::byte> stream, emulator::Sink& sink) {
  if (!stream.empty() && stream.front() == kWithoutRepeats) return unpack_stream(with_repeats(stream), sink);
  using Vector [[gnu::vector_size(16)]] = std::uint32_t;
  constexpr Vector kPlaces{0, 1, 2, 3};
  Vector all_halves[kFuncts.size()] = {};
  Vector all_steps[kFuncts.size()] = {};
  std::array<emulator::Instruction, 256> batch;
  std::size_t at = 0;
  const auto next = [&] { return at < stream.size() ? std::to_integer<std::uint32_t>(stream[at++]) : 0; };
  for (bool is_wanted = true; is_wanted && at < stream.size();) {
    std::size_t count = 0;
    for (; count < batch.size() && at < stream.size(); ++count) {
      const std::uint32_t head = next();
      Vector steps = all_steps[head % 16];
      for (std::uint32_t changed = head / 16; changed != 0; changed &= changed - 1) {
        std::uint32_t folded = 0;
        for (std::uint32_t shift = 0, part = 0x80; part >= 0x80 && shift < 32; shift += 7) {
          part = next();
          folded |= (part & 0x7f) << shift;
        }
        const std::uint32_t step = (folded >> 1) ^ (0U - (folded & 1));
        steps = kPlaces == static_cast<std::uint32_t>(std::countr_zero(changed)) ? Vector{} + step : steps;
      }
      all_steps[head % 16] = steps;
      const auto [rs1, rs2] = std::bit_cast<std::array<std::uint64_t, 2>>(all_halves[head % 16] += steps);
      batch[count] = {kFuncts[head % 16], rs1, rs2};
    }
    is_wanted = sink.consume(std::span(batch).first(count));
  }
}

}  // namespace tilewright
