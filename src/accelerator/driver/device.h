// A driver's open device, for C++. It turns the driver's failures into RunError, and packed streams into programs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "accelerator/emulator/hardware.h"
#include "tilewright/driver.h"

namespace tilewright {

// Streams are compiled for one memory that starts at address 0. On a device it may lie in two blocks.
struct Relocation {
  std::uint64_t boundary = 0;  // The first address of the upper part.
  std::uint64_t lower_block = 0;
  std::uint64_t upper_block = 0;

  std::uint64_t operator()(std::uint64_t address) const {
    return address < boundary ? lower_block + address : upper_block + (address - boundary);
  }
};

struct DeviceProgram {
  std::uint64_t id = 0;                             // As tilewright_program's.
  std::vector<std::span<const std::byte>> streams;  // Packed. They run as one, in this order.
  Relocation relocation;
};

// Hears of a device's progress, to notice when there is none.
class DeviceObserver {
 public:
  virtual ~DeviceObserver() = default;

  // The driver's function of this name is about to be called, or has just taken more instructions. False cancels it.
  virtual bool on_progress(const char* /*function*/) { return true; }
};

class OpenDevice {
 public:
  // `observer` must outlive it.
  OpenDevice(const tilewright_driver& driver, const emulator::Hardware& hardware, DeviceObserver& observer);
  OpenDevice(const OpenDevice&) = delete;
  OpenDevice& operator=(const OpenDevice&) = delete;
  ~OpenDevice();

  // Aligned to a line of the hardware's memory.
  std::uint64_t allocate(std::uint64_t bytes);
  void release(std::uint64_t address);
  void copy_in(std::uint64_t address, std::span<const std::byte> source);
  void copy_out(std::span<std::byte> destination, std::uint64_t address);
  // Waits for its end. Returns its nanoseconds, by the device's clock if it has one.
  std::int64_t run(const DeviceProgram& program);

 private:
  template <typename Function, typename... Arguments>
  void call(const char* name, Function function, Arguments... arguments);

  tilewright_driver driver_;
  std::string name_;
  std::uint64_t line_bytes_;
  DeviceObserver& observer_;
  void* handle_ = nullptr;
};

}  // namespace tilewright
