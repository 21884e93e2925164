#include "accelerator/driver/accelerate.h"

#include <array>
#include <utility>

#include "accelerator/driver/emulated_driver.h"
#include "accelerator/driver/watched_device.h"

namespace tilewright {
namespace {

struct Emulator final : DeviceSlot::Occupant {
  explicit Emulator(const emulator::Hardware& hardware) : runner(emulated_driver(), hardware, nobody) {}

  DeviceObserver nobody;
  RegionRunner runner;
};

// It allocates the results.
RegionCall region_in(const RoutineCall& call) {
  std::span<const std::int64_t> options = call.options;
  const auto next = [&] { return std::exchange(options, options.subspan(1)).front(); };
  const std::int64_t word_count = next();
  const std::optional<emulator::Hardware> hardware = emulator::hardware_from_words(options.first(word_count));
  options = options.subspan(word_count);
  const std::uint64_t memory_bytes = next();
  // A worker also runs stored libraries. Their regions may count no chunks, and end with an output that nothing reads.
  const bool counts_chunks = options.size() == call.inputs.size() + 2 * call.outputs.count();
  const std::uint64_t chunked_count = counts_chunks ? next() : 0;
  if (!hardware) refuse("the region's hardware is unknown to this version; build it again");

  RegionCall region{.hardware = *hardware, .streams = call.inputs[0].bytes(), .memory_bytes = memory_bytes};
  if (chunked_count > 0) region.chunks = call.inputs[1].dims[0];
  for (std::size_t i = 1; i < call.inputs.size(); ++i) {
    const Crossing input{call.inputs[i].bytes(), static_cast<std::uint64_t>(next())};
    if (input.address == 0) {
      region.constants = input.bytes;
    } else {
      (i <= chunked_count ? region.chunked_inputs : region.fixed_inputs).push_back(input);
    }
  }
  while (!options.empty()) {
    const std::uint64_t address = next();
    const std::array dims{region.chunks, next()};
    const TensorView result = call.outputs.allocate(region.results.size(), std::span(dims).last(counts_chunks ? 2 : 1));
    region.results.push_back({result.bytes(), address});
  }
  if (!counts_chunks) call.outputs.allocate(region.results.size(), std::array{static_cast<std::int64_t>(memory_bytes)});
  return region;
}

// Runs of a session that overlap take turns with the device.
void run_on_device(const RegionCall& region, const tilewright_driver& driver, DeviceSlot& slot) {
  const std::scoped_lock lock(slot.mutex);
  if (slot.idle.empty()) slot.idle.push_back(std::make_unique<WatchedDevice>(driver));
  static_cast<WatchedDevice&>(*slot.idle.front()).run(region);
}

// But each has an emulator of its own.
void emulate(const RegionCall& region, DeviceSlot& slot) {
  std::unique_lock lock(slot.mutex);
  if (slot.idle.empty()) slot.idle.push_back(std::make_unique<Emulator>(region.hardware));
  std::unique_ptr<DeviceSlot::Occupant> own = std::move(slot.idle.back());
  slot.idle.pop_back();
  lock.unlock();
  static_cast<Emulator&>(*own).runner.run(region);
  lock.lock();
  slot.idle.push_back(std::move(own));
}

}  // namespace

void routines::accelerate(const RoutineCall& call) {
  const RegionCall region = region_in(call);
  DeviceSlot& slot = *call.device;
  slot.driver ? run_on_device(region, *slot.driver, slot) : emulate(region, slot);
}

}  // namespace tilewright
