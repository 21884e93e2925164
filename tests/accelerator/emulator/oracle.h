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
#include <utility>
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
        if (rs1 % 4 == 3) return configure_normaliser(rs1, rs2);
        if (rs1 % 4 == 2) activation_ = field(rs1, 3, 2);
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
      case 23:
        return store_to_scratchpad(field(rs1, 31, 0), rs2);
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
    return lanes_[in_accumulator(block)][(field(block, 25, 0) + row) * dim_ + column];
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
      for (Int j = 0; j < columns(block); ++j)
        weights_[k * dim_ + j] = field(configs_[0].rs1, 9, 9) == 1 ? lane(block, j, k) : lane(block, k, j);
    }
  }

  void compute(Word a, Word destination) {
    for (Int i = 0; i < rows(destination); ++i) {
      for (Int j = 0; j < columns(destination); ++j) {
        Int sum = 0;
        for (Int k = 0; i < rows(a) && k < columns(a); ++k) {
          const Int step = field(configs_[0].rs1, 31, 16);
          sum += (field(configs_[0].rs1, 8, 8) == 1 ? lane(a, k * step, i) : lane(a, i * step, k)) *
                 weights_[k * dim_ + j];
        }
        write(destination, i * field(configs_[0].rs2, 63, 48), j, sum);
      }
    }
  }

  static Int int32(Int x) { return static_cast<std::int32_t>(x); }

  void configure_normaliser(Word rs1, Word rs2) {
    slot_ = field(rs1, 15, 8);
    if (field(rs1, 17, 17) == 1) return;
    activation_ = activation_ % 4 + 4 * field(rs1, 16, 16);
    ln2_and_inverse_[field(rs1, 18, 18)] = int32(field(rs1, 63, 32));
    b_ = int32(field(rs2, 31, 0));
    c_ = int32(field(rs2, 63, 32));
  }

  Int gelu(Int x) const {
    const Int erf = int32(std::abs(x) > -b_ ? c_ : (std::abs(x) + b_) * (std::abs(x) + b_) + c_);
    return int32(x * int32(x < 0 ? c_ - erf : c_ + erf));
  }

  Int exp(Int x) const {
    const Int z = field(int32(-x) * ln2_and_inverse_[1], 47, 16);
    const Int root = int32(x + z % 32 * ln2_and_inverse_[0] + b_);
    return z > 31 ? 0 : int32(field(root * root + c_, 31, z));
  }

  // Keeps the terms of a row until a command ends it.
  void gather(Word block, Int row) {
    auto& [terms, max, has_max, mean, deviation_scale, exp_scale] = statistics_[slot_];
    const Int command = field(block, 28, 26);
    for (Int c = 0; c < columns(block); ++c) {
      const Int x = lane(block, row + c / dim_ * dim_, c % dim_);
      if (command == 5) max = std::exchange(has_max, true) ? std::max(max, x) : x;
      const Int centred = int32(x - mean);
      terms.push_back(command <= 2 ? x : command <= 4 ? int32(centred * centred) : command == 5 ? 0 : exp(x - max));
    }
    const Int sum = int32(std::ranges::fold_left(terms, Int{0}, std::plus{}));
    const float scale = real(field(configs_[2].rs2, 63, 32));
    if (command == 2) mean = sum / std::ssize(terms);
    if (command == 4) {
      Int root = 1;
      while ((root + 1) * (root + 1) <= field(sum / std::ssize(terms), 31, 0)) ++root;
      deviation_scale = 1 / static_cast<float>(root) * scale;
    }
    if (command == 7) exp_scale = 127 / static_cast<float>(sum) * scale;
    if (command == 2 || command == 4) forget_row();
  }

  void forget_row() {
    statistics_[slot_].terms.clear();
    statistics_[slot_].has_max = false;
  }

  Int activated(Word block, Int row, Int c) {
    const Int x = lane(block, row + c / dim_ * dim_, c % dim_);
    if (!in_accumulator(block)) return x;
    const Statistics& statistics = statistics_[slot_];
    if (activation_ == 2) return q(int32(x - statistics.mean), statistics.deviation_scale);
    if (activation_ == 3) return q(gelu(x), real(field(configs_[2].rs2, 63, 32)));
    if (activation_ == 4) return q(exp(x - statistics.max), statistics.exp_scale);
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
    if (field(block, 28, 26) != 0) {
      for (Int r = 0; r < rows(block); ++r) gather(block, r);
      return;
    }
    if (in_accumulator(block) && field(block, 29, 29) == 0) forget_row();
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

  void store_to_scratchpad(Word to, Word block) {
    forget_row();
    for (Int r = 0; r < rows(block); ++r) {
      for (Int c = 0; c < columns(block); ++c) {
        const Int value = activated(block, r, c);
        write(to, r, c, table_.empty() ? value : table_[value + 128]);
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

  struct Statistics {
    std::vector<Int> terms;
    Int max = 0;
    bool has_max = false;
    Int mean = 0;
    float deviation_scale = 0;
    float exp_scale = 0;
  };
  std::array<Statistics, 2> statistics_;
  Int slot_ = 0;
  Int activation_ = 0;
  Int b_ = 0;
  Int c_ = 0;
  std::array<Int, 2> ln2_and_inverse_{};
};

}  // namespace tilewright::emulator
