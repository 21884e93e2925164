#include "cost_model/cost_model.h"

#include <xgboost/c_api.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

#include "support/error.h"
#include "support/hash.h"
#include "support/text.h"

namespace tilewright {
namespace {

using Handle = std::shared_ptr<void>;

using Parameter = std::pair<const char*, const char*>;

constexpr std::array<Parameter, 7> kSharedParameters{{
    {"objective", "rank:pairwise"},
    {"lambdarank_pair_method", "mean"},
    // Otherwise a group's gradients shrink with its size, and small groups do not split at all.
    {"lambdarank_normalization", "false"},
    {"lambdarank_score_normalization", "false"},
    {"colsample_bytree", "0.6"},
    {"base_score", "0"},
    {"nthread", "1"},
}};

struct Recipe {
  int trees = 0;
  std::array<Parameter, 5> parameters;
};

constexpr Recipe kPretraining{400,
                              {{{"lambdarank_num_pair_per_sample", "8"},
                                {"max_depth", "6"},
                                {"eta", "0.05"},
                                {"min_child_weight", "8"},
                                {"max_bin", "128"}}}};
constexpr Recipe kFromNothing{60,
                              {{{"lambdarank_num_pair_per_sample", "4"},
                                {"max_depth", "6"},
                                {"eta", "0.25"},
                                {"min_child_weight", "0.5"},
                                {"max_bin", "48"}}}};
constexpr Recipe kCorrecting{30,
                             {{{"lambdarank_num_pair_per_sample", "4"},
                               {"max_depth", "5"},
                               {"eta", "0.15"},
                               {"min_child_weight", "2"},
                               {"max_bin", "48"}}}};

constexpr std::string_view kSignature = "tilewright-cost-model ";

// Times within this factor mostly share a label, since their order is noise.
constexpr double kLabelStep = 1.02;

void require(int status) {
  if (status != 0) throw InternalError(concat("XGBoost failed: ", XGBGetLastError()));
}

// XGBoost keeps these settings for each thread.
void keep_to_this_thread() { require(XGBSetGlobalConfig(R"({"verbosity": 0, "nthread": 1})")); }

Handle matrix_of(const std::vector<float>& values, std::size_t rows) {
  keep_to_this_thread();
  DMatrixHandle matrix = nullptr;
  require(XGDMatrixCreateFromMat(values.data(), rows, values.size() / rows, std::numeric_limits<float>::quiet_NaN(),
                                 &matrix));
  return {matrix, XGDMatrixFree};
}

// XGBoost refuses infinities.
void append(std::vector<float>& values, const Features& features) {
  for (const float value : features) values.push_back(std::clamp(value, -1e30F, 1e30F));
}

// Relevance labels: zero for failures, and higher for each factor of kLabelStep by which an example beats the slowest.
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

std::vector<float> margins(BoosterHandle booster, DMatrixHandle matrix, std::size_t rows) {
  if (booster == nullptr) return std::vector<float>(rows);
  const bst_ulong* shape = nullptr;
  bst_ulong rank = 0;
  const float* scores = nullptr;
  require(XGBoosterPredictFromDMatrix(
      booster, matrix,
      R"({"type": 1, "training": false, "iteration_begin": 0, "iteration_end": 0, "strict_shape": false})", &shape,
      &rank, &scores));
  return {scores, scores + rows};
}

// Trees whose scores add to those of `earlier`, if there is one. Null if there is nothing to compare.
Handle fitted(const Groups& groups, const Recipe& recipe, BoosterHandle earlier) {
  std::vector<float> values;
  std::vector<float> labels;
  std::vector<std::uint32_t> group_sizes;
  for (const std::vector<Example>& group : groups) {
    if (group.size() < 2) continue;
    for (const Example& example : group) append(values, example.features);
    append_labels(labels, group);
    group_sizes.push_back(static_cast<std::uint32_t>(group.size()));
  }
  if (values.empty()) return nullptr;

  const Handle matrix = matrix_of(values, labels.size());
  DMatrixHandle examples = matrix.get();
  const std::vector<float> start = margins(earlier, examples, labels.size());
  require(XGDMatrixSetFloatInfo(examples, "base_margin", start.data(), start.size()));
  require(XGDMatrixSetFloatInfo(examples, "label", labels.data(), labels.size()));
  set_groups(examples, group_sizes);

  BoosterHandle booster = nullptr;
  require(XGBoosterCreate(&examples, 1, &booster));
  const Handle owner(booster, XGBoosterFree);
  for (const auto& [name, value] : kSharedParameters) require(XGBoosterSetParam(booster, name, value));
  for (const auto& [name, value] : recipe.parameters) require(XGBoosterSetParam(booster, name, value));
  for (int tree = 0; tree < recipe.trees; ++tree) require(XGBoosterUpdateOneIter(booster, tree, examples));
  return owner;
}

// The hash catches a damaged file before XGBoost parses it.
std::string first_line(std::string_view version, std::string_view trees) {
  return concat(kSignature, version, " ", to_hex(hash_text(trees)), "\n");
}

}  // namespace

std::string CostModel::pretrain(const Groups& groups, std::string_view version) {
  const Handle booster = fitted(groups, kPretraining, nullptr);
  check(booster != nullptr, "there are examples to train on");
  bst_ulong size = 0;
  const char* bytes = nullptr;
  require(XGBoosterSaveModelToBuffer(booster.get(), R"({"format": "ubj"})", &size, &bytes));
  const std::string_view trees(bytes, size);
  return first_line(version, trees).append(trees);
}

std::optional<CostModel> CostModel::load(std::string_view file, std::string_view version, const std::string& name) {
  if (!file.starts_with(kSignature))
    throw InputError({name, "this is not a cost model", say("give a file that ", Term::kTrainCostModel, " wrote")});
  if (!file.starts_with(concat(kSignature, version, " "))) return std::nullopt;
  const std::string_view trees = file.substr(file.find('\n') + 1);
  if (!file.starts_with(first_line(version, trees)))
    throw InputError({name, "the file is cut short or damaged", "copy it again, as a binary file"});

  keep_to_this_thread();
  BoosterHandle booster = nullptr;
  require(XGBoosterCreate(nullptr, 0, &booster));
  CostModel model;
  model.pretrained_ = {booster, XGBoosterFree};
  require(XGBoosterLoadModelFromBuffer(booster, trees.data(), trees.size()));
  require(XGBoosterSetParam(booster, "nthread", "1"));
  return model;
}

void CostModel::train(const Groups& groups) {
  corrections_ = fitted(groups, pretrained_ ? kCorrecting : kFromNothing, pretrained_.get());
}

std::vector<float> CostModel::score(std::span<const Features> candidates) const {
  if (!is_trained() || candidates.empty()) return std::vector<float>(candidates.size());
  std::vector<float> values;
  for (const Features& features : candidates) append(values, features);
  const Handle matrix = matrix_of(values, candidates.size());
  std::vector<float> scores = margins(pretrained_.get(), matrix.get(), candidates.size());
  std::ranges::transform(scores, margins(corrections_.get(), matrix.get(), candidates.size()), scores.begin(),
                         std::plus{});
  return scores;
}

}  // namespace tilewright
