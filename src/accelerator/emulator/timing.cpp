#include "accelerator/emulator/timing.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "accelerator/emulator/decoder.h"
#include "accelerator/emulator/shared_cache.h"

namespace tilewright::emulator {
namespace {

using Cycle = std::int64_t;

constexpr Cycle kZeroLoadLatency = 4;
// The DMA goes through the chip's L2 cache, and a line that is there comes without the gap of main memory.
constexpr std::int64_t kCacheBytes = 512 << 10;
constexpr Cycle kCachedGap = 2;
// A multiply keeps its place in the reservation station until its sums are written. This is how long it then takes
// the sequencer to bring another from that place to the array.
constexpr Cycle kReissue = 12;

// A time for each row of an on-chip memory. They are kept as doubles, which hold them exactly, because every CPU has a
// vector maximum of those and few have one of 64-bit integers.
class RowTimes {
 public:
  explicit RowTimes(std::int64_t rows) : times_(rows) {}

  Cycle latest(Rows rows) const {
    double time = 0;
    for_each_row(rows, [&](std::int64_t row) { time = std::max(time, times_[row]); });
    return static_cast<Cycle>(time);
  }

  void raise(Rows rows, Cycle time) {
    for_each_row(rows, [&](std::int64_t row) { times_[row] = std::max(times_[row], static_cast<double>(time)); });
  }

  std::int64_t rows_used() const { return std::ssize(times_) - std::ranges::count(times_, 0); }

 private:
  static void for_each_row(Rows rows, const auto& visit) {
    if (rows.step == 1) {
      for (std::int64_t i = 0; i < rows.count; ++i) visit(rows.first + i);
    } else {
      for (std::int64_t i = 0; i < rows.count; ++i) visit(rows[i]);
    }
  }

  std::vector<double> times_;
};

struct Memory {
  explicit Memory(std::int64_t rows) : written(rows), read(rows) {}
  RowTimes written;
  RowTimes read;
};

// A unit starts instructions in order, and only so many may be incomplete.
class Queue {
 public:
  explicit Queue(std::int64_t depth, Cycle reissue = 0) : vacancies_(depth), reissue_(reissue) {}

  Cycle has_room() const { return vacancies_[oldest_]; }
  void push(Cycle completion) {
    vacancies_[oldest_] = completion + reissue_;
    if (++oldest_ == vacancies_.size()) oldest_ = 0;
  }

  Cycle free = 0;

 private:
  std::vector<Cycle> vacancies_;
  Cycle reissue_;
  std::size_t oldest_ = 0;
};

struct Tile {
  Cycle gate = 0;
  bool is_phased = false;
  Cycle loads_done = 0;
  Cycle computes_done = 0;
  Cycle stores_done = 0;
};

// The latest of several times, and why.
struct Wait {
  Cycle until;
  Stall cause = Stall::kTileGate;

  void also(Cycle time, Stall why) {
    if (time > until) *this = {time, why};
  }
};

}  // namespace

class TimingEngine::Model {
 public:
  Model(const Hardware& hardware, TimingOptions options)
      : decoder(hardware),
        hardware_(hardware),
        options_(std::move(options)),
        bank_rows_(hardware.bank_rows()),
        scratchpad_(hardware.scratchpad_rows()),
        accumulator_(hardware.accumulator_rows()),
        transferred_(hardware.accumulator_rows()),
        cache_(kCacheBytes / hardware.line_bytes),
        loads_(hardware.loads_in_flight),
        computes_(hardware.computes_in_flight, kReissue),
        stores_(hardware.stores_in_flight) {
    totals_.tensor_bytes.resize(options_.tensors.size());
  }

  void tile(bool is_phased) {
    const Cycle gate = std::max(tile_.gate + hardware_.tile_gap, previous_tile_finish_);
    previous_tile_finish_ = has_tiles_ ? std::max({computes_.free, fenced_, tile_.stores_done}) : 0;
    tile_ = {.gate = gate, .is_phased = is_phased};
    has_tiles_ = true;
  }

  void load(const Transfer& load, const LoadConfig& config) {
    Memory& memory = memory_of(load.block);
    Cycle ready = 0;
    for (std::int64_t group = 0; group < load.groups; ++group) {
      ready = std::max({ready, memory.written.latest(load.rows_of(group)), memory.read.latest(load.rows_of(group))});
    }
    const std::int64_t fetched_rows = load.address == 0 ? 0 : load.stride == 0 ? 1 : load.block.rows;
    const Cycle requests = rows_time(load.address, load.stride, fetched_rows, load.row_bytes(), hardware_.read_gap);
    const Cycle complete = fetch(mvin_funct(config.channel), ready, std::max(requests, load.groups * load.block.rows),
                                 load.address == 0 ? kZeroLoadLatency : hardware_.mem_latency);
    for (std::int64_t group = 0; group < load.groups; ++group) {
      memory.written.raise(load.rows_of(group), complete);
      if (load.block.in_accumulator()) transferred_.raise(load.rows_of(group), complete);
    }
    count(&Traffic::read, load.address, fetched_rows * load.row_bytes());
  }

  // Each store keeps the tables that it was issued with, so a new table does not wait for earlier stores.
  void load_table(Funct funct, const TableLoad& table) {
    Cycle& ready = funct == Funct::kLut ? lut_ready_ : scales_ready_;
    ready = 0;
    if (table.bytes == 0) return;
    ready = fetch(funct, 0, row_time(table.address, table.bytes, hardware_.read_gap), hardware_.mem_latency);
    count(&Traffic::read, table.address, table.bytes);
  }

  void multiply(const Multiply& multiply) {
    const Cycle phase = tile_.is_phased ? tile_.loads_done : 0;
    Wait wait{computes_.free};
    wait.also(fenced_, Stall::kFence);
    wait.also(tile_.gate, Stall::kTileGate);
    wait.also(phase, Stall::kPhase);
    wait.also(computes_.has_room(), Stall::kQueue);
    wait.also(scratchpad_.written.latest(multiply.a_rows()), Stall::kInput);
    wait.also(transferred_.latest(multiply.sum_rows()), Stall::kAccumulator);
    if (multiply.has_new_weights) {
      // The weights take D cycles to stream in, which they do behind the previous multiply.
      const Rows weights = multiply.weight_rows();
      wait.also(tile_.gate + hardware_.dim, Stall::kTileGate);
      wait.also(std::max(previous_start_, scratchpad_.written.latest(weights)) + hardware_.dim, Stall::kWeights);
      if (tile_.is_phased) wait.also(phase + hardware_.dim, Stall::kPhase);
      if (previous_a_ && share_a_bank(weights, *previous_a_)) {
        wait.also(computes_.free + hardware_.dim, Stall::kBankConflict);
      }
      scratchpad_.read.raise(weights, wait.until);
    }
    totals_.stalls[std::to_underlying(wait.cause)] += wait.until - computes_.free;

    const Funct funct = multiply.has_new_weights ? Funct::kComputeNew : Funct::kComputeKeep;
    const bool transposes = multiply.strides.transposes_a || multiply.strides.transposes_weights;
    const Cycle busy = std::max({multiply.a.rows, multiply.sums.rows, transposes ? hardware_.dim : hardware_.min_rows});
    const Cycle complete = issue(computes_, Unit::kExecute, funct, wait.until, busy, hardware_.drain);
    scratchpad_.read.raise(multiply.a_rows(), complete);
    accumulator_.written.raise(multiply.sum_rows(), complete);
    tile_.computes_done = computes_.free;
    previous_start_ = wait.until;
    previous_a_ = multiply.a_rows();
    totals_.macs += std::min(multiply.a.rows, multiply.sums.rows) *
                    std::min(multiply.a.columns, multiply.weights.rows) *
                    std::min(multiply.weights.columns, multiply.sums.columns);
  }

  void store(const Transfer& store, const StoreConfig& config) {
    Memory& memory = memory_of(store.block);
    Cycle start = std::max(earliest(stores_), tile_.is_phased ? tile_.computes_done : 0);
    if (store.block.in_accumulator() && !store.moves_sums) start = std::max({start, scales_ready_, lut_ready_});
    for (std::int64_t group = 0; group < store.groups; ++group) {
      start = std::max(start, memory.written.latest(store.rows_of(group)));
    }

    const bool stays_on_chip = !store.destination.is_none();
    if (stays_on_chip) {
      const Rows rows = store.destination_rows();
      start = std::max({start, scratchpad_.written.latest(rows), scratchpad_.read.latest(rows)});
    }

    // Without pooling, the block is like an image of one row.
    const Pooling& pooling = config.pooling;
    const bool pools = pooling.stride != 0;
    const bool only_gathers = store.gather != Gather::kNothing;
    const std::int64_t height = only_gathers ? 0 : pools ? pooling.pooled_rows : 1;
    const std::int64_t width = pools ? pooling.pooled_columns : store.block.rows;
    Cycle requests = 0;
    for (std::int64_t y = 0; y < height && !stays_on_chip; ++y) {
      requests += rows_time(store.address + y * pooling.output_width * store.stride, store.stride, width,
                            store.row_bytes(), hardware_.write_gap);
    }
    const std::int64_t touched = only_gathers || config.activation > Activation::kRelu
                                     ? normaliser_cycles(store.gather, store.groups * store.block.rows, hardware_.dim)
                                     : height * width * (pools ? pooling.size * pooling.size : store.groups);
    const Cycle complete =
        issue(stores_, Unit::kStore, stays_on_chip ? Funct::kMvoutSpad : Funct::kMvout, start,
              std::max(requests, touched), only_gathers ? kNormaliserLatency : hardware_.mem_latency);
    for (std::int64_t group = 0; group < store.groups; ++group) {
      memory.read.raise(store.rows_of(group), complete);
      if (store.block.in_accumulator()) transferred_.raise(store.rows_of(group), complete);
    }
    tile_.stores_done = stores_.free;
    if (stays_on_chip) return scratchpad_.written.raise(store.destination_rows(), complete);
    count(&Traffic::written, store.address, height * width * store.row_bytes());
  }

  void fence() { fenced_ = latest_; }

  void relaunch() {
    computes_.free = fenced_ = latest_ = cycles();
    tile_ = {.gate = latest_};
    has_tiles_ = false;
    previous_a_.reset();
  }

  Cycle cycles() const { return latest_ + hardware_.launch; }
  bool over_limit() const { return cycles() > options_.cycle_limit; }

  Statistics statistics() const {
    Statistics statistics = totals_;
    statistics.cycles = cycles();
    statistics.instructions = decoder.index();
    const double peak = static_cast<double>(hardware_.dim * hardware_.dim) * static_cast<double>(cycles());
    statistics.utilisation = peak == 0 ? 0 : static_cast<double>(totals_.macs) / peak;
    statistics.peak_scratchpad_rows = scratchpad_.written.rows_used();
    statistics.peak_accumulator_rows = accumulator_.written.rows_used();
    return statistics;
  }

  Decoder decoder;
  std::vector<TraceEvent> trace;

 private:
  Memory& memory_of(Block block) { return block.in_accumulator() ? accumulator_ : scratchpad_; }

  Cycle earliest(const Queue& queue) const { return std::max({tile_.gate, fenced_, queue.free, queue.has_room()}); }

  // Returns the time of completion.
  Cycle issue(Queue& queue, Unit unit, Funct funct, Cycle start, Cycle busy, Cycle latency) {
    queue.free = start + busy;
    const Cycle complete = queue.free + latency;
    queue.push(complete);
    latest_ = std::max(latest_, complete);
    totals_.busy[std::to_underlying(unit)] += busy;
    if (std::ssize(trace) < options_.trace_limit) {
      trace.push_back({decoder.index(), funct, unit, start, queue.free, complete});
    }
    return complete;
  }

  Cycle fetch(Funct funct, Cycle ready, Cycle busy, Cycle latency) {
    const Cycle complete = issue(loads_, Unit::kLoad, funct, std::max(ready, earliest(loads_)), busy, latency);
    tile_.loads_done = loads_.free;
    return complete;
  }

  // One request for each line, which moves the smallest aligned power of two that covers its bytes.
  Cycle row_time(std::uint64_t address, std::int64_t bytes, Cycle gap) {
    const auto line = static_cast<std::uint64_t>(hardware_.line_bytes);
    const int bus_bits = std::countr_zero<std::uint64_t>(hardware_.bus_bytes);
    Cycle time = 0;
    std::uint64_t index = address >> std::countr_zero(line);
    std::uint64_t first = address & (line - 1);
    for (std::uint64_t left = bytes; left > 0; first = 0) {
      const std::uint64_t taken = std::min(left, line - first);
      const Cycle span = Cycle{1} << std::bit_width(first ^ (first + taken - 1));
      time += std::max(cache_.touch(index++) ? std::min(gap, kCachedGap) : gap, span >> bus_bits);
      left -= taken;
    }
    return time;
  }

  Cycle rows_time(std::uint64_t address, std::uint64_t stride, std::int64_t rows, std::int64_t bytes, Cycle gap) {
    Cycle time = 0;
    for (std::int64_t row = 0; row < rows; ++row) time += row_time(address + row * stride, bytes, gap);
    return time;
  }

  bool share_a_bank(Rows a, Rows b) const {
    return a.first / bank_rows_ <= b.last() / bank_rows_ && b.first / bank_rows_ <= a.last() / bank_rows_;
  }

  void count(std::int64_t Traffic::* direction, std::uint64_t address, std::int64_t bytes) {
    totals_.bytes.*direction += bytes;
    for (std::size_t i = 0; i < options_.tensors.size(); ++i) {
      const Tensor& tensor = options_.tensors[i];
      if (address >= tensor.address && address - tensor.address < tensor.bytes)
        totals_.tensor_bytes[i].*direction += bytes;
    }
  }

  Hardware hardware_;
  TimingOptions options_;
  std::int64_t bank_rows_;

  Memory scratchpad_;
  Memory accumulator_;
  RowTimes transferred_;  // Accumulator rows, by loads and stores. Multiplies follow each other there without waiting.
  SharedCache cache_;
  Queue loads_;
  Queue computes_;
  Queue stores_;

  Tile tile_;
  bool has_tiles_ = false;
  Cycle previous_tile_finish_ = 0;
  Cycle previous_start_ = 0;  // Of the last multiply.
  std::optional<Rows> previous_a_;
  Cycle scales_ready_ = 0;
  Cycle lut_ready_ = 0;
  Cycle fenced_ = 0;
  Cycle latest_ = 0;
  Statistics totals_;
};

TimingEngine::TimingEngine(const Hardware& hardware, TimingOptions options)
    : model_(std::make_unique<Model>(hardware, std::move(options))) {}
TimingEngine::~TimingEngine() = default;

bool TimingEngine::consume(std::span<const Instruction> instructions) {
  return !over_limit() && model_->decoder.run(instructions, *model_) && !over_limit();
}

void TimingEngine::relaunch() { model_->relaunch(); }

std::int64_t TimingEngine::cycles() const { return model_->cycles(); }
Statistics TimingEngine::statistics() const { return model_->statistics(); }
std::span<const TraceEvent> TimingEngine::trace() const { return model_->trace; }
bool TimingEngine::over_limit() const { return model_->over_limit(); }
const std::optional<Fault>& TimingEngine::fault() const { return model_->decoder.fault(); }

}  // namespace tilewright::emulator
