#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <ranges>

#include "graph/builder.h"
#include "graph/interpreter.h"
#include "graph/narrow/functions.h"
#include "graph/narrow/smoothing.h"
#include "graph/narrow/switches.h"
#include "graph/passes/passes.h"
#include "graph/rewrites/sites.h"
#include "ir/approximations.h"
#include "support/random.h"

namespace tilewright {
namespace {

constexpr float kLargest = std::numeric_limits<float>::max();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

Task task_of(const std::function<Expr(const Expr&)>& function, std::int64_t count) {
  return {{{{DType::kFloat32, {count}}}}, {{{count}, function(load(DType::kFloat32, 0, axes_of({count})))}}};
}

Array applied(const Task& task, const std::vector<float>& values) {
  return evaluate(task, std::vector{Array::of(DType::kFloat32, {std::ssize(values)}, values)});
}

TEST(CheaperFunctions, AreRightToFourDigitsAndKeepTheirEnds) {
  struct Case {
    Expr (*formula)(const Expr&);
    double (*exact)(double);
    double floor;  // The least magnitude that its error is measured by.
  };
  std::vector<float> values{NAN, kInfinity, -kInfinity, kLargest, -kLargest, 1e-30F};
  for (int step = -4000; step <= 4000; ++step) values.push_back(static_cast<float>(step) / 47);
  for (const Case& each :
       {Case{exp, [](double x) { return static_cast<double>(std::exp(static_cast<float>(x))); }, 1e-37},
        Case{sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, 1e-37},
        Case{erf, [](double x) { return std::erf(x); }, 0.1}}) {
    const Task task = task_of(each.formula, std::ssize(values));
    ASSERT_TRUE(has_costly_functions(task));
    const Array got = applied(with_cheaper_functions(task), values);
    for (std::size_t i = 0; i < values.size(); ++i) {
      const double actual = got.elements<float>()[i];
      const double wanted = each.exact(values[i]);
      ASSERT_TRUE(actual == wanted || (std::isnan(actual) && std::isnan(wanted)) ||
                  (wanted != 0 && std::abs(actual - wanted) <= 1.2e-4 * std::max(std::abs(wanted), each.floor)))
          << task << "at " << values[i] << " gives " << actual << ", not " << wanted;
    }
  }
}

TEST(Bfloat16, RoundsToTheNearestButKeepsNaNsAndFiniteValuesAsTheyAre) {
  const std::vector<float> values{1.003F,
                                  1.005F,
                                  -1.005F,
                                  0,
                                  kLargest,
                                  -kLargest,
                                  kInfinity,
                                  -kInfinity,
                                  std::bit_cast<float>(0x7fffffffU),
                                  std::bit_cast<float>(0xffffffffU),
                                  std::bit_cast<float>(0x7f800001U)};
  const Array bits = applied(task_of(bits_of_nearest_bfloat16, std::ssize(values)), values);
  const std::vector<std::uint32_t> wanted{0x3f80, 0x3f81, 0xbf81, 0, 0x7f7f, 0xff7f, 0x7f80, 0xff80};
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::uint32_t got = bits.elements<std::uint32_t>()[i];
    EXPECT_TRUE(i < wanted.size() ? got == wanted[i] : std::isnan(std::bit_cast<float>(got << 16))) << i;
  }
}

TEST(Smoothing, ShrinksOnlyTheOutlyingChannels) {
  std::vector<float> peaks(256, 1);
  EXPECT_TRUE(smoothing_gains(peaks, std::vector<float>(256, 1)).empty());
  peaks[3] = 100;
  peaks[4] = 0;
  std::vector<float> wanted(256, 1);
  wanted[3] = 10;
  EXPECT_EQ(smoothing_gains(peaks, std::vector<float>(256, 1)), wanted);
}

// Three products in a row, of which the second's output is also the model's.
class Chain : public testing::Test {
 protected:
  Chain() {
    GraphBuilder builder;
    std::vector<Tensor> tensors{builder.parameter({DType::kFloat32, {4, kWidth}})};
    for (int layer = 0; layer < 3; ++layer) {
      const Tensor w = builder.constant(random_array({kWidth, kWidth}));
      const Expr k = axis("r0", kWidth);
      tensors.push_back(builder.compute(
          {4, kWidth}, [&](const Exprs& i) { return sum({k}, tensors.back()({i[0], k}) * w({k, i[1]})); }));
    }
    graph = optimise(std::move(builder).finish({tensors[2], tensors[3]}));
    name_sites(graph);
  }

  Array random_array(const Dims& dims) {
    const Array array(DType::kFloat32, dims);
    for (float& element : array.elements<float>()) element = static_cast<float>(rng.uniform() - 0.5);
    return array;
  }

  TensorId output(std::size_t layer) const { return graph.main.steps[layer].outputs[0]; }
  const std::string& site(std::size_t layer) const { return graph[output(layer)].site; }

  static constexpr std::int64_t kWidth = 32;
  Rng rng{1};
  Graph graph;
};

TEST_F(Chain, ATensorIsStoredNarrowOnlyBetweenTasksAndForReadersOfFewBits) {
  const auto types = [&](const std::string& second, const std::string& third) {
    const Graph narrow = narrowed(graph, {{site(1), {second}}, {site(2), {third}}});
    verify(narrow);
    return std::pair(narrow[output(0)].type.element, narrow[output(1)].type.element);
  };
  EXPECT_EQ(types("bfloat16", "bfloat16"), std::pair(DType::kBFloat16, DType::kFloat32));
  EXPECT_EQ(types("int16", "bfloat16"), std::pair(DType::kFloat32, DType::kFloat32));
}

TEST_F(Chain, ASwitchGivesWhatNarrowingThatLayerGives) {
  const ChannelStatistics statistics{.means = std::vector<float>(kWidth, 0.5F)};
  const std::vector<Alternative> alternatives{{site(1), {"bfloat16"}}, {site(1), {"int8", statistics}}};
  std::vector<Layout> layouts(graph.tensors.size());
  const Graph switched = with_switches(graph, alternatives, layouts);
  verify(switched);
  const Array x = random_array({4, kWidth});
  const auto last_output = [](const Graph& any, const std::vector<Array>& inputs) {
    return std::ranges::to<std::vector>(evaluate(any, inputs).outputs.back().elements<float>());
  };
  for (std::size_t on = 0; on < alternatives.size(); ++on) {
    std::vector inputs{x, Array(DType::kBool, {}), Array(DType::kBool, {})};
    EXPECT_EQ(last_output(switched, inputs), last_output(graph, {x}));
    inputs[1 + on].set_integer(0, 1);
    EXPECT_NE(last_output(switched, inputs), last_output(graph, {x}));
    EXPECT_EQ(last_output(switched, inputs), last_output(narrowed(graph, {{site(1), alternatives[on].choice}}), {x}));
  }
}

}  // namespace
}  // namespace tilewright
