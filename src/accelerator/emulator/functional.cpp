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
#include "accelerator/emulator/on_chip_memory.h"
#include "accelerator/emulator/systolic_array.h"

namespace tilewright::emulator {
namespace {

struct Int8 {
  using Value = std::int8_t;
  using Sum = std::int32_t;
  static Value scaled(Sum x, ColumnScale by) { return static_cast<Value>(quantise(x, by.scale, by.zero_point)); }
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

// Calls `use` with the count, as a constant if it is the usual one, so that its loop becomes a few vector instructions.
[[gnu::always_inline]] inline void with_lane_count(std::int64_t lanes, const auto& use) {
  lanes == kTile ? use(std::integral_constant<std::int64_t, kTile>{}) : use(lanes);
}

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
        requantise_(usable_int8_kernels().front().requantise),
        scales_(hardware.max_columns(1) + kTile),
        maxima_(dim_) {}

  void reset(std::span<std::byte> arena, Hazards hazards) {
    checks_hazards_ = hazards == Hazards::kChecked;
    memory_.attach(arena, checks_hazards_);
    if (checks_hazards_) {
      scratchpad_.forget();
      accumulator_.forget();
      load_order_.reset();
    }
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
    if (checks_hazards_) track_load(load);
    const Matrix<const std::byte> rows{source, is_zeros ? 0 : static_cast<std::int64_t>(load.stride)};
    const auto put_all = [&](auto value_at) {
      if (!load.block.in_accumulator()) {
        fill(scratchpad_, load, rows, [=](Value /*old*/, const std::byte* piece, std::int64_t lane) {
          return static_cast<Value>(value_at(piece, lane));
        });
      } else if (load.block.adds()) {
        fill(accumulator_, load, rows, [=](Sum old, const std::byte* piece, std::int64_t lane) {
          return Numbers::add(old, Sum(value_at(piece, lane)));
        });
      } else {
        fill(accumulator_, load, rows,
             [=](Sum /*old*/, const std::byte* piece, std::int64_t lane) { return Sum(value_at(piece, lane)); });
      }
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
    if (checks_hazards_) track_multiply(multiply);
    array_.multiply(multiply, scratchpad_.row(0), accumulator_.row(0));
  }

  void store(const Transfer& store, const StoreConfig& config) {
    if (checks_hazards_) track_store(store);
    if (store.gather != Gather::kNothing) return gather(store, config);
    if (store.normaliser != nullptr) normaliser_.restart(store.normaliser->slot);
    if (!store.destination.is_none()) return store_to_scratchpad(store, config);
    if (config.pooling.stride != 0) return store_pooled(store, config);
    memory_.check_bounds(store.address, store.stride, store.block.rows, store.row_bytes());
    if (store.moves_sums) {
      for_each_piece(store, [&](std::int64_t row, std::int64_t column, std::int64_t on_chip, std::int64_t lanes) {
        memory_.write(store.address + row * store.stride + column * kSumBytes, accumulator_.row(on_chip),
                      lanes * kSumBytes);
      });
      return;
    }
    const Matrix<Value> values = read_values(store, config);
    for (std::int64_t row = 0; row < store.block.rows; ++row)
      write_values(store.block, store.address + row * store.stride, values[row], store.block.columns);
  }

 private:
  // These three check an operation for hazards, and note the rows that it uses and writes.
  void track_load(const Transfer& load) {
    if (load.block.adds()) accumulator_.check_written(load);
    load_order_.load(load);
    load.block.in_accumulator() ? accumulator_.mark_written(load) : scratchpad_.mark_written(load);
  }

  void track_multiply(const Multiply& multiply) {
    const Rows sums = multiply.sum_rows();
    if (multiply.has_new_weights) scratchpad_.check_written(multiply.weight_rows(), multiply.weight_lanes());
    scratchpad_.check_written(multiply.a_rows(), multiply.a_lanes());
    if (multiply.sums.adds()) accumulator_.check_written(sums, multiply.sums.columns);
    load_order_.multiply(multiply);
    if (!multiply.sums.adds()) accumulator_.mark_written(sums, multiply.sums.columns);
  }

  void track_store(const Transfer& store) {
    store.block.in_accumulator() ? accumulator_.check_written(store) : scratchpad_.check_written(store);
    load_order_.store(store);
    if (!store.destination.is_none()) scratchpad_.mark_written(store.destination_rows(), store.block.columns);
  }

  // Visits the parts of a transfer that each lie in one on-chip row, in the order of memory.
  template <typename Visit>
  void for_each_piece(const Transfer transfer, const Visit& visit) const {
    const std::int64_t dim = dim_;
    for (std::int64_t row = 0; row < transfer.block.rows; ++row) {
      for (std::int64_t group = 0; group < transfer.groups; ++group) {
        visit(row, group * dim, transfer.rows_of(group)[row], std::min(dim, transfer.block.columns - group * dim));
      }
    }
  }

  // Sets each lane of a load's destination to `new_value(its old value, the piece's bytes, the lane)`.
  template <typename Lane>
  void fill(OnChipMemory<Lane>& memory, const Transfer& load, Matrix<const std::byte> source, const auto& new_value) {
    const Matrix<Lane> rows{memory.row(load.block.row()), dim_};
    const auto put = [=](Lane* __restrict to, const std::byte* __restrict piece, auto lanes) {
#pragma GCC unroll 1
      for (std::int64_t lane = 0; lane < std::int64_t{lanes}; ++lane) to[lane] = new_value(to[lane], piece, lane);
    };
    const std::int64_t group_bytes = dim_ * load.value_bytes;
    const std::int64_t group_lanes = dim_ * load.group_stride;
    const std::int64_t whole_groups = load.block.columns / dim_;
    const std::int64_t rest = load.block.columns - whole_groups * dim_;
    with_lane_count(dim_, [=, count = load.block.rows](auto dim) {
      for (std::int64_t row = 0; row < count; ++row) {
        Lane* to = rows[row];
        const std::byte* piece = source[row];
        for (std::int64_t group = 0; group < whole_groups; ++group, to += group_lanes, piece += group_bytes)
          put(to, piece, dim);
        if (rest > 0) put(to, piece, rest);
      }
    });
  }

  void gather(const Transfer& store, const StoreConfig& config) {
    if constexpr (std::same_as<Numbers, Int8>) {
      for_each_piece(store, [&](std::int64_t /*row*/, std::int64_t column, std::int64_t on_chip, std::int64_t lanes) {
        normaliser_.gather(store.gather, std::span(accumulator_.row(on_chip), lanes),
                           column + lanes == store.block.columns, *store.normaliser, config.scale);
      });
    }
  }

  // What a store makes of its on-chip rows, before pooling and the table.
  Matrix<Value> read_values(const Transfer& store, const StoreConfig& config) {
    const std::int64_t pitch = store.groups * dim_ + kTile;
    values_.resize(std::max<std::size_t>(values_.size(), store.block.rows * pitch));
    const Matrix<Value> values{values_.data(), pitch};
    for (std::int64_t group = 0; group < store.groups; ++group) {
      const Rows rows = store.rows_of(group);
      if (store.block.in_accumulator()) {
        scale_sums(store, config, group, values.from_column(group * dim_));
      } else {
        for (std::int64_t i = 0; i < rows.count; ++i)
          std::copy_n(scratchpad_.row(rows[i]), dim_, values[i] + group * dim_);
      }
    }
    return values;
  }

  void scale_sums(const Transfer& store, const StoreConfig& config, std::int64_t group, Matrix<float> values) {
    const Rows rows = store.rows_of(group);
    for (std::int64_t i = 0; i < rows.count; ++i) {
      for (std::int64_t lane = 0; lane < std::min(dim_, store.block.columns - group * dim_); ++lane) {
        const Value value = Numbers::scaled(accumulator_.row(rows[i])[lane],
                                            has_scales_ ? scales_[group * dim_ + lane] : ColumnScale{config.scale});
        values[i][lane] = config.activation == Activation::kRelu ? std::max(value, Value{0}) : value;
      }
    }
  }

  // It may also write lanes past the group's, up to kTile of them.
  void scale_sums(const Transfer& store, const StoreConfig& config, std::int64_t group, Matrix<std::int8_t> values) {
    const Rows rows = store.rows_of(group);
    const std::int64_t lanes = std::min(dim_, store.block.columns - group * dim_);
    Matrix<const Sum> sums{accumulator_.row(rows.first), dim_};
    float scale = config.scale;
    if (config.activation > Activation::kRelu) {
      activated_.assign(sums[0], sums[rows.count] + kTile);
      for (std::int64_t i = 0; i < rows.count; ++i)
        scale = normaliser_.apply(config.activation, std::span(activated_).subspan(i * dim_, lanes), *store.normaliser,
                                  config.scale);
      sums.first = activated_.data();
    }
    std::array<ColumnScale, kTile> uniform;
    uniform.fill({scale});
    const std::int8_t lowest = config.activation == Activation::kRelu ? 0 : -128;
    for (std::int64_t first = 0; first < lanes; first += kTile) {
      requantise_({sums.from_column(first), has_scales_ ? &scales_[group * dim_ + first] : uniform.data(),
                   values.from_column(first), rows.count, lowest});
    }
  }

  void look_up(Block block, Value* values, std::int64_t lanes) const {
    if constexpr (std::same_as<Numbers, Int8>) {
      if (has_lut_ && block.in_accumulator()) {
        for (std::int64_t lane = 0; lane < lanes; ++lane) values[lane] = lut_[values[lane] + 128];
      }
    }
  }

  void write_values(Block block, std::uint64_t address, Value* values, std::int64_t lanes) {
    look_up(block, values, lanes);
    memory_.write(address, values, lanes * sizeof(Value));
  }

  void store_to_scratchpad(const Transfer& store, const StoreConfig& config) {
    const Matrix<Value> values = read_values(store, config);
    for (std::int64_t row = 0; row < store.block.rows; ++row) {
      look_up(store.block, values[row], store.block.columns);
      std::copy_n(values[row], store.block.columns, scratchpad_.row(store.destination_rows()[row]));
    }
  }

  void store_pooled(const Transfer& store, const StoreConfig& config) {
    const Pooling& pooling = config.pooling;
    const std::int64_t lanes = store.block.columns;
    const std::int64_t pixels_spanned = (pooling.pooled_rows - 1) * pooling.output_width + pooling.pooled_columns;
    memory_.check_bounds(store.address, store.stride, pixels_spanned, store.row_bytes());
    const Matrix<Value> pixels = read_values(store, config);
    const auto* const padding = reinterpret_cast<const Value*>(zeros_.data());
    Value* const maxima = maxima_.data();
    for (std::int64_t y = 0; y < pooling.pooled_rows; ++y) {
      for (std::int64_t x = 0; x < pooling.pooled_columns; ++x) {
        for (std::int64_t tap = 0; tap < pooling.size * pooling.size; ++tap) {
          const std::int64_t row = y * pooling.stride + tap / pooling.size - pooling.top_pad;
          const std::int64_t column = x * pooling.stride + tap % pooling.size - pooling.left_pad;
          const bool is_inside =
              row >= 0 && row < pooling.source_rows && column >= 0 && column < pooling.source_columns;
          const Value* pixel = is_inside ? pixels[row * pooling.source_columns + column] : padding;
          if (tap == 0) std::copy_n(pixel, lanes, maxima);
          for (std::int64_t lane = 0; lane < lanes; ++lane) maxima[lane] = std::max(maxima[lane], pixel[lane]);
        }
        write_values(store.block, store.address + (y * pooling.output_width + x) * store.stride, maxima_.data(), lanes);
      }
    }
  }

  std::int64_t dim_;
  bool checks_hazards_ = true;
  MainMemory memory_;
  OnChipMemory<Value> scratchpad_;
  OnChipMemory<Sum> accumulator_;
  LoadOrder load_order_;
  SystolicArray<Value, Sum> array_;
  Normaliser normaliser_;
  std::vector<std::byte> zeros_;

  void (*requantise_)(const Requantisation&);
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

void FunctionalEngine::reset(std::span<std::byte> arena, Hazards hazards) {
  machine_->decoder = machine_->fresh;
  std::visit([&](auto& datapath) { datapath.reset(arena, hazards); }, machine_->datapath);
}

}  // namespace tilewright::emulator
