// Each row of the table of instructions, at each of its vector widths, against its meaning as plain loops.
//
// A row for Arm runs under qemu. Without a way to run a row, only its assembly is checked.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "codegen/codegen.h"
#include "graph/interpreter.h"
#include "link/kernel_runner.h"
#include "runtime/os/mapped_code.h"
#include "support/random.h"
#include "support/text.h"
#include "target/instructions.h"
#include "target/targets.h"
#include "target/tile_instructions.h"
#include "tests/codegen/arm_runner.h"
#include "tests/codegen/tile_emulator.h"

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
  const double exact = type == DType::kFloat16 ? 32 : 64;  // For floats: no sum of products is then rounded.
  const double least = is_float(type) ? -exact : identity_of(Reducer::kMax, type).as_real().value();
  const double greatest = is_float(type) ? exact : identity_of(Reducer::kMin, type).as_real().value();
  for (std::int64_t i = 0; i < array.size(); ++i) {
    const double share = rng.chance(0.5) ? static_cast<double>(rng.below(2)) : rng.uniform();
    array.set_real(i, std::round(std::lerp(least, greatest, share)));
  }
  return array;
}

// Four-bit codes lie in whole bytes.
Array random_codes(const Dims& dims, Rng& rng) {
  const Array codes = random_operand(DType::kUInt8, dims, rng);
  for (std::uint8_t& code : codes.elements<std::uint8_t>()) code &= 15;
  return codes;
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

Array run_elsewhere(const CodeImage& image, std::span<const Array> inputs) {
  std::vector<Array> buffers(std::from_range, inputs);
  buffers.emplace_back(inputs[2].type(), inputs[2].dims());
  run_on_arm(image, {image.entries[0], kVectors}, buffers);
  return buffers.back();
}

void expect_as_plain_loops(Dot dot, std::span<const Array> inputs, const Array& got) {
  dot.first = inputs[0].type();
  Task task{.stages = {dot.plain_loops(inputs[0].dims()[0])}};
  for (const Array& input : inputs) task.inputs.push_back({{input.type(), {input.dims().begin(), input.dims().end()}}});
  const Array wanted = evaluate(task, inputs);
  for (std::int64_t i = 0; i < wanted.size(); ++i) ASSERT_EQ(got.real_at(i), wanted.real_at(i)) << "element " << i;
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
  const std::array inputs{row.takes_whole_bytes() ? random_operand(dot.first, {all_blocks, dot.m, dot.k}, rng)
                                                  : random_codes({all_blocks, dot.m, dot.k}, rng),
                          random_operand(dot.second, {all_blocks, dot.n, dot.k}, rng),
                          random_operand(dot.sum, {all_blocks, dot.m, dot.n}, rng)};
  const Kernel kernel = kernel_of(dot, blocks, inputs);
  ASSERT_THAT(compile_to_assembly(kernel, kernel.run, target), testing::HasSubstr(concat("\t", row.name, "\t")));

  const bool runs_here = features_missing_on_host(target).empty();
  if (!runs_here && (!is_arm(target) || arm_runner() == nullptr)) GTEST_SKIP() << "this CPU cannot run " << row.name;
  const Array got =
      runs_here ? run_kernel(kernel, target, inputs) : run_elsewhere(compile_image(kernel, kernel.run, target), inputs);

  expect_as_plain_loops(dot, inputs, got);
}

std::string name_of_case(const testing::TestParamInfo<Case>& test) {
  const auto& [row, vector_bytes] = test.param;
  return concat(row->architecture, "_", row->name, "_", 8 * vector_bytes, "_case", test.index);
}

INSTANTIATE_TEST_SUITE_P(Table, EveryInstruction, testing::ValuesIn(all_cases()), name_of_case);

// The plain loops take the second factor's words column by column, and a tile takes them step by step.
Kernel kernel_of_tiles(const Dot& dot) {
  constexpr std::int64_t kWords = kTileSide * kTileSide;
  const Expr item = axis("item", 1);
  const Expr word = axis("word", kWords);
  const Expr transposed = floor_mod(word, kTileSide) * kTileSide + floor_div(word, kTileSide);
  const auto move = [](MoveTile::Direction direction, int tile, int buffer) {
    return MoveTile{direction, tile, buffer, 0, kTileSide};
  };
  return {.buffers = {{BufferRole::kInput, dot.word, kWords},
                      {BufferRole::kInput, dot.word, kWords},
                      {BufferRole::kInput, dot.sum, kWords},
                      {BufferRole::kOutput, dot.sum, kWords},
                      {BufferRole::kScratch, dot.word, kWords}},
          .run = {{.item = item,
                   .body = {For{word, 0, kWords, {Store{4, word, read(dot.word, 1, transposed, true)}}},
                            move(MoveTile::kLoad, 5, 0), move(MoveTile::kLoad, 7, 4), move(MoveTile::kLoad, 2, 2),
                            MultiplyTiles{dot, 2, 5, 7}, move(MoveTile::kStore, 2, 3)},
                   .scratch_bytes = kWords * bytes_of(dot.word)}}};
}

// On a CPU that has no AMX, in emulation.
TEST(EveryTileInstruction, ComputesWhatItsPlainLoopsDo) {
  const CpuTarget vectors = preset_target("x86-64-v4").value();
  if (!features_missing_on_host(vectors).empty()) GTEST_SKIP() << "this CPU has no AVX-512";
  this_machine("");  // Asks Linux for the tiles, if the CPU has them.
  TileEmulator::install();
  for (const TileInstruction& row : all_tile_instructions()) {
    CpuTarget target = vectors;
    target.features.emplace(target.features.begin(), row.extension);
    const Kernel kernel = kernel_of_tiles(row.dot);
    ASSERT_THAT(compile_to_assembly(kernel, kernel.run, target), testing::HasSubstr(concat("\t", row.name, "\t")));

    Dot whole = row.dot;
    whole.m = whole.n = kTileSide;
    whole.k *= kTileSide;
    Rng rng(1);
    const std::array inputs{random_operand(whole.first, {1, whole.m, whole.k}, rng),
                            random_operand(whole.second, {1, whole.n, whole.k}, rng),
                            random_operand(whole.sum, {1, whole.m, whole.n}, rng)};
    const Array got(whole.sum, inputs[2].dims());
    const Array scratch(whole.word, inputs[2].dims());
    std::vector<void*> buffers;
    for (const Array& buffer : {inputs[0], inputs[1], inputs[2], got}) buffers.push_back(buffer.bytes().data());
    const CodeImage image = compile_image(kernel, kernel.run, target);
    ASSERT_EQ(
        MappedCode(image.bytes).entry(image.entries[0])(buffers.data(), nullptr, scratch.bytes().data(), 0, 1, nullptr),
        KernelStatus::kOk);
    EXPECT_FALSE(TileEmulator::of_this_thread().is_configured()) << "the tiles are released";
    expect_as_plain_loops(whole, inputs, got);
  }
}

}  // namespace
}  // namespace tilewright
