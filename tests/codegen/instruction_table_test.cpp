// Each row of the table of instructions, at each of its vector widths, against its meaning as plain loops.
//
// A row for Arm runs through the command in TILEWRIGHT_ARM_RUNNER, which tests/measure/remote/test_arm.py sets to
// run_phase.c under qemu. Without a way to run a row, only its assembly is checked.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "codegen/codegen.h"
#include "graph/interpreter.h"
#include "link/kernel_runner.h"
#include "support/random.h"
#include "support/text.h"
#include "target/instructions.h"
#include "target/targets.h"

namespace tilewright {
namespace {

constexpr std::int64_t kVectors = 64;

struct Case {
  const Instruction* row;
  int vector_bytes;
};

std::vector<Case> all_cases() {
  std::vector<Case> cases;
  for (const Instruction& row : all_instructions()) {
    for (std::size_t width = 0; width < row.intrinsics.size(); ++width) cases.push_back({&row, 16 << width});
  }
  return cases;
}

// With no more features than the row asks for.
CpuTarget target_for(const Case& test) {
  CpuTarget target = preset_target(test.row->architecture == "aarch64" ? "cortex-a53" : "x86-64").value();
  for (const std::string_view feature : test.row->features) target.features.emplace_back(feature);
  if (!test.row->extension.empty()) target.features.emplace_back(test.row->extension);
  std::ranges::sort(target.features);
  target.vector_bytes = test.vector_bytes;
  return target;
}

// Half of the elements are the type's least or greatest, where a product would saturate or lose its sign.
Array random_operand(DType type, const Dims& dims, Rng& rng) {
  const Array array(type, dims);
  const double least = is_float(type) ? -64 : identity_of(Reducer::kMax, type).as_real().value();
  const double greatest = is_float(type) ? 64 : identity_of(Reducer::kMin, type).as_real().value();
  for (std::int64_t i = 0; i < array.size(); ++i) {
    const double share = rng.chance(0.5) ? static_cast<double>(rng.below(2)) : rng.uniform();
    array.set_real(i, std::round(std::lerp(least, greatest, share)));
  }
  return array;
}

// One instruction in each work item.
Kernel kernel_of(const Dot& dot, int blocks, std::span<const Array> inputs) {
  Kernel kernel;
  for (const Array& input : inputs) kernel.buffers.push_back({BufferRole::kInput, input.type(), input.size()});
  kernel.buffers.push_back({BufferRole::kOutput, dot.sum, inputs[2].size()});
  const Expr item = axis("item", kVectors);
  const auto offset = [&](int in_block) { return item * blocks * in_block + lane(blocks * in_block); };
  const Expr product = dot(read(dot.word, 0, offset(dot.m), true), read(dot.word, 1, offset(dot.n), true));
  const Expr place = offset(dot.m * dot.n);
  kernel.run = {{.item = item, .body = {Store{3, place, read(dot.sum, 2, place, true) + product}}}};
  return kernel;
}

Array run_elsewhere(const std::string& runner, const CodeImage& image, std::span<const Array> inputs) {
  const std::filesystem::path folder = concat(testing::TempDir(), "/instructions-", getpid());
  std::filesystem::create_directories(folder);
  std::string command = concat(runner, " ", image.entries[0], " ", kVectors);
  const auto add_file = [&](const std::string& name, std::span<const std::byte> bytes) {
    std::ofstream(folder / name, std::ios::binary)
        .write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
    command += concat(" ", folder / name);
  };
  const Array output(inputs[2].type(), inputs[2].dims());
  add_file("code", image.bytes);
  for (std::size_t i = 0; i < inputs.size(); ++i) add_file(concat("input", i), inputs[i].bytes());
  add_file("output", output.bytes());
  // NOLINTNEXTLINE(bugprone-command-processor): the runner is a shell command.
  EXPECT_EQ(std::system(command.c_str()), 0) << command;
  std::ifstream(folder / "output", std::ios::binary)
      .read(reinterpret_cast<char*>(output.bytes().data()), std::ssize(output.bytes()));
  std::filesystem::remove_all(folder);
  return output;
}

class EveryInstruction : public testing::TestWithParam<Case> {};

TEST_P(EveryInstruction, ComputesWhatItsPlainLoopsDo) {
  const Instruction& row = *GetParam().row;
  const Dot& dot = row.dot;
  const CpuTarget target = target_for(GetParam());
  ASSERT_EQ(&instruction_for(dot, target), &row);

  const auto blocks = static_cast<int>(target.vector_bytes / bytes_of(dot.sum) / (dot.m * dot.n));
  const std::int64_t all_blocks = kVectors * blocks;
  Rng rng(1);
  const std::array inputs{random_operand(dot.first, {all_blocks, dot.m, dot.k}, rng),
                          random_operand(dot.second, {all_blocks, dot.n, dot.k}, rng),
                          random_operand(dot.sum, {all_blocks, dot.m, dot.n}, rng)};
  const Kernel kernel = kernel_of(dot, blocks, inputs);
  ASSERT_THAT(compile_to_assembly(kernel, kernel.run, target), testing::HasSubstr(concat("\t", row.name, "\t")));

  const bool runs_here = features_missing_on_host(target).empty();
  const char* runner = row.architecture == "aarch64" ? std::getenv("TILEWRIGHT_ARM_RUNNER") : nullptr;
  if (!runs_here && runner == nullptr) GTEST_SKIP() << "this CPU cannot run " << row.name;
  const Array got = runs_here ? run_kernel(kernel, target, inputs)
                              : run_elsewhere(runner, compile_image(kernel, kernel.run, target), inputs);

  Task task{.stages = {dot.plain_loops(all_blocks)}};
  for (const Array& input : inputs) task.inputs.push_back({{input.type(), {input.dims().begin(), input.dims().end()}}});
  const Array wanted = evaluate(task, inputs);
  for (std::int64_t i = 0; i < wanted.size(); ++i) ASSERT_EQ(got.real_at(i), wanted.real_at(i)) << "element " << i;
}

std::string name_of_case(const testing::TestParamInfo<Case>& test) {
  const auto& [row, vector_bytes] = test.param;
  return concat(row->architecture, "_", row->name, "_", 8 * vector_bytes, "_case", test.index);
}

INSTANTIATE_TEST_SUITE_P(Table, EveryInstruction, testing::ValuesIn(all_cases()), name_of_case);

}  // namespace
}  // namespace tilewright
