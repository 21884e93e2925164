// A built library with one session: loaded into this process and called through its C API, or sent to a worker.
// What the library refuses becomes an InputError.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "graph/ports.h"
#include "ir/rewrite.h"
#include "runtime/os/cpu_target.h"
#include "support/named_arrays.h"
#include "support/open_file.h"

namespace tilewright {

class Runner;

// One kernel or routine of the model, in one run.
struct StepTime {
  std::string label;      // As "Conv+Relu 1x64x56x56".
  std::string node;       // Its heaviest.
  std::string workload;   // Workload::id(), or empty for a routine.
  double operations = 0;  // As Workload::operations(), and the next as Workload::bytes(): of one call.
  double bytes = 0;
  std::int64_t calls = 0;  // Other than 1 in loops and branches.
  double seconds = 0;      // Of all calls.
};

struct Profile {
  std::vector<StepTime> steps;  // In program order, without those that did not run.
  SizeValues sizes;             // The last value of each size, those that depend on data included.
};

struct LibraryInfo {
  std::string name;
  std::string model_hash;
  CpuTarget target;
  std::string tool_version;
  std::map<std::string, std::string> metadata;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

class Library {
 public:
  // Zero threads means the target's, or as many as are allowed if that is fewer. It runs on one of `workers`, if
  // those are given. One for another architecture can be described without them.
  static Library load(const std::string& path, int threads = 0, const std::shared_ptr<Runner>& workers = nullptr);
  // The same for a file that has no name.
  static Library load(const File& file, int threads, const std::shared_ptr<Runner>& workers);

  const LibraryInfo& info() const;

  // Unnamed inputs match by position. Gives all outputs, in order and named.
  NamedArrays run(const NamedArrays& inputs) const;
  // The seconds that each of `runs` calls of the C API takes.
  std::vector<double> time(const NamedArrays& inputs, int runs = 1) const;
  Profile profile(const NamedArrays& inputs) const;

 private:
  struct Loaded;
  static Library open(const File& file, const std::string& path, int threads, const std::shared_ptr<Runner>& workers);
  explicit Library(std::shared_ptr<const Loaded> loaded) : loaded_(std::move(loaded)) {}

  std::shared_ptr<const Loaded> loaded_;
};

// Whether the file starts like a shared library, as opposed to a model.
bool is_library_file(const std::string& path);

}  // namespace tilewright
