// What a Compiler is told about its model and its target. docs/commands.md describes each option under its flag.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tilewright/budget.h"
#include "tilewright/error.h"

namespace tilewright {

using Seconds = std::chrono::duration<double>;
using NamedShapes = std::map<std::string, std::vector<std::int64_t>>;  // By the names of inputs.
using Notes = std::function<void(const Message&)>;

struct ModelOptions {
  NamedShapes input_shapes;                  // Fixed in the library.
  std::map<std::string, std::int64_t> dims;  // Named dimensions that are fixed everywhere.
  std::vector<NamedShapes> opt_shapes;       // To tune at, while the library takes any.
  std::string inputs;                        // Real ones: an .npz or .npy file, or a folder of input_K.pb.
  bool freeze_initializers = false;          // Make constants of inputs that have a default.
  bool no_graph_passes = false;
  bool exact = false;                            // Plain sums only.
  std::map<std::string, std::int64_t> opt_dims;  // To tune at, for the dimensions that `opt_shapes` leave open.
};

struct MachineOptions {
  std::string
      target;  // "host", a preset or a target file. Empty is the host, but a build then checks it against the log.
  std::optional<int> threads;
  std::vector<std::string> workers;  // Shell commands that start a worker. Then the host is their machine.
  std::optional<int> worker_copies;  // Of each command.
  std::optional<Seconds> worker_wait;
  Seconds timeout{10};  // For one run of a candidate kernel.
  std::string host;     // The CPU beside an accelerator, named like `target`. Empty is this machine, or the workers'.
  std::string driver;   // A shared library that drives a real accelerator (see driver.h), in place of the emulator.
};

// These have no effect on a CPU.
struct AcceleratorOptions {
  std::string scales;  // A file: written if there is calibration, and else read.
  std::optional<double> percentile;
  bool requantise = false;
  std::vector<std::string> denied_operators;
  std::vector<std::string> denied_nodes;
  std::vector<std::string> allowed_operators;
  std::vector<std::string> allowed_nodes;
  std::optional<double> host_speed;

  bool operator==(const AcceleratorOptions&) const = default;
};

struct CompilerOptions {
  ModelOptions model;
  MachineOptions machine;
  AcceleratorOptions accelerator;
  std::optional<ErrorBudget> budget;  // Without one, a CPU computes in the model's own types.
  std::string calibrate;              // A folder of sample inputs, for a budget or for an accelerator's scales.
  // The tuning log: a database, or for reading also its export. Without one, trials last as long as the Compiler.
  std::string log;
  std::uint64_t seed = 0;
  Notes on_note = [](const Message&) {};  // What was assumed, and the like.
};

}  // namespace tilewright
