// What each narrow arithmetic promises for inputs that no sample showed, against sums in doubles.
#include <gtest/gtest.h>

#include <cmath>
#include <ranges>

#include "codegen/codegen.h"
#include "graph/builder.h"
#include "graph/narrow/narrow.h"
#include "graph/passes/passes.h"
#include "graph/rewrites/sites.h"
#include "link/kernel_runner.h"
#include "schedules/arithmetic/offers.h"
#include "schedules/space/space.h"
#include "support/random.h"
#include "support/text.h"
#include "target/targets.h"

namespace tilewright {
namespace {

constexpr std::int64_t kImages = 2;
constexpr std::int64_t kFilters = 24;

Array filled(const Dims& dims, const std::function<double(std::int64_t)>& element) {
  const Array array(DType::kFloat32, dims);
  for (std::int64_t i = 0; i < array.size(); ++i) array.set_real(i, element(i));
  return array;
}

// A convolution without padding or bias, over square images.
struct Layer {
  std::int64_t channels = 0;
  std::int64_t taps = 1;
  std::int64_t side = 2;  // Of the output.

  Dims image() const { return {kImages, channels, side + taps - 1, side + taps - 1}; }
  Dims filters() const { return {kFilters, channels, taps, taps}; }
  std::int64_t channel_at(std::int64_t position) const { return position / (image()[2] * image()[3]) % channels; }

  Graph graph(const Array& weights) const {
    GraphBuilder builder;
    const Tensor x = builder.parameter({DType::kFloat32, std::ranges::to<Shape>(image())});
    const Tensor w = builder.constant(weights);
    const Exprs r{axis("r0", channels), axis("r1", taps), axis("r2", taps)};
    const Tensor y = builder.compute({kImages, kFilters, side, side}, [&](const Exprs& i) {
      return sum(r, x({i[0], r[0], i[2] + r[1], i[3] + r[2]}) * w({i[1], r[0], r[1], r[2]}));
    });
    Graph graph = optimise(std::move(builder).finish({y}));
    std::get<RunTask>(graph.main.steps[0].action).may_mix = true;
    name_sites(graph);
    return graph;
  }

  std::vector<double> exact(const Array& x, const Array& w) const {
    const std::int64_t width = image()[3];
    std::vector<double> sums(kImages * kFilters * side * side);
    for (std::int64_t i = 0; i < std::ssize(sums); ++i) {
      const std::int64_t filter = i / (side * side) % kFilters;
      const std::int64_t corner =
          i / (side * side * kFilters) * channels * width * width + i / side % side * width + i % side;
      for (std::int64_t k = 0; k < channels * taps * taps; ++k) {
        sums[i] += x.real_at(corner + k / (taps * taps) * width * width + k / taps % taps * width + k % taps) *
                   w.real_at(filter * channels * taps * taps + k);
      }
    }
    return sums;
  }
};

Workload only_workload(const Graph& graph) {
  return workload_of(graph.main.steps[0], std::vector<Layout>(graph.tensors.size()), {});
}

Array run(const Graph& float32, const LayerArithmetic& choice, const CpuTarget& target, const Array& x) {
  const Graph graph = narrowed(float32, {{float32[float32.main.results[0]].site, choice}});
  const Space space(only_workload(graph), target);
  std::vector<Array> inputs;
  for (const TensorId id : graph.main.steps[0].inputs) inputs.push_back(graph[id].constant.value_or(x));
  return run_kernel(space.lower(space.default_schedule()), target, inputs);
}

// Over the outputs from `first` on.
double rel_l2(const Array& actual, const std::vector<double>& wanted, std::size_t first = 0) {
  double errors = 0;
  double squares = 0;
  for (std::size_t i = first; i < wanted.size(); ++i) {
    errors += std::pow(actual.elements<float>()[i] - wanted[i], 2);
    squares += wanted[i] * wanted[i];
  }
  return std::sqrt(errors / squares);
}

using Runs = std::function<Array(const Array& x)>;

// On this CPU, and on the oldest that it can stand in for.
void for_each_arithmetic(const Layer& layer, const Array& weights,
                         const std::function<void(const Arithmetic&, const Runs&)>& check) {
  const Graph graph = layer.graph(weights);
  for (const CpuTarget& target : {host_target(host_cpu_name()), preset_target("x86-64").value()}) {
    if (!features_missing_on_host(target).empty()) continue;
    const std::vector<const Arithmetic*> offers = arithmetics_for(only_workload(graph), target);
    EXPECT_FALSE(offers.empty());
    for (const Arithmetic* arithmetic : offers) {
      SCOPED_TRACE(concat(arithmetic->name, " on ", target.cpu, ", with ", layer.taps, " taps"));
      check(*arithmetic, [&](const Array& x) { return run(graph, {std::string(arithmetic->name)}, target, x); });
    }
  }
}

class NarrowLayer : public testing::TestWithParam<Layer> {
 protected:
  Array noise(const Dims& dims, double scale = 1) {
    return filled(dims, [&](std::int64_t) { return scale * (rng.uniform() - 0.5); });
  }

  Rng rng{7};
  const Layer& layer = GetParam();
  const Array weights = noise(layer.filters());
};

INSTANTIATE_TEST_SUITE_P(Layers, NarrowLayer,
                         testing::Values(Layer{.channels = 203}, Layer{.channels = 20, .taps = 3, .side = 7}));

TEST_P(NarrowLayer, IsAsAccurateAtAnyScale) {
  for_each_arithmetic(layer, weights, [&](const Arithmetic& arithmetic, const Runs& runs) {
    for (const double scale : {1e-30, 4.0, 1e30}) {
      const Array x = noise(layer.image(), scale);
      const double error = rel_l2(runs(x), layer.exact(x, weights));
      EXPECT_LT(error, arithmetic.tolerance / 4) << "at " << scale;
      EXPECT_GT(error, 1e-6) << "it did not narrow";
    }
    for (const float zero : runs(noise(layer.image(), 0)).elements<float>()) ASSERT_EQ(zero, 0);
  });
}

TEST_P(NarrowLayer, KeepsANaNAndConfinesItToItsImage) {
  for_each_arithmetic(layer, weights, [&](const Arithmetic& arithmetic, const Runs& runs) {
    for (const std::uint32_t bits : {0x7fffffffU, 0xffc00000U, 0x7f800000U}) {
      const Array x = noise(layer.image());
      x.elements<std::uint32_t>()[x.size() / 4 + 1] = bits;
      const Array actual = runs(x);
      const std::vector<double> wanted = layer.exact(x, weights);
      for (std::size_t i = 0; i < wanted.size(); ++i) {
        const float got = actual.elements<float>()[i];
        ASSERT_TRUE(std::isfinite(wanted[i]) || std::isnan(got) || got == wanted[i]) << got << " at " << i;
      }
      EXPECT_LT(rel_l2(actual, wanted, wanted.size() / kImages), arithmetic.tolerance / 4);
    }
  });
}

// Equal factors make a sum as large as their norms allow. One element alone is as large as its row's norm.
TEST(NarrowSum, CannotOverflow) {
  for (const Layer& layer : {Layer{.channels = 4099}, Layer{.channels = 10}, Layer{.channels = 130, .taps = 3}}) {
    for (const std::int64_t spacing : {1, 1 << 20}) {
      const Array weights = filled(layer.filters(), [&](std::int64_t i) {
        return i / (layer.taps * layer.taps) % layer.channels % spacing == 0 ? -0.7 : 0;
      });
      const Array x =
          filled(layer.image(), [&](std::int64_t i) { return layer.channel_at(i) % spacing == 0 ? -3.1 : 0; });
      for_each_arithmetic(layer, weights, [&](const Arithmetic& arithmetic, const Runs& runs) {
        EXPECT_LT(rel_l2(runs(x), layer.exact(x, weights)), arithmetic.tolerance);
      });
    }
  }
}

class CalibratedBytes : public testing::Test {
 protected:
  void SetUp() override {
    if (!std::ranges::contains(arithmetics_for(only_workload(graph), host), find_arithmetic("int8")))
      GTEST_SKIP() << "this CPU has no dot product of bytes";
  }

  double error(const ChannelStatistics& statistics, const Array& x) const {
    return rel_l2(run(graph, {"int8", statistics}, host, x), layer.exact(x, weights));
  }

  Rng rng{3};
  const Layer layer{.channels = 512, .side = 5};
  const Array weights = filled(layer.filters(), [&](std::int64_t) { return rng.uniform() - 0.5; });
  const Graph graph = layer.graph(weights);
  const CpuTarget host = host_target(host_cpu_name());
};

TEST_F(CalibratedBytes, GainFromSmoothingAndTakeInputsFourTimesAsLarge) {
  ChannelStatistics statistics{std::vector<float>(layer.channels), std::vector<float>(layer.channels, 1)};
  statistics.peaks[17] = 60;
  const auto inputs = [&](double scale) {
    return filled(layer.image(), [&](std::int64_t i) {
      return scale * statistics.peaks[layer.channel_at(i)] * (2 * rng.uniform() - 1);
    });
  };
  const Array x = inputs(1);
  // The outlying channel is most of the result, so these errors are small in any case.
  EXPECT_LT(error(statistics, x), 0.6 * error({}, x));
  EXPECT_LT(error(statistics, inputs(4)), 1.25 * error(statistics, x));
}

TEST_F(CalibratedBytes, GainFromBiasCorrectionAndTakeInputsFourTimesAsLarge) {
  const ChannelStatistics statistics{.means = std::vector<float>(layer.channels, 1)};
  const auto inputs = [&](double scale) {
    return filled(layer.image(), [&](std::int64_t) { return scale * (0.9 + 0.2 * rng.uniform()); });
  };
  const Array x = inputs(1);
  EXPECT_LT(error(statistics, x), 0.5 * error({}, x));
  EXPECT_LT(error(statistics, inputs(4)), error({}, x));
}

}  // namespace
}  // namespace tilewright
