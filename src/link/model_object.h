// Writes the ELF object that holds all of one model: weights, code and bytecode. It defines what runtime/core/c_api.cpp
// declares. Weights go to the file as they come, so that they are never all in memory twice.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "link/kernel_set.h"
#include "runtime/core/bytecode.h"
#include "support/open_file.h"

namespace tilewright {

// A shared library has these bytes near its start, and after them its prefix and a zero. Loaders find the C API so.
inline constexpr std::string_view kPrefixMarker{"Tilewright\0\0", 12};

inline constexpr std::int64_t kPageBytes = 4096;

// All of the object but its weights.
struct ModelContents {
  std::string name;
  std::string bytecode;               // Of all variants.
  std::vector<std::string> routines;  // This and the next have the entries of one variant after another.
  std::vector<KernelCode> code;       // Equal images are stored once.
  std::int64_t code_alignment = 0;    // Of each image.
};

class ModelObjectWriter {
 public:
  // Equal weights are stored once. Returns their place, which is whole cache lines.
  bytecode::ByteRange add_weights(std::span<const std::byte> bytes);
  std::int64_t weight_bytes() const { return weight_bytes_; }

  File finish(const ModelContents& contents, const CpuTarget& target) &&;

 private:
  File file_ = File::temporary();
  std::int64_t weight_bytes_ = 0;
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
