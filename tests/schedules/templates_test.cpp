// The templates of schedules/templates, under random schedules on random targets, against the reference interpreter.
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "graph/passes/passes.h"
#include "schedules/space/space.h"
#include "target/targets.h"
#include "tests/schedules/properties.h"

namespace tilewright {
namespace {

Expr real(const Expr& value) { return cast(DType::kFloat32, value); }

template <typename... Choices>
std::int64_t one_of(Model& m, Choices... choices) {
  return m.rng.pick(std::array<std::int64_t, sizeof...(choices)>{choices...});
}

// As [matrix, column, step], in one of the formats that models store.
Tensor stored_weights(Model& m, std::int64_t matrices, std::int64_t columns, std::int64_t depth) {
  const Shape shape{matrices, columns, depth};
  const std::int64_t bits = one_of(m, 2, 4, 4, 8);
  const std::int64_t block = one_of(m, 8, 16, 24, 32, 32, 64, 128);
  const Dims blocks{matrices, columns, (depth + block - 1) / block};
  const Tensor bytes = m.weights({matrices, columns, (depth * bits + 7) / 8}, DType::kUInt8);
  const Tensor scales = m.weights(blocks, m.rng.chance(0.5) ? DType::kFloat32 : DType::kFloat16);
  const Tensor zeros = m.weights(blocks, m.rng.chance(0.7) ? DType::kUInt8 : DType::kFloat32);
  const Tensor codebook = m.weights({16});
  const std::int64_t kind = one_of(m, 0, 0, 1, 1, 2);
  Tensor weights = m.compute(shape, [&](const Exprs& i) {
    const Expr byte = bytes({i[0], i[1], floor_div(i[2], 8 / bits)});
    const Expr code =
        binary(Op::kShiftRight, byte, cast(DType::kUInt8, floor_mod(i[2], 8 / bits) * bits)) && ((1 << bits) - 1);
    const Exprs at{i[0], i[1], floor_div(i[2], block)};
    if (kind == 2 && bits == 4) return codebook({cast(DType::kInt64, code)}) * real(scales(at));
    // Near the middle, or rounding a row of like numbers to bytes would shift all its sums.
    const Expr middle = 1 << (bits - 1);
    const Expr zero = is_float(zeros.type) ? zeros(at) + middle : real((zeros(at) && 1) + cast(zeros.type, middle - 1));
    return (real(code) - (kind == 0 ? middle : zero)) * real(scales(at));
  });
  if (m.rng.chance(0.5)) m.graph().allow_bytes.insert(weights.id);
  return weights;
}

Tensor normalised(Model& m, const Tensor& x) {
  const Expr k = axis("r0", x.extent(2));
  const Shape rows{x.extent(0), x.extent(1), 1};
  const Tensor mean = m.compute(rows, [&](const Exprs& i) { return sum({k}, x({i[0], i[1], k})) / real(x.extent(2)); });
  const Tensor centred = m.compute(x.shape, [&](const Exprs& i) { return x(i) - mean({i[0], i[1], 0}); });
  const Tensor size =
      m.compute(rows, [&](const Exprs& i) { return sqrt(sum({k}, abs(centred({i[0], i[1], k}))) + 1); });
  return m.compute(x.shape, [&](const Exprs& i) { return centred(i) / size({i[0], i[1], 0}); });
}

TEST(RandomTemplates, PackedProduct) {
  expect_schedules_match_reference(45, [](Model& m) {
    const std::int64_t depth = one_of(m, 16, 21, 32, 64, 100, 160);
    const std::int64_t columns = one_of(m, 2, 7, 32, 33, 70);
    Tensor x = m.input({m.extent(), m.extent(), depth});
    if (m.rng.chance(0.4)) x = normalised(m, x);
    const Tensor w = stored_weights(m, 1, columns, depth);
    const Tensor residual = m.input({x.extent(0), x.extent(1), columns});
    const Expr k = axis("r0", depth);
    return m.compute(residual.shape,
                     [&](const Exprs& i) { return sum({k}, x({i[0], i[1], k}) * w({0, i[2], k})) + residual(i); });
  });
}

TEST(RandomTemplates, Experts) {
  expect_schedules_match_reference(18, [](Model& m) {
    const std::int64_t depth = one_of(m, 16, 40, 64);
    const std::int64_t experts = one_of(m, 2, 3);
    const Tensor x = m.input({m.extent(), depth});
    const Tensor chosen = m.input({x.extent(0), 2}, DType::kInt64);
    const Tensor w = m.rng.chance(0.5)
                         ? stored_weights(m, experts, 37, depth)
                         : m.weights({experts, 37, depth}, m.rng.chance(0.5) ? DType::kFloat32 : DType::kBFloat16);
    const Tensor wide = m.compute(w.shape, [&](const Exprs& i) { return real(w(i)); });
    const Expr k = axis("r0", depth);
    return m.compute({x.extent(0), 2, 37}, [&](const Exprs& i) {
      return sum({k}, x({i[0], k}) * wide({checked_index(chosen({i[0], i[1]}), experts), i[2], k}));
    });
  });
}

TEST(RandomTemplates, TiedEmbedding) {
  expect_schedules_match_reference(12, [](Model& m) {
    const std::int64_t depth = one_of(m, 16, 40, 64);
    const Tensor ids = m.input({m.extent()}, DType::kInt64);
    const Tensor w = stored_weights(m, 1, 45, depth);
    const Tensor x = m.compute({ids.extent(0), depth},
                               [&](const Exprs& i) { return w({0, checked_index(ids({i[0]}) * 37 + 3, 45), i[1]}); });
    const Expr k = axis("r0", depth);
    return m.compute({ids.extent(0), 45}, [&](const Exprs& i) { return sum({k}, x({i[0], k}) * w({0, i[1], k})); });
  });
}

// Keys are a multiple of an extent, so that they fill several blocks.
Tensor attention(Model& m, bool has_mask) {
  constexpr float kLowest = std::numeric_limits<float>::lowest();
  const std::int64_t groups = one_of(m, 1, 2);
  const std::int64_t sharing = one_of(m, 2, 3);
  const Expr queries = m.extent();
  const Expr keys = m.extent(2) * 7;
  const DType stored = m.rng.chance(0.3) ? DType::kFloat16 : DType::kFloat32;
  const Tensor q = m.input({groups * sharing, queries, one_of(m, 4, 16, 20, 64)});
  const Tensor k = m.input({groups, keys, q.extent(2)}, stored);
  const Tensor v = m.input({groups, keys, one_of(m, 3, 16, 40, 80)}, stored);
  const Tensor mask = m.input({queries, keys}, DType::kInt64);
  const std::int64_t window = one_of(m, 5, 70, 1000);
  const Expr depth = axis("r0", q.extent(2));
  const Expr key = axis("r0", keys);
  const Shape rows{q.extent(0), queries, 1};
  const Tensor scores = m.compute({q.extent(0), queries, keys}, [&](const Exprs& i) {
    const Expr score = sum({depth}, q({i[0], i[1], depth}) * real(k({floor_div(i[0], sharing), i[2], depth}))) * 0.5F;
    if (has_mask) return score + select(i[2] < 9 * i[1] && mask({i[1], i[2]}) > 0, 0.0F, kLowest);
    const Expr age = 7 * i[1] + mask({i[1], 0}) - i[2];
    return select(0 <= age && age < window, score, -INFINITY);
  });
  const Tensor peak = m.compute(
      rows, [&](const Exprs& i) { return max(reduce(Reducer::kMax, {key}, scores({i[0], i[1], key})), kLowest); });
  const Tensor powers = m.compute(scores.shape, [&](const Exprs& i) { return exp(scores(i) - peak({i[0], i[1], 0})); });
  const Tensor scale =
      m.compute(rows, [&](const Exprs& i) { return 1 / max(sum({key}, powers({i[0], i[1], key})), 1); });
  const Tensor weights = m.compute(scores.shape, [&](const Exprs& i) { return powers(i) * scale({i[0], i[1], 0}); });
  return m.compute({q.extent(0), queries, v.extent(2)}, [&](const Exprs& i) {
    return sum({key}, weights({i[0], i[1], key}) * real(v({floor_div(i[0], sharing), key, i[2]})));
  });
}

TEST(RandomTemplates, AttentionInAWindow) {
  expect_schedules_match_reference(18, [](Model& m) { return attention(m, false); }, {}, Outliers::kFinite);
}

TEST(RandomTemplates, AttentionWithAMask) {
  expect_schedules_match_reference(12, [](Model& m) { return attention(m, true); }, {}, Outliers::kFinite);
}

TEST(RandomTemplates, CacheUpdate) {
  expect_schedules_match_reference(18, [](Model& m) {
    const DType type = m.rng.chance(0.3) ? DType::kFloat16 : DType::kFloat32;
    const Tensor fresh = m.input({m.extent(), m.extent(), m.channels(), 3}, type);
    const Tensor past = m.input({fresh.extent(0), m.extent(2), fresh.extent(2), 3}, type);
    const Tensor starts = m.input({fresh.extent(0)}, DType::kInt64);
    return m.compute(past.shape, [&](const Exprs& i) {
      const Expr step = i[1] - 2 * starts({i[0]});
      return select(0 <= step && step < fresh.extent(1), fresh({i[0], step, i[2], i[3]}), past(i));
    });
  });
}

Space space_of_last_task(const ModelWriter& write) {
  Rng rng(1);
  Model model(rng, false);
  const Tensor output = write(model);
  const Graph graph = optimise(std::move(model).finish({output}));
  return {workload_of(graph.main.steps.back(), std::vector<Layout>(graph.tensors.size()), {}),
          preset_target("x86-64-v3").value()};
}

TEST(Templates, RefuseWhatTheirKnobsDoNotOffer) {
  const Space space = space_of_last_task([](Model& m) { return attention(m, false); });
  Schedule schedule = space.default_schedule();
  EXPECT_EQ(schedule.form, "flash");
  EXPECT_EQ(space.objection({"direct"}), "this task needs the form 'flash'");
  schedule.decisions["tile.rows"] = 12;
  EXPECT_EQ(space.objection(schedule), "its tile does not fit the target's registers");
  schedule.decisions["prefetch"] = 2;
  EXPECT_EQ(space.objection(schedule), "prefetch is 2, but must be one of 0, 1");
  schedule.decisions["unroll"] = 2;
  EXPECT_EQ(space.objection(schedule), "there is no decision 'unroll'");
}

}  // namespace
}  // namespace tilewright
