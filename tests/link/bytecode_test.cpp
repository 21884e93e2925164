// Built libraries against the reference interpreter, on graphs that stretch the bytecode rather than the kernels.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "codegen/codegen.h"
#include "compiler/bound_sizes.h"
#include "compiler/inputs.h"
#include "graph/builder.h"
#include "graph/interpreter.h"
#include "graph/passes/passes.h"
#include "link/link.h"
#include "link/size_compiler.h"
#include "measure/library.h"
#include "support/error.h"
#include "support/random.h"
#include "support/text.h"
#include "target/targets.h"
#include "tests/link/default_schedules.h"

namespace tilewright {
namespace {

using Arrays = std::vector<Array>;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr DType kInt = DType::kInt64;

Array ints(const std::vector<std::int64_t>& values) { return Array::of(kInt, {std::ssize(values)}, values); }
Array scalar(std::int64_t value) { return ints({value}).reshaped({}); }
Array flag(bool value) { return Array::of<std::uint8_t>(DType::kBool, {}, {value}); }

class BytecodeTest : public testing::Test {
 protected:
  BytecodeTest() { builder.set_origin({"the_node", "Op"}); }

  void build(const std::vector<Tensor>& outputs, const std::vector<NamedShapes>& opt_shapes = {{}}) {
    graph = std::move(builder).finish(outputs);
    for (const TensorId id : graph.main.parameters) graph.input_names.push_back(concat("in", id));
    for (std::size_t k = 0; k < outputs.size(); ++k) graph.output_names.push_back(concat("out", k));
    const Graph optimised = optimise(graph, {.simplify_and_fuse = false});
    std::vector<SizeValues> typical;
    for (const NamedShapes& shapes : opt_shapes) {
      complete_sizes(optimised,
                     typical.emplace_back(typical_sizes(optimised, given_sizes(input_ports(optimised), shapes))));
    }
    CpuTarget target = host_target(host_cpu_name());
    target.threads = 2;
    const File file = File::in_memory();
    link_shared_library(compile_model(with_default_schedules(optimised, target, typical), target, {"model"}), file);
    library = Library::load(file, target.threads, nullptr);
  }

  static NamedArrays by_position(const Arrays& inputs) {
    NamedArrays named;
    for (const Array& input : inputs) named.push_back({"", input});
    return named;
  }

  void expect_right(const Arrays& inputs) const {
    const Arrays expected = evaluate(graph, inputs).outputs;
    const NamedArrays actual = library->run(by_position(inputs));
    ASSERT_EQ(actual.size(), expected.size());
    for (std::size_t k = 0; k < expected.size(); ++k) {
      const Array& got = actual[k].array;
      ASSERT_EQ(got.dims(), expected[k].dims()) << "output " << k;
      EXPECT_TRUE(got.type() == DType::kString
                      ? std::ranges::equal(got.elements<std::string>(), expected[k].elements<std::string>())
                      : std::ranges::equal(got.bytes(), expected[k].bytes()))
          << "output " << k;
    }
  }

  void expect_refused(const Arrays& inputs, const std::string& message) const {
    EXPECT_THAT([&] { library->run(by_position(inputs)); }, ThrowsMessage<InputError>(HasSubstr(message)));
  }

  Tensor plus(const Tensor& x, const Expr& addend) {
    return builder.compute(x.shape, [&](const Exprs& i) { return x(i) + addend; });
  }

  GraphBuilder builder;
  Graph graph;
  std::optional<Library> library;
  const Expr n = size_symbol("n");
};

TEST_F(BytecodeTest, ResultsMayBeInputsConstantsOrRepeated) {
  const Tensor x = builder.parameter({kInt, {n}});
  const Tensor y = plus(x, 1);
  build({x, builder.constant(ints({7, 8})), y, y, plus(y, n)});
  for (const Array& input : {ints({1, 2, 3}), ints({}), ints({5})}) expect_right({input});
}

TEST_F(BytecodeTest, RandomDataflowKeepsEveryLiveTensorIntact) {
  Rng rng(3);
  std::vector<Tensor> made{builder.parameter({kInt, {n}})};
  while (made.size() < 200) {
    const Tensor a = made[made.size() - 1 - rng.below(std::min<std::size_t>(made.size(), 4))];
    const Tensor b = rng.pick(made);
    made.push_back(builder.compute({n * rng.between(1, 2)}, [&](const Exprs& i) {
      return 3 * a({floor_mod(i[0], a.extent(0))}) + b({floor_mod(i[0] + 1, b.extent(0))});
    }));
  }
  build({made[199], made[198], made[120]});
  for (const std::int64_t size : {9, 40, 1, 40}) {
    std::vector<std::int64_t> values(size);
    std::ranges::generate(values, [&] { return rng.between(0, 99); });
    expect_right({ints(values)});
  }
}

TEST_F(BytecodeTest, SizesFromDataAreCheckedBeforeAnythingIsAllocated) {
  const Tensor count = builder.parameter({kInt, {}});
  const Expr size = builder.as_size(count({}));
  build({plus(builder.compute({size, size}, [](const Exprs& i) { return i[0] * i[1]; }), 1)});
  expect_right({scalar(5)});
  expect_refused({scalar(-2)}, "node 'the_node' (Op): a computed size is negative: -2");
  expect_refused({scalar(std::int64_t{1} << 32)},
                 "node 'the_node' (Op): int64[4294967296,4294967296] is past the limit");
  expect_right({scalar(0)});
  expect_right({scalar(300)});
}

TEST_F(BytecodeTest, ShapesAndIndicesAreRefusedWithTheirValues) {
  const Tensor table = builder.parameter({kInt, {n}});
  const Tensor indices = builder.parameter({kInt, {n}});
  builder.require({n < 4, "too long"});
  build({builder.compute({n}, [&](const Exprs& i) { return table({checked_index(indices(i), n)}); })});
  expect_refused({ints({1, 2}), ints({0})}, "input 'in1' is int64[1], but the model expects int64[n=2]");
  expect_refused({ints({1, 2, 3, 4}), ints({0, 0, 0, 0})}, "node 'the_node' (Op): too long; here n is 4");
  expect_refused({ints({1, 2}), ints({0, 9})}, "out of range for an extent of 2; the indices given run from 0 to 9");
  expect_refused({ints({1, 2})}, "input 'in1' is missing; the model expects int64[n]");
  expect_right({ints({1, 2}), ints({1, 0})});
}

TEST_F(BytecodeTest, ABranchThatIsNotTakenMayHaveAnImpossibleShape) {
  const Tensor x = builder.parameter({kInt, {n}});
  const Tensor condition = builder.parameter({DType::kBool, {}});
  const Tensor outer = plus(x, 10);
  builder.open_block();
  builder.require({n >= 3, "too short"});
  const Tensor tail = builder.compute({n - 3}, [&](const Exprs& i) { return outer({i[0] + 3}); });
  const Block then = builder.close_block({plus(tail, 1)});
  builder.open_block();
  const Block otherwise = builder.close_block({outer});
  const Tensor chosen = builder.add_step({.action = Branch{}, .inputs = {condition.id}, .blocks = {then, otherwise}},
                                         {{kInt, {builder.fresh_size()}}})[0];
  build({plus(chosen, 100), chosen});
  expect_right({ints({1, 2, 3, 4, 5}), flag(true)});
  expect_right({ints({1}), flag(false)});
  expect_refused({ints({1}), flag(true)}, "too short");
}

TEST_F(BytecodeTest, ALoopMaySwapGrowCollectAndStopEarly) {
  const Tensor x = builder.parameter({kInt, {n}});
  const Tensor limit = builder.parameter({kInt, {}});
  const Tensor outer = plus(x, 1);
  const Tensor start = builder.constant(flag(true));
  const Tensor seed = builder.constant(ints({4}));
  builder.open_block();
  const Tensor iteration = builder.parameter({kInt, {}});
  builder.parameter({DType::kBool, {}});
  const Tensor a = builder.parameter({kInt, {builder.fresh_size()}});
  const Tensor b = builder.parameter({kInt, {builder.fresh_size()}});
  const Tensor longer = builder.compute(
      {a.extent(0) + 1}, [&](const Exprs& i) { return select(i[0] < a.extent(0), a(i), iteration({})); });
  const Tensor go_on = builder.compute({}, [&](const Exprs&) { return iteration({}) < 700; });
  const Block body = builder.close_block({go_on, b, longer, plus(plus(outer, iteration({})), 2), iteration});
  const Expr count = builder.fresh_size();
  const std::vector<Tensor> results = builder.add_step(
      {.action = Loop{}, .inputs = {limit.id, start.id, x.id, seed.id}, .blocks = {body}},
      {{kInt, {builder.fresh_size()}}, {kInt, {builder.fresh_size()}}, {kInt, {count, n}}, {kInt, {count}}});
  build({results[0], plus(results[1], 1), results[2], results[3]});
  for (const std::int64_t iterations : {3, 0, 1, 1000, 2})
    expect_right({ints(std::vector<std::int64_t>(40, 6)), scalar(iterations)});
  expect_right({ints({}), scalar(2)});
}

TEST_F(BytecodeTest, StringsFromTheCallerAndTheModelMix) {
  const Tensor given = builder.parameter({DType::kString, {n}});
  const Tensor known = builder.constant(Array::of<std::string>(DType::kString, {2}, {"", "cat"}));
  const auto is_cat = [&](const Exprs& i) { return eq(bitcast(kInt, given(i)), bitcast(kInt, known({1}))); };
  build({builder.compute({n}, is_cat),
         builder.compute({n}, [&](const Exprs& i) { return select(is_cat(i), known({0}), given(i)); }), known});
  expect_right({Array::of<std::string>(DType::kString, {4}, {"dog", "cat", "", std::string("a\0b", 3)})});
  expect_right({Array::of<std::string>(DType::kString, {1}, {"bird"})});
}

TEST_F(BytecodeTest, ARunTakesTheKernelTunedAtTheNearestSize) {
  build({plus(builder.parameter({kInt, {n}}), 1)}, {{{"in0", {100}}}, {{"in0", {4}}}, {{"in0", {2500}}}});
  for (const auto& [size, tuned] : {std::pair{0, 4}, {19, 4}, {21, 100}, {499, 100}, {501, 2500}, {9999, 2500}}) {
    const Arrays inputs{ints(std::vector<std::int64_t>(size, 3))};
    expect_right(inputs);
    EXPECT_THAT(library->profile(by_position(inputs)).steps,
                testing::ElementsAre(testing::Field(&StepTime::workload, testing::EndsWith(concat("/", tuned)))));
  }
}

Expr random_size(Rng& rng, int depth) {
  if (depth == 0) return rng.chance(0.6) ? size_symbol(rng.chance(0.5) ? "a" : "b") : Expr(rng.between(-5, 9));
  const Expr x = random_size(rng, depth - 1);
  const Expr y = random_size(rng, static_cast<int>(rng.below(depth)));
  const Expr scaled = cast(DType::kFloat32, x) * 0.7F;
  return rng.pick(Exprs{x + y, x - y, x * y, x / y, floor_div(x, y), floor_mod(x, y), min(x, y), max(x, y), abs(x),
                        select(x < y || !eq(x, 2), x, y), cast(kInt, unary(Op::kCeil, -scaled)),
                        cast(kInt, sqrt(abs(scaled))), cast(kInt, cast(DType::kInt8, x * 50)), unary(Op::kNot, x)});
}

TEST(SizeCompiler, AgreesWithTheInterpreter) {
  Rng rng(4);
  for (int trial = 0; trial < 500; ++trial) {
    const Expr size = random_size(rng, 3);
    const SizeValues values{{"a", rng.between(0, 12)}, {"b", rng.between(0, 12)}};
    bytecode::Program program;
    SizeCompiler compiler(program);
    for (const auto& [name, value] : values) {
      compiler.bind(size_symbol(name), compiler.fresh());
      program.sizes.back() = value;
    }
    const bytecode::SizeId result = compiler.compile(size);
    program.prologue.append_range(program.body);
    for (const bytecode::Instruction& instruction : program.prologue) {
      const auto& compute = std::get<bytecode::ComputeSize>(instruction);
      program.sizes[compute.result] = evaluate(compute, program.sizes);
    }
    ASSERT_EQ(program.sizes[result], evaluate(Task{.stages = {{{}, size}}}, {}, values).integer_at(0)) << size;
  }
}

}  // namespace
}  // namespace tilewright
