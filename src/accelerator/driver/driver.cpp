#include "accelerator/driver/driver.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "accelerator/emulator/functional.h"

namespace tilewright {
namespace {

using emulator::Funct;
using Halves = std::array<std::uint32_t, 4>;

// An instruction starts with a byte. Its low four bits index this list, and its high four say which operand halves have
// a new step. Those steps follow as zigzag varints.
constexpr std::array<Funct, 16> kFuncts{Funct::kPreload, Funct::kComputeKeep, Funct::kComputeNew, Funct::kMvin0,
                                        Funct::kMvin1,   Funct::kMvin2,       Funct::kMvout,      Funct::kConfig,
                                        Funct::kTile,    Funct::kFence,       Funct::kScales,     Funct::kLut};

class EmulatedDriver final : public AcceleratorDriver {
 public:
  EmulatedDriver(const emulator::Hardware& hardware, std::span<std::byte> memory) : engine_(hardware, memory) {}

  void launch(std::span<const std::byte> stream) override {
    unpack_stream(stream, engine_);
    if (engine_.fault())
      throw RunError(message("the accelerator faulted at ", emulator::to_text(*engine_.fault())), RunFailure::kSystem);
  }

 private:
  emulator::FunctionalEngine engine_;
};

}  // namespace

std::unique_ptr<AcceleratorDriver> open_driver(const emulator::Hardware& hardware, std::span<std::byte> memory) {
  return std::make_unique<EmulatedDriver>(hardware, memory);
}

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

void unpack_stream(std::span<const std::byte> stream, emulator::Sink& sink) {
  emulator::Assembler out(sink);
  StreamPacker::Histories histories;
  std::size_t at = 0;
  const auto next = [&] { return at < stream.size() ? std::to_integer<std::uint32_t>(stream[at++]) : 0; };
  while (at < stream.size() && !out.stopped()) {
    const std::uint32_t head = next();
    StreamPacker::History& history = histories[head % 16];
    for (std::size_t half = 0; half < history.halves.size(); ++half) {
      if ((head & (0x10U << half)) != 0) {
        std::uint32_t folded = 0;
        for (std::uint32_t shift = 0, part = 0x80; part >= 0x80 && shift < 32; shift += 7) {
          part = next();
          folded |= (part & 0x7f) << shift;
        }
        history.steps[half] = (folded >> 1) ^ (0U - (folded & 1));
      }
      history.halves[half] += history.steps[half];
    }
    const auto [rs1, rs2] = std::bit_cast<std::array<std::uint64_t, 2>>(history.halves);
    out.emit({kFuncts[head % 16], rs1, rs2});
  }
  out.flush();
}

void routines::accelerate(const RoutineCall& call) {
  std::span<const std::int64_t> options = call.options;
  const auto next = [&] { return std::exchange(options, options.subspan(1)).front(); };
  const std::int64_t word_count = next();
  const emulator::Hardware hardware = emulator::hardware_from_words(options.first(word_count)).value();
  options = options.subspan(word_count);

  const std::size_t result_count = call.outputs.count() - 1;
  const std::span<std::byte> memory = call.outputs.allocate(result_count, std::array{next()}).bytes();
  const auto chunked_count = static_cast<std::size_t>(next());
  const std::int64_t chunks = chunked_count > 0 ? call.inputs[1].dims[0] : 1;
  struct Chunked {
    std::span<std::byte> tensor;
    std::int64_t address = 0;
  };
  std::vector<Chunked> inputs;
  for (const TensorView& input : call.inputs.subspan(1, chunked_count)) inputs.push_back({input.bytes(), next()});
  for (const TensorView& input : call.inputs.subspan(1 + chunked_count))
    std::ranges::copy(input.bytes(), memory.begin() + next());
  std::vector<Chunked> results;
  for (std::size_t result = 0; result < result_count; ++result) {
    const std::int64_t address = next();
    results.push_back({call.outputs.allocate(result, std::array{chunks, next()}).bytes(), address});
  }

  const std::unique_ptr<AcceleratorDriver> driver = open_driver(hardware, memory);
  for (std::int64_t chunk = 0; chunk < chunks; ++chunk) {
    const auto part_of = [&](std::span<std::byte> tensor) {
      return tensor.subspan(chunk * (tensor.size() / chunks), tensor.size() / chunks);
    };
    for (const auto& [tensor, address] : inputs) std::ranges::copy(part_of(tensor), memory.begin() + address);
    for (std::span<const std::byte> streams = call.inputs[0].bytes(); !streams.empty();) {
      std::uint64_t length = 0;
      std::memcpy(&length, streams.data(), sizeof length);
      driver->launch(streams.subspan(sizeof length, length));
      streams = streams.subspan(sizeof length + length);
    }
    for (const auto& [tensor, address] : results)
      std::ranges::copy(memory.subspan(address, part_of(tensor).size()), part_of(tensor).begin());
  }
}

}  // namespace tilewright
