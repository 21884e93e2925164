#include "compiler/bound_sizes.h"

#include <gtest/gtest.h>

#include "compiler/inputs.h"
#include "graph/builder.h"
#include "graph/interpreter.h"
#include "graph/passes/passes.h"

namespace tilewright {
namespace {

constexpr DType kInt = DType::kInt64;

TEST(TypicalSizes, GuessesMeetTheModelsRequirements) {
  GraphBuilder builder;
  const Tensor cache = builder.parameter({kInt, {size_symbol("batch"), size_symbol("past")}});
  const Tensor mask = builder.parameter({kInt, {size_symbol("batch"), size_symbol("total")}});
  builder.require({eq(mask.extent(1), cache.extent(1) + 1), "the mask is one longer"});
  Graph graph = std::move(builder).finish({mask});
  graph.input_names = {"cache", "mask"};
  EXPECT_EQ(typical_sizes(graph, {}), (SizeValues{{"batch", 1}, {"past", 128}, {"total", 129}}));
  EXPECT_EQ(typical_sizes(graph, given_sizes(input_ports(graph), {{"mask", {2, 8}}})),
            (SizeValues{{"batch", 2}, {"past", 7}, {"total", 8}}));
}

TEST(TypicalSizes, ThoseThatServeAsIndicesAreInRange) {
  GraphBuilder builder;
  const Tensor rows = builder.parameter({kInt, {5, 8}});
  const Tensor limit = builder.parameter({kInt, {}});
  const Tensor start = builder.constant(Array::of<std::uint8_t>(DType::kBool, {}, {1}));
  const Expr column = builder.as_size(limit({}));
  builder.open_block();
  const Tensor iteration = builder.parameter({kInt, {}});
  const Tensor go_on = builder.parameter({DType::kBool, {}});
  const Expr forward = builder.as_size(iteration({}));
  const Expr backward = builder.as_size(4 - iteration({}));
  const Tensor both = builder.compute({}, [&](const Exprs&) { return rows({forward, column}) + rows({backward, 0}); });
  const Step loop{.action = Loop{}, .inputs = {limit.id, start.id}, .blocks = {builder.close_block({go_on, both})}};
  const std::vector<Tensor> outputs = builder.add_step(loop, {{kInt, {builder.fresh_size()}}});
  SizeValues sizes;
  complete_sizes(optimise(std::move(builder).finish(outputs)), sizes);
  EXPECT_EQ(evaluate_sizes({column, forward, backward}, sizes), (Dims{0, 0, 4}));
}

}  // namespace
}  // namespace tilewright
