#include "compiler/calibration.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <queue>

#include "codegen/codegen.h"
#include "frontend/onnx/model_nodes.h"
#include "runtime/os/parallel.h"
#include "support/error.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/text.h"
#include "target/targets.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr int kScalesFormat = 1;
constexpr const char* kRecalibrate = "make the file with --calibrate DIR --scales FILE";

bool is_sample(const fs::path& path) {
  if (path.filename().string().starts_with('.') && path.filename() != "." && path.filename() != "..") return false;
  return fs::is_directory(path) ? fs::exists(path / "input_0.pb")
                                : path.extension() == ".npz" || path.extension() == ".npy";
}

// Infinities and NaNs, as masks have, saturate whatever the scale, so they do not count.
float range_of(std::span<const float> values, double percentile) {
  const auto kept = 1 + static_cast<std::size_t>(static_cast<double>(values.size()) * (100 - percentile) / 100);
  std::priority_queue<float, std::vector<float>, std::greater<>> largest;
  float least = 0;
  for (const float value : values) {
    if (!(std::abs(value) > least) || std::isinf(value)) continue;
    largest.push(std::abs(value));
    if (largest.size() > kept) largest.pop();
    if (largest.size() == kept) least = largest.top();
  }
  return largest.empty() ? 0 : largest.top();
}

void add_means(const Array& array, int axis, double weight, std::vector<float>& means) {
  const std::int64_t inner = element_count({array.dims().begin() + axis + 1, array.dims().end()});
  const std::span<const float> values = array.elements<float>();
  std::vector<double> sums(array.dims()[axis]);
  for (std::size_t first = 0, channel = 0; first < values.size();
       first += inner, channel = (channel + 1) % sums.size()) {
    for (const float value : values.subspan(first, inner)) sums[channel] += std::isfinite(value) ? value : 0;
  }
  means.resize(sums.size());
  for (std::size_t channel = 0; channel < sums.size() && !values.empty(); ++channel)
    means[channel] += static_cast<float>(weight * sums[channel] / static_cast<double>(values.size()) *
                                         static_cast<double>(sums.size()));
}

}  // namespace

std::vector<std::string> calibration_samples(const std::string& path) {
  const Problem none{"--calibrate", concat("'", path, "' ", fs::exists(path) ? "holds no sample" : "does not exist"),
                     "give a folder of .npz files, or of folders that hold input_0.pb"};
  if (!fs::exists(path)) throw InputError(none);
  if (!fs::is_directory(path) || fs::exists(fs::path(path) / "input_0.pb")) return {path};
  std::vector<std::string> samples;
  for (const fs::path& entry : fs::directory_iterator(path)) {
    if (is_sample(entry)) samples.push_back(entry);
  }
  if (samples.empty()) throw InputError(none);
  std::ranges::sort(samples);
  return samples;
}

Library build_exposing(const Model& model, Graph imported, const TensorIds& tensors, int threads) {
  imported.main.results = tensors;
  imported.output_names.clear();
  for (const TensorId id : tensors) imported.output_names.push_back(concat("tensor", id));
  Target host = host_target(host_cpu_name());
  host.threads = threads;
  return Library::build({.path = model.path, .graph = optimise(std::move(imported)), .typical = model.typical}, {},
                        host);
}

Scales calibrate(const Model& model, const ImportedModel& imported, const TensorIds& needed,
                 const AcceleratorOptions& options) {
  const std::vector<std::string> samples = calibration_samples(options.calibrate);
  const std::vector<Observed> observed = tensors_to_observe(imported, needed);
  TensorIds tensors;
  for (const Observed& each : observed) tensors.push_back(each.tensor);
  const Library library = build_exposing(model, imported.graph, tensors, options.host.threads);
  std::vector<float> ranges(tensors.size());
  std::vector<std::vector<float>> means(tensors.size());
  for (const std::string& sample : samples) {
    NamedArrays values;
    try {
      values = library.run(match_names(read_tensors(sample), model.graph.input_names));
    } catch (const InputError& error) {
      Problem problem = error.problem();
      if (!problem.where.empty() && !problem.where.text().starts_with(sample))
        problem.cause = say(problem.where, ": ", problem.cause);
      throw InputError({concat("--calibrate ", sample), problem.cause,
                        problem.fix.empty() ? "each sample holds the inputs of one run" : problem.fix});
    }
    parallel_for(tensors.size(), [&](std::size_t i) {
      ranges[i] = std::max(ranges[i], range_of(values[i].array.elements<float>(),
                                               observed[i].feeds_products ? options.percentile : 100));
      if (observed[i].channel_axis >= 0)
        add_means(values[i].array, observed[i].channel_axis, 1.0 / static_cast<double>(samples.size()), means[i]);
    });
  }
  Scales scales;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const std::string& name = imported.graph[tensors[i]].name;
    if (!means[i].empty()) scales.means[name] = means[i];
    float& scale = scales.steps[name];
    scale = std::max(scale, (ranges[i] > 1e-30F ? ranges[i] : 1) / 127);  // Any scale suits a tensor of zeros.
  }
  return scales;
}

void write_scales(const std::string& path, const Model& model) {
  const Json json{{"format", kScalesFormat},
                  {"model_hash", to_hex(model.hash)},
                  {"scales", model.scales->steps},
                  {"means", model.scales->means}};
  write_file(path, json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
}

Scales read_scales(const std::string& path, const Model& model) {
  try {
    const Json json = Json::parse(map_file(path).text());
    if (json.at("format") != kScalesFormat)
      throw InputError({path,
                        concat("its format is ", json["format"].dump(), ", and this version reads ", kScalesFormat),
                        kRecalibrate});
    if (json.at("model_hash") != to_hex(model.hash))
      throw InputError({path,
                        concat("these are the scales of another model than ", model.path, ", or of other weights"),
                        kRecalibrate});
    Scales scales{.means = json.value("means", Scales{}.means)};
    for (const auto& [name, scale] : json.at("scales").items()) {
      if (!scale.is_number() || !std::isnormal(scale.get<float>()) || scale < 0)
        throw InputError(
            {path, concat("the scale of '", name, "' is ", scale.dump(), ", and must be a positive number")});
      scales.steps[name] = scale;
    }
    return scales;
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    throw InputError({path, concat("this is no file of scales:", message.substr(message.find(' '))), kRecalibrate});
  }
}

}  // namespace tilewright
