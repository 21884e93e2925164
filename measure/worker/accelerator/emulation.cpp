#include "measure/worker/accelerator/emulation.h"

#include <algorithm>
#include <cstring>

#include "accelerator/driver/driver.h"
#include "accelerator/emulator/functional.h"
#include "measure/worker/accelerator/emulation_bench.h"
#include "support/random.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr std::size_t kMostCachedBytes = std::size_t{256} << 20;

emulator::Hardware hardware_in(const Emulation& emulation) {
  return emulator::hardware_from_words(emulation.hardware).value();
}

class WatchedEngine final : public emulator::Sink {
 public:
  WatchedEngine(const emulator::Hardware& hardware, Bytes& memory, const std::function<void()>& on_progress)
      : engine(hardware, memory), on_progress_(on_progress) {}

  bool consume(std::span<const emulator::Instruction> instructions) override {
    on_progress_();
    return engine.consume(instructions);
  }

  emulator::FunctionalEngine engine;

 private:
  const std::function<void()>& on_progress_;
};

// Compares floats by value, so that -0 equals +0.
bool are_equal(const std::byte* a, const std::byte* b, std::int64_t element_bytes) {
  if (element_bytes == 1) return *a == *b;
  std::array<float, 2> values{};
  std::memcpy(&values[0], a, sizeof(float));
  std::memcpy(&values[1], b, sizeof(float));
  return values[0] == values[1];
}

}  // namespace

Bytes initial_memory(const Emulation& emulation) {
  const bool holds_floats = hardware_in(emulation).element == emulator::Element::kFloat32;
  Bytes memory = emulation.tables;
  memory.resize((emulation.memory_bytes + 7) / 8 * 8);
  Rng rng(emulation.seed);
  for (std::size_t at = emulation.tables.size(); at + 8 <= memory.size(); at += 8) {
    const std::uint64_t bits = rng.next();
    const std::array floats{static_cast<float>(bits % 7) - 3, static_cast<float>((bits >> 32) % 7) - 3};
    std::memcpy(&memory[at], holds_floats ? static_cast<const void*>(&floats) : &bits, sizeof bits);
  }
  return memory;
}

Routine find_routine_or_driver(std::string_view name) {
  return name == "accelerate" ? routines::accelerate : find_routine(name);
}

std::optional<Failure> EmulationBench::run(const Emulation& emulation, const KernelImage& program,
                                           Bytes& memory) const {
  memory = initial_memory(emulation);
  WatchedEngine watched(hardware_in(emulation), memory, on_progress_);
  unpack_stream(program.run.image, watched);
  return watched.engine.fault().transform(
      [](const emulator::Fault& fault) { return Failure{FailureKind::kCrash, to_text(fault)}; });
}

Reply EmulationBench::answer(const Request& request) {
  Bytes memory;
  if (!expected_.contains(request.setting.id)) {
    if (auto failure = run(request.emulation, request.reference, memory)) return {failure};
    expected_bytes_ += memory.size();
    if (expected_bytes_ > kMostCachedBytes) {
      expected_.clear();
      expected_bytes_ = memory.size();
    }
    expected_[request.setting.id] = std::move(memory);
  }
  const Bytes& expected = expected_.at(request.setting.id);
  const std::int64_t size = hardware_in(request.emulation).element_bytes();
  const auto wrong = [](std::int64_t address, std::string_view judge) {
    return Reply{
        Failure{FailureKind::kWrongResult, concat("the element at address ", address, " differs from ", judge)}};
  };
  for (std::size_t i = 0; const std::int64_t address : request.probes.offsets) {
    if (!are_equal(&expected[address], &request.probes.values[size * i++], size))
      return wrong(address, "the plain reference's");
  }
  if (request.candidate.id == request.reference.id) return {};

  if (auto failure = run(request.emulation, request.candidate, memory)) return {failure};
  if (std::memcmp(memory.data(), expected.data(), memory.size()) == 0) return {};
  for (std::int64_t address = 0; address < std::ssize(memory); address += size) {
    if (!are_equal(&memory[address], &expected[address], size)) return wrong(address, "the baseline's");
  }
  return {};
}

}  // namespace tilewright
