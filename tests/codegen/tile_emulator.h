// Runs AMX's instructions on a CPU that lacks them. Each one raises SIGILL, and the handler decodes it and does what
// Intel's manual says. So tests run the very machine code that a library holds.
#pragma once

#include <ucontext.h>

#include <array>
#include <bit>
#include <csignal>
#include <cstdint>
#include <cstring>

namespace tilewright {

class TileEmulator {
 public:
  // For the rest of the process. Any other illegal instruction, or one that the manual faults, still ends it.
  static void install() {
    struct sigaction action{};
    action.sa_flags = SA_SIGINFO;
    action.sa_sigaction = [](int, siginfo_t*, void* context) {
      if (!of_this_thread().step(static_cast<ucontext_t*>(context)->uc_mcontext.gregs)) std::signal(SIGILL, SIG_DFL);
    };
    sigaction(SIGILL, &action, nullptr);
  }

  static TileEmulator& of_this_thread() {
    thread_local TileEmulator emulator;
    return emulator;
  }

  bool is_configured() const { return configuration_.palette != 0; }

 private:
  using Row = std::array<std::uint32_t, 16>;
  using Tile = std::array<Row, 16>;

  struct Configuration {
    std::uint8_t palette;
    std::array<std::uint8_t, 15> start_row_and_reserved;
    std::array<std::uint16_t, 16> row_bytes;
    std::array<std::uint8_t, 16> rows;
  };

  // The opcode, and after it the prefix that VEX implies: none, 66, F3 or F2.
  enum Instruction : std::uint16_t {
    kConfigure = 0x490,  // LDTILECFG, or without a memory operand TILERELEASE.
    kTileZero = 0x493,
    kTileStore = 0x4b2,
    kTileLoad = 0x4b3,
    kDotOfBFloat16 = 0x5c2,
    kDotOfUnsignedAndSignedBytes = 0x5e1,
  };

  struct Memory {
    greg_t base = 0;  // With the displacement.
    greg_t scaled_index = 0;
  };

  // Reads the bytes after ModRM. Addresses relative to RIP do not occur.
  static Memory decode_memory(const greg_t* registers, unsigned extensions, unsigned modrm, const std::uint8_t*& next) {
    constexpr std::array kNumbered{REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                   REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    Memory memory;
    unsigned base = modrm & 7;
    if (base == 4) {
      const unsigned sib = *next++;
      const unsigned index = (sib >> 3 & 7) | (extensions & 2) << 2;
      if (index != 4) memory.scaled_index = registers[kNumbered[index]] << (sib >> 6);
      base = sib & 7;
    }
    const unsigned mode = modrm >> 6;
    const bool has_base = mode != 0 || base != 5;
    if (has_base) memory.base = registers[kNumbered[base | (extensions & 1) << 3]];
    if (mode == 1) memory.base += static_cast<std::int8_t>(*next++);
    if (mode == 2 || !has_base) {
      std::int32_t displacement = 0;
      std::memcpy(&displacement, next, sizeof displacement);
      next += sizeof displacement;
      memory.base += displacement;
    }
    return memory;
  }

  bool step(greg_t* registers) {
    const auto* code = std::bit_cast<const std::uint8_t*>(registers[REG_RIP]);
    // VEX.128.0F38.W0
    if (code[0] != 0xc4 || (code[1] & 0x1f) != 2 || (code[2] & 0x84) != 0) return false;
    const unsigned extensions = ~unsigned{code[1]} >> 5 & 7;  // R, X and B.
    const unsigned modrm = code[4];
    const bool has_memory = modrm >> 6 != 3;
    const std::uint8_t* next = code + 5;
    const Memory memory = has_memory ? decode_memory(registers, extensions, modrm, next) : Memory{};
    const unsigned tile = modrm >> 3 & 7;
    const auto instruction = static_cast<Instruction>(code[3] << 4 | (code[2] & 3));
    if (instruction != kConfigure && (!is_configured() || configuration_.rows[tile] == 0)) return false;

    if (instruction == kConfigure) {
      *this = {};
      if (has_memory) std::memcpy(&configuration_, std::bit_cast<void*>(memory.base + memory.scaled_index), 64);
      if (has_memory && !is_valid()) return false;
    } else if (instruction == kTileZero) {
      tiles_[tile] = {};
    } else if (instruction == kTileLoad || instruction == kTileStore) {
      move(tile, memory, instruction == kTileStore);
    } else if (!multiply(instruction, tile, modrm & 7, ~unsigned{code[2]} >> 3 & 15)) {
      return false;
    }
    registers[REG_RIP] = std::bit_cast<greg_t>(next);
    return true;
  }

  bool is_valid() const {
    for (std::size_t tile = 0; tile < configuration_.rows.size(); ++tile) {
      const bool exists = tile < tiles_.size();
      if (configuration_.rows[tile] > (exists ? 16 : 0) || configuration_.row_bytes[tile] > (exists ? 64 : 0))
        return false;
    }
    return configuration_.palette == 1 && configuration_.start_row_and_reserved == std::array<std::uint8_t, 15>{};
  }

  void move(unsigned tile, const Memory& memory, bool stores) {
    if (!stores) tiles_[tile] = {};
    for (int row = 0; row < configuration_.rows[tile]; ++row) {
      void* held = tiles_[tile][row].data();
      void* place = std::bit_cast<void*>(memory.base + row * memory.scaled_index);
      std::memcpy(stores ? place : held, stores ? held : place, configuration_.row_bytes[tile]);
    }
  }

  // Denormals count as zero.
  static float as_float(std::uint32_t bits) { return (bits & 0x7f800000) == 0 ? 0 : std::bit_cast<float>(bits); }

  static std::uint32_t dot_add(Instruction instruction, std::uint32_t sum, std::uint32_t a, std::uint32_t b) {
    if (instruction == kDotOfBFloat16) {
      return std::bit_cast<std::uint32_t>(as_float(sum) + as_float(a << 16) * as_float(b << 16) +
                                          as_float(a & 0xffff0000) * as_float(b & 0xffff0000));
    }
    for (const int shift : {0, 8, 16, 24})
      sum += static_cast<std::uint8_t>(a >> shift) * static_cast<std::int8_t>(b >> shift);
    return sum;
  }

  bool multiply(Instruction instruction, unsigned sums, unsigned a, unsigned b) {
    const auto& rows = configuration_.rows;
    const auto& bytes = configuration_.row_bytes;
    if (instruction != kDotOfBFloat16 && instruction != kDotOfUnsignedAndSignedBytes) return false;
    if (b >= tiles_.size() || sums == a || sums == b || a == b) return false;
    if (rows[sums] != rows[a] || bytes[sums] != bytes[b] || bytes[a] != 4 * rows[b]) return false;
    for (int m = 0; m < rows[sums]; ++m) {
      for (int k = 0; k < rows[b]; ++k) {
        for (int n = 0; n < bytes[sums] / 4; ++n)
          tiles_[sums][m][n] = dot_add(instruction, tiles_[sums][m][n], tiles_[a][m][k], tiles_[b][k][n]);
      }
    }
    return true;
  }

  Configuration configuration_{};
  std::array<Tile, 8> tiles_{};
};

}  // namespace tilewright
