// Writes the ELF object that holds all of one model: weights, code and bytecode. It defines what runtime/core/c_api.cpp
// declares. Weights go to the file as they come, so that they are never all in memory twice.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "link/kernel_set.h"
#include "runtime/core/bytecode.h"
#include "support/open_file.h"

namespace tilewright {

// A shared library has these bytes near its start, and after them its prefix and a zero. Loaders find the C API so.
inline constexpr std::string_view kPrefixMarker{"Tilewright\0\0", 12};

class ModelObjectWriter {
 public:
  // Equal weights are stored once. Returns their offset, which is aligned to a cache line.
  // Cold ones, which ordinary inputs never need, must come last. The runtime does not page them in.
  std::int64_t add_weights(std::span<const std::byte> bytes, bool is_cold);
  std::int64_t weight_bytes() const { return weight_bytes_; }

  File finish(const bytecode::Program& program, std::span<const KernelCode> code, const CpuTarget& target) &&;

 private:
  File file_ = File::temporary();
  std::int64_t weight_bytes_ = 0;
  std::int64_t hot_bytes_ = 0;
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::int64_t> offsets_;  // Keyed by a 128-bit hash of the bytes.
};

// What that object put into a shared library. A worker is a static program and cannot load one, so it is sent these.
struct ModelSections {
  std::span<const std::byte> bytecode;
  std::span<const std::byte> weights;
  std::span<const std::byte> code;
  std::span<const std::byte> entries;  // Each phase's offset in the code, in 64 bits.
};

std::optional<ModelSections> find_model_sections(std::span<const std::byte> library);

}  // namespace tilewright
