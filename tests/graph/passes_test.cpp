#include "graph/passes/passes.h"
#include "graph/rewrites/layouts.h"

#include <gtest/gtest.h>

#include <cmath>

#include "graph/builder.h"
#include "graph/interpreter.h"
#include "graph/workload.h"
#include "support/random.h"

namespace tilewright {
namespace {

class Passes : public testing::Test, protected GraphBuilder {
 protected:
  Array noise(const Dims& dims) {
    const Array array(DType::kFloat32, dims);
    for (float& element : array.elements<float>()) element = static_cast<float>(2 * rng_.uniform() - 1);
    return array;
  }

  Tensor input(const Dims& dims) {
    inputs_.push_back(noise(dims));
    return parameter({DType::kFloat32, Shape(dims.begin(), dims.end())});
  }

  template <typename Formula>
  Tensor map(const Tensor& x, const Formula& formula) {
    return compute(x.shape, [&](const Exprs& i) { return formula(x(i), i); });
  }

  // A pointwise convolution over [channels, length].
  Tensor mix(const Tensor& x, std::int64_t channels) {
    const Tensor w = constant(noise({channels, x.extent(0)->integer}));
    const Expr c = axis("c", x.extent(0));
    return compute({channels, x.extent(1)}, [&](const Exprs& i) { return sum({c}, x({c, i[1]}) * w({i[0], c})); });
  }

  Tensor scaled(const Tensor& x, float factor) {
    const Tensor scalar = constant(Array::of<float>(DType::kFloat32, {}, {factor}));
    return map(x, [&](const Expr& value, const Exprs&) { return value * scalar({}); });
  }

  // Also checks that the passes keep the outputs.
  Graph optimised(const std::vector<Tensor>& outputs) {
    const Graph original = GraphBuilder(*this).finish(outputs);
    Graph graph = optimise(original);
    const std::vector<Array> expected = evaluate(original, inputs_).outputs;
    const std::vector<Array> actual = evaluate(graph, inputs_).outputs;
    for (std::size_t k = 0; k < expected.size(); ++k) {
      for (std::int64_t i = 0; i < expected[k].size(); ++i)
        EXPECT_NEAR(actual[k].real_at(i), expected[k].real_at(i), 1e-5);
    }
    return graph;
  }

  static const RunTask& task_at(const Graph& graph, std::size_t step) {
    return std::get<RunTask>(graph.main.steps[step].action);
  }

 private:
  Rng rng_{7};
  std::vector<Array> inputs_;
};

TEST_F(Passes, AWrittenOutActivationAndAResidualJoinTheirProduct) {
  const Tensor x = input({4, 5});
  const Tensor y = mix(x, 4);
  const Tensor gate = map(y, [](const Expr& value, const Exprs&) { return sigmoid(value); });
  const Tensor silu = map(y, [&](const Expr& value, const Exprs& i) { return value * gate(i); });
  const Tensor total = map(silu, [&](const Expr& value, const Exprs& i) { return value + x(i); });
  EXPECT_EQ(optimised({total}).main.steps.size(), 1);
  // An output in the middle has to be stored.
  EXPECT_EQ(optimised({total, y}).main.steps.size(), 2);
}

TEST_F(Passes, AScaleAndAShiftFoldIntoTheWeights) {
  const Tensor scale = constant(noise({3}));
  const Tensor shift = constant(noise({3}));
  const Tensor y = map(mix(input({4, 5}), 3),
                       [&](const Expr& value, const Exprs& i) { return value * scale({i[0]}) + shift({i[0]}); });
  const Graph graph = optimised({y});
  ASSERT_EQ(graph.main.steps.size(), 1);
  EXPECT_EQ(graph.main.steps[0].inputs.size(), 3);
}

TEST_F(Passes, AScaleAlongTheRowsStaysOutOfTheWeights) {
  const Tensor scale = constant(noise({5}));
  const Tensor y = map(mix(input({4, 5}), 5),
                       [&](const Expr& value, const Exprs& i) { return value * scale({i[1]}) + scale({i[1]}); });
  EXPECT_TRUE(std::ranges::contains(optimised({y}).main.steps[0].inputs, scale.id));
}

TEST_F(Passes, AnEmptyTensorOfSymbolicShapeIsNoConstant) {
  const Tensor x = parameter({DType::kFloat32, {size_symbol("n")}});
  const Tensor empty = compute({0, x.extent(0)}, [](const Exprs&) { return 1.0F; });
  EXPECT_EQ(optimise(GraphBuilder(*this).finish({empty})).main.steps.size(), 1);
}

TEST_F(Passes, ViewsTakeNoStep) {
  const Tensor x = input({2, 3, 4});
  const Tensor turned = compute({4, 2, 3}, [&](const Exprs& i) { return x({i[1], i[2], i[0]}); });
  const Tensor flat =
      compute({4, 6}, [&](const Exprs& i) { return turned({i[0], floor_div(i[1], 3), floor_mod(i[1], 3)}); });
  EXPECT_EQ(optimised({mix(flat, 2), mix(flat, 7)}).main.steps.size(), 2);
}

TEST_F(Passes, ArithmeticThatManyOutputsReadIsComputedOnce) {
  const Tensor curved = map(input({4, 5}), [](const Expr& value, const Exprs&) { return tanh(value); });
  EXPECT_EQ(optimised({mix(curved, 8)}).main.steps.size(), 2);
}

TEST_F(Passes, ASoftmaxIsOneTask) {
  const Tensor x = input({3, 7});
  const Expr k = axis("k", 7);
  const Tensor e = map(x, [](const Expr& value, const Exprs&) { return exp(value); });
  const Tensor total = compute({3, 1}, [&](const Exprs& i) { return sum({k}, e({i[0], k})); });
  const Graph graph = optimised({map(e, [&](const Expr& value, const Exprs& i) { return value / total({i[0], 0}); })});
  ASSERT_EQ(graph.main.steps.size(), 1);
  EXPECT_EQ(task_at(graph, 0).task->stages.size(), 3);
}

TEST_F(Passes, AttentionIsOneTaskThatDividesOnlyItsTotals) {
  const Tensor q = input({5, 4});
  const Tensor k = input({7, 4});
  const Tensor v = input({7, 3});
  const Expr d = axis("d", 4);
  const Expr key = axis("key", 7);
  const Tensor scores = compute({5, 7}, [&](const Exprs& i) { return sum({d}, q({i[0], d}) * k({i[1], d})); });
  const Tensor peak =
      compute({5, 1}, [&](const Exprs& i) { return reduce(Reducer::kMax, {key}, scores({i[0], key})); });
  const Tensor e = map(scores, [&](const Expr& value, const Exprs& i) { return exp(value - peak({i[0], 0})); });
  const Tensor scale = compute({5, 1}, [&](const Exprs& i) { return 1 / sum({key}, e({i[0], key})); });
  const Tensor weights = map(e, [&](const Expr& value, const Exprs& i) { return value * scale({i[0], 0}); });
  const Tensor y = compute({5, 3}, [&](const Exprs& i) { return sum({key}, weights({i[0], key}) * v({key, i[1]})); });
  const Graph graph = optimised({y});
  ASSERT_EQ(graph.main.steps.size(), 1);
  EXPECT_EQ(task_at(graph, 0).task->stages.size(), 5);
  // Weights that the caller wants have to be stored.
  EXPECT_EQ(optimised({y, weights}).main.steps.size(), 3);
}

TEST_F(Passes, AWindowSharesATaskWithItsProducerUnlessOthersReadIt) {
  const Tensor wide = mix(input({4, 9}), 6);
  const Expr tap = axis("tap", 3);
  const Tensor pooled = compute({6, 7}, [&](const Exprs& i) { return sum({tap}, wide({i[0], i[1] + tap})); });
  EXPECT_EQ(optimised({pooled}).main.steps.size(), 1);
  EXPECT_EQ(optimised({pooled, mix(wide, 2)}).main.steps.size(), 3);
}

TEST_F(Passes, AGroupedProducerStaysAlone) {
  const Tensor x = input({4, 9});
  const Tensor w = constant(noise({6, 2}));
  const Expr r = axis("r", 2);
  const Tensor grouped =
      compute({6, 9}, [&](const Exprs& i) { return sum({r}, x({floor_div(i[0], 3) * 2 + r, i[1]}) * w({i[0], r})); });
  const Tensor pooled = compute({6, 8}, [&](const Exprs& i) { return sum({r}, grouped({i[0], i[1] + r})); });
  EXPECT_EQ(optimised({pooled}).main.steps.size(), 2);
}

TEST_F(Passes, ALongReductionToOneNumberGetsPartialResults) {
  for (const Dims& dims : {Dims{1 << 15}, Dims{3, 11'000}}) {
    const Tensor x = input(dims);
    Exprs axes;
    for (const Expr& extent : x.shape) axes.push_back(axis("r" + std::to_string(axes.size()), extent));
    const Tensor least = compute({}, [&](const Exprs&) { return reduce(Reducer::kMin, axes, x(axes)); });
    EXPECT_EQ(optimised({least}).main.steps.size(), 2);
  }
}

TEST_F(Passes, KeysIgnoreWhatIsLearnedButNotTheFormula) {
  const Tensor x = input({4, 5});
  const Graph graph = optimised({scaled(mix(x, 4), 0.7134962F), scaled(mix(x, 4), 1.9283746F), scaled(mix(x, 4), 0.5F),
                                 scaled(mix(x, 4), 0.25F)});
  EXPECT_EQ(task_at(graph, 0).key, task_at(graph, 1).key);
  EXPECT_NE(task_at(graph, 2).key, task_at(graph, 3).key);
  const std::vector<WorkloadUse> uses = list_workloads(graph, assign_layouts(graph, LayoutPolicy::kPlain, 32), {});
  ASSERT_EQ(uses.size(), 3);
  EXPECT_EQ(uses[0].count, 2);
}

TEST_F(Passes, OnlyTensorsBetweenTasksGetALayout) {
  const Tensor x = input({4, 5});
  const Tensor hidden = mix(x, 16);
  const Tensor y = mix(hidden, 16);
  const Graph graph = optimised({y});
  const std::vector<Layout> blocked = assign_layouts(graph, LayoutPolicy::kBlocked, 32);
  EXPECT_EQ(to_text(blocked[hidden.id]), "last0x8");
  EXPECT_EQ(blocked[hidden.id].offset(Dims{9, 2}, Dims{16, 5}), (1 * 5 + 2) * 8 + 1);
  EXPECT_EQ(to_text(blocked[x.id]), "plain");
  EXPECT_EQ(to_text(blocked[y.id]), "plain");
  EXPECT_EQ(to_text(assign_layouts(graph, LayoutPolicy::kChannelsLast, 32)[hidden.id]), "last0");
}

}  // namespace
}  // namespace tilewright
