// The instructions that a target's description leads to. Nothing runs, so any machine can check any target.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "codegen/codegen.h"
#include "schedules/space/space.h"
#include "target/targets.h"

namespace tilewright {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

std::pair<Kernel, CpuTarget> lowered(const Task& task, const char* preset, const std::vector<std::string>& features) {
  CpuTarget target = preset_target(preset).value();
  target.features.append_range(features);
  const Space space({.task = std::make_shared<Task>(task), .layouts = std::vector<Layout>(task.inputs.size() + 1)},
                    target);
  return {space.lower(space.default_schedule()), target};
}

std::string assembly(const Task& task, const char* preset, const std::vector<std::string>& features = {}) {
  const auto [kernel, target] = lowered(task, preset, features);
  return compile_to_assembly(kernel, kernel.run, target);
}

Task product_of(DType activation, DType weight, DType total, std::int64_t columns, std::int64_t rows = 12) {
  const Expr k = axis("r0", 64);
  const Shape shape{rows, columns};
  const Exprs i = axes_of(shape);
  const Expr term = cast(total, load(activation, 0, {i[0], k})) * cast(total, load(weight, 1, {k, i[1]}));
  return {.inputs = {{{activation, {rows, 64}}}, {{weight, {64, columns}}, true}}, .stages = {{shape, sum({k}, term)}}};
}

TEST(Instructions, ProductsOfBytesNeverSaturate) {
  const Task task = product_of(DType::kUInt8, DType::kInt8, DType::kInt32, 64);
  EXPECT_THAT(assembly(task, "x86-64-v4", {"avx512vnni"}), ContainsRegex("vpdpbusd\t.*zmm"));
  EXPECT_THAT(assembly(task, "x86-64-v3", {"avxvnni"}), ContainsRegex("vpdpbusd\t.*ymm"));
  for (const char* preset : {"x86-64", "x86-64-v3", "x86-64-v4"})
    EXPECT_THAT(assembly(task, preset), AllOf(HasSubstr("pmaddwd"), Not(HasSubstr("pmaddubsw")))) << preset;
}

TEST(Instructions, CodeDemandsOnlyTheDotProductThatItUses) {
  const auto demanded = [](const Task& task, const char* preset, const std::vector<std::string>& features) {
    const auto [kernel, target] = lowered(task, preset, features);
    std::vector<std::string> beyond = compile_image(kernel, kernel.run, target).features;
    for (const std::string& feature : preset_target(preset).value().features) std::erase(beyond, feature);
    return beyond;
  };
  const std::vector<std::string> both{"avx512vnni", "avxvnni"};
  EXPECT_THAT(demanded(product_of(DType::kFloat32, DType::kFloat32, DType::kFloat32, 64), "x86-64-v4", both),
              testing::IsEmpty());
  // With eight columns the vectors are narrow enough for either encoding.
  const Task bytes = product_of(DType::kUInt8, DType::kInt8, DType::kInt32, 8);
  EXPECT_THAT(demanded(bytes, "x86-64-v4", both), testing::ElementsAre("avx512vnni"));
  EXPECT_THAT(assembly(bytes, "x86-64-v4", both), AllOf(HasSubstr("vpdpbusd"), Not(HasSubstr("{vex}"))));
  EXPECT_THAT(demanded(bytes, "x86-64-v3", {"avxvnni"}), testing::ElementsAre("avxvnni"));
}

TEST(Instructions, ArmMultipliesByLaneInAllItsRegisters) {
  const std::string floats = assembly(product_of(DType::kFloat32, DType::kFloat32, DType::kFloat32, 64), "cortex-a72");
  EXPECT_THAT(floats, AllOf(ContainsRegex("fmla\t[^\n]*\\.s\\[3\\]"), ContainsRegex("fmla\t[^\n]*v2[0-9]\\.4s")));
  const Task bytes = product_of(DType::kUInt8, DType::kInt8, DType::kInt32, 64);
  EXPECT_THAT(assembly(bytes, "cortex-a76"), ContainsRegex("sdot\t[^\n]*\\.4b\\[3\\]"));
  EXPECT_THAT(assembly(bytes, "cortex-a72"), Not(HasSubstr("dot")));
}

TEST(Instructions, SmmlaIsADecisionThatOlderSchedulesLeaveOff) {
  const Task task = product_of(DType::kUInt8, DType::kInt8, DType::kInt32, 64, 30);
  EXPECT_THAT(assembly(task, "cortex-a76", {"i8mm"}), AllOf(HasSubstr("smmla"), Not(HasSubstr("sdot"))));

  const Workload workload{.task = std::make_shared<Task>(task), .layouts = std::vector<Layout>(3)};
  CpuTarget target = preset_target("cortex-a76").value();
  const Space without(workload, target);
  target.features = {"dotprod", "i8mm", "neon"};
  const Space with(workload, target);
  Rng rng(1);
  for (int i = 0; i < 10; ++i) {
    const Schedule schedule = without.sample(rng);
    ASSERT_EQ(with.objection(schedule), std::nullopt);
    EXPECT_EQ(fingerprint(with.lower(schedule)), fingerprint(without.lower(schedule))) << to_text(schedule);
  }
}

TEST(Instructions, DefaultTilesKeepTheirVectorsInRegisters) {
  // A vector comes back from the stack after a product, with no label or jump between them.
  const auto spills = ContainsRegex("(fmadd|pmaddwd)[^:j]*\\(%rsp\\), %[yz]mm");
  for (const char* preset : {"x86-64-v3", "x86-64-v4"}) {
    for (const std::int64_t columns : {48, 128, 768}) {
      for (const Task& task : {product_of(DType::kFloat32, DType::kFloat32, DType::kFloat32, columns),
                               product_of(DType::kUInt8, DType::kInt8, DType::kInt32, columns, 128)}) {
        EXPECT_THAT(assembly(task, preset), Not(spills)) << preset << ", " << columns;
      }
    }
  }
}

TEST(Instructions, TheLastColumnsAreStoredUnderAMask) {
  const Task task = product_of(DType::kFloat32, DType::kFloat32, DType::kFloat32, 45);
  EXPECT_THAT(assembly(task, "x86-64-v4"), ContainsRegex("vmovups\t%zmm[0-9]+, [^\n]*%k"));
}

TEST(Instructions, ATranspositionNeedsNoGathers) {
  const Shape shape{32, 48};
  const Exprs i = axes_of(shape);
  const Task task{.inputs = {{{DType::kFloat32, {48, 32}}}},
                  .stages = {{shape, load(DType::kFloat32, 0, {i[1], i[0]})}}};
  EXPECT_THAT(assembly(task, "x86-64-v4"), AllOf(HasSubstr("unpck"), Not(HasSubstr("gather"))));
}

}  // namespace
}  // namespace tilewright
