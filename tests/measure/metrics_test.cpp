#include "measure/compare/metrics.h"

#include <gtest/gtest.h>

#include <cmath>

namespace tilewright {
namespace {

NamedArrays floats(const std::vector<float>& values, std::int64_t rows = 1) {
  return {{"y", Array::of(DType::kFloat32, {rows, std::ssize(values) / rows}, values)}};
}

double error(Metric metric, const std::vector<NamedArrays>& actual, const std::vector<NamedArrays>& expected) {
  return error_of(metric, actual, expected);
}

TEST(Metrics, TakeTheWorstSample) {
  const std::vector expected{floats({3, 4}), floats({1, 0})};
  const std::vector actual{floats({3, 4.5}), floats({1, 1})};
  EXPECT_DOUBLE_EQ(error(Metric::kRelL2, actual, expected), 1);
  EXPECT_NEAR(error(Metric::kCosine, actual, expected), 1 - std::sqrt(0.5), 1e-12);
  EXPECT_NEAR(error(Metric::kCosine, {floats({6, 8})}, {floats({3, 4})}), 0, 1e-12);
}

TEST(Metrics, Top1CountsEachRowOfEachSample) {
  const std::vector expected{floats({1, 2, 4, 3}, 2), floats({1, 2, 4, 3}, 2)};
  EXPECT_DOUBLE_EQ(error(Metric::kTop1, {floats({0, 9, 4, 3}, 2), floats({1, 2, 3, 4}, 2)}, expected), 0.25);
}

TEST(Metrics, ANaNOrAShapeThatChangesIsInfinitelyWrong) {
  for (const Metric metric : {Metric::kRelL2, Metric::kCosine, Metric::kTop1}) {
    EXPECT_EQ(error(metric, {floats({2, 1, NAN})}, {floats({2, 1, NAN})}), 0);
    EXPECT_EQ(error(metric, {floats({2, 1, 0})}, {floats({2, 1, NAN})}), INFINITY);
    EXPECT_EQ(error(metric, {floats({2, 1, NAN})}, {floats({2, 1, 0})}), INFINITY);
    EXPECT_EQ(error(metric, {floats({2, 1})}, {floats({2, 1, 0})}), INFINITY);
  }
}

TEST(Metrics, LabelsCountByTheShareThatChanges) {
  const auto labels = [](const std::vector<std::int64_t>& values) {
    return NamedArrays{{"labels", Array::of(DType::kInt64, {std::ssize(values)}, values)}};
  };
  for (const Metric metric : {Metric::kRelL2, Metric::kCosine, Metric::kTop1})
    EXPECT_DOUBLE_EQ(error(metric, {labels({1, 2, 3, 900})}, {labels({1, 2, 3, 4})}), 0.25);
}

}  // namespace
}  // namespace tilewright
