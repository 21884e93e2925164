// A program as text: for people, and for a C compiler.
#include <algorithm>
#include <array>
#include <cmath>
#include <format>
#include <ostream>
#include <ranges>
#include <utility>

#include "accelerator/emulator/files/program.h"
#include "accelerator/emulator/functional.h"
#include "support/error.h"

namespace tilewright::emulator {
namespace {

using std::format;

// A C string, with nothing in it that could end a line or a comment, or form a trigraph.
std::string quoted(std::string_view text) {
  std::string literal = "\"";
  for (const unsigned char c : text) {
    const bool is_plain = c >= ' ' && c <= '~' && !std::string_view("\"\\?*").contains(static_cast<char>(c));
    literal += is_plain ? std::string(1, static_cast<char>(c)) : format("\\{:03o}", c);
  }
  return literal + "\"";
}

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

std::string c_float(float value) {
  if (std::isnan(value)) return "NAN";
  const char* sign = std::signbit(value) ? "-" : "";
  return std::isinf(value) ? format("{}INFINITY", sign) : format("{}0x{:a}f", sign, std::abs(value));
}

std::string c_config(const Instruction& instruction) {
  switch (static_cast<ConfigKind>(kConfigKind.of(instruction.rs1))) {
    case ConfigKind::kExecute: {
      const ExecuteConfig c = decode_execute_config(instruction);
      return format("gemmini_extended3_config_ex(WEIGHT_STATIONARY, 0, 0, ACC_SCALE_IDENTITY, {}, {}, {:d}, {:d}, 0)",
                    c.c_stride, c.a_stride, c.transposes_a, c.transposes_weights);
    }
    case ConfigKind::kLoad: {
      const LoadConfig c = decode_load_config(instruction);
      return format("gemmini_extended4_config_ld({}ull, {}, {:d}, {}, {})", c.stride, c_float(c.scale), c.narrow,
                    c.block_stride, c.channel);
    }
    case ConfigKind::kNormaliser: {
      const NormaliserConfig c = decode_normaliser_config(instruction);
      return format("gemmini_config_norm({}, {:d}, {:d}, {:d}, {}, {}, {})", c.constant, c.sets_inverse,
                    c.only_selects_slot, c.softmax, c.slot, c.b, c.c);
    }
    case ConfigKind::kStore:
      break;
  }
  constexpr std::array kActivations{"NO_ACTIVATION", "RELU", "LAYERNORM", "IGELU"};
  const StoreConfig c = decode_store_config(instruction);
  const Pooling& p = c.pooling;
  return format("gemmini_extended2_config_st({}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {})", c.stride,
                kActivations[std::to_underlying(c.activation)], c_float(c.scale), p.stride, p.size, p.output_width,
                p.pooled_rows, p.pooled_columns, p.source_rows, p.source_columns, p.top_pad, p.left_pad);
}

std::string c_transfer(std::string_view macro, const Instruction& instruction) {
  const Block block = Block::decode(instruction.rs2);
  return format("gemmini_extended_{}({}, {:#x}u, {}, {})", macro,
                instruction.rs1 == 0 ? "0" : format("arena + {:#x}", instruction.rs1), block.address, block.columns,
                block.rows);
}

// These macros take both addresses first, and then both sizes.
std::string c_two_blocks(std::string_view macro, const Instruction& instruction) {
  const auto address = [](Block block) { return block.is_none() ? "GARBAGE_ADDR" : format("{:#x}u", block.address); };
  const auto size = [](Block block) {
    return block.is_none() ? "DIM, DIM" : format("{}, {}", block.columns, block.rows);
  };
  const Block first = Block::decode(instruction.rs1);
  const Block second = Block::decode(instruction.rs2);
  return format("gemmini_extended_{}({}, {}, {}, {})", macro, address(first), address(second), size(first),
                size(second));
}

// Empty for an instruction that Gemmini lacks.
std::string c_call(const Instruction& instruction) {
  switch (instruction.funct) {
    case Funct::kConfig:
      return c_config(instruction);
    case Funct::kMvin0:
      return c_transfer("mvin", instruction);
    case Funct::kMvin1:
      return c_transfer("mvin2", instruction);
    case Funct::kMvin2:
      return c_transfer("mvin3", instruction);
    case Funct::kMvout:
      return c_transfer("mvout", instruction);
    case Funct::kPreload:
      return c_two_blocks("preload", instruction);
    case Funct::kComputeNew:
      return c_two_blocks("compute_preloaded", instruction);
    case Funct::kComputeKeep:
      return c_two_blocks("compute_accumulated", instruction);
    case Funct::kFence:
      return "gemmini_fence()";
    default:
      return "";
  }
}

void check_exportable(const Program& program, const std::string& name) {
  const auto is_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  if (name.empty() || std::isdigit(static_cast<unsigned char>(name[0])) != 0 || !std::ranges::all_of(name, is_word)) {
    throw InputError({.cause = format("{} is not a C identifier", quoted(name)),
                      .fix = "use letters, digits and _, and do not start with a digit"});
  }
  for (const auto& [index, instruction] : std::views::enumerate(program.instructions)) {
    if ((instruction.funct == Funct::kScales || instruction.funct == Funct::kLut) && instruction.rs1 != 0) {
      throw InputError(
          {.cause = format("instruction {} ({}) is an extension, which Gemmini lacks", index, disassemble(instruction)),
           .fix = "compile the model for a gemmini preset"});
    }
  }
  std::vector<std::byte> arena = initial_arena(program);
  FunctionalEngine engine(program.hardware, arena);
  if (!engine.consume(program.instructions)) throw InputError({.cause = to_text(*engine.fault())});
}

void write_c_data(const Program& program, const std::string& name, std::ostream& out) {
  constexpr std::size_t kBytesOnALine = 28;
  for (const auto& [index, segment] : std::views::enumerate(program.data)) {
    out << "\nstatic const uint8_t data" << index << "[] = {";
    for (std::size_t i = 0; i < segment.bytes.size(); ++i) {
      out << (i % kBytesOnALine == 0 ? "\n  " : "") << std::to_integer<int>(segment.bytes[i]) << ',';
    }
    out << (segment.bytes.empty() ? "0" : "\n") << "};\n";
  }
  out << format("\nvoid {0}_initialise(uint8_t* arena) {{\n  memset(arena, 0, {0}_arena_bytes);\n", name);
  for (const auto& [index, segment] : std::views::enumerate(program.data)) {
    out << format("  memcpy(arena + {:#x}, data{}, {});\n", segment.address, index, segment.bytes.size());
  }
  out << "}\n";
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
  out << format("# for {}, with an arena of {} bytes\n", quoted(program.hardware.name), program.arena_bytes);
  for (const Tensor& tensor : program.tensors) {
    out << format("# tensor {}: {} bytes at {:#x}\n", quoted(tensor.name), tensor.bytes, tensor.address);
  }
  for (const auto& [index, instruction] : std::views::enumerate(program.instructions)) {
    out << format("{:>7}  {}\n", index, disassemble(instruction));
  }
}

void export_c(const Program& program, const std::string& name, std::ostream& out) {
  check_exportable(program, name);
  const Hardware& hardware = program.hardware;
  out << format(R"(/* Written by Tilewright for {1}.
 * Take {0}_arena_bytes of memory, aligned to {2}, and pass it to {0}_initialise once.
 * Then, for each run, fill the input tensors and call {0}_run.
)",
                name, quoted(hardware.name), hardware.line_bytes);
  for (const Tensor& tensor : program.tensors) {
    out << format(" *   {}: {} bytes at {:#x}\n", quoted(tensor.name), tensor.bytes, tensor.address);
  }
  out << format(R"( */
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "include/gemmini.h"

_Static_assert(DIM == {} && sizeof(elem_t) == {}, "the program is for another array");
_Static_assert(BANK_NUM * BANK_ROWS >= {} && ACC_ROWS >= {}, "the program is for larger memories");

const size_t {}_arena_bytes = {};
)",
                hardware.dim, hardware.element_bytes(), hardware.scratchpad_rows(), hardware.accumulator_rows(), name,
                program.arena_bytes);
  write_c_data(program, name, out);

  // Compilers take far longer over one huge function than over many small ones.
  constexpr std::size_t kInstructionsInAPart = 500;
  std::int64_t parts = 0;
  for (const auto& part : program.instructions | std::views::chunk(kInstructionsInAPart)) {
    out << "\n__attribute__((noinline)) static void part" << parts++ << "(uint8_t* arena) {\n  (void)arena;\n";
    for (const Instruction& instruction : part) {
      if (const std::string call = c_call(instruction); !call.empty()) out << "  " << call << ";\n";
    }
    out << "}\n";
  }
  out << "\nvoid " << name << "_run(uint8_t* arena) {\n  gemmini_flush(0);\n";
  for (std::int64_t part = 0; part < parts; ++part) out << "  part" << part << "(arena);\n";
  out << "  gemmini_fence();\n}\n";
}

}  // namespace tilewright::emulator
