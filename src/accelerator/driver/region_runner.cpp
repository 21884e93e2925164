#include "accelerator/driver/region_runner.h"

#include <cstring>

namespace tilewright {
namespace {

std::vector<std::span<const std::byte>> split_streams(std::span<const std::byte> joined) {
  std::vector<std::span<const std::byte>> streams;
  while (!joined.empty()) {
    std::uint64_t length = 0;
    std::memcpy(&length, joined.data(), sizeof length);
    streams.push_back(joined.subspan(sizeof length, length));
    joined = joined.subspan(sizeof length + length);
  }
  return streams;
}

}  // namespace

const DeviceProgram& RegionRunner::load(const RegionCall& call) {
  const auto [known, is_new] = programs_.try_emplace({call.streams.data(), call.constants.data()});
  DeviceProgram& program = known->second;
  if (is_new) {
    program.streams = split_streams(call.streams);
    // The spare line that follows the constants has to stay beside them, since a load may run into it.
    const std::uint64_t block = device_.allocate(call.constants.size() + call.hardware.line_bytes);
    device_.copy_in(block, call.constants);
    program.relocation = {.boundary = call.constants.size(), .lower_block = block};
  }
  if (const std::uint64_t needed = call.memory_bytes - call.constants.size(); needed > working_bytes_) {
    if (working_block_ != 0) device_.release(working_block_);
    working_block_ = device_.allocate(needed);
    working_bytes_ = needed;
  }
  if (std::exchange(program.relocation.upper_block, working_block_) != working_block_) program.id = ++program_count_;
  return program;
}

void RegionRunner::run(const RegionCall& call) {
  const DeviceProgram& program = load(call);
  for (const auto& [bytes, address] : call.fixed_inputs) device_.copy_in(program.relocation(address), bytes);
  for (std::int64_t chunk = 0; chunk < call.chunks; ++chunk) {
    const auto part_of = [&](std::span<std::byte> bytes) {
      return bytes.subspan(chunk * (bytes.size() / call.chunks), bytes.size() / call.chunks);
    };
    for (const auto& [bytes, address] : call.chunked_inputs)
      device_.copy_in(program.relocation(address), part_of(bytes));
    device_.run(program);
    for (const auto& [bytes, address] : call.results) device_.copy_out(part_of(bytes), program.relocation(address));
  }
}

}  // namespace tilewright
