// From a graph and its kernels to a library that needs only the system's C libraries. The same arguments give the
// same bytes, wherever the library is written.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "link/kernel_set.h"
#include "link/model_object.h"
#include "support/open_file.h"

namespace tilewright {

struct LibraryIdentity {
  std::string name;  // The prefix of its symbols.
  std::string model_hash;
};

struct CompiledModel {
  File object;
  CpuTarget target;  // Of its first variant.
  std::string name;
  std::string header;  // The text of the C header.
  std::int64_t kernel_count = 0;
  std::int64_t weight_bytes = 0;
};

// A library of several variants lists their CPUs under this key of its metadata, with commas.
inline constexpr const char* kVariantsKey = "tilewright.variants";

// Compiles a model once for each target, into one object whose variants share their weights.
class ModelBuilder {
 public:
  // The targets have one architecture.
  ModelBuilder(LibraryIdentity identity, std::vector<CpuTarget> targets);

  // For each of the targets in turn.
  void add_variant(const ScheduledGraph& scheduled);
  CompiledModel finish() &&;

 private:
  bool has_several_variants() const { return targets_.size() > 1; }
  void add_code(std::span<const KernelCode> code);

  LibraryIdentity identity_;
  std::vector<CpuTarget> targets_;
  ModelObjectWriter writer_;
  ModelContents contents_;
  std::vector<bytecode::Variant> variants_;
  std::uint32_t phase_count_ = 0;
  std::int64_t kernel_count_ = 0;
};

// With one variant.
CompiledModel compile_model(const ScheduledGraph& scheduled, const CpuTarget& target, const LibraryIdentity& identity);

// Each writes to an empty file.
void link_shared_library(const CompiledModel& model, const File& output);
void link_static_library(const CompiledModel& model, const File& output);

// Throws InputError unless `name` can be the prefix of C symbols.
void check_prefix(const std::string& name);

}  // namespace tilewright
