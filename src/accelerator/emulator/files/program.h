// A program file: instructions with their hardware and their data. Bad input throws InputError.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

#include "accelerator/emulator/hardware.h"
#include "accelerator/emulator/instruction.h"
#include "accelerator/emulator/statistics.h"

namespace tilewright::emulator {

// Bytes that the arena starts with, such as packed weights. All others start as zero.
struct Segment {
  std::uint64_t address = 0;
  std::vector<std::byte> bytes;
  bool operator==(const Segment&) const = default;
};

struct Program {
  Hardware hardware;
  std::uint64_t arena_bytes = 0;
  std::vector<Tensor> tensors;
  std::vector<Segment> data;
  std::vector<Instruction> instructions;
  bool operator==(const Program&) const = default;
};

void save_program(const Program& program, const std::string& path);
Program load_program(const std::string& path);

std::vector<std::byte> initial_arena(const Program& program);

// One line for any instruction, legal or not.
std::string disassemble(const Instruction& instruction);
void disassemble(const Program& program, std::ostream& out);

// C over Gemmini's instruction macros, which defines `void NAME_run(uint8_t* arena)` and `NAME_initialise`.
// Refuses a program that faults or uses an extension.
void export_c(const Program& program, const std::string& name, std::ostream& out);

}  // namespace tilewright::emulator
