#include <gtest/gtest.h>

#include "schedules/space/shipped_model.h"
#include "tests/schedules/properties.h"

namespace tilewright {
namespace {

struct Slide {
  std::int64_t taps = 3;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t pad = 1;

  static Slide random(Rng& rng) {
    const std::int64_t taps = rng.pick(std::array{1, 2, 3, 3, 5});
    return {taps, rng.between(1, 2), rng.chance(0.2) ? 2 : 1, rng.between(0, taps / 2)};
  }
  static Slide for_winograd(Rng& rng) {
    return {.taps = rng.pick(std::array{3, 3, 3, 4, 5}), .stride = rng.between(1, 2), .pad = rng.between(0, 1)};
  }
  std::int64_t reach() const { return (taps - 1) * dilation + 1; }
  Expr positions(const Expr& extent) const { return max(floor_div(extent + 2 * pad - reach(), stride) + 1, 0); }
  Expr at(const Expr& position, const Expr& tap) const { return position * stride + tap * dilation - pad; }
};

Expr padded(const Tensor& x, const Exprs& i, const Expr& fill) {
  return select(0 <= i[2] && i[2] < x.extent(2) && 0 <= i[3] && i[3] < x.extent(3), x(i), fill);
}

Tensor convolution(Model& m, const Tensor& x, std::int64_t outputs, std::int64_t groups, const Slide& down,
                   const Slide& across) {
  const std::int64_t inputs = x.extent(1)->integer / groups;
  const bool in_bytes = x.type == DType::kUInt8;
  const DType total = in_bytes ? DType::kInt32 : x.type;
  const Tensor w = m.weights({outputs * groups, inputs, down.taps, across.taps}, in_bytes ? DType::kInt8 : x.type);
  const Tensor bias = m.weights({outputs * groups}, total);
  const Expr fill = in_bytes && m.rng.chance(0.5) ? m.input({}, x.type)({}) : 0;
  const Exprs r{axis("c", inputs), axis("y", down.taps), axis("x", across.taps)};
  return m.compute(
      {x.extent(0), outputs * groups, down.positions(x.extent(2)), across.positions(x.extent(3))}, [&](const Exprs& i) {
        const Expr pixel = padded(
            x, {i[0], floor_div(i[1], outputs) * inputs + r[0], down.at(i[2], r[1]), across.at(i[3], r[2])}, fill);
        return sum(r, cast(total, pixel) * cast(total, w({i[1], r[0], r[1], r[2]}))) + bias({i[1]});
      });
}

Tensor epilogue(Model& m, const Tensor& x) {
  const Tensor residual = m.input(x.shape);
  const std::size_t kind = m.rng.below(4);
  return m.compute(x.shape, [&](const Exprs& i) {
    const Expr y = x(i);
    return std::array{y, max(y + residual(i), 0), y * sigmoid(y), (erf(y * 0.7F) + 1) * y * 0.5F}[kind];
  });
}

Tensor random_image(Model& m, std::int64_t channels, std::int64_t least = 1, DType type = DType::kFloat32) {
  const Expr batch = m.rng.chance(0.7) ? Expr(1) : min(m.extent(), 3);
  const Expr height = m.extent(least);
  return m.image(batch, channels, height, m.extent(least), type);
}

Tensor concatenation(Model& m, const Tensor& a, const Tensor& b, int axis) {
  Shape shape = a.shape;
  shape[axis] = a.extent(axis) + b.extent(axis);
  return m.compute(shape, [&](const Exprs& i) {
    Exprs shifted = i;
    shifted[axis] = i[axis] - a.extent(axis);
    return select(i[axis] < a.extent(axis), a(i), b(shifted));
  });
}

Tensor reduced(Model& m, const Tensor& x, int position, Reducer reducer) {
  Shape shape = x.shape;
  shape[position] = 1;
  const Expr k = axis("k", x.extent(position));
  return m.compute(shape, [&](Exprs i) {
    i[position] = k;
    return reduce(reducer, {k}, x(i));
  });
}

Expr broadcast(const Tensor& x, Exprs i, int position) {
  i[position] = 0;
  return x(i);
}

Tensor softmax(Model& m, const Tensor& x, int position) {
  const Tensor largest = reduced(m, x, position, Reducer::kMax);
  const Tensor e = m.compute(x.shape, [&](const Exprs& i) { return exp(x(i) - broadcast(largest, i, position)); });
  const Tensor total = reduced(m, e, position, Reducer::kSum);
  const Tensor scale = m.compute(total.shape, [&](const Exprs& i) { return 1 / total(i); });
  return m.compute(x.shape, [&](const Exprs& i) { return e(i) * broadcast(scale, i, position); });
}

Tensor pooling(Model& m, const Tensor& x, const Slide& slide, Reducer reducer) {
  const Exprs r{axis("y", slide.taps), axis("x", slide.taps)};
  const Shape shape{x.extent(0), x.extent(1), slide.positions(x.extent(2)), slide.positions(x.extent(3))};
  return m.compute(shape, [&](const Exprs& i) {
    return reduce(reducer, r,
                  padded(x, {i[0], i[1], slide.at(i[2], r[0]), slide.at(i[3], r[1])}, identity_of(reducer, x.type)));
  });
}

TEST(ShippedCostModel, IsOfTodaysFeatures) {
  EXPECT_TRUE(shipped_cost_model().is_trained()) << "run scripts/train-cost-model";
}

TEST(RandomSchedules, Convolution) {
  expect_schedules_match_reference(18, [](Model& m) {
    const Slide down = Slide::random(m.rng);
    const Slide across = Slide::random(m.rng);
    const Tensor x = random_image(m, m.channels(), std::max(down.reach(), across.reach()));
    return epilogue(m, convolution(m, x, m.channels(), 1, down, across));
  });
}

TEST(RandomSchedules, ConvolutionThatSuitsWinograd) {
  const auto write = [](Model& m) {
    const Slide down = Slide::for_winograd(m.rng);
    const Slide across = Slide::for_winograd(m.rng);
    const Tensor x = random_image(m, m.channels() + 16, 6);
    return epilogue(m, convolution(m, x, m.channels() + 16, 1, down, across));
  };
  expect_schedules_match_reference(6, write);
  expect_schedules_match_reference(12, write, "winograd");
}

TEST(RandomSchedules, DilatedConvolution) {
  const auto write = [](Model& m) {
    const std::int64_t rate = m.rng.pick(std::array{2, 3, 4, 12});
    const Slide slide{.dilation = rate, .pad = rate};
    return epilogue(m, convolution(m, random_image(m, m.channels() + 16, 6), m.channels() + 16, 1, slide, slide));
  };
  expect_schedules_match_reference(6, write);
  expect_schedules_match_reference(6, write, "winograd");
}

TEST(RandomSchedules, ChainOfConvolutions) {
  const auto write = [](Model& m) {
    m.rewrite_everywhere = "chain-tasks";
    const Slide pointwise{.taps = 1, .pad = 0};
    const Slide first = m.rng.chance(0.6) ? pointwise : Slide{.stride = m.rng.between(1, 2)};
    const Slide second = Slide::random(m.rng);
    const std::int64_t wide = m.channels() + 70;
    const Tensor x = convolution(m, random_image(m, m.channels(), 3 * second.reach()), wide, 1, first, first);
    const bool is_depthwise = m.rng.chance(0.6);
    const Tensor y = convolution(m, x, is_depthwise ? 1 : m.channels(), is_depthwise ? wide : 1, second, second);
    return epilogue(m, convolution(m, y, m.channels(), 1, pointwise, pointwise));
  };
  expect_schedules_match_reference(12, write);
}

TEST(RandomSchedules, ChainOfProducts) {
  const auto write = [](Model& m) {
    m.rewrite_everywhere = "chain-tasks";
    Tensor x = m.input({m.extent(2) * 3, m.channels() + 1});
    for (const std::int64_t columns : {m.channels() + 70, m.channels() + 1}) {
      const Expr k = axis("k", x.extent(1));
      const Tensor w = m.weights({x.extent(1)->integer, columns});
      x = m.compute({x.extent(0), columns},
                    [&](const Exprs& i) { return max(sum({k}, x({i[0], k}) * w({k, i[1]})), 0); });
    }
    return m.rng.chance(0.5) ? softmax(m, x, 1) : x;
  };
  expect_schedules_match_reference(9, write);
}

TEST(RandomSchedules, ConvolutionOfBytesThatSuitsWinograd) {
  expect_schedules_match_reference(12, [](Model& m) {
    const Slide down = Slide::for_winograd(m.rng);
    const Slide across = Slide::for_winograd(m.rng);
    const Tensor x = random_image(m, m.channels() + 16, 6, DType::kUInt8);
    return convolution(m, x, m.channels() + 16, 1, down, across);
  });
}

TEST(RandomSchedules, GroupedAndDepthwiseConvolution) {
  expect_schedules_match_reference(15, [](Model& m) {
    const bool is_depthwise = m.rng.chance(0.5);
    const std::int64_t groups = is_depthwise ? m.channels() : m.rng.between(2, 5);
    const Slide slide = Slide::random(m.rng);
    const Tensor x = random_image(m, groups * (is_depthwise ? 1 : m.channels()), slide.reach());
    return epilogue(m, convolution(m, x, is_depthwise ? m.rng.between(1, 2) : m.channels(), groups, slide, slide));
  });
}

TEST(RandomSchedules, ConvolutionOfBytes) {
  expect_schedules_match_reference(24, [](Model& m) {
    const bool is_depthwise = m.rng.chance(0.25);
    const std::int64_t groups = is_depthwise ? m.channels() : m.rng.pick(std::array{1, 1, 2});
    const Slide slide = Slide::random(m.rng);
    const Tensor x = random_image(m, groups * (is_depthwise ? 1 : m.channels()), slide.reach(), DType::kUInt8);
    return convolution(m, x, is_depthwise ? 1 : m.channels(), groups, slide, slide);
  });
}

TEST(RandomSchedules, ProductOfBytes) {
  expect_schedules_match_reference(12, [](Model& m) {
    const Expr k = axis("k", m.extent() * m.rng.between(1, 4));
    const Tensor a = m.input({m.extent(), extent_of(k)}, DType::kUInt8);
    const Tensor b = m.input({m.extent(), extent_of(k)}, DType::kInt8);
    return m.compute({a.extent(0), b.extent(0)}, [&](const Exprs& i) {
      return sum({k}, cast(DType::kInt32, a({i[0], k})) * cast(DType::kInt32, b({i[1], k})));
    });
  });
}

TEST(RandomSchedules, ConvolutionOfAnUpsampledConcatenation) {
  expect_schedules_match_reference(9, [](Model& m) {
    const Tensor small = random_image(m, m.channels());
    const Shape shape{small.extent(0), small.extent(1), small.extent(2) * 2, small.extent(3) * 2};
    const Tensor large =
        m.compute(shape, [&](const Exprs& i) { return small({i[0], i[1], floor_div(i[2], 2), floor_div(i[3], 2)}); });
    const Tensor both = concatenation(m, large, m.image(shape[0], m.channels(), shape[2], shape[3]), 1);
    const Slide slide = m.rng.chance(0.5) ? Slide{} : Slide{.taps = 1, .pad = 0};
    return convolution(m, both, m.channels(), 1, slide, slide);
  });
}

TEST(RandomSchedules, MatrixProduct) {
  expect_schedules_match_reference(24, [](Model& m) {
    const bool has_weights = m.rng.chance(0.5);
    const bool is_transposed = m.rng.chance(0.5);
    const Expr batch = m.extent();
    const Expr rows = m.extent();
    const Expr depth = has_weights ? Expr(m.rng.pick(std::array{1, 7, 64, 131, 384})) : m.extent();
    const Expr columns = has_weights ? Expr(m.channels() * m.rng.between(1, 3)) : m.extent();
    const Tensor a = m.input({batch, rows, depth});
    const Shape second = is_transposed ? Shape{columns, depth} : Shape{depth, columns};
    const Tensor b =
        has_weights ? m.weights({1, second[0]->integer, second[1]->integer}) : m.input({batch, second[0], second[1]});
    const Expr k = axis("k", depth);
    return epilogue(m, m.compute({batch, rows, columns}, [&](const Exprs& i) {
      return sum({k},
                 a({i[0], i[1], k}) * b({has_weights ? 0 : i[0], is_transposed ? i[2] : k, is_transposed ? k : i[2]}));
    }));
  });
}

// In an arithmetic of few bits, the second product's rows are stored narrow.
TEST(RandomSchedules, ChainOfProductsThatFillTiles) {
  expect_schedules_match_reference(6, [](Model& m) {
    Tensor x = m.input({m.extent() + 8, m.extent() + 32});
    for (const Tensor& w : {m.input({x.extent(1), 48}), m.weights({48, m.channels() + 16})}) {
      const Expr k = axis("k", x.extent(1));
      x = m.compute({x.extent(0), w.extent(1)}, [&](const Exprs& i) { return sum({k}, x({i[0], k}) * w({k, i[1]})); });
    }
    return x;
  });
}

TEST(RandomSchedules, MatrixProductInPairedSteps) {
  const auto write = [](Model& m) {
    const Expr k = axis("k", 4 * m.rng.between(2, 20));
    const Expr batch = min(m.extent(), 3);
    const Tensor x = m.input({batch, m.extent(2), extent_of(k)});
    const Tensor w = m.weights({extent_of(k)->integer, m.channels() + 16});
    return epilogue(m, m.compute({batch, x.extent(1), w.extent(1)},
                                 [&](const Exprs& i) { return sum({k}, x({i[0], i[1], k}) * w({k, i[2]})); }));
  };
  expect_schedules_match_reference(12, write, "paired");
}

TEST(RandomSchedules, PointwiseConvolutionInPairedSteps) {
  const auto write = [](Model& m) {
    Tensor x = random_image(m, 8 * m.rng.between(1, 6), 3);
    if (m.rng.chance(0.4)) x = concatenation(m, x, m.image(x.extent(0), 12, x.extent(2), x.extent(3)), 1);
    const Slide slide{.taps = 1, .stride = m.rng.between(1, 2), .pad = m.rng.chance(0.2) ? 1 : 0};
    return epilogue(m, convolution(m, x, m.channels() + 16, 1, slide, slide));
  };
  expect_schedules_match_reference(18, write, "paired");
}

TEST(RandomSchedules, SumsLongEnoughForBlocks) {
  expect_schedules_match_reference(18, [](Model& m) {
    const Exprs k{axis("j", m.extent()), axis("k", m.extent() * m.rng.pick(std::array{5, 64, 171}))};
    const Tensor x = m.input({m.extent(), extent_of(k[0]), extent_of(k[1]) + 1});
    const Tensor w = m.input({extent_of(k[0]), extent_of(k[1]), m.channels()});
    const std::size_t kind = m.rng.below(3);
    return m.compute({kind == 1 ? 1 : x.extent(0), kind == 0 ? 1 : w.extent(2)}, [&](const Exprs& i) {
      const Expr row = x({i[0], k[0], k[1]});
      const Expr column = w({k[0], k[1], i[1]});
      return sum(k, std::array{row, column, row * column}[kind]);
    });
  });
}

TEST(RandomSchedules, ReductionWithFewerResultsThanThreads) {
  expect_schedules_match_reference(9, [](Model& m) {
    const Expr k = axis("k", m.extent() + 40'000);
    const Tensor x = m.input({m.rng.between(2, 3), extent_of(k)});
    if (m.rng.chance(0.5)) return reduced(m, x, 1, m.rng.chance(0.5) ? Reducer::kSum : Reducer::kMax);
    const Tensor w = m.input({extent_of(k), m.rng.between(1, 9)});
    return m.compute({x.extent(0), w.extent(1)},
                     [&](const Exprs& i) { return max(sum({k}, x({i[0], k}) * w({k, i[1]})), 0); });
  });
}

TEST(RandomSchedules, Pooling) {
  expect_schedules_match_reference(12, [](Model& m) {
    const Slide slide = Slide::random(m.rng);
    const Reducer reducer = m.rng.chance(0.5) ? Reducer::kMax : Reducer::kSum;
    return pooling(m, random_image(m, m.channels(), slide.reach()), slide, reducer);
  });
}

TEST(RandomSchedules, WindowFusedWithItsProducer) {
  expect_schedules_match_reference(24, [](Model& m) {
    const DType type = m.rng.chance(0.3) ? DType::kUInt8 : DType::kFloat32;
    const Slide first = m.rng.chance(0.7) ? Slide{.taps = 1, .pad = 0} : Slide{.stride = 2};
    const Slide second = Slide::random(m.rng);
    const std::int64_t channels = m.channels() * m.rng.between(1, 2);
    const Tensor x = random_image(m, m.channels() + 1, 2 * second.reach(), type);
    const Tensor total = convolution(m, x, channels, 1, first, first);
    const Tensor wide = m.compute(total.shape, [&](const Exprs& i) { return cast(type, max(total(i), -1)); });
    return m.rng.chance(0.7) ? convolution(m, wide, 1, channels, second, second)
                             : pooling(m, wide, second, Reducer::kMax);
  });
}

TEST(RandomSchedules, Attention) {
  expect_schedules_match_reference(12, [](Model& m) {
    const Expr heads = m.rng.between(1, 3);
    const std::int64_t to_fill_tiles = m.rng.chance(0.4) ? 32 : 0;
    const Expr d = axis("d", m.channels() + 1 + to_fill_tiles);
    const Expr k = axis("k", m.extent(2) * m.rng.between(1, 3) + to_fill_tiles);
    const Tensor queries = m.input({m.extent() + to_fill_tiles / 4, heads, extent_of(d)});
    const Tensor keys = m.input({extent_of(k), heads, extent_of(d)});
    const Tensor values = m.input({extent_of(k), heads, m.channels()});
    const Tensor mask = m.input({extent_of(k)});
    const Tensor scores = m.compute({heads, queries.extent(0), extent_of(k)}, [&](const Exprs& i) {
      return sum({d}, queries({i[1], i[0], d}) * keys({i[2], i[0], d})) + mask({i[2]});
    });
    const Tensor weights = softmax(m, scores, 2);
    return m.compute({queries.extent(0), heads, values.extent(2)},
                     [&](const Exprs& i) { return sum({k}, weights({i[1], i[0], k}) * values({k, i[1], i[2]})); });
  });
}

TEST(RandomSchedules, Reduction) {
  expect_schedules_match_reference(12, [](Model& m) {
    const Tensor x = random_image(m, m.channels());
    const auto position = static_cast<int>(m.rng.below(4));
    return reduced(m, x, position, static_cast<Reducer>(m.rng.below(4)));
  });
}

TEST(RandomSchedules, Softmax) {
  expect_schedules_match_reference(12, [](Model& m) {
    const Tensor x = random_image(m, m.channels());
    return softmax(m, x, static_cast<int>(m.rng.between(1, 3)));
  });
}

TEST(RandomSchedules, NormalisedEmbedding) {
  expect_schedules_match_reference(9, [](Model& m) {
    const Tensor table = m.weights({2, m.channels()});
    const Expr batch = m.extent();
    const Tensor tokens = m.input({batch, m.extent()}, DType::kInt64);
    const Shape shape{batch, tokens.extent(1), table.extent(1)};
    const Tensor x =
        m.compute(shape, [&](const Exprs& i) { return table({checked_index(tokens({i[0], i[1]}), 2), i[2]}); });
    const Tensor total = reduced(m, x, 2, Reducer::kSum);
    const Tensor centred =
        m.compute(shape, [&](const Exprs& i) { return x(i) - broadcast(total, i, 2) / cast(x.type, shape[2]); });
    const Tensor squares =
        reduced(m, m.compute(shape, [&](const Exprs& i) { return centred(i) * centred(i); }), 2, Reducer::kSum);
    return m.compute(shape, [&](const Exprs& i) { return centred(i) / sqrt(broadcast(squares, i, 2) + 0.1F); });
  });
}

// Lanes past the end sum to zero, and must not be taken for bad indices.
TEST(RandomSchedules, LookupAtASum) {
  expect_schedules_match_reference(9, [](Model& m) {
    const Tensor x = m.input({2, m.extent()});
    const Tensor table = m.input({x.extent(1), 2});
    const Expr k = axis("k", 2);
    const Tensor count =
        m.compute({x.extent(1)}, [&](const Exprs& i) { return sum({k}, cast(DType::kInt64, ne(x({k, i[0]}), 0))); });
    return m.compute(count.shape, [&](const Exprs& i) { return table({i[0], checked_index(count(i) - 1, 2)}); });
  });
}

TEST(RandomSchedules, DataMovement) {
  expect_schedules_match_reference(18, [](Model& m) {
    Tensor x = random_image(m, m.channels());
    for (int step = 0; step < 3; ++step) {
      const auto a = static_cast<int>(m.rng.below(4));
      const auto b = static_cast<int>(m.rng.below(4));
      Shape shape = x.shape;
      std::swap(shape[a], shape[b]);
      const std::size_t kind = m.rng.below(4);
      if (kind == 0) {
        x = m.compute(shape, [&](Exprs i) {
          std::swap(i[a], i[b]);
          return x(i);
        });
      } else if (kind == 1) {
        x = m.compute(shape, [&](const Exprs& i) { return x(unflatten_index(flatten_index(i, shape), x.shape)); });
      } else if (kind == 2) {
        x = concatenation(m, x, epilogue(m, m.input(x.shape)), a);
      } else {
        x = m.compute({x.extent(0), x.extent(1), x.extent(2) + 3, x.extent(3) + 2},
                      [&](const Exprs& i) { return padded(x, {i[0], i[1], i[2] - 1, i[3] - 2}, 5); });
      }
    }
    return x;
  });
}

}  // namespace
}  // namespace tilewright
