// The arithmetics of Arm and of AMX. Any machine can read their assembly. They run under qemu, if there is a runner
// (tests/codegen/arm_runner.h), and in the emulator of tiles.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <ranges>

#include "codegen/codegen.h"
#include "graph/interpreter.h"
#include "schedules/arithmetic/offers.h"
#include "schedules/space/space.h"
#include "support/text.h"
#include "target/targets.h"
#include "tests/codegen/arm_runner.h"
#include "tests/schedules/properties.h"

namespace tilewright {
namespace {

using testing::Contains;
using testing::Not;

struct Case {
  std::string arithmetic;
  std::string core;  // Or "amx".
  std::string instruction;
  std::string feature;
};

void PrintTo(const Case& test, std::ostream* out) { *out << test.arithmetic << " on " << test.core; }

CpuTarget target_of(const Case& test) {
  if (test.core != "amx") return preset_target(test.core).value();
  CpuTarget target = preset_target("x86-64-v4").value();
  target.features.insert(target.features.end(), {"amx-bf16", "amx-int8", "avx512bf16", "avx512vnni"});
  std::ranges::sort(target.features);
  return target;
}

bool can_run(const Case& test) {
  return test.core == "amx" ? target_with_tiles().has_value() : arm_runner() != nullptr;
}

Workload product_in(std::string_view arithmetic, const Expr& rows, std::int64_t depth, std::int64_t columns) {
  const Expr k = axis("r0", depth);
  const Shape shape{rows, columns};
  const Exprs i = axes_of(shape);
  const Expr term = load(DType::kFloat32, 0, {i[0], k}) * load(DType::kFloat32, 1, {k, i[1]});
  Task task{.inputs = {{{DType::kFloat32, {rows, depth}}}, {{DType::kFloat32, {depth, columns}}, true}},
            .stages = {{shape, sum({k}, term)}}};
  task.arithmetic = find_arithmetic(arithmetic);
  task.sizes = collect(rows, Op::kSize);
  return {.task = std::make_shared<Task>(task), .layouts = std::vector<Layout>(3)};
}

Array uniform(const Dims& dims, double least, Rng& rng) {
  const Array array(DType::kFloat32, dims);
  for (std::int64_t i = 0; i < array.size(); ++i) array.set_real(i, std::lerp(least, 1, rng.uniform()));
  return array;
}

// Each row by its own largest element. The row of a NaN is all NaN.
void expect_rows_close(const Array& got, const Array& wanted, double tolerance) {
  const std::int64_t columns = wanted.dims()[1];
  for (const auto row : std::views::iota(std::int64_t{0}, wanted.size()) | std::views::chunk(columns)) {
    double largest = 0;
    for (const std::int64_t i : row) largest = std::fmax(largest, std::abs(wanted.real_at(i)));
    for (const std::int64_t i : row) {
      ASSERT_EQ(std::isnan(got.real_at(i)), std::isnan(wanted.real_at(i))) << "row " << i / columns;
      if (std::isnan(wanted.real_at(i))) continue;
      ASSERT_NEAR(got.real_at(i), wanted.real_at(i), tolerance * largest) << "row " << i / columns;
    }
  }
}

// The lines of the basic block that has an instruction most often.
std::vector<std::string> inner_loop(const std::string& assembly, const std::string& instruction) {
  std::vector<std::vector<std::string>> blocks(1);
  for (const auto characters : assembly | std::views::split('\n')) {
    const std::string line(std::from_range, characters);
    if (line.starts_with("\t")) blocks.back().push_back(line);
    if (line.contains(":") || line.starts_with("\tb.") || line.starts_with("\tj")) blocks.emplace_back();
  }
  return std::ranges::max(blocks, {}, [&](const auto& lines) {
    return std::ranges::count_if(lines, [&](const std::string& line) { return line.contains(instruction); });
  });
}

class MatrixArithmetic : public testing::TestWithParam<Case> {};

TEST_P(MatrixArithmetic, IsOfferedAndDemandedOnlyWhereItIsUsed) {
  const Case& test = GetParam();
  const Workload floats = product_in("float32", 64, 256, 96);
  const Arithmetic* arithmetic = find_arithmetic(test.arithmetic);
  CpuTarget target = target_of(test);
  EXPECT_THAT(arithmetics_for(floats, target), Contains(arithmetic));
  for (const Workload& workload : {floats, product_in(test.arithmetic, 64, 256, 96)}) {
    const Space space(workload, target);
    EXPECT_EQ(std::ranges::contains(features_needed(space.lower(space.default_schedule()).run, target), test.feature),
              !workload.task->arithmetic->is_float32());
  }
  if (arithmetic->uses_tile_registers) {
    EXPECT_THAT(arithmetics_for(product_in("float32", 1, 256, 96), target), Not(Contains(arithmetic)));
  }
  std::erase(target.features, test.feature);
  std::erase(target.features, "dotprod");
  EXPECT_THAT(arithmetics_for(floats, target), Not(Contains(arithmetic)));
}

TEST_P(MatrixArithmetic, MostlyMultipliesInItsInnerLoop) {
  const CpuTarget target = target_of(GetParam());
  for (const std::int64_t depth : {256, 6144}) {
    const Space space(product_in(GetParam().arithmetic, 128, depth, 768), target);
    const Kernel kernel = space.lower(space.default_schedule());
    const auto lines = inner_loop(compile_to_assembly(kernel, kernel.run, target), GetParam().instruction);
    SCOPED_TRACE(concat(to_text(space.default_schedule()), "\n", join(lines, "\n")));
    const auto count = [&](const std::string& text) {
      return std::ranges::count_if(lines, [&](const std::string& line) { return line.contains(text); });
    };
    if (is_arm(target)) {
      EXPECT_GE(2 * count(GetParam().instruction), std::ssize(lines));
      EXPECT_EQ(count("[sp"), 0);
    } else {
      EXPECT_EQ(count(GetParam().instruction), 4);
      EXPECT_EQ(count("tileloadd"), 4);
    }
  }
}

TEST_P(MatrixArithmetic, TakesRowsOfAnyScale) {
  if (!can_run(GetParam())) GTEST_SKIP() << "nothing here runs " << GetParam().instruction;
  const CpuTarget target = target_of(GetParam());
  Rng rng(1);
  // Terms of one sign make the largest sums. The longest sum is cut into blocks.
  for (const auto& [depth, least] : {std::pair{75, -1.0}, {256, 0.9}, {4400, -1.0}, {4400, 0.9}}) {
    constexpr std::int64_t kRows = 39;
    constexpr std::int64_t kColumns = 53;
    const Workload workload = product_in(GetParam().arithmetic, kRows, depth, kColumns);
    const std::vector inputs{uniform({kRows, depth}, least, rng), uniform({depth, kColumns}, least, rng)};
    for (const auto& [row, scale] : {std::pair{1, 1e30}, {2, 1e-30}, {17, 0.0}, {38, 1e30}}) {
      for (std::int64_t i = row * depth; i < (row + 1) * depth; ++i)
        inputs[0].set_real(i, scale * inputs[0].real_at(i));
    }
    inputs[0].set_real(6 * depth - 1, NAN);
    const Array wanted = evaluate(*workload.task, inputs);
    const Space space(workload, target);
    for (const Schedule& schedule : {space.default_schedule(), space.sample(rng), space.sample(rng)}) {
      SCOPED_TRACE(concat(depth, " steps with ", to_text(schedule)));
      expect_rows_close(run_anywhere(space.lower(schedule), target, inputs, workload), wanted,
                        workload.task->arithmetic->tolerance / 2);
    }
  }
}

TEST_P(MatrixArithmetic, TakesAnyNumberOfRows) {
  if (!can_run(GetParam())) GTEST_SKIP() << "nothing here runs " << GetParam().instruction;
  const CpuTarget target = target_of(GetParam());
  Workload workload = product_in(GetParam().arithmetic, size_symbol("n"), 200, 152);
  workload.sizes = {64};
  const Space space(workload, target);
  const Kernel kernel = space.lower(space.default_schedule());
  ASSERT_THAT(features_needed(kernel.run, target), Contains(GetParam().feature));
  Rng rng(1);
  for (const std::int64_t rows : {0, 1, 16, 17, 33, 150}) {
    workload.sizes = {rows};
    const std::vector inputs{uniform({rows, 200}, -1, rng), uniform({200, 152}, -1, rng)};
    expect_rows_close(run_anywhere(kernel, target, inputs, workload),
                      evaluate(*workload.task, inputs, workload.size_values()),
                      workload.task->arithmetic->tolerance / 2);
  }
}

INSTANTIATE_TEST_SUITE_P(Arm, MatrixArithmetic,
                         testing::Values(Case{"float16", "cortex-a55", "fmla", "fullfp16"},
                                         Case{"bfloat16", "neoverse-v1", "bfmmla", "bf16"},
                                         Case{"int8", "neoverse-n1", "sdot", "dotprod"},
                                         Case{"int8", "neoverse-v2", "smmla", "i8mm"}),
                         [](const auto& test) { return test.param.instruction; });
INSTANTIATE_TEST_SUITE_P(Amx, MatrixArithmetic,
                         testing::Values(Case{"bfloat16-amx", "amx", "tdpbf16ps", "amx-bf16"},
                                         Case{"int8-amx", "amx", "tdpbusd", "amx-int8"}),
                         [](const auto& test) { return test.param.instruction; });

}  // namespace
}  // namespace tilewright
