// A model and its schedules to a library. A build never measures: the same arguments give the same bytes.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "compiler/model.h"
#include "graph/schedule.h"
#include "support/open_file.h"
#include "target/target.h"

namespace tilewright {

// Everything that tuning decides.
struct Recipe {
  LayoutPolicy layout_policy = kLayoutPolicies.front();
  std::map<std::string, Schedule> schedules;  // By Workload::id(). The others get their default.
};

struct BuildOptions {
  std::string name = "model";  // --name: the prefix of the library's symbols.
  std::string depfile;         // --depfile: where to list the model's files as a rule for Make or Ninja.
};

struct BuildSummary {
  std::string header_path;
  std::int64_t kernel_count = 0;  // Distinct ones.
  std::int64_t weight_bytes = 0;
  std::int64_t library_bytes = 0;
};

// Writes the library `path`, static if that ends in ".a", and its header beside it. Both appear whole or not at all.
BuildSummary build_library(const Model& model, const Recipe& recipe, const Target& target, const std::string& path,
                           const BuildOptions& options = {});

// The same, but into a file in memory, and with no header.
File build_in_memory(const Model& model, const Recipe& recipe, const Target& target);

// Empty for a library that goes to a stream such as /dev/stdout, which has no place beside it.
std::string header_path(const std::string& path);

// Throws the InputError that `build_library` would for the form of these names, so that tuning can fail before it
// starts.
void check_destination(const std::string& path, const BuildOptions& options = {});

}  // namespace tilewright
