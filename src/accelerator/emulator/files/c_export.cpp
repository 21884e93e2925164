// A program as C over Gemmini's instruction macros, with the loops that its instructions repeat in.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <format>
#include <map>
#include <ostream>
#include <ranges>
#include <tuple>
#include <utility>

#include "accelerator/emulator/files/c_loops.h"
#include "accelerator/emulator/files/c_string.h"
#include "accelerator/emulator/files/program.h"
#include "accelerator/emulator/functional.h"
#include "support/error.h"

namespace tilewright::emulator {
namespace {

using std::format;
using Addresses = LoopNests::Addresses;

bool is_transfer(Funct funct) {
  return funct == Funct::kMvout || funct == Funct::kMvin0 || funct == Funct::kMvin1 || funct == Funct::kMvin2;
}

bool is_store_config(const Instruction& instruction) {
  return instruction.funct == Funct::kConfig &&
         kConfigKind.of(instruction.rs1) == std::to_underlying(ConfigKind::kStore);
}

// Clears the row of a block operand and returns it. The flags stay.
std::int64_t take_row(std::uint64_t& operand) {
  constexpr Bits kRow{0, Block::kGather.low};
  const std::int64_t row = Block::decode(operand).is_none() ? 0 : kRow.of(operand);
  operand -= row;
  return row;
}

std::string c_float(float value) {
  if (std::isnan(value)) return "NAN";
  const char* sign = std::signbit(value) ? "-" : "";
  return std::isinf(value) ? format("{}INFINITY", sign) : format("{}0x{:a}f", sign, std::abs(value));
}

std::string c_config(const Instruction& instruction, const std::string& store_scale) {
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
                kActivations[std::to_underlying(c.activation)], store_scale, p.stride, p.size, p.output_width,
                p.pooled_rows, p.pooled_columns, p.source_rows, p.source_columns, p.top_pad, p.left_pad);
}

std::string c_address(Block block, const CAddress& row) {
  return block.is_none() ? "GARBAGE_ADDR" : format("{:#x}u{}", block.address + row.first, row.terms);
}

std::string c_transfer(std::string_view macro, const Instruction& instruction, const CAddresses& addresses) {
  const auto& [offset, row] = addresses;
  const std::string memory = instruction.rs1 == 0   ? "0"
                             : offset.terms.empty() ? format("arena + {:#x}", offset.first)
                                                    : format("arena + ({:#x}{})", offset.first, offset.terms);
  const Block block = Block::decode(instruction.rs2);
  return format("gemmini_extended_{}({}, {}, {}, {})", macro, memory, c_address(block, row), block.columns, block.rows);
}

std::string c_scratchpad_store(const Instruction& instruction, const CAddresses& rows) {
  const Block from = Block::decode(instruction.rs2);
  return format("gemmini_extended_mvout_spad({}, {}, {}, {}, {})", c_address(Block::decode(instruction.rs1), rows[0]),
                kSpadStride.of(instruction.rs1), c_address(from, rows[1]), from.columns, from.rows);
}

// These macros take both addresses first, and then both sizes.
std::string c_two_blocks(std::string_view macro, const Instruction& instruction, const CAddresses& rows) {
  const auto size = [](Block block) {
    return block.is_none() ? "DIM, DIM" : format("{}, {}", block.columns, block.rows);
  };
  const Block first = Block::decode(instruction.rs1);
  const Block second = Block::decode(instruction.rs2);
  return format("gemmini_extended_{}({}, {}, {}, {})", macro, c_address(first, rows[0]), c_address(second, rows[1]),
                size(first), size(second));
}

// The instruction lacks its addresses: see RunWriter::append.
std::string c_call(const Instruction& instruction, const CAddresses& addresses) {
  switch (instruction.funct) {
    case Funct::kConfig:
      return c_config(instruction, format("store_scales[{}{}]", addresses[0].first, addresses[0].terms));
    case Funct::kMvin0:
      return c_transfer("mvin", instruction, addresses);
    case Funct::kMvin1:
      return c_transfer("mvin2", instruction, addresses);
    case Funct::kMvin2:
      return c_transfer("mvin3", instruction, addresses);
    case Funct::kMvout:
      return c_transfer("mvout", instruction, addresses);
    case Funct::kMvoutSpad:
      return c_scratchpad_store(instruction, addresses);
    case Funct::kPreload:
      return c_two_blocks("preload", instruction, addresses);
    case Funct::kComputeNew:
      return c_two_blocks("compute_preloaded", instruction, addresses);
    case Funct::kComputeKeep:
      return c_two_blocks("compute_accumulated", instruction, addresses);
    default:
      return "gemmini_fence()";
  }
}

// Writes the function NAME_run.
class RunWriter {
 public:
  explicit RunWriter(const std::vector<Instruction>& instructions) {
    for (const Instruction& instruction : instructions) append(instruction);
    nests_.find_loops();
  }

  void write(const std::string& name, std::ostream& out) const {
    for (const auto& [index, scale] : std::views::enumerate(scales_)) {
      out << (index == 0 ? "\nstatic const float store_scales[] = {" : "") << (index % 6 == 0 ? "\n  " : " ")
          << c_float(scale) << (index + 1 == std::ssize(scales_) ? "\n};\n" : ",");
    }
    write_c_loops(
        nests_, [&](std::size_t kind, const CAddresses& addresses) { return c_call(kinds_[kind], addresses); }, out);
    out << "\nvoid " << name
        << "_run(uint8_t* arena) {\n  gemmini_flush(0);\n  run_loops(arena);\n  gemmini_fence();\n}\n";
  }

 private:
  // Splits an instruction into the addresses that a loop may move, and the rest, which is its kind. The place of a
  // store's scale in a table counts as an address, since the scale may change with each block of channels.
  void append(Instruction instruction) {
    auto& [funct, rs1, rs2] = instruction;
    Addresses addresses{};
    if (funct == Funct::kTile || funct == Funct::kScales || funct == Funct::kLut) return;  // Gemmini lacks them.
    if (is_store_config(instruction)) {
      StoreConfig config = decode_store_config(instruction);
      const auto [place, is_new] =
          scale_places_.try_emplace(std::bit_cast<std::uint32_t>(config.scale), std::ssize(scales_));
      if (is_new) scales_.push_back(config.scale);
      addresses[0] = place->second;
      config.scale = 0;
      instruction = encode(config);
    } else if (is_transfer(funct)) {
      addresses = {static_cast<std::int64_t>(rs1), take_row(rs2)};
      rs1 = rs1 != 0 ? 1 : 0;  // A load of zeros is another kind.
    } else if (funct != Funct::kConfig && funct != Funct::kFence) {
      addresses = {take_row(rs1), take_row(rs2)};
    }
    const auto [kind, is_new] = kind_ids_.try_emplace({funct, rs1, rs2}, kinds_.size());
    if (is_new) kinds_.push_back(instruction);
    nests_.append(kind->second, addresses);
  }

  LoopNests nests_;
  std::vector<Instruction> kinds_;
  std::map<std::tuple<Funct, std::uint64_t, std::uint64_t>, std::size_t> kind_ids_;
  std::vector<float> scales_;
  std::map<std::uint32_t, std::int64_t> scale_places_;  // By a scale's bits.
};

void check_exportable(const Program& program, const std::string& name) {
  const auto is_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  if (name.empty() || std::isdigit(static_cast<unsigned char>(name[0])) != 0 || !std::ranges::all_of(name, is_word)) {
    throw InputError({.cause = format("{} is not a C identifier", c_string(name)),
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

// Compilers read a string many times faster than a list of numbers, and in far less memory.
void write_c_data(const Program& program, const std::string& name, std::ostream& out) {
  constexpr std::size_t kBytesOnALine = 64;
  for (const auto& [index, segment] : std::views::enumerate(program.data)) {
    const std::string_view bytes(reinterpret_cast<const char*>(segment.bytes.data()), segment.bytes.size());
    out << "\nstatic const char data" << index << "[] =" << (bytes.empty() ? " \"\"" : "");
    for (std::size_t i = 0; i < bytes.size(); i += kBytesOnALine)
      out << "\n  " << c_string(bytes.substr(i, kBytesOnALine));
    out << ";\n";
  }
  out << format("\nvoid {0}_initialise(uint8_t* arena) {{\n  memset(arena, 0, {0}_arena_bytes);\n", name);
  for (const auto& [index, segment] : std::views::enumerate(program.data)) {
    out << format("  memcpy(arena + {:#x}, data{}, {});\n", segment.address, index, segment.bytes.size());
  }
  out << "}\n";
}

}  // namespace

void export_c(const Program& program, const std::string& name, std::ostream& out) {
  check_exportable(program, name);
  const Hardware& hardware = program.hardware;
  out << format(R"(/* Written by Tilewright for {1}.
 * Take {0}_arena_bytes of memory, aligned to {2}, and pass it to {0}_initialise once.
 * Then, for each run, fill the input tensors and call {0}_run.
)",
                name, c_string(hardware.name), hardware.line_bytes);
  for (const Tensor& tensor : program.tensors) {
    out << format(" *   {}: {} bytes at {:#x}\n", c_string(tensor.name), tensor.bytes, tensor.address);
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

  RunWriter(program.instructions).write(name, out);
}

}  // namespace tilewright::emulator
