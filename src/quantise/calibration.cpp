#include "quantise/calibration.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <numeric>
#include <queue>
#include <ranges>

#include "frontend/tensors/tensor_files.h"
#include "runtime/os/parallel.h"
#include "support/error.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;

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

// The same for each row of the last axis, less its mean and over its deviation.
float standardised_range_of(const Array& tensor, double percentile) {
  if (tensor.size() == 0) return 0;
  std::vector<float> values(std::from_range, tensor.elements<float>());
  for (const auto row : values | std::views::chunk(tensor.dims().back())) {
    const auto count = static_cast<double>(row.size());
    const double mean = std::reduce(row.begin(), row.end(), 0.0) / count;
    for (float& value : row) value -= static_cast<float>(mean);
    const double deviation = std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0) / count);
    for (float& value : row) value /= static_cast<float>(deviation);
  }
  return range_of(values, percentile);
}

}  // namespace

void ChannelObserver::add(const Array& tensor, int axis) {
  const auto channels = static_cast<std::size_t>(tensor.dims()[axis]);
  const std::int64_t inner = element_count({tensor.dims().begin() + axis + 1, tensor.dims().end()});
  const std::span<const float> values = tensor.elements<float>();
  std::vector<double> sums(channels);
  means_.resize(channels);
  peaks_.resize(channels);
  if (values.empty()) return;
  for (std::size_t first = 0, channel = 0; first < values.size(); first += inner, channel = (channel + 1) % channels) {
    double sum = sums[channel];
    float peak = peaks_[channel];
    for (const float value : values.subspan(first, inner)) {
      if (!std::isfinite(value)) continue;
      sum += value;
      peak = std::max(peak, std::abs(value));
    }
    sums[channel] = sum;
    peaks_[channel] = peak;
  }
  for (std::size_t channel = 0; channel < channels; ++channel)
    means_[channel] += sums[channel] / static_cast<double>(values.size()) * static_cast<double>(channels);
  ++samples_;
}

std::vector<float> ChannelObserver::means() const {
  std::vector<float> means;
  for (const double sum : means_) means.push_back(static_cast<float>(sum / std::max(samples_, 1.0)));
  return means;
}

std::vector<std::string> calibration_samples(const std::string& path) {
  const Problem none{Term::kCalibrate, concat("'", path, "' ", fs::exists(path) ? "holds no sample" : "does not exist"),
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

void for_each_sample(const Graph& graph, const std::vector<std::string>& samples,
                     const std::function<void(const NamedArrays&)>& use) {
  for (const std::string& sample : samples) {
    try {
      use(read_inputs(sample, graph));
    } catch (const InputError& error) {
      Problem problem = error.problem();
      if (problem.where == Term::kWorker) throw;
      if (!problem.where.empty() && !problem.where.text().starts_with(sample))
        problem.cause = say(problem.where, ": ", problem.cause);
      throw InputError({say(Term::kCalibrate, " ", sample), problem.cause,
                        problem.fix.empty() ? "each sample holds the inputs of one run" : problem.fix});
    }
  }
}

Scales calibrate(const Graph& graph, const std::vector<Observed>& observed, const std::vector<std::string>& samples,
                 double percentile, const std::function<NamedArrays(const NamedArrays&)>& run) {
  std::vector<float> ranges(observed.size());
  std::vector<std::int64_t> element_counts(observed.size());
  std::vector<float> standardised(observed.size());
  std::vector<ChannelObserver> channels(observed.size());
  for_each_sample(graph, samples, [&](const NamedArrays& inputs) {
    const NamedArrays values = run(inputs);
    parallel_for(observed.size(), [&](std::size_t i) {
      ranges[i] = std::max(ranges[i],
                           range_of(values[i].array.elements<float>(), observed[i].feeds_products ? percentile : 100));
      element_counts[i] += values[i].array.size();
      if (observed[i].is_standardised)
        standardised[i] = std::max(standardised[i], standardised_range_of(values[i].array, percentile));
      if (observed[i].channel_axis >= 0) channels[i].add(values[i].array, observed[i].channel_axis);
    });
  });
  Scales scales;
  for (std::size_t i = 0; i < observed.size(); ++i) {
    const std::string& name = graph[observed[i].tensor].name;
    if (element_counts[i] == 0 && observed[i].is_needed) {
      throw InputError(
          {Term::kCalibrate, concat("'", name, "' is empty in every sample that calibrates, so it has no range"),
           "add a sample for which it has elements, such as an image in which a detector finds something"});
    }
    if (element_counts[i] == 0) continue;
    if (observed[i].channel_axis >= 0) scales.means[name] = channels[i].means();
    if (standardised[i] > 0) scales.steps[standardised_name(name)] = standardised[i] / 127;
    float& scale = scales.steps[name];
    scale = std::max(scale, (ranges[i] > 1e-30F ? ranges[i] : 1) / 127);  // Any scale suits a tensor of zeros.
  }
  return scales;
}

}  // namespace tilewright
