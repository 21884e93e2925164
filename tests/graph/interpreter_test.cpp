// The interpreter judges everything else, so it is itself judged by plain C++.
#include "ir/interpreter.h"

#include <gtest/gtest.h>

#include <cmath>

#include "graph/builder.h"
#include "graph/interpreter.h"
#include "support/error.h"
#include "support/random.h"

namespace tilewright {
namespace {

using enum DType;
using Integers = std::vector<std::int64_t>;

constexpr std::int64_t kLowest = std::numeric_limits<std::int64_t>::min();

Array random_array(const Dims& dims, Rng& rng) {
  Array array(kFloat32, dims);
  for (float& element : array.elements<float>()) element = static_cast<float>(rng.uniform() - 0.5);
  return array;
}

Array integers(DType type, const Integers& values) {
  Array array(type, {std::ssize(values)});
  for (std::int64_t k = 0; k < array.size(); ++k) array.set_integer(k, values[k]);
  return array;
}

Array floats(const std::vector<float>& values) { return Array::of(kFloat32, {std::ssize(values)}, values); }

Integers integers_of(const Array& array) {
  Integers values;
  for (std::int64_t k = 0; k < array.size(); ++k) values.push_back(array.integer_at(k));
  return values;
}

Array run(const Stage& stage, const std::vector<Array>& tensors) {
  return evaluate(stage, [&](int id) { return tensors.at(id); });
}

// Applies `function` to the elements of two vectors.
Array zip(const Array& a, const Array& b, const std::function<Expr(const Expr&, const Expr&)>& function) {
  const Shape shape{a.size()};
  return run({shape, function(load(a.type(), 0, axes_of(shape)), load(b.type(), 1, axes_of(shape)))}, {a, b});
}

Integers zip(Op op, DType type, const Integers& a, const Integers& b) {
  return integers_of(
      zip(integers(type, a), integers(type, b), [op](const Expr& x, const Expr& y) { return binary(op, x, y); }));
}

Array cast_all(DType type, const Array& array) {
  return zip(array, array, [type](const Expr& x, const Expr&) { return cast(type, x); });
}

template <typename Error>
std::string message_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "nothing was thrown";
}

TEST(Interpreter, PaddedConvolutionsMatchPlainLoops) {
  Rng rng(1);
  for (int round = 0; round < 30; ++round) {
    const std::int64_t filters = rng.between(1, 40);
    const std::int64_t channels = rng.between(1, 40);
    const std::int64_t width = rng.between(1, 200);
    const std::int64_t taps = rng.between(1, 5);
    const Array x = random_array({channels, width}, rng);
    const Array w = random_array({filters, channels, taps}, rng);
    const Shape shape{filters, width};
    const Exprs i = axes_of(shape);
    const Expr c = axis("r0", channels);
    const Expr t = axis("r1", taps);
    const Expr at = i[1] + t - taps / 2;
    const Expr padded = select(at >= 0 && at < width, load(kFloat32, 0, {c, at}), 0.0F);
    const Array y = run({shape, sum({c, t}, padded * load(kFloat32, 1, {i[0], c, t}))}, {x, w});

    for (std::int64_t position = 0; position < y.size(); ++position) {
      double expected = 0;
      for (std::int64_t term = 0; term < channels * taps; ++term) {
        const std::int64_t column = position % width + term % taps - taps / 2;
        if (column < 0 || column >= width) continue;
        expected += x.real_at(term / taps * width + column) * w.real_at(position / width * channels * taps + term);
      }
      ASSERT_NEAR(y.real_at(position), expected, 1e-6) << "round " << round << ", element " << position;
    }
  }
}

TEST(Interpreter, SumsInDoubleButRoundsEveryOtherOperation) {
  const Array x = floats({1e8F, 1, -1e8F});
  const Expr r = axis("r0", 3);
  const auto at = [](const Expr& index) { return load(kFloat32, 0, {index}); };
  EXPECT_EQ(run({{}, sum({r}, at(r))}, {x}).real_at(0), 1);
  EXPECT_EQ(run({{}, (at(0) + at(1)) + at(2)}, {x}).real_at(0), 0);
}

TEST(Interpreter, AnEmptyReductionGivesItsIdentity) {
  const Expr r = axis("r0", size_symbol("n"));
  const auto reduced = [&](Reducer reducer, DType type) {
    const Stage stage{{}, reduce(reducer, {r}, load(type, 0, {r}))};
    return evaluate(stage, [&](int) { return Array(type, {0}); }, {{"n", 0}}).real_at(0);
  };
  EXPECT_EQ(reduced(Reducer::kProduct, kFloat32), 1);
  EXPECT_EQ(reduced(Reducer::kMax, kFloat32), -INFINITY);
  EXPECT_EQ(reduced(Reducer::kMax, kInt8), -128);
  EXPECT_EQ(reduced(Reducer::kMin, kUInt16), 65535);
}

TEST(Interpreter, IntegersWrapAndNeverTrap) {
  EXPECT_EQ(zip(Op::kAdd, kInt8, {127, -128}, {1, -1}), (Integers{-128, 127}));
  EXPECT_EQ(zip(Op::kMul, kUInt8, {16, 255}, {16, 255}), (Integers{0, 1}));
  EXPECT_EQ(zip(Op::kDiv, kInt64, {-7, 7, kLowest}, {2, 0, -1}), (Integers{-3, 0, kLowest}));
  EXPECT_EQ(zip(Op::kFloorDiv, kInt32, {-7, 7}, {2, 0}), (Integers{-4, 0}));
  EXPECT_EQ(zip(Op::kFloorMod, kInt32, {-7, 7, 7}, {2, -2, 0}), (Integers{1, -1, 0}));
  EXPECT_EQ(zip(Op::kLt, kUInt64, {-1, 1}, {1, -1}), (Integers{0, 1}));
  EXPECT_EQ(zip(Op::kShiftLeft, kUInt8, {3, 3, 3}, {7, 8, 200}), (Integers{128, 0, 0}));
  EXPECT_EQ(zip(Op::kShiftRight, kInt32, {-8, -8, 8}, {1, 99, 32}), (Integers{-4, -1, 0}));
}

TEST(Interpreter, NanWinsMinimaAndMaxima) {
  for (const Op op : {Op::kMin, Op::kMax}) {
    const Array y = zip(floats({NAN, 1}), floats({1, NAN}), [op](auto& a, auto& b) { return binary(op, a, b); });
    EXPECT_TRUE(std::isnan(y.real_at(0)) && std::isnan(y.real_at(1)));
  }
}

TEST(Interpreter, Casts) {
  EXPECT_EQ(integers_of(cast_all(kInt32, floats({-1.9F, 1.9F}))), (Integers{-1, 1}));
  EXPECT_EQ(integers_of(cast_all(kBool, floats({0.1F, -0.0F, NAN}))), (Integers{1, 0, 1}));
  EXPECT_EQ(integers_of(cast_all(kFloat32, cast_all(kFloat16, floats({2049, 2051})))), (Integers{2048, 2052}));
  EXPECT_EQ(cast_all(kFloat64, integers(kUInt64, {-1, 0})).real_at(0), 0x1p64);
  const Array bits = zip(floats({1, -2}), floats({0, 0}), [](auto& a, auto&) { return bitcast(kInt32, a); });
  EXPECT_EQ(integers_of(bits), (Integers{0x3f800000, -0x40000000}));
}

TEST(Interpreter, ALoadOutOfBoundsCountsOnlyWhereItsBranchIsTaken) {
  const Shape shape{3};
  const Expr i = axes_of(shape)[0];
  const Expr next = load(kFloat32, 0, {i + 1});
  const std::vector x{floats({1, 2, 3})};
  EXPECT_EQ(integers_of(run({shape, select(i < 2, next, 9.0F)}, x)), (Integers{2, 3, 9}));
  EXPECT_THROW(run({shape, select(i < 1, 9.0F, next)}, x), InternalError);
  EXPECT_THROW(run({shape, select(i < 2, next, 9.0F) + next}, x), InternalError);
  EXPECT_THROW(run({shape, next + select(i < 2, next, 9.0F)}, x), InternalError);
  // Inside the tensor's memory, but outside its row.
  EXPECT_THROW(run({shape, load(kFloat32, 0, {0, i})}, {Array(kFloat32, {2, 2})}), InternalError);
}

TEST(Interpreter, MovesStrings) {
  const Shape shape{3};
  const Array words = Array::of<std::string>(kString, {3}, {"a", "", "long enough to be on the heap"});
  const Array reversed = run({shape, load(kString, 0, {2 - axes_of(shape)[0]})}, {words});
  EXPECT_TRUE(std::ranges::equal(reversed.elements<std::string>(),
                                 std::vector<std::string>{"long enough to be on the heap", "", "a"}));
}

TEST(Interpreter, ChosenElementsOfATaskAreThoseOfTheWhole) {
  const Shape shape{37, 300};
  const Exprs i = axes_of(shape);
  const Expr r = axis("r0", 300);
  const Task task{.inputs = {{{kFloat32, shape}}},
                  .stages = {{shape, exp(load(kFloat32, 0, i))},
                             {{37}, sum({r}, load(kFloat32, 1, {i[0], r}))},
                             {shape, load(kFloat32, 1, i) / load(kFloat32, 2, {i[0]})}}};
  Rng rng(2);
  const std::vector inputs{random_array({37, 300}, rng)};
  const Array whole = evaluate(task, inputs);
  Integers positions{0, 299, 300, 0, whole.size() - 1};
  for (int k = 0; k < 200; ++k) positions.push_back(rng.between(0, whole.size() - 1));
  const Array chosen = evaluate_elements(task, inputs, {}, positions);
  for (std::int64_t k = 0; k < chosen.size(); ++k) EXPECT_EQ(chosen.real_at(k), whole.real_at(positions[k]));
}

TEST(GraphInterpreter, NamesTheNodeOfABadIndex) {
  GraphBuilder builder;
  const Tensor indices = builder.parameter({kInt64, {size_symbol("n")}});
  const Tensor table = builder.constant(floats({10, 20, 30}));
  builder.set_origin({"lookup", "Gather"});
  const Tensor found = builder.compute(indices.shape, [&](auto& i) { return table({checked_index(indices(i), 3)}); });
  const Graph graph = std::move(builder).finish({found});

  const GraphResults results = evaluate(graph, std::vector{integers(kInt64, {2, 0})});
  EXPECT_EQ(integers_of(results.outputs[0]), (Integers{30, 10}));
  EXPECT_EQ(results.sizes, (SizeValues{{"n", 2}}));
  EXPECT_EQ(message_of<InputError>([&] { evaluate(graph, std::vector{integers(kInt64, {3})}); }),
            "node 'lookup' (Gather): an index is out of range: 3 is not in [0, 3)");
}

TEST(GraphInterpreter, ALoopBindsItsSizesAnewInEachIteration) {
  GraphBuilder builder;
  const Tensor most = builder.parameter({kInt64, {}});
  const Tensor start = builder.constant(integers(kBool, {1}).reshaped({}));
  const Tensor seed = builder.constant(integers(kInt64, {7}));
  builder.open_block();
  const Tensor iteration = builder.parameter({kInt64, {}});
  const Tensor condition = builder.parameter({kBool, {}});
  const Tensor list = builder.parameter({kInt64, {builder.fresh_size()}});
  const Tensor longer = builder.compute(
      {list.extent(0) + 1}, [&](const Exprs& i) { return select(i[0] < list.extent(0), list(i), iteration({})); });
  const Tensor length = builder.compute({}, [&](const Exprs&) { return list.extent(0); });
  const Block body = builder.close_block({condition, longer, length});
  const std::vector<Tensor> outputs =
      builder.add_step({Loop{}, {most.id, start.id, seed.id}, {}, {body}},
                       {{kInt64, {builder.fresh_size()}}, {kInt64, {builder.fresh_size()}}});
  const Graph graph = std::move(builder).finish(outputs);

  const auto results = [&](std::int64_t count) {
    const GraphResults arrays = evaluate(graph, std::vector{integers(kInt64, {count}).reshaped({})});
    return std::vector{integers_of(arrays.outputs[0]), integers_of(arrays.outputs[1])};
  };
  EXPECT_EQ(results(3), (std::vector<Integers>{{7, 0, 1, 2}, {1, 2, 3}}));
  EXPECT_EQ(results(0), (std::vector<Integers>{{7}, {}}));
}

}  // namespace
}  // namespace tilewright
