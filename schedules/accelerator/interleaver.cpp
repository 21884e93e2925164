#include "schedules/accelerator/interleaver.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "accelerator/emulator/decoder.h"

namespace tilewright::accelerator {
namespace {

using emulator::Funct;
using emulator::Instruction;

// A FENCE empties the pipelines, but what follows the last one overlaps with nothing. The two costs balance when there
// are as many as the square root of the stream's length.
std::size_t fences_for(std::int64_t multiplies) {
  constexpr double kMultipliesWithOneFence = 36;
  return std::max<std::size_t>(std::lround(std::sqrt(static_cast<double>(multiplies) / kMultipliesWithOneFence)), 1);
}

bool latches_weights(const Instruction& instruction) {
  return instruction.funct == Funct::kPreload && !emulator::Block::decode(instruction.rs1).is_none();
}

// Pieces come this much further apart than an even spread of those that are left. The second stream then seldom runs
// out of ready pieces, and the gaps shrink as the first nears its end.
constexpr double kSlack = 1.4;

// Decodes a stream, and calls `visit(index, is_store, line)` for each line of memory that an instruction touches.
template <typename Visit>
class LineWalker final : public emulator::Sink {
 public:
  LineWalker(const emulator::Hardware& hardware, Visit visit)
      : decoder_(hardware), line_bits_(std::countr_zero<std::uint64_t>(hardware.line_bytes)), visit_(visit) {}

  bool consume(std::span<const Instruction> instructions) override { return decoder_.run(instructions, *this); }

  void load(const emulator::Transfer& load, const emulator::LoadConfig& /*config*/) { walk(load, false); }
  void store(const emulator::Transfer& store, const emulator::StoreConfig& /*config*/) {
    if (std::exchange(has_multiplied_, false)) ++store_bursts;
    if (store.destination.is_none()) walk(store, true);
  }
  void multiply(const emulator::Multiply& /*multiply*/) {
    ++multiplies;
    has_multiplied_ = true;
  }
  void load_table(Funct /*funct*/, const emulator::TableLoad& /*table*/) {}
  void tile(bool /*is_phased*/) {}
  void fence() {}

  std::int64_t multiplies = 0;
  std::int64_t store_bursts = 0;

 private:
  void walk(const emulator::Transfer& transfer, bool is_store) {
    for (std::int64_t row = 0; row < (transfer.stride == 0 ? 1 : transfer.block.rows); ++row) {
      const std::uint64_t address = transfer.address + row * transfer.stride;
      const std::uint64_t last = (address + transfer.row_bytes() - 1) >> line_bits_;
      for (std::uint64_t line = address >> line_bits_; line <= last; ++line) visit_(decoder_.index(), is_store, line);
    }
  }

  emulator::Decoder decoder_;
  int line_bits_;
  Visit visit_;
  bool has_multiplied_ = false;
};

// How many instructions of the first stream it takes to be done with each line. Only pages that it touches take room.
class LastUses {
 public:
  struct Uses {
    std::int64_t store = 0;
    std::int64_t any = 0;
  };

  Uses& operator[](std::uint64_t line) {
    if (line / kPage >= pages_.size()) pages_.resize(line / kPage + 1);
    std::vector<Uses>& page = pages_[line / kPage];
    page.resize(kPage);
    return page[line % kPage];
  }

 private:
  static constexpr std::uint64_t kPage = 1024;
  std::vector<std::vector<Uses>> pages_;
};

// Two streams share the machine's configuration. Each sets its own copy, and gets it back where it is needed.
class SharedMachine {
 public:
  enum Owner : std::uint8_t { kFirst, kSecond };

  explicit SharedMachine(emulator::Sink& sink) : out(sink) {}

  void run(Owner owner, const Instruction& instruction) {
    if (const std::optional<Setting> setting = setting_of(instruction)) {
      wanted_[owner][*setting] = instruction;
      return;
    }
    if (instruction.funct == Funct::kPreload) {
      restore(owner, kExecute);
    } else if (is_store(instruction.funct)) {
      restore(owner, kStore);
      restore_tables(owner);
    } else if (instruction.funct == emulator::mvin_funct(channel_of(instruction.funct))) {
      restore(owner, static_cast<Setting>(channel_of(instruction.funct)));
    }
    out.emit(instruction);
  }

  void restore_tables(Owner owner) {
    restore(owner, kScales);
    restore(owner, kLut);
  }

  emulator::Assembler out;

 private:
  // After one for each load channel.
  enum Setting : std::uint8_t { kExecute = emulator::kLoadChannels, kStore, kScales, kLut };
  using Settings = std::array<Instruction, kLut + 1>;
  static constexpr Settings kAtStart{{{}, {}, {}, {}, {}, {Funct::kScales}, {Funct::kLut}}};

  static std::optional<Setting> setting_of(const Instruction& instruction) {
    if (instruction.funct == Funct::kScales) return kScales;
    if (instruction.funct == Funct::kLut) return kLut;
    if (instruction.funct != Funct::kConfig) return std::nullopt;
    const auto kind = static_cast<emulator::ConfigKind>(emulator::kConfigKind.of(instruction.rs1));
    if (kind == emulator::ConfigKind::kLoad) return static_cast<Setting>(decode_load_config(instruction).channel);
    if (kind == emulator::ConfigKind::kNormaliser) return std::nullopt;  // It is the second stream's alone.
    return kind == emulator::ConfigKind::kExecute ? kExecute : kStore;
  }

  void restore(Owner owner, Setting setting) {
    const Instruction& wanted = wanted_[owner][setting];
    if (std::exchange(current_[setting], wanted) != wanted) out.emit(wanted);
  }

  std::array<Settings, 2> wanted_{kAtStart, kAtStart};
  Settings current_ = kAtStart;
};

// Takes the first stream.
class Interleaver final : public emulator::Sink {
 public:
  Interleaver(const Stream& first, std::span<const Instruction> second, const emulator::Hardware& hardware,
              emulator::Sink& sink)
      : second_(second), machine_(sink) {
    LastUses last_uses;
    LineWalker first_walker(hardware, [&](std::int64_t index, bool is_store, std::uint64_t line) {
      LastUses::Uses& uses = last_uses[line];
      uses.any = index + 1;
      if (is_store) uses.store = index + 1;
    });
    first(first_walker);
    cut_pieces(last_uses, hardware);
    fences_ = fences_for(first_walker.multiplies);
    multiplies_left_ = first_walker.multiplies;
    quiet_after_ = first_walker.multiplies / std::max<std::int64_t>(2 * first_walker.store_bursts, 1);
  }

  bool consume(std::span<const Instruction> instructions) override {
    for (const Instruction& instruction : instructions) {
      if (latches_weights(instruction)) slip_in_pieces();  // The array's weights are about to be replaced anyway.
      if (instruction.funct == Funct::kPreload) {
        ++credit_;
        --multiplies_left_;
        ++multiplies_since_store_;
      }
      if (instruction.funct == Funct::kMvout) multiplies_since_store_ = 0;
      if (instruction.funct == Funct::kFence) fenced_ = index_;
      machine_.run(SharedMachine::kFirst, instruction);
      ++index_;
    }
    return !machine_.out.stopped();
  }

  // The first stream has ended with a FENCE.
  void finish() {
    while (next_ < pieces_.size()) run_next_piece(/*opens_tiles=*/true);
    machine_.restore_tables(SharedMachine::kSecond);
    machine_.out.flush();
  }

 private:
  // From one TILE or one change of weights to the next.
  struct Piece {
    std::size_t begin = 0;
    std::int64_t needs = 0;  // How many instructions of the first stream a FENCE must have waited for.
  };

  void cut_pieces(LastUses& last_uses, const emulator::Hardware& hardware) {
    std::int64_t needs = 0;
    LineWalker walker(hardware, [&](std::int64_t /*index*/, bool is_store, std::uint64_t line) {
      needs = std::max(needs, is_store ? last_uses[line].any : last_uses[line].store);
    });
    const auto next_cut = [&](auto from) {
      return std::find_if(from, second_.end(),
                          [](const Instruction& at) { return at.funct == Funct::kTile || latches_weights(at); });
    };
    for (auto begin = second_.begin(), opening = next_cut(begin); opening != second_.end(); begin = opening) {
      opening = next_cut(opening + 1);
      walker.consume({begin, opening});
      pieces_.push_back({static_cast<std::size_t>(begin - second_.begin()), needs});
    }
    pieces_.back().needs = std::numeric_limits<std::int64_t>::max();  // It has the FENCE that ends both streams.
  }

  void slip_in_pieces() {
    // Halfway to the next stores, the last ones are done, and a FENCE waits for little but the array.
    const std::size_t batch_end = std::min(next_ + pieces_.size() / fences_, pieces_.size() - 1);
    if (pieces_[next_].needs > fenced_ && pieces_[batch_end].needs <= index_ &&
        multiplies_since_store_ >= quiet_after_) {
      machine_.out.fence();
      fenced_ = index_;
    }
    const double pace = kSlack * static_cast<double>(multiplies_left_) / static_cast<double>(pieces_.size() - next_);
    while (credit_ >= pace && pieces_[next_].needs <= fenced_) {
      run_next_piece(/*opens_tiles=*/false);
      credit_ -= pace;
    }
    credit_ = std::min(credit_, pace);
  }

  void run_next_piece(bool opens_tiles) {
    const std::size_t begin = pieces_[next_++].begin;
    const std::size_t end = next_ < pieces_.size() ? pieces_[next_].begin : second_.size();
    for (const Instruction& instruction : second_.subspan(begin, end - begin)) {
      if (opens_tiles || instruction.funct != Funct::kTile) machine_.run(SharedMachine::kSecond, instruction);
    }
  }

  std::span<const Instruction> second_;
  SharedMachine machine_;
  std::vector<Piece> pieces_;
  std::size_t next_ = 0;
  std::size_t fences_ = 1;

  // In multiplies of the first stream.
  double credit_ = 0;  // Towards the next piece of the second.
  std::int64_t multiplies_left_ = 0;
  std::int64_t quiet_after_ = 0;
  std::int64_t multiplies_since_store_ = 0;
  // In instructions of the first stream.
  std::int64_t index_ = 0;
  std::int64_t fenced_ = 0;
};

}  // namespace

void interleave(const Stream& first, std::span<const Instruction> second, const emulator::Hardware& hardware,
                emulator::Sink& sink) {
  Interleaver interleaver(first, second, hardware, sink);
  first(interleaver);
  interleaver.finish();
}

}  // namespace tilewright::accelerator
