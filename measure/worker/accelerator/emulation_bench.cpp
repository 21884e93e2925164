#include "measure/worker/accelerator/emulation_bench.h"

#include <array>
#include <cstring>
#include <set>

#include "accelerator/driver/accelerate.h"
#include "accelerator/driver/emulated_driver.h"
#include "measure/worker/timing.h"
#include "support/error.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr std::size_t kMostCachedBytes = std::size_t{256} << 20;

// Compares floats by value, so that -0 equals +0.
bool are_equal(const std::byte* a, const std::byte* b, std::int64_t element_bytes) {
  if (element_bytes == 1) return *a == *b;
  std::array<float, 2> values{};
  std::memcpy(&values[0], a, sizeof(float));
  std::memcpy(&values[1], b, sizeof(float));
  return values[0] == values[1];
}

Failure wrong_at(std::int64_t address, std::string_view judge) {
  return {FailureKind::kWrongResult, concat("the element at address ", address, " differs from ", judge)};
}

std::optional<Failure> compare_with_probes(const Bytes& memory, const Probes& probes, std::int64_t size) {
  for (std::size_t i = 0; const std::int64_t address : probes.offsets) {
    if (!are_equal(&memory[address], &probes.values[size * i++], size))
      return wrong_at(address, "the plain reference's");
  }
  return std::nullopt;
}

std::optional<Failure> compare_whole(const Bytes& memory, const Bytes& expected, std::int64_t size) {
  if (std::memcmp(memory.data(), expected.data(), memory.size()) == 0) return std::nullopt;
  for (std::int64_t address = 0; address < std::ssize(memory); address += size) {
    if (!are_equal(&memory[address], &expected[address], size)) return wrong_at(address, "the baseline's");
  }
  return std::nullopt;
}

}  // namespace

// A device that is open for one request, with the layer's memory on it.
class EmulationBench::Rig {
 public:
  Rig(const tilewright_driver& driver, const Emulation& emulation, DeviceObserver& observer)
      : hardware(emulator::hardware_from_words(emulation.hardware).value()),
        initial_(initial_memory(emulation)),
        device_(driver, hardware, observer),
        block_(device_.allocate(initial_.size())) {}

  // From the initial memory. Returns the memory that it leaves.
  Bytes result_of(const KernelImage& image) {
    device_.copy_in(block_, initial_);
    run(image);
    Bytes memory(initial_.size());
    device_.copy_out(memory, block_);
    return memory;
  }

  // A driver may translate a program in its first run, which therefore does not count.
  Timing time(const Request& request) {
    const auto runs_of = [this](const KernelImage& image) {
      if (!has_run_.contains(image.id)) run(image);
      return TimedRun([this, &image] { return run(image); });
    };
    const TimedRun candidate = runs_of(request.candidate);
    if (request.candidate.id == request.reference.id) return time_alone(candidate(), candidate);
    const Rivals rivals{runs_of(request.incumbent),
                        request.incumbent.id == request.reference.id ? TimedRun() : runs_of(request.reference)};
    return time_beside(candidate(), candidate, rivals);
  }

  const emulator::Hardware hardware;

 private:
  std::int64_t run(const KernelImage& image) {
    has_run_.insert(image.id);
    return device_.run({image.id, {image.run.image}, {.upper_block = block_}});
  }

  Bytes initial_;
  OpenDevice device_;
  std::uint64_t block_;
  std::set<std::uint64_t> has_run_;
};

Routine find_routine_or_driver(std::string_view name) {
  return name == "accelerate" ? routines::accelerate : find_routine(name);
}

bool EmulationBench::on_progress(const char* /*function*/) {
  on_progress_();
  return true;
}

const Bytes& EmulationBench::expected_memory(const Request& request, Rig& rig) {
  // Probes come with the reference's own trial, which has to run it.
  const auto known = expected_.find(request.setting.id);
  if (known != expected_.end() && request.probes.offsets.empty()) return known->second;
  Bytes memory = rig.result_of(request.reference);
  expected_bytes_ += memory.size();
  if (expected_bytes_ > kMostCachedBytes) {
    expected_.clear();
    expected_bytes_ = memory.size();
  }
  return expected_[request.setting.id] = std::move(memory);
}

Reply EmulationBench::answer(const Request& request) {
  try {
    return examine(request);
  } catch (const RunError& error) {
    return {Failure{FailureKind::kCrash, error.what()}};
  }
}

Reply EmulationBench::examine(const Request& request) {
  const bool is_on_device = request.emulation.is_on_device;
  check(driver_ || !is_on_device, "only a worker that has a driver is asked for a device's times");
  tilewright_driver driver = is_on_device ? *driver_ : emulated_driver();
  driver.timeout = request.timeout;
  Rig rig(driver, request.emulation, *this);
  const std::int64_t size = rig.hardware.element_bytes();
  const Bytes& expected = expected_memory(request, rig);
  std::optional<Failure> failure = compare_with_probes(expected, request.probes, size);
  if (!failure && request.candidate.id != request.reference.id)
    failure = compare_whole(rig.result_of(request.candidate), expected, size);
  return failure || !is_on_device ? Reply{failure} : Reply{.timing = rig.time(request)};
}

}  // namespace tilewright
