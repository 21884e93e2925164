#include "compiler/cache/key.h"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "compiler/cache/tool_identity.h"
#include "quantise/calibration.h"
#include "support/hash.h"
#include "target/targets.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

// Of a file, or of the tensor files in a folder. Whether it may be missing is for the build to say.
Json contents_of(const std::string& path) {
  std::error_code missing;
  if (fs::is_regular_file(path, missing)) return hash_file(path, 0);
  std::map<std::string, Json> files;
  for (const fs::path& file : fs::directory_iterator(path, missing)) {
    if (file.extension() == ".pb") files[file.filename()] = contents_of(file);
  }
  return path.empty() ? Json() : Json(files);
}

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

// Each of these unpacks its options, so that a new field does not compile until the key accounts for it.

Json facts_of(const ModelOptions& options) {
  const auto& [input_shapes, dims, opt_shapes, inputs, freeze_initializers, no_graph_passes, exact, opt_dims] = options;
  return Json::array(
      {input_shapes, dims, opt_shapes, contents_of(inputs), freeze_initializers, no_graph_passes, exact, opt_dims});
}

Json facts_of(const MachineOptions& options, const Testbed& testbed) {
  // The others only lead to the testbed's target, or limit a measurement.
  const auto& [targets, threads, workers, worker_copies, worker_wait, timeout, host, driver] = options;
  Json facts = Json::array({targets, testbed.target()->to_json(), Target(testbed.cpu())->to_json()});
  for (const std::string& target : target_names(targets)) {
    if (names_target_file(target)) facts.push_back(contents_of(target));
  }
  return facts;
}

Json facts_of(const AcceleratorOptions& options) {
  const auto& [scales, percentile, requantise, denied_operators, denied_nodes, allowed_operators, allowed_nodes,
               host_speed] = options;
  return Json::array({contents_of(scales), or_null(percentile), requantise, denied_operators, denied_nodes,
                      allowed_operators, allowed_nodes, or_null(host_speed)});
}

Json facts_of(const ErrorBudget& budget) {
  const auto& [limit, metric, command] = budget;
  return Json::array({limit, metric, command});
}

Json facts_of(const CompilerOptions& options, const Testbed& testbed) {
  const auto& [model, machine, accelerator, budget, calibrate, log, seed, on_note] = options;
  Json samples = Json::array();
  if (!calibrate.empty()) {
    for (const std::string& sample : calibration_samples(calibrate)) samples.push_back(contents_of(sample));
  }
  std::error_code missing;  // A log that does not exist builds as no log does.
  return Json::array({facts_of(model), facts_of(machine, testbed), facts_of(accelerator),
                      budget ? facts_of(*budget) : Json(), samples,
                      fs::exists(log, missing) ? contents_of(log) : Json(), seed});
}

}  // namespace

std::uint64_t build_key(Compilation& compilation, bool require_tuned) {
  const Json facts = Json::array({tool_identity(), model_hash(compilation.source()),
                                  facts_of(compilation.options(), compilation.testbed()), require_tuned});
  // Unlike JSON's text, this keeps names that are not UTF-8 apart.
  return hash_bytes(std::as_bytes(std::span<const std::uint8_t>(Json::to_cbor(facts))));
}

}  // namespace tilewright
