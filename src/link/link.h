// From a graph and its kernels to a library that needs only the system's C libraries. The same arguments give the
// same bytes, wherever the library is written.
#pragma once

#include <cstdint>
#include <string>

#include "link/kernel_set.h"
#include "support/open_file.h"

namespace tilewright {

struct LibraryIdentity {
  std::string name;  // The prefix of its symbols.
  std::string model_hash;
};

struct CompiledModel {
  File object;
  CpuTarget target;
  std::string name;
  std::string header;  // The text of the C header.
  std::int64_t kernel_count = 0;
  std::int64_t weight_bytes = 0;
};

CompiledModel compile_model(const ScheduledGraph& scheduled, const CpuTarget& target, const LibraryIdentity& identity);

// Each writes to an empty file.
void link_shared_library(const CompiledModel& model, const File& output);
void link_static_library(const CompiledModel& model, const File& output);

// Throws InputError unless `name` can be the prefix of C symbols.
void check_prefix(const std::string& name);

}  // namespace tilewright
