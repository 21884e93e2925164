#include "accelerator/driver/device.h"

#include <algorithm>
#include <array>
#include <utility>

#include "accelerator/driver/hardware_settings.h"
#include "accelerator/driver/streams.h"
#include "runtime/core/run_error.h"
#include "runtime/os/system.h"

namespace tilewright {
namespace {

using emulator::Funct;

// Whether rs1 is an address in main memory, or else zero for none.
constexpr bool has_memory_address(Funct funct) {
  switch (funct) {
    case Funct::kMvin0:
    case Funct::kMvin1:
    case Funct::kMvin2:
    case Funct::kMvout:
    case Funct::kScales:
    case Funct::kLut:
      return true;
    case Funct::kMvoutSpad:
    case Funct::kConfig:
    case Funct::kPreload:
    case Funct::kComputeNew:
    case Funct::kComputeKeep:
    case Funct::kTile:
    case Funct::kFence:
      break;
  }
  return false;
}

struct ProgramSource {
  const DeviceProgram& program;
  DeviceObserver& observer;
};

// Hands a driver the instructions, with the device's addresses.
class Relocator final : public emulator::Sink {
 public:
  Relocator(const ProgramSource& source, tilewright_instruction_sink sink, void* argument)
      : source_(source), sink_(sink), argument_(argument) {}

  bool consume(std::span<const emulator::Instruction> instructions) override {
    while (!instructions.empty() && !is_stopped_) {
      const std::size_t count = std::min(instructions.size(), batch_.size());
      std::ranges::transform(instructions.first(count), batch_.begin(), [&](const emulator::Instruction& instruction) {
        const auto& [funct, rs1, rs2] = instruction;
        const bool moves = has_memory_address(funct) && rs1 != 0;
        return tilewright_instruction{std::to_underlying(funct), moves ? source_.program.relocation(rs1) : rs1, rs2};
      });
      is_stopped_ = sink_(argument_, batch_.data(), count) != 0 || !source_.observer.on_progress("run");
      instructions = instructions.subspan(count);
    }
    return !is_stopped_;
  }

 private:
  const ProgramSource& source_;
  tilewright_instruction_sink sink_;
  void* argument_;
  std::array<tilewright_instruction, 256> batch_{};
  bool is_stopped_ = false;
};

void decode(const tilewright_program* program, tilewright_instruction_sink sink, void* argument) {
  const auto& source = *static_cast<const ProgramSource*>(program->source);
  Relocator relocator(source, sink, argument);
  for (const std::span<const std::byte> stream : source.program.streams) unpack_stream(stream, relocator);
}

}  // namespace

template <typename Function, typename... Arguments>
void OpenDevice::call(const char* name, Function function, Arguments... arguments) {
  const char* cause = observer_.on_progress(name) ? function(arguments...) : "it was cancelled";
  if (cause == nullptr) return;
  throw RunError(message("the driver '", name_, "' failed in ", name, ": ", cause),
                 std::string_view(cause) == "out of memory" ? RunFailure::kOutOfMemory : RunFailure::kSystem);
}

OpenDevice::OpenDevice(const tilewright_driver& driver, const emulator::Hardware& hardware, DeviceObserver& observer)
    : driver_(driver), name_(driver.name), line_bytes_(hardware.line_bytes), observer_(observer) {
  const std::vector<tilewright_hardware_setting> settings = settings_of(hardware);
  call("open", driver_.open, driver_.context, settings.data(), settings.size(), &handle_);
}

OpenDevice::~OpenDevice() {
  observer_.on_progress("close");
  driver_.close(handle_);
}

std::uint64_t OpenDevice::allocate(std::uint64_t bytes) {
  std::uint64_t address = 0;
  call("allocate", [&] {
    if (const char* cause = driver_.allocate(handle_, bytes, line_bytes_, &address)) return cause;
    return address == 0 || address % line_bytes_ != 0 ? "its address is zero, or is not aligned" : nullptr;
  });
  return address;
}

void OpenDevice::release(std::uint64_t address) {
  if (observer_.on_progress("release")) driver_.release(handle_, address);
}

void OpenDevice::copy_in(std::uint64_t address, std::span<const std::byte> source) {
  call("copy_in", driver_.copy_in, handle_, address, source.data(), source.size());
}

void OpenDevice::copy_out(std::span<std::byte> destination, std::uint64_t address) {
  call("copy_out", driver_.copy_out, handle_, destination.data(), address, destination.size());
}

std::int64_t OpenDevice::run(const DeviceProgram& program) {
  const ProgramSource source{program, observer_};
  const tilewright_program given{program.id, decode, &source};
  std::uint64_t by_device = 0;
  const std::chrono::nanoseconds start = monotonic_time();
  call("run", driver_.run, handle_, &given);
  call("wait", driver_.wait, handle_, driver_.timeout, &by_device);
  const auto nanoseconds = static_cast<std::int64_t>(by_device);
  return nanoseconds > 0 ? nanoseconds : (monotonic_time() - start).count();
}

}  // namespace tilewright
