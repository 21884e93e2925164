// A program as text for people.
#include <array>
#include <format>
#include <ostream>
#include <ranges>
#include <utility>

#include "accelerator/emulator/files/c_string.h"
#include "accelerator/emulator/files/program.h"

namespace tilewright::emulator {
namespace {

using std::format;

std::string block_text(std::uint64_t operand) {
  const Block block = Block::decode(operand);
  if (block.is_none()) return "none";
  return format("{}[{}]{}{} {}x{}", block.in_accumulator() ? "acc" : "spad", block.row(), block.adds() ? ".add" : "",
                block.is_raw() ? ".raw" : "", block.rows, block.columns);
}

std::string store_text(std::uint64_t address, Block block) {
  constexpr std::array kGathers{"",    "sum",     "mean",           "variance", "inverse_deviation",
                                "max", "sum_exp", "inverse_sum_exp"};
  if (!block.in_accumulator() || block.is_raw() || block.gather() == Gather::kNothing)
    return format("mvout {} -> {:#x}", block_text(block.encode()), address);
  return format("mvout {} -> {}", block_text(block.gathering(Gather::kNothing).encode()),
                kGathers[std::to_underlying(block.gather())]);
}

std::string address_text(std::uint64_t address, std::string_view for_zero) {
  return address == 0 ? std::string(for_zero) : format("{:#x}", address);
}

std::string pooling_text(const Pooling& p) {
  if (p.stride == 0) return "";
  return format(" pool={} pool_stride={} pad={},{} source={}x{} pooled={}x{} output_width={}", p.size, p.stride,
                p.top_pad, p.left_pad, p.source_rows, p.source_columns, p.pooled_rows, p.pooled_columns,
                p.output_width);
}

std::string raw_text(const Instruction& instruction) {
  return format("unknown funct={} rs1={:#x} rs2={:#x}", std::to_underlying(instruction.funct), instruction.rs1,
                instruction.rs2);
}

std::string config_text(const Instruction& instruction) {
  if (const ExecuteConfig c = decode_execute_config(instruction); encode(c) == instruction) {
    return format("config_ex a_stride={} c_stride={}{}{}", c.a_stride, c.c_stride, c.transposes_a ? " transpose_a" : "",
                  c.transposes_weights ? " transpose_weights" : "");
  }
  const bool has_kind = kConfigKind.of(instruction.rs1) <= std::to_underlying(ConfigKind::kStore);
  if (const LoadConfig c = decode_load_config(instruction); has_kind && encode(c) == instruction) {
    return format("config_ld{} stride={} block_stride={} scale={}{}", c.channel, c.stride, c.block_stride, c.scale,
                  c.narrow ? " narrow" : "");
  }
  if (const StoreConfig c = decode_store_config(instruction); has_kind && encode(c) == instruction) {
    constexpr std::array kActivations{"", " relu", " layer_norm", " gelu"};
    return format("config_st stride={} scale={}{}{}", c.stride, c.scale, kActivations[std::to_underlying(c.activation)],
                  pooling_text(c.pooling));
  }
  if (const NormaliserConfig c = decode_normaliser_config(instruction);
      instruction != kUnencodable && encode(c) == instruction) {
    if (c.only_selects_slot) return format("config_norm slot={}", c.slot);
    return format("config_norm slot={} {}={} b={} c={}{}", c.slot, c.sets_inverse ? "inverse_ln2" : "ln2", c.constant,
                  c.b, c.c, c.softmax ? " softmax" : "");
  }
  return raw_text(instruction);
}

}  // namespace

std::string disassemble(const Instruction& instruction) {
  const auto [funct, rs1, rs2] = instruction;
  switch (funct) {
    case Funct::kConfig:
      return config_text(instruction);
    case Funct::kMvin0:
    case Funct::kMvin1:
    case Funct::kMvin2:
      return format("mvin{} {} -> {}", channel_of(funct), address_text(rs1, "zeros"), block_text(rs2));
    case Funct::kMvout:
      return store_text(rs1, Block::decode(rs2));
    case Funct::kMvoutSpad:
      if (kSpadStride.of(rs1) != 1) break;
      return format("mvout_spad {} -> spad[{}]", block_text(rs2), kSpadAddress.of(rs1));
    case Funct::kPreload:
      return format("preload {} -> {}", block_text(rs1), block_text(rs2));
    case Funct::kComputeNew:
    case Funct::kComputeKeep:
      if (!Block::decode(rs2).is_none()) break;
      return format("compute_{} {}", funct == Funct::kComputeNew ? "new" : "keep", block_text(rs1));
    case Funct::kScales:
      return rs1 == 0 ? "x_scales off" : format("x_scales {:#x} count={}", rs1, rs2);
    case Funct::kLut:
      return "x_lut " + address_text(rs1, "off");
    case Funct::kTile:
      if (rs1 > 1) break;
      return rs1 == 1 ? "tile phased" : "tile";
    case Funct::kFence:
      return "fence";
  }
  return raw_text(instruction);
}

void disassemble(const Program& program, std::ostream& out) {
  out << format("# for {}, with an arena of {} bytes\n", c_string(program.hardware.name), program.arena_bytes);
  for (const Tensor& tensor : program.tensors) {
    out << format("# tensor {}: {} bytes at {:#x}\n", c_string(tensor.name), tensor.bytes, tensor.address);
  }
  for (const auto& [index, instruction] : std::views::enumerate(program.instructions)) {
    out << format("{:>7}  {}\n", index, disassemble(instruction));
  }
}

}  // namespace tilewright::emulator
