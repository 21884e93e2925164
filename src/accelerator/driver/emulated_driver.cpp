#include "accelerator/driver/emulated_driver.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <new>
#include <set>
#include <string>

#include "accelerator/driver/hardware_settings.h"
#include "accelerator/emulator/functional.h"
#include "accelerator/emulator/timing.h"

namespace tilewright {
namespace {

constexpr const char* kOutOfMemory = "out of memory";
constexpr const char* kOutsideMemory = "the bytes lie outside its memory";

// Addresses are offsets into one arena, which grows as blocks are placed in it, first-fit.
class EmulatedMemory {
 public:
  std::span<std::byte> arena() const { return {arena_.get(), size_}; }
  bool holds(std::uint64_t address, std::size_t bytes) const { return address <= size_ && bytes <= size_ - address; }

  // Zero on failure.
  std::uint64_t allocate(std::uint64_t bytes, std::uint64_t alignment) {
    constexpr std::uint64_t kLargest = std::uint64_t{1} << 40;
    if (bytes > kLargest || alignment == 0 || alignment > kLargest) return 0;
    std::uint64_t address = alignment;
    for (const auto& [start, end] : blocks_) {
      if (address + bytes < start) break;
      address = (end / alignment + 1) * alignment;
    }
    if (address + bytes > size_ && !grow(address + bytes)) return 0;
    blocks_[address] = address + bytes;
    return address;
  }

  void release(std::uint64_t address) { blocks_.erase(address); }

 private:
  struct Free {
    void operator()(std::byte* block) const { std::free(block); }
  };

  // realloc moves a large block's pages, where a vector would copy them.
  bool grow(std::size_t size) {
    std::byte* const old = arena_.release();
    auto* const grown = static_cast<std::byte*>(std::realloc(old, size));
    arena_.reset(grown != nullptr ? grown : old);
    if (grown != nullptr) size_ = size;
    return grown != nullptr;
  }

  std::unique_ptr<std::byte, Free> arena_;
  std::size_t size_ = 0;
  std::map<std::uint64_t, std::uint64_t> blocks_;  // From each one's start to its end.
};

struct EmulatedDevice {
  emulator::Hardware hardware;
  emulator::FunctionalEngine engine{hardware, {}};
  EmulatedMemory memory;
  std::set<std::uint64_t> finished_programs;  // The ids of those that have run without a fault.
  std::string fault;
  std::uint64_t nanoseconds = 0;
};

EmulatedDevice& device_at(void* device) { return *static_cast<EmulatedDevice*>(device); }

// No exception may leave a driver.
template <typename Action>
const char* without_exceptions(const Action& action) {
  try {
    return action();
  } catch (const std::bad_alloc&) {
    return kOutOfMemory;
  }
}

// Returns whether there was memory enough.
bool feed(const tilewright_program& program, emulator::Sink& engine) {
  struct Feed {
    emulator::Assembler out;
    const char* failure = nullptr;
  } feed{emulator::Assembler(engine)};
  const auto sink = [](void* argument, const tilewright_instruction* instructions, std::size_t count) {
    auto& [out, failure] = *static_cast<Feed*>(argument);
    failure = without_exceptions([&]() -> const char* {
      for (const auto& [funct, rs1, rs2] : std::span(instructions, count))
        out.emit({static_cast<emulator::Funct>(std::min<std::uint64_t>(funct, 255)), rs1, rs2});
      out.flush();
      return nullptr;
    });
    return failure != nullptr || out.stopped() ? 1 : 0;
  };
  program.decode(&program, sink, &feed);
  return feed.failure == nullptr;
}

const char* open(void* /*context*/, const tilewright_hardware_setting* settings, std::size_t count, void** device) {
  return without_exceptions([&]() -> const char* {
    const std::optional<emulator::Hardware> hardware = hardware_from_settings({settings, count});
    if (!hardware) return "the emulator cannot be this hardware";
    *device = new EmulatedDevice{*hardware};
    return nullptr;
  });
}

const char* allocate(void* device, std::uint64_t bytes, std::uint64_t alignment, std::uint64_t* address) {
  return without_exceptions([&] {
    *address = device_at(device).memory.allocate(bytes, alignment);
    return *address != 0 ? nullptr : kOutOfMemory;
  });
}

const char* copy_in(void* device, std::uint64_t address, const void* source, std::size_t bytes) {
  const EmulatedMemory& memory = device_at(device).memory;
  if (!memory.holds(address, bytes)) return kOutsideMemory;
  std::copy_n(static_cast<const std::byte*>(source), bytes, memory.arena().data() + address);
  return nullptr;
}

const char* copy_out(void* device, void* destination, std::uint64_t address, std::size_t bytes) {
  const EmulatedMemory& memory = device_at(device).memory;
  if (!memory.holds(address, bytes)) return kOutsideMemory;
  std::copy_n(memory.arena().data() + address, bytes, static_cast<std::byte*>(destination));
  return nullptr;
}

const char* run(void* device, const tilewright_program* program) {
  return without_exceptions([&]() -> const char* {
    EmulatedDevice& own = device_at(device);
    const bool is_known = own.finished_programs.contains(program->id);
    own.engine.reset(own.memory.arena(), is_known ? emulator::Hazards::kKnownAbsent : emulator::Hazards::kChecked);
    if (!feed(*program, own.engine)) return kOutOfMemory;
    if (!own.engine.fault()) {
      own.finished_programs.insert(program->id);
      return nullptr;
    }
    own.fault = "a fault at " + emulator::to_text(*own.engine.fault());
    return own.fault.c_str();
  });
}

const char* run_and_count(void* device, const tilewright_program* program) {
  if (const char* failure = run(device, program)) return failure;
  return without_exceptions([&]() -> const char* {
    EmulatedDevice& own = device_at(device);
    emulator::TimingEngine timing(own.hardware);
    if (!feed(*program, timing)) return kOutOfMemory;
    own.nanoseconds = 1000 * timing.cycles() / own.hardware.clock_mhz;
    return nullptr;
  });
}

constexpr tilewright_driver driver_with(decltype(tilewright_driver::run) run_program) {
  return {.size = sizeof(tilewright_driver),
          .name = "emulator",
          .open = open,
          .close = [](void* device) { delete &device_at(device); },
          .allocate = allocate,
          .release = [](void* device, std::uint64_t address) { device_at(device).memory.release(address); },
          .copy_in = copy_in,
          .copy_out = copy_out,
          .run = run_program,
          .wait = [](void* device, double /*seconds*/, std::uint64_t* nanoseconds) -> const char* {
            *nanoseconds = device_at(device).nanoseconds;
            return nullptr;
          }};
}

}  // namespace

const tilewright_driver& emulated_driver() {
  static constexpr tilewright_driver kDriver = driver_with(run);
  return kDriver;
}

const tilewright_driver& clocked_emulated_driver() {
  static constexpr tilewright_driver kDriver = driver_with(run_and_count);
  return kDriver;
}

}  // namespace tilewright
