// The options that several commands share, and what they stand for.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/command_line.h"
#include "target/target.h"

namespace tilewright {

class Runner;
struct AcceleratorOptions;
struct Model;
struct ModelOptions;

struct SharedOptions {
  std::string model;
  std::string db = "tuning.db";
  std::string target;  // Empty unless it was given.
  std::optional<std::int64_t> threads;
  std::vector<std::string> input_shapes;
  std::vector<std::string> dims;
  std::vector<std::string> opt_shapes;
  bool freeze_initializers = false;
  bool no_graph_passes = false;
  bool exact = false;
  std::string inputs;
  std::string test_inputs;  // A data set of --test-data.
  std::int64_t seed = 0;
  bool json = false;

  std::vector<std::string> worker_commands;
  std::optional<std::int64_t> worker_copies;
  std::optional<Seconds> worker_wait;
  std::shared_ptr<Runner> workers;  // Once they are started (see cli/workers.h).

  // For an accelerator:
  std::string calibrate;
  std::string scales;
  std::optional<double> percentile;
  bool requantise = false;
  std::vector<std::string> denied_operators;
  std::vector<std::string> denied_nodes;
  std::vector<std::string> allowed_operators;
  std::vector<std::string> allowed_nodes;
  std::optional<double> host_speed;
};

enum class Shared : std::uint8_t {
  kModel,           // MODEL.onnx, --input-shapes, --dim, --opt-shapes, and the flags of import and passes.
  kModelOrLibrary,  // The same, but MODEL may be a built library.
  kDb,
  kTarget,  // --target and --threads.
  kWorkers,
  kInputs,
  kSeed,
  kJson,
};

void add_shared_options(Command command, SharedOptions& options, std::initializer_list<Shared> which);

// --target, with --threads applied if it is a CPU. If there are workers, "host" is their machine.
Target chosen_target(const SharedOptions& options);

// Throws InputError unless this machine can run the target's code, or there are workers.
void require_runnable(const Target& target, const SharedOptions& options);

ModelOptions model_options(const SharedOptions& options);

// Null unless --target is an accelerator.
std::shared_ptr<AcceleratorOptions> accelerator_options(const SharedOptions& options);

// An accelerator's weights are quantised and packed only for running.
enum class Purpose : std::uint8_t { kRunning, kPlanning };

// MODEL.onnx, loaded as the shape options and --inputs say (see compiler/model.h). Prints the typical sizes it chose.
Model chosen_model(const SharedOptions& options, Purpose purpose = Purpose::kRunning);

}  // namespace tilewright
