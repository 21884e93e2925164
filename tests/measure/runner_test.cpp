#include "measure/runner.h"

#include <gmock/gmock.h>

#include <cmath>
#include <cstdlib>
#include <limits>
#include <set>

#include "codegen/codegen.h"
#include "graph/interpreter.h"
#include "measure/program.h"
#include "measure/setting.h"
#include "measure/worker/operands.h"
#include "support/error.h"
#include "target/targets.h"
#include "tests/measure/samples.h"

namespace tilewright {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr std::int64_t kRows = 6;
constexpr std::int64_t kColumns = 5;
constexpr DType kFloat = DType::kFloat32;

Reply ask(Runner& runner, Request request) {
  runner.submit(0, std::move(request));
  return runner.collect().reply.value();
}

// test_windows.py names its worker, to run some of these tests on it.
const char* other_worker() { return std::getenv("TILEWRIGHT_TEST_WORKER"); }

// Kernels for y = 2x, written by hand so that they can be wrong.
class RunnerTest : public ::testing::Test {
 protected:
  KernelImage program_of(Statements body) {
    return compiler.compile(
        {.buffers = {{BufferRole::kInput, kFloat, kRows * kColumns}, {BufferRole::kOutput, kFloat, kRows * kColumns}},
         .run = {{item, std::move(body)}}});
  }

  Reply trial(Statements body) { return ask(runner, {setting, sound, sound, program_of(std::move(body)), 1e-5}); }

  void expect_failure(const Reply& reply, FailureKind kind, const std::string& cause) {
    ASSERT_TRUE(reply.failure);
    EXPECT_EQ(reply.failure->kind, kind);
    EXPECT_THAT(reply.failure->cause, HasSubstr(cause));
    EXPECT_TRUE(reply.timing.nanoseconds.empty());
    EXPECT_FALSE(trial({Store{1, item, x * 2.00001F}}).failure) << "the next trial should be unharmed";
  }

  Workload workload = last_workload(graph_of([](GraphBuilder& builder) {
    const Tensor input = builder.parameter({kFloat, {kRows, kColumns}});
    return builder.compute(input.shape, [&](const Exprs& i) { return input(i) * 2.0F; });
  }));
  CpuTarget target = host_target(host_cpu_name());
  Setting setting = setting_for(workload, target, Weights::kInMemory);
  ProgramCompiler compiler{workload, target};
  Runner runner{
      {.commands = {other_worker() != nullptr ? other_worker() : FAULTY_WORKER}, .timeout = std::chrono::seconds(1)}};
  Expr item = axis("item", kRows* kColumns);
  Expr x = read(kFloat, 0, item, true);
  KernelImage sound = program_of({Store{1, item, x * 2.0F}});
};

TEST_F(RunnerTest, TimesASoundKernel) {
  const Reply reply = ask(runner, {setting, sound, sound, sound, 1e-5, probes_for(workload, setting)});
  ASSERT_FALSE(reply.failure) << reply.failure->cause;
  EXPECT_THAT(reply.timing.nanoseconds, ::testing::AllOf(::testing::SizeIs(7), ::testing::Each(::testing::Gt(0))));
}

TEST_F(RunnerTest, SurvivesACrash) {
  expect_failure(trial({Store{1, item + (std::int64_t{1} << 50), x}}), FailureKind::kCrash,
                 other_worker() != nullptr ? "access violation" : "signal");
}

TEST_F(RunnerTest, SurvivesAHang) {
  const Expr step = axis("step", std::int64_t{1} << 50);
  const Store churn{1, item, read(kFloat, 1, item, true) * 0.5F + cast(kFloat, step)};
  expect_failure(trial({For{step, 0, extent_of(step), {churn}}}), FailureKind::kTimeout, "no answer within 1 s");
}

TEST_F(RunnerTest, CatchesOneWrongElement) {
  expect_failure(trial({Store{1, item, x * 2.0F + select(eq(item, 17), 0.001F, 0.0F)}}), FailureKind::kWrongResult,
                 "element 17 is");
}

TEST_F(RunnerTest, CatchesAnUnwrittenElementThoughAnEarlierKernelLeftTheRightValue) {
  expect_failure(trial({Store{1, item, x * 2.0F, item < 29}}), FailureKind::kWrongResult, "element 29 was not written");
}

TEST_F(RunnerTest, CatchesAWritePastTheEnd) {
  expect_failure(trial({Store{1, item, x * 2.0F}, Store{1, item + 30, x}}), FailureKind::kWrongResult,
                 "outside its buffers");
}

TEST_F(RunnerTest, ChecksTheSliceOfALongLoser) {
  setting.threads = 1;
  const auto dawdling = [&](std::int64_t steps, const Expr& value) {
    const Expr step = axis("step", steps);
    const Store churn{1, item, read(kFloat, 1, item, true) * 0.5F + cast(kFloat, step)};
    return program_of({For{step, 0, extent_of(step), {churn}}, Store{1, item, value}});
  };
  const KernelImage incumbent = dawdling(1 << 20, x * 2.0F);
  const auto beside_it = [&](const KernelImage& candidate) {
    return ask(runner, {setting, sound, incumbent, candidate, 1e-5});
  };
  ASSERT_FALSE(beside_it(dawdling(1 << 21, x * 2.0F)).failure);
  // Only a whole run would reach the last element.
  const Reply sliced = beside_it(dawdling(1 << 23, x * select(item < 29, 2.0F, 3.0F)));
  ASSERT_FALSE(sliced.failure) << sliced.failure->cause;
  EXPECT_GT(sliced.timing.to_incumbent, 2);
  expect_failure(beside_it(dawdling(1 << 23, x * 3.0F)), FailureKind::kWrongResult, "element 0 is");
}

TEST_F(RunnerTest, TheInterpreterJudgesTheReference) {
  const KernelImage wrong = program_of({Store{1, item, x * 3.0F}});
  expect_failure(ask(runner, {setting, wrong, wrong, wrong, 1e-5, probes_for(workload, setting)}),
                 FailureKind::kWrongResult, "against the interpreter");
}

TEST_F(RunnerTest, ProbesFollowTheLayouts) {
  workload.layouts.front() = {.inner_axis = 0};  // Column by column.
  const Probes probes = probes_for(workload, setting);
  const Expr transposed = read(kFloat, 0, floor_mod(item, kColumns) * kRows + floor_div(item, kColumns), true);
  const KernelImage right = program_of({Store{1, item, transposed * 2.0F}});
  EXPECT_TRUE(ask(runner, {setting, sound, sound, sound, 1e-5, probes}).failure);
  EXPECT_FALSE(ask(runner, {setting, right, right, right, 1e-5, probes}).failure);
}

TEST_F(RunnerTest, SkipsALoginBannerAndNamesAWorkerThatDoesNotStart) {
  Runner chatty({.commands = {"echo Welcome; exec " FAULTY_WORKER}});
  EXPECT_FALSE(ask(chatty, {setting, sound, sound, sound, 1e-5}).failure);
  EXPECT_THAT([&] { Runner({.commands = {"exit 7"}}).hello(); },
              ThrowsMessage<InputError>(HasSubstr("'exit 7' did not start: exit status 7")));
}

TEST_F(RunnerTest, ARequestGoesToAnotherWorkerIfOneFallsSilent) {
  std::vector<std::string> news;
  Runner pair(
      {.commands = {"(sleep 1; kill -s STOP $$) & exec " FAULTY_WORKER " board=1000", "sleep 2; " FAULTY_WORKER},
       .timeout = std::chrono::hours(1),
       .longest_silence = std::chrono::seconds(2),
       .on_news = [&](const std::string& text) { news.push_back(text); }});
  EXPECT_FALSE(ask(pair, {setting, sound, sound, sound, 1e-5}).failure);
  // The news follows the end of the stopped process.
  while (news.empty()) pair.hello();
  EXPECT_THAT(news.front(), HasSubstr("was lost: no sign of life for 2 s"));
}

TEST_F(RunnerTest, ARequestThatEndsEveryWorkerIsNotAnswered) {
  Runner doomed({.commands = {FAULTY_WORKER " vanish=1"}});
  doomed.submit(7, {setting, sound, sound, program_of({Store{1, item, x + x}}), 1e-5});
  const Answer answer = doomed.collect();
  EXPECT_EQ(answer.ticket, 7);
  EXPECT_FALSE(answer.reply);
  EXPECT_FALSE(ask(doomed, {setting, sound, sound, sound, 1e-5}).failure);
}

TEST(Runner, WorkersOnTheSameCoresCountAsOne) {
  Runner mixed({.commands = {FAULTY_WORKER, FAULTY_WORKER, FAULTY_WORKER " board=0", FAULTY_WORKER " board=0"}});
  while (mixed.width() < 3) std::this_thread::yield();
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  EXPECT_EQ(mixed.width(), 3);
  EXPECT_TRUE(mixed.shares_our_cores());
  Runner board({.commands = {FAULTY_WORKER " board=0"}});
  board.hello();
  EXPECT_FALSE(board.shares_our_cores());
}

TEST(Difference, NanMatchesOnlyNan) {
  const float nan = std::numeric_limits<float>::quiet_NaN();
  const float infinity = std::numeric_limits<float>::infinity();
  const auto floats = [](const std::vector<float>& values) { return Array::of(kFloat, {2}, values); };
  EXPECT_FALSE(find_difference(floats({-nan, infinity}), floats({nan, infinity}), {.error = 0.1}));
  EXPECT_TRUE(find_difference(floats({1, nan}), floats({1, 2}), {.error = 0.1}));
  EXPECT_TRUE(find_difference(floats({1, 2}), floats({1, nan}), {.error = 0.1}));
  EXPECT_TRUE(find_difference(floats({1, -infinity}), floats({1, infinity}), {.error = 0.1}));
}

Array interpret_generated(const Workload& workload) {
  std::vector<Array> inputs;
  for (std::size_t i = 0; const RandomInput& operand : setting_for(workload, {}, Weights::kInCache).inputs) {
    generate(operand, inputs.emplace_back(operand.type, evaluate_sizes(workload.task->inputs[i++].type.shape, {})));
  }
  return evaluate(*workload.task, inputs);
}

TEST(Setting, KeepsRootsLogarithmsAndQuotientsFinite) {
  const Array output = interpret_generated(last_workload(graph_of([](GraphBuilder& builder) {
    const Tensor a = builder.parameter({kFloat, {500}});
    const Tensor b = builder.parameter({kFloat, {500}});
    const Tensor c = builder.parameter({kFloat, {500}});
    return builder.compute(a.shape, [&](const Exprs& i) { return sqrt(a(i)) + math(MathFunction::kLog, b(i)) / c(i); });
  })));
  for (const float value : output.elements<float>()) ASSERT_LT(std::abs(value), 3);
}

TEST(Setting, KeepsIndicesInRangeAndVaried) {
  const Array output = interpret_generated(last_workload(graph_of([](GraphBuilder& builder) {
    const Tensor table = builder.parameter({kFloat, {1000}});
    const Tensor ids = builder.parameter({DType::kInt64, {500}});
    return builder.compute(ids.shape, [&](const Exprs& i) { return table({checked_index(ids(i) + 2, 1000)}); });
  })));
  EXPECT_GT(std::set<float>(std::from_range, output.elements<float>()).size(), 100);
}

}  // namespace
}  // namespace tilewright
