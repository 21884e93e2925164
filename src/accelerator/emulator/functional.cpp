#include "accelerator/emulator/functional.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <variant>
#include <vector>

#include "accelerator/emulator/decoder.h"
#include "accelerator/emulator/load_order.h"
#include "accelerator/emulator/main_memory.h"
#include "accelerator/emulator/systolic_array.h"

namespace tilewright::emulator {

std::int8_t quantise(std::int32_t value, float scale, std::int32_t zero_point) {
  // Adding this leaves no bits for a fraction, and so rounds to nearest even without a call.
  constexpr double kRounder = 0x1.8p52;
  const float product = static_cast<float>(value) * scale;
  const double rounded = (double{product == product ? product : 0.0F} + kRounder) - kRounder;
  return static_cast<std::int8_t>(std::min(std::max(rounded + zero_point, -128.0), 127.0));
}

namespace {

struct Int8 {
  using Value = std::int8_t;
  using Sum = std::int32_t;
  static Value scaled(Sum x, ColumnScale by) { return quantise(x, by.scale, by.zero_point); }
  static Sum add(Sum a, Sum b) {
    return static_cast<Sum>(static_cast<std::uint32_t>(a) + static_cast<std::uint32_t>(b));
  }
};

struct Float32 {
  using Value = float;
  using Sum = float;
  static Value scaled(Sum x, ColumnScale by) { return x * by.scale; }
  static Sum add(Sum a, Sum b) { return a + b; }
};

template <typename T>
T read_unaligned(const std::byte* row, std::int64_t index) {
  T value;
  std::memcpy(&value, row + index * sizeof(T), sizeof(T));
  return value;
}

// Every write starts at lane 0, so a row's written lanes are its first few.
template <typename Lane>
class OnChipMemory {
 public:
  OnChipMemory(const char* name, std::int64_t rows, std::int64_t dim)
      : name_(name), dim_(dim), lanes_(rows * dim), written_(rows) {}

  void forget() { std::ranges::fill(written_, 0); }

  void check_written(Rows rows, std::int64_t lanes) const {
    for (std::int64_t i = 0; i < rows.count; ++i) {
      if (written_[rows[i]] < lanes) {
        trap(FaultKind::kUnwrittenLane, "nothing has written lane ", written_[rows[i]], " of ", name_, " row ",
             rows[i]);
      }
    }
  }

  void check_written(const Transfer& transfer) const {
    for (std::int64_t group = 0; group < transfer.groups; ++group) {
      check_written(transfer.rows_of(group), std::min(dim_, transfer.block.columns - group * dim_));
    }
  }

  const Lane* read(std::int64_t row) const { return &lanes_[row * dim_]; }

  Lane* write(std::int64_t row, std::int64_t lanes) {
    written_[row] = std::max(written_[row], static_cast<std::int16_t>(lanes));
    return &lanes_[row * dim_];
  }

 private:
  const char* name_;
  std::int64_t dim_;
  std::vector<Lane> lanes_;
  std::vector<std::int16_t> written_;
};

// Each operation makes all its checks before it changes anything.
template <typename Numbers>
class Datapath {
  using Value = Numbers::Value;
  using Sum = Numbers::Sum;

 public:
  explicit Datapath(const Hardware& hardware)
      : dim_(hardware.dim),
        scratchpad_("scratchpad", hardware.scratchpad_rows(), dim_),
        accumulator_("accumulator", hardware.accumulator_rows(), dim_),
        load_order_(hardware),
        array_(dim_),
        zeros_(hardware.max_columns(1) * kSumBytes),
        scales_(hardware.max_columns(1)),
        values_(dim_),
        maxima_(dim_),
        activated_(dim_) {}

  void reset(std::span<std::byte> arena) {
    memory_.attach(arena);
    scratchpad_.forget();
    accumulator_.forget();
    load_order_.reset();
    normaliser_ = {};
    has_scales_ = has_lut_ = false;
  }

  void tile(bool /*is_phased*/) {}
  void fence() {
    memory_.fence();
    load_order_.fence();
  }

  void load(const Transfer& load, const LoadConfig& config) {
    const bool is_zeros = load.address == 0;
    const std::byte* source =
        is_zeros ? zeros_.data() : memory_.readable(load.address, load.stride, load.block.rows, load.row_bytes());
    if (load.block.adds()) accumulator_.check_written(load);
    load_order_.load(load);
    const auto put_all = [&](auto value_at) {
      for_each_piece(load, [&](std::int64_t row, std::int64_t column, std::int64_t on_chip, std::int64_t lanes) {
        const std::byte* piece = source + (is_zeros ? 0 : row * load.stride) + column * load.value_bytes;
        put(load.block, on_chip, lanes, [=](std::int64_t lane) { return value_at(piece, lane); });
      });
    };
    if (load.moves_sums) {
      put_all([](const std::byte* piece, std::int64_t lane) { return read_unaligned<Sum>(piece, lane); });
    } else if (is_zeros || config.scale == 1) {
      put_all([](const std::byte* piece, std::int64_t lane) { return read_unaligned<Value>(piece, lane); });
    } else {
      put_all([scale = config.scale](const std::byte* piece, std::int64_t lane) {
        return Numbers::scaled(read_unaligned<Value>(piece, lane), {scale});
      });
    }
  }

  void load_table(Funct funct, const TableLoad& table) {
    const bool is_lut = funct == Funct::kLut;
    if (table.bytes != 0) {
      void* to = is_lut ? static_cast<void*>(lut_.data()) : scales_.data();
      std::memcpy(to, memory_.readable(table.address, 0, 1, table.bytes), table.bytes);
    }
    (is_lut ? has_lut_ : has_scales_) = table.bytes != 0;
  }

  void multiply(const Multiply& multiply) {
    const Rows sums = multiply.sum_rows();
    if (multiply.has_new_weights) scratchpad_.check_written(multiply.weight_rows(), multiply.weight_lanes());
    scratchpad_.check_written(multiply.a_rows(), multiply.a_lanes());
    if (multiply.sums.adds()) accumulator_.check_written(sums, multiply.sums.columns);
    load_order_.multiply(multiply);
    array_.multiply(multiply, scratchpad_.read(0));
    for (std::int64_t i = 0; i < sums.count; ++i) {
      put(multiply.sums, sums[i], multiply.sums.columns,
          [result = array_.result(i)](std::int64_t lane) { return result[lane]; });
    }
  }

  void store(const Transfer& store, const StoreConfig& config) {
    if (store.block.in_accumulator()) {
      accumulator_.check_written(store);
    } else {
      scratchpad_.check_written(store);
    }
    load_order_.store(store);
    if (store.gather != Gather::kNothing) return gather(store, config);
    if (store.normaliser != nullptr) normaliser_.restart(store.normaliser->slot);
    if (config.pooling.stride != 0) return store_pooled(store, config);
    memory_.check_bounds(store.address, store.stride, store.block.rows, store.row_bytes());
    for_each_piece(store, [&](std::int64_t row, std::int64_t column, std::int64_t on_chip, std::int64_t lanes) {
      const std::uint64_t address = store.address + row * store.stride + column * store.value_bytes;
      if (store.moves_sums) return memory_.write(address, accumulator_.read(on_chip), lanes * kSumBytes);
      read_values(store, config, on_chip, column, lanes);
      write_values(store.block, address, values_.data(), lanes);
    });
  }

 private:
  // Visits the parts of a transfer that each lie in one on-chip row, in the order of memory.
  template <typename Visit>
  void for_each_piece(const Transfer& transfer, const Visit& visit) const {
    for (std::int64_t row = 0; row < transfer.block.rows; ++row) {
      for (std::int64_t group = 0; group < transfer.groups; ++group) {
        visit(row, group * dim_, transfer.rows_of(group)[row], std::min(dim_, transfer.block.columns - group * dim_));
      }
    }
  }

  template <typename ValueAt>
  void put(Block block, std::int64_t row, std::int64_t lanes, ValueAt value_at) {
    if (!block.in_accumulator()) {
      float* to = scratchpad_.write(row, lanes);
      for (std::int64_t lane = 0; lane < lanes; ++lane) to[lane] = value_at(lane);
      return;
    }
    Sum* to = accumulator_.write(row, lanes);
    if (block.adds()) {
      for (std::int64_t lane = 0; lane < lanes; ++lane) to[lane] = Numbers::add(to[lane], Sum(value_at(lane)));
    } else {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): elements are numbers, whose sign must be kept.
      for (std::int64_t lane = 0; lane < lanes; ++lane) to[lane] = Sum(value_at(lane));
    }
  }

  void gather(const Transfer& store, const StoreConfig& config) {
    if constexpr (std::same_as<Numbers, Int8>) {
      for_each_piece(store, [&](std::int64_t /*row*/, std::int64_t column, std::int64_t on_chip, std::int64_t lanes) {
        normaliser_.gather(store.gather, std::span(accumulator_.read(on_chip), lanes),
                           column + lanes == store.block.columns, *store.normaliser, config.scale);
      });
    }
  }

  // Fills values_ with what a store makes of one on-chip row, before pooling and the table.
  void read_values(const Transfer& store, const StoreConfig& config, std::int64_t row, std::int64_t column,
                   std::int64_t lanes) {
    Value* values = values_.data();
    if (!store.block.in_accumulator()) {
      const float* from = scratchpad_.read(row);
      for (std::int64_t lane = 0; lane < lanes; ++lane) values[lane] = static_cast<Value>(from[lane]);
      return;
    }
    const Sum* sums = accumulator_.read(row);
    float scale = config.scale;
    if constexpr (std::same_as<Numbers, Int8>) {
      if (config.activation > Activation::kRelu) {
        std::copy_n(std::exchange(sums, activated_.data()), lanes, activated_.begin());
        scale = normaliser_.apply(config.activation, std::span(activated_).first(lanes), *store.normaliser, scale);
      }
    }
    if (has_scales_) {
      const ColumnScale* scales = &scales_[column];
      for (std::int64_t lane = 0; lane < lanes; ++lane) values[lane] = Numbers::scaled(sums[lane], scales[lane]);
    } else {
      for (std::int64_t lane = 0; lane < lanes; ++lane) values[lane] = Numbers::scaled(sums[lane], {scale});
    }
    if (config.activation == Activation::kRelu) {
      for (std::int64_t lane = 0; lane < lanes; ++lane) values[lane] = std::max(values[lane], Value{0});
    }
  }

  void write_values(Block block, std::uint64_t address, Value* values, std::int64_t lanes) {
    if constexpr (std::same_as<Numbers, Int8>) {
      if (has_lut_ && block.in_accumulator()) {
        for (std::int64_t lane = 0; lane < lanes; ++lane) values[lane] = lut_[values[lane] + 128];
      }
    }
    memory_.write(address, values, lanes * sizeof(Value));
  }

  void store_pooled(const Transfer& store, const StoreConfig& config) {
    const Pooling& pooling = config.pooling;
    const std::int64_t lanes = store.block.columns;
    const std::int64_t pixels_spanned = (pooling.pooled_rows - 1) * pooling.output_width + pooling.pooled_columns;
    memory_.check_bounds(store.address, store.stride, pixels_spanned, store.row_bytes());
    for (std::int64_t y = 0; y < pooling.pooled_rows; ++y) {
      for (std::int64_t x = 0; x < pooling.pooled_columns; ++x) {
        for (std::int64_t tap = 0; tap < pooling.size * pooling.size; ++tap) {
          const std::int64_t row = y * pooling.stride + tap / pooling.size - pooling.top_pad;
          const std::int64_t column = x * pooling.stride + tap % pooling.size - pooling.left_pad;
          if (row >= 0 && row < pooling.source_rows && column >= 0 && column < pooling.source_columns) {
            read_values(store, config, store.block.row() + row * pooling.source_columns + column, 0, lanes);
          } else {
            std::ranges::fill(values_, Value{0});
          }
          if (tap == 0) maxima_ = values_;
          std::ranges::transform(maxima_, values_, maxima_.begin(), [](Value a, Value b) { return std::max(a, b); });
        }
        write_values(store.block, store.address + (y * pooling.output_width + x) * store.stride, maxima_.data(), lanes);
      }
    }
  }

  std::int64_t dim_;
  MainMemory memory_;
  OnChipMemory<float> scratchpad_;
  OnChipMemory<Sum> accumulator_;
  LoadOrder load_order_;
  SystolicArray array_;
  Normaliser normaliser_;
  std::vector<std::byte> zeros_;

  std::vector<ColumnScale> scales_;
  std::array<std::int8_t, kLutBytes> lut_{};
  bool has_scales_ = false;
  bool has_lut_ = false;

  std::vector<Value> values_;
  std::vector<Value> maxima_;
  std::vector<Sum> activated_;
};

using AnyDatapath = std::variant<Datapath<Int8>, Datapath<Float32>>;

AnyDatapath datapath_for(const Hardware& hardware) {
  if (hardware.element == Element::kInt8) return Datapath<Int8>(hardware);
  return Datapath<Float32>(hardware);
}

}  // namespace

class FunctionalEngine::Machine {
 public:
  explicit Machine(const Hardware& hardware) : fresh(hardware), decoder(hardware), datapath(datapath_for(hardware)) {}

  Decoder fresh;
  Decoder decoder;
  AnyDatapath datapath;
};

FunctionalEngine::FunctionalEngine(const Hardware& hardware, std::span<std::byte> arena)
    : machine_(std::make_unique<Machine>(hardware)) {
  reset(arena);
}
FunctionalEngine::~FunctionalEngine() = default;

bool FunctionalEngine::consume(std::span<const Instruction> instructions) {
  return std::visit([&](auto& datapath) { return machine_->decoder.run(instructions, datapath); }, machine_->datapath);
}

const std::optional<Fault>& FunctionalEngine::fault() const { return machine_->decoder.fault(); }

void FunctionalEngine::reset(std::span<std::byte> arena) {
  machine_->decoder = machine_->fresh;
  std::visit([&](auto& datapath) { datapath.reset(arena); }, machine_->datapath);
}

}  // namespace tilewright::emulator
