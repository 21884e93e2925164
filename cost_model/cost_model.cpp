#include "cost_model/cost_model.h"

#include <xgboost/c_api.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

#include "support/error.h"
#include "support/text.h"

namespace tilewright {
namespace {

using Handle = std::shared_ptr<void>;

constexpr int kTrees = 60;
constexpr std::array<std::pair<const char*, const char*>, 11> kParameters{{
    {"objective", "rank:pairwise"},
    {"lambdarank_pair_method", "mean"},
    {"lambdarank_num_pair_per_sample", "4"},
    // Otherwise a group's gradients shrink with its size, and small groups do not split at all.
    {"lambdarank_normalization", "false"},
    {"lambdarank_score_normalization", "false"},
    {"max_depth", "6"},
    {"eta", "0.25"},
    {"min_child_weight", "0.5"},
    {"colsample_bytree", "0.7"},
    {"max_bin", "48"},
    {"nthread", "1"},
}};

// Times within this factor mostly share a label, since their order is noise.
constexpr double kLabelStep = 1.02;

void require(int status) {
  if (status != 0) throw InternalError(concat("XGBoost failed: ", XGBGetLastError()));
}

Handle matrix_of(const std::vector<float>& values, std::size_t rows) {
  require(XGBSetGlobalConfig(R"({"verbosity": 0, "nthread": 1})"));  // It is kept for each thread.
  DMatrixHandle matrix = nullptr;
  require(XGDMatrixCreateFromMat(values.data(), rows, values.size() / rows, std::numeric_limits<float>::quiet_NaN(),
                                 &matrix));
  return {matrix, XGDMatrixFree};
}

// XGBoost refuses infinities.
void append(std::vector<float>& values, const Features& features) {
  for (const float value : features) values.push_back(std::clamp(value, -1e30F, 1e30F));
}

// Zero for failures, and more for each step by which an example beats the slowest.
void append_labels(std::vector<float>& labels, const std::vector<Example>& group) {
  double slowest = 0;
  for (const Example& example : group) slowest = std::max(slowest, example.time.value_or(0));
  for (const Example& example : group) {
    const double label = example.time ? 1 + std::round(std::log(slowest / *example.time) / std::log(kLabelStep)) : 0;
    labels.push_back(static_cast<float>(label));
  }
}

void set_groups(DMatrixHandle matrix, const std::vector<std::uint32_t>& sizes) {
  const std::string array = concat(R"({"data": [)", reinterpret_cast<std::uintptr_t>(sizes.data()),
                                   R"(, true], "shape": [)", sizes.size(), R"(], "typestr": "<u4", "version": 3})");
  require(XGDMatrixSetInfoFromInterface(matrix, "group", array.c_str()));
}

}  // namespace

void CostModel::train(const std::vector<std::vector<Example>>& groups) {
  std::vector<float> values;
  std::vector<float> labels;
  std::vector<std::uint32_t> group_sizes;
  for (const std::vector<Example>& group : groups) {
    if (group.size() < 2) continue;
    for (const Example& example : group) append(values, example.features);
    append_labels(labels, group);
    group_sizes.push_back(static_cast<std::uint32_t>(group.size()));
  }
  booster_.reset();
  if (values.empty()) return;

  const Handle matrix = matrix_of(values, labels.size());
  DMatrixHandle examples = matrix.get();
  require(XGDMatrixSetFloatInfo(examples, "label", labels.data(), labels.size()));
  set_groups(examples, group_sizes);

  BoosterHandle booster = nullptr;
  require(XGBoosterCreate(&examples, 1, &booster));
  booster_ = {booster, XGBoosterFree};
  for (const auto& [name, value] : kParameters) require(XGBoosterSetParam(booster, name, value));
  for (int tree = 0; tree < kTrees; ++tree) require(XGBoosterUpdateOneIter(booster, tree, examples));
}

std::vector<float> CostModel::score(std::span<const Features> candidates) const {
  if (!booster_ || candidates.empty()) return std::vector<float>(candidates.size());
  std::vector<float> values;
  for (const Features& features : candidates) append(values, features);
  const Handle matrix = matrix_of(values, candidates.size());
  const bst_ulong* shape = nullptr;
  bst_ulong rank = 0;
  const float* scores = nullptr;
  require(XGBoosterPredictFromDMatrix(
      booster_.get(), matrix.get(),
      R"({"type": 1, "training": false, "iteration_begin": 0, "iteration_end": 0, "strict_shape": false})", &shape,
      &rank, &scores));
  return {scores, scores + candidates.size()};
}

}  // namespace tilewright
