// Legal programs that use every instruction and mode.
#pragma once

#include <cstring>
#include <vector>

#include "accelerator/emulator/assembler.h"
#include "accelerator/emulator/features.h"
#include "accelerator/emulator/files/program.h"
#include "support/random.h"

namespace tilewright::emulator {

class RandomProgram {
 public:
  RandomProgram(const Hardware& hardware, std::uint64_t seed) : hardware_(hardware), dim_(hardware.dim), rng_(seed) {}

  Program make(int steps) {
    Segment data{0, std::vector<std::byte>(kArena)};
    for (std::byte& byte : data.bytes) byte = static_cast<std::byte>(rng_.next());
    for (std::int64_t column = 0; column < 256; ++column) {
      const ColumnScale entry{scale(), static_cast<std::int32_t>(rng_.between(-128, 127))};
      std::memcpy(&data.bytes[kScales + column * sizeof entry], &entry, sizeof entry);
    }
    for (int channel = 0; channel < kLoadChannels; ++channel) out_.configure(LoadConfig{channel, dim_ * 4});
    for (std::int64_t row = 0; row < rows_in_use(); row += dim_) {
      out_.load(0, address(), scratchpad(row, dim_, dim_));
      out_.load(1, address(), accumulator(row, dim_, dim_));
    }
    for (int step = 0; step < steps; ++step) add_step();
    // Whatever is still on the chip becomes visible.
    out_.configure(StoreConfig{.stride = dim_ * 4});
    for (std::int64_t row = 0; row < rows_in_use(); row += dim_) {
      out_.store(address(), accumulator(row, dim_, dim_).raw());
    }
    out_.flush();
    return {hardware_, kArena, {{"all", 1, kArena - 1}}, {data}, recorder_.instructions};
  }

 private:
  static constexpr std::int64_t kArena = 1 << 17, kScales = 64;

  std::int64_t rows_in_use() const { return 5 * dim_ + 64; }
  std::uint64_t address() { return rng_.between(4096, kArena - 300 * 64); }
  std::int64_t row() { return rng_.between(0, 2 * dim_); }
  std::int64_t side() { return rng_.chance(0.5) ? dim_ : rng_.between(1, dim_); }
  float scale() { return rng_.pick(std::array{1.0F, 0.5F, -0.25F, 0.0013F, 3e-8F, 2.5F}); }

  Block any_block(bool in_accumulator, bool of_sums) {
    const std::int64_t columns = rng_.between(1, hardware_.max_columns(of_sums ? 4 : hardware_.element_bytes()));
    return in_accumulator ? accumulator(row(), side(), columns) : scratchpad(row(), side(), columns);
  }

  void add_step() {
    if (rng_.chance(0.2)) out_.tile(rng_.chance(0.5));
    if (hardware_.extensions && rng_.chance(0.2)) {
      out_.fence();
      out_.column_scales(rng_.chance(0.5) ? kScales : 0, hardware_.max_columns(1));
      out_.lookup_table(rng_.chance(0.5) ? address() : 0);
    }
    if (hardware_.normaliser && rng_.chance(0.3)) return add_normalising_stores();
    if (stores_to_scratchpad(hardware_) && rng_.chance(0.15)) return add_store_to_scratchpad();
    (this->*rng_.pick(
                std::array{&RandomProgram::add_load, &RandomProgram::add_multiplies, &RandomProgram::add_store}))();
  }

  void add_load() {
    const LoadConfig config{static_cast<int>(rng_.below(3)), rng_.chance(0.2) ? 0 : rng_.between(1, 200),
                            rng_.between(0, dim_), scale(), rng_.chance(0.5)};
    const bool in_accumulator = rng_.chance(0.5);
    out_.fence();
    out_.configure(config);
    out_.load(config.channel, rng_.chance(0.1) ? 0 : address(),
              any_block(in_accumulator, in_accumulator && !config.narrow).adding(in_accumulator && rng_.chance(0.5)));
  }

  void add_multiplies() {
    const auto operand = [&] { return scratchpad(row(), side(), side()); };
    const auto sums = [&] { return accumulator(row(), side(), side()).adding(rng_.chance(0.5)); };
    const std::int64_t transposed = hardware_.transposer ? rng_.between(0, 2) : 0;
    out_.configure(ExecuteConfig{rng_.between(0, 3), rng_.between(0, 3), transposed == 1, transposed == 2});
    out_.multiply(operand(), operand(), sums());
    if (rng_.chance(0.3)) add_load();  // The array keeps its own copy of the weights.
    while (rng_.chance(0.5)) out_.multiply_again(operand(), sums());
  }

  void add_store() {
    StoreConfig config{rng_.between(0, 200), scale(), rng_.chance(0.5) ? Activation::kRelu : Activation::kNone};
    const bool in_accumulator = rng_.chance(0.8);
    const bool is_raw = in_accumulator && rng_.chance(0.3);
    Block block = any_block(in_accumulator, is_raw);
    if (!is_raw && rng_.chance(0.4)) {
      const auto few = [&](int least, int most) { return rng_.between(least, most); };
      config.pooling = {few(1, 3), few(1, 3), few(0, 2), few(0, 2), few(1, 9),
                        few(1, 4), few(1, 4), few(1, 7), few(1, 7)};
      block.columns = side();
    }
    out_.configure(config);
    out_.store(address(), is_raw ? block.raw() : block);
  }

  void add_store_to_scratchpad() {
    const Block to = scratchpad(row(), side(), side());
    out_.configure(StoreConfig{dim_, scale(), rng_.chance(0.5) ? Activation::kRelu : Activation::kNone});
    out_.store_to_scratchpad(to.row(), accumulator(row(), to.rows, to.columns));
    out_.store(address(), scratchpad(to.row(), dim_, dim_));
  }

  // Mostly of small sums, and otherwise of whatever is there, which wraps around.
  void add_normalising_stores() {
    using enum Gather;
    const auto few = [&](int least, int most) { return static_cast<std::int32_t>(rng_.between(least, most)); };
    Block block = any_block(true, false);
    block.rows = few(1, 2);
    if (rng_.chance(0.8)) {
      out_.fence();
      out_.configure(LoadConfig{.stride = 7, .block_stride = dim_, .narrow = true});
      out_.load(0, address(), block);
    }
    const Activation activation = rng_.pick(std::array{Activation::kGelu, Activation::kLayerNorm, Activation::kNone});
    const bool softmax = activation == Activation::kNone;
    const int slot = few(0, 1);
    const std::int32_t ln2 = few(4, 60), b = softmax ? 2 * ln2 : -ln2, c = softmax ? 2 * ln2 * ln2 : -ln2 * ln2;
    out_.configure(
        StoreConfig{200, activation == Activation::kGelu ? -0.4F / static_cast<float>(ln2 * ln2) : 9.5F, activation});
    out_.configure(NormaliserConfig{1 - slot, false, softmax, false, ln2, b, c});
    out_.configure(NormaliserConfig{1 - slot, false, softmax, true, 65536 / ln2, b, c});
    out_.configure(NormaliserConfig{.slot = slot, .only_selects_slot = true});
    for (const Gather gather : softmax ? std::array{kMax, kMax, kSumExp, kInverseSumExp}
                                       : std::array{kSum, kMean, kVariance, kInverseDeviation}) {
      out_.store(address(), block.gathering(gather));
    }
    out_.store(address(), block);
  }

  Hardware hardware_;
  std::int64_t dim_;
  Rng rng_;
  Recorder recorder_;
  Assembler out_{recorder_};
};

}  // namespace tilewright::emulator
