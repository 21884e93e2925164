// An int8 accelerator in plain integer loops, one element at a time. It reads the operands' bits itself and shares no
// code with the emulator. It takes only legal programs.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <map>
#include <span>
#include <vector>

#include "accelerator/emulator/instruction.h"

namespace tilewright::emulator {

class Oracle {
 public:
  Oracle(std::int64_t dim, std::span<std::byte> memory) : dim_(dim), memory_(memory) {}

  void run(const Instruction& instruction) {
    const auto [funct, rs1, rs2] = instruction;
    switch (static_cast<int>(funct)) {
      case 0:
        configs_[rs1 % 4 == 1 ? 4 + field(rs1, 4, 3) : rs1 % 4] = instruction;
        break;
      case 2:
        return load(configs_[4], rs1, rs2);
      case 1:
        return load(configs_[5], rs1, rs2);
      case 14:
        return load(configs_[6], rs1, rs2);
      case 3:
        return store(rs1, rs2);
      case 6:
        preload_ = instruction;
        break;
      case 4:
        latch(preload_.rs1);
        return compute(rs1, preload_.rs2);
      case 5:
        return compute(rs1, preload_.rs2);
      case 64:
        scales_.clear();
        for (Word c = 0; rs1 != 0 && c < rs2; ++c) scales_.push_back(read<Word>(rs1 + 8 * c));
        break;
      case 65:
        table_.clear();
        for (Word v = 0; rs1 != 0 && v < 256; ++v) table_.push_back(read<std::int8_t>(rs1 + v));
        break;
      default:
        break;
    }
  }

 private:
  using Word = std::uint64_t;
  using Int = std::int64_t;

  static Int field(Word word, int high, int low) { return static_cast<Int>(word << (63 - high) >> (63 - high + low)); }
  static float real(Int bits) { return std::bit_cast<float>(static_cast<std::uint32_t>(bits)); }
  static Int rows(Word block) { return field(block, 63, 48); }
  static Int columns(Word block) { return field(block, 47, 32); }
  static bool in_accumulator(Word block) { return field(block, 31, 31) == 1; }

  static Int q(Int x, float scale, Int zero_point = 0) {
    return std::clamp<Int>(std::llrint(static_cast<float>(x) * scale) + zero_point, -128, 127);
  }

  template <typename T>
  T read(Word address) const {
    T value;
    std::memcpy(&value, &memory_[address], sizeof value);
    return value;
  }

  std::int32_t& lane(Word block, Int row, Int column) {
    return lanes_[in_accumulator(block)][(field(block, 28, 0) + row) * dim_ + column];
  }

  void write(Word block, Int row, Int column, Int value) {
    std::int32_t& to = lane(block, row, column);
    to = static_cast<std::int32_t>(field(block, 30, 30) * to + value);
  }

  void load(const Instruction& config, Word address, Word block) {
    const bool is_wide = in_accumulator(block) && field(config.rs1, 2, 2) == 0;
    for (Int r = 0; r < rows(block); ++r) {
      for (Int c = 0; c < columns(block); ++c) {
        const Word at = address + r * config.rs2 + c * (is_wide ? 4 : 1);
        const Int value = address == 0 ? 0
                          : is_wide    ? read<std::int32_t>(at)
                                       : q(read<std::int8_t>(at), real(field(config.rs1, 63, 32)));
        write(block, r + c / dim_ * field(config.rs1, 31, 16), c % dim_, value);
      }
    }
  }

  void latch(Word block) {
    weights_.assign(dim_ * dim_, 0);
    for (Int k = 0; k < rows(block); ++k) {
      for (Int j = 0; j < columns(block); ++j) weights_[k * dim_ + j] = lane(block, k, j);
    }
  }

  void compute(Word a, Word destination) {
    for (Int i = 0; i < rows(destination); ++i) {
      for (Int j = 0; j < columns(destination); ++j) {
        Int sum = 0;
        for (Int k = 0; i < rows(a) && k < columns(a); ++k) {
          sum += lane(a, i * field(configs_[0].rs1, 31, 16), k) * weights_[k * dim_ + j];
        }
        write(destination, i * field(configs_[0].rs2, 63, 48), j, sum);
      }
    }
  }

  Int activated(Word block, Int row, Int c) {
    const Int x = lane(block, row + c / dim_ * dim_, c % dim_);
    if (!in_accumulator(block)) return x;
    const Int value = scales_.empty() ? q(x, real(field(configs_[2].rs2, 63, 32)))
                                      : q(x, real(field(scales_[c], 31, 0)), static_cast<Int>(scales_[c]) >> 32);
    return field(configs_[2].rs1, 3, 2) == 1 ? std::max<Int>(value, 0) : value;
  }

  void store(Word address, Word block) {
    const Word config = configs_[2].rs1;
    const Int stride = field(configs_[2].rs2, 31, 0);
    const auto put = [&](Int row, Int c, Int value) {
      if (in_accumulator(block) && !table_.empty()) value = table_[value + 128];
      memory_[address + row * stride + c] = static_cast<std::byte>(value);
    };
    if (field(config, 5, 4) != 0) {
      for (Int y = 0; y < field(config, 39, 32); ++y) {
        for (Int x = 0; x < field(config, 47, 40); ++x) {
          for (Int c = 0; c < columns(block); ++c) put(y * field(config, 31, 24) + x, c, pooled(block, y, x, c));
        }
      }
      return;
    }
    for (Int r = 0; r < rows(block); ++r) {
      for (Int c = 0; c < columns(block); ++c) {
        if (field(block, 29, 29) == 1) {
          std::memcpy(&memory_[address + r * stride + 4 * c], &lane(block, r + c / dim_ * dim_, c % dim_), 4);
        } else {
          put(r, c, activated(block, r, c));
        }
      }
    }
  }

  Int pooled(Word block, Int y, Int x, Int c) {
    const Word config = configs_[2].rs1;
    const Int top = y * field(config, 5, 4) - field(config, 9, 8);
    const Int left = x * field(config, 5, 4) - field(config, 11, 10);
    const Int width = field(config, 63, 56);
    Int largest = -128;
    for (Int i = top; i < top + field(config, 7, 6); ++i) {
      for (Int j = left; j < left + field(config, 7, 6); ++j) {
        const bool is_inside = i >= 0 && i < field(config, 55, 48) && j >= 0 && j < width;
        largest = std::max(largest, is_inside ? activated(block, i * width + j, c) : 0);
      }
    }
    return largest;
  }

  Int dim_;
  std::span<std::byte> memory_;
  std::array<std::map<Int, std::int32_t>, 2> lanes_;
  std::array<Instruction, 7> configs_;  // Execute at 0, store at 2, and the loads from 4.
  Instruction preload_;
  std::vector<Int> weights_;
  std::vector<Word> scales_;
  std::vector<Int> table_;
};

}  // namespace tilewright::emulator
