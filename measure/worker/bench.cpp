#include "measure/worker/bench.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <map>

#include "measure/worker/operands.h"
#include "measure/worker/timing.h"
#include "runtime/os/mapped_code.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

constexpr std::int64_t kFixtureCacheBytes = std::int64_t{384} << 20;
constexpr std::size_t kPackingsKept = 4;  // The three of a request, and one that the next may share.
constexpr std::int64_t kSlices = 8;
constexpr std::int64_t kFenceBytes = 4096;
constexpr std::byte kFence{0xa5};

// A buffer between two canary regions. Its place in a page follows `index`, since a model's buffers do not all start on
// the same cache set either.
class FencedBuffer {
 public:
  FencedBuffer(DType type, std::int64_t elements, std::size_t index) {
    const std::int64_t start = kFenceBytes + static_cast<std::int64_t>(index * 11 % 64) * kCacheLineBytes;
    const auto pages = std::make_shared<Pages>(start + elements * bytes_of(type) + kFenceBytes);
    array_ = Array(type, {elements}, {pages, pages->data() + start});
    for (const std::span<std::byte> fence : fences()) std::ranges::fill(fence, kFence);
  }

  const Array& array() const { return array_; }

  bool is_intact() const {
    return std::ranges::all_of(fences(), [](auto fence) { return std::ranges::count(fence, kFence) == kFenceBytes; });
  }

 private:
  std::array<std::span<std::byte>, 2> fences() const {
    const std::span<std::byte> bytes = array_.bytes();
    return {{{bytes.data() - kFenceBytes, kFenceBytes}, {bytes.data() + bytes.size(), kFenceBytes}}};
  }

  Array array_;
};

struct Packing {
  std::uint64_t id = 0;
  std::map<std::size_t, FencedBuffer> buffers;  // By slot.
};

void flush_lines(const std::byte* first, std::int64_t lines) {
  const std::byte* const end = first + lines * kCacheLineBytes;
#if defined(__x86_64__)
  static const bool kHasFastFlush = __builtin_cpu_supports("clflushopt") != 0;
  for (const std::byte* line = first; line < end; line += kCacheLineBytes) {
    if (kHasFastFlush) {
      asm volatile("clflushopt %0" : : "m"(*line));
    } else {
      asm volatile("clflush %0" : : "m"(*line));
    }
  }
  asm volatile("mfence" : : : "memory");
#elif defined(__aarch64__)
  for (const std::byte* line = first; line < end; line += kCacheLineBytes) asm volatile("dc civac, %0" : : "r"(line));
  asm volatile("dsb ish" : : : "memory");
#endif
}

std::int64_t temporary_bytes(const KernelImage& program) {
  std::int64_t total = kCacheLineBytes;
  for (const Slot& slot : program.slots) total += round_up(slot.temporary_bytes, kCacheLineBytes);
  return total;
}

Array gather(const Array& array, std::span<const std::int64_t> offsets) {
  const std::int64_t width = bytes_of(array.type());
  Array gathered(array.type(), {std::ssize(offsets)});
  for (std::byte* to = gathered.bytes().data(); const std::int64_t offset : offsets) {
    to = std::ranges::copy(array.bytes().subspan(offset * width, width), to).out;
  }
  return gathered;
}

}  // namespace

// The buffers of one workload.
struct Bench::Fixture {
  std::uint64_t id = 0;
  std::vector<FencedBuffer> operands;  // The inputs, then the output.
  std::optional<Array> expected;
  double magnitude = 0;
  std::int64_t incumbent_nanoseconds = 0;  // Of its latest run.
  std::list<Packing> packings;             // The most recently used first.

  const Array& output() const { return operands.back().array(); }

  std::int64_t bytes() const {
    std::int64_t total = std::ssize(output().bytes());
    for (const FencedBuffer& operand : operands) total += std::ssize(operand.array().bytes());
    for (const Packing& packing : packings) {
      for (const auto& [slot, buffer] : packing.buffers) total += std::ssize(buffer.array().bytes());
    }
    return total;
  }

  bool is_intact() const {
    return std::ranges::all_of(operands, &FencedBuffer::is_intact) &&
           std::ranges::all_of(packings, [](const Packing& packing) {
             return std::ranges::all_of(packing.buffers, [](const auto& entry) { return entry.second.is_intact(); });
           });
  }

  void expect_current_output() {
    expected = output().cloned();
    magnitude = largest_finite_magnitude(*expected);
  }

  // What is wrong with the output that the candidate has just written.
  std::optional<std::string> fault(const Request& request) const {
    if (!is_intact()) return "it wrote outside its buffers";
    const auto allowance = [&](std::int64_t elements) {
      const double outliers = std::ceil(request.setting.outlier_share * static_cast<double>(elements));
      return Allowance{request.tolerance * magnitude, static_cast<std::int64_t>(outliers)};
    };
    if (auto difference = find_difference(output(), *expected, allowance(output().size()))) return difference;
    const Probes& probes = request.probes;
    const Array interpreted(output().type(), {std::ssize(probes.offsets)});
    std::ranges::copy(probes.values, interpreted.bytes().begin());
    return find_difference(gather(output(), probes.offsets), interpreted, allowance(interpreted.size()), probes.offsets)
        .transform([](const std::string& difference) { return "against the interpreter, " + difference; });
  }
};

// A program, mapped and packed, with its table of buffers.
class Bench::Launcher {
 public:
  Launcher(Bench& bench, Fixture& fixture, const Setting& setting, const KernelImage& program)
      : bench_(bench), setting_(setting), program_(program), code_(program.run.image) {
    const auto cached = std::ranges::find(fixture.packings, program.packing_id, &Packing::id);
    const bool is_packed = cached != fixture.packings.end();
    if (is_packed) {
      fixture.packings.splice(fixture.packings.begin(), fixture.packings, cached);
    } else {
      if (fixture.packings.size() == kPackingsKept) fixture.packings.pop_back();
      fixture.packings.push_front({.id = program.packing_id});
    }
    bind_buffers(fixture);
    if (!is_packed && !program.prepare.phases.empty()) {
      run_phases(MappedCode(program.prepare.image), program.prepare.phases);
      bench_.after_run_();
    }
    // Fresh pages can cost many times what the kernel does, and one slow run may be a candidate's only one.
    for (const PhaseEntry& phase : program.run.phases) {
      if (phase.scratch_bytes <= bench_.touched_scratch_bytes_) continue;
      bench_.touched_scratch_bytes_ = phase.scratch_bytes;
      run();
    }
  }

  // Returns the nanoseconds that the run took.
  std::int64_t run() { return time(program_.run.phases); }

  // Only one phase can be run in part: a second would read what the first has not written.
  bool can_be_sliced() const {
    return program_.run.phases.size() == 1 && program_.run.phases.front().items >= kSlices * setting_.threads;
  }

  // Runs the first work items, and returns the nanoseconds that all would take.
  std::int64_t run_slice() {
    const std::int64_t items = program_.run.phases.front().items;
    PhaseEntry slice = program_.run.phases.front();
    slice.items = round_up(items / kSlices, setting_.threads);
    return time({slice}) * items / slice.items;
  }

  bool met_bad_index() const { return met_bad_index_; }

 private:
  std::int64_t time(const std::vector<PhaseEntry>& phases) {
    evict_weights();
    rewrite_inputs();
    const auto start = std::chrono::steady_clock::now();
    run_phases(code_, phases);
    const std::chrono::nanoseconds taken = std::chrono::steady_clock::now() - start;
    bench_.after_run_();
    return taken.count();
  }

  void bind_buffers(Fixture& fixture) {
    std::byte* temporary = bench_.temporaries_.data();
    for (std::size_t i = 0; i < program_.slots.size(); ++i) {
      const Slot& slot = program_.slots[i];
      std::span<std::byte> bytes{temporary, static_cast<std::size_t>(slot.temporary_bytes)};
      temporary += round_up(slot.temporary_bytes, kCacheLineBytes);
      if (i < fixture.operands.size()) {
        bytes = fixture.operands[i].array().bytes();
      } else if (slot.packed_bytes > 0) {
        auto& packed = fixture.packings.front().buffers;
        bytes = packed.try_emplace(i, DType::kUInt8, slot.packed_bytes, i).first->second.array().bytes();
      }
      buffers_.push_back(bytes.data());
      if (slot.is_weight && std::ssize(bytes) <= setting_.flush_bytes) cold_.emplace_back(bytes);
      if (slot.is_fresh) fresh_.push_back(bytes);
    }
  }

  // The pool's threads share this work, so that they are awake when the run starts, as they are inside a model.
  void evict_weights() const {
    for (const std::span<const std::byte> bytes : cold_) {
      bench_.pool_->for_ranges(ceil_div(std::ssize(bytes), kCacheLineBytes), [&](std::int64_t begin, std::int64_t end) {
        flush_lines(bytes.data() + begin * kCacheLineBytes, end - begin);
      });
    }
  }

  // In a model, each thread has just written its share of an input, and the others have to fetch that from it. Without
  // this, every core would still hold its own copy from the last run.
  void rewrite_inputs() const {
    for (const std::span<std::byte> bytes : fresh_) {
      bench_.pool_->for_ranges(ceil_div(std::ssize(bytes), kCacheLineBytes), [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t line = begin; line < end; ++line) {
          volatile std::byte& first = bytes[line * kCacheLineBytes];
          first = std::byte{first};
        }
      });
    }
  }

  void run_phases(const MappedCode& code, const std::vector<PhaseEntry>& phases) {
    for (const PhaseEntry& phase : phases) {
      const KernelStatus status = bench_.pool_->run({.function = code.entry(phase.offset),
                                                     .buffers = buffers_.data(),
                                                     .sizes = setting_.sizes.data(),
                                                     .items = phase.items,
                                                     .scratch_bytes = phase.scratch_bytes});
      met_bad_index_ = met_bad_index_ || status != KernelStatus::kOk;
    }
  }

  Bench& bench_;
  const Setting& setting_;
  const KernelImage& program_;
  MappedCode code_;
  std::vector<void*> buffers_;
  std::vector<std::span<const std::byte>> cold_;
  std::vector<std::span<std::byte>> fresh_;
  bool met_bad_index_ = false;
};

Bench::Bench(std::function<void()> after_run) : after_run_(std::move(after_run)) {}
Bench::~Bench() = default;

Bench::Fixture& Bench::fixture_for(const Setting& setting) {
  if (const auto cached = std::ranges::find(fixtures_, setting.id, &Fixture::id); cached != fixtures_.end()) {
    fixtures_.splice(fixtures_.begin(), fixtures_, cached);
  } else {
    Fixture& fixture = fixtures_.emplace_front(setting.id);
    for (const RandomInput& input : setting.inputs) {
      generate(input, fixture.operands.emplace_back(input.type, input.elements, fixture.operands.size()).array());
      after_run_();
    }
    fixture.operands.emplace_back(setting.output_type, setting.output_elements, fixture.operands.size());
  }
  std::int64_t total = 0;
  for (auto older = std::next(fixtures_.begin()); older != fixtures_.end();) {
    total += older->bytes();
    older = total > kFixtureCacheBytes ? fixtures_.erase(older) : std::next(older);
  }
  return fixtures_.front();
}

Reply Bench::answer(const Request& request) {
  const Setting& setting = request.setting;
  if (!pool_ || pool_->threads() != setting.threads) {
    pool_ = std::make_unique<ThreadPool>(setting.threads);
    touched_scratch_bytes_ = 0;
  }
  for (const KernelImage* program : {&request.reference, &request.incumbent, &request.candidate}) {
    temporaries_.reserve(temporary_bytes(*program));
  }
  Fixture& fixture = fixture_for(setting);
  Launcher reference(*this, fixture, setting, request.reference);
  if (!fixture.expected) {
    reference.run();
    fixture.expect_current_output();
  }
  Launcher incumbent(*this, fixture, setting, request.incumbent);
  Launcher candidate(*this, fixture, setting, request.candidate);

  poison(fixture.output(), *fixture.expected);
  std::memset(temporaries_.data(), 0xff, temporary_bytes(request.candidate));  // NaN, in every float type.
  std::optional<Timing> loss;
  if (candidate.can_be_sliced() && request.candidate.id != request.incumbent.id)
    loss = time_slice([&] { return candidate.run_slice(); }, fixture.incumbent_nanoseconds);
  if (loss) fill_unwritten(fixture.output(), *fixture.expected);
  const std::int64_t first_run = loss ? 0 : candidate.run();
  if (candidate.met_bad_index()) return {Failure{FailureKind::kWrongResult, "it reported an index out of range"}};
  if (auto fault = fixture.fault(request)) return {Failure{FailureKind::kWrongResult, std::move(*fault)}};
  if (loss) return {.timing = *loss};

  const auto timed = [](Launcher& launcher) { return TimedRun([&launcher] { return launcher.run(); }); };
  if (request.candidate.id == request.incumbent.id) return {.timing = time_alone(first_run, timed(candidate))};
  const Rivals rivals{[&] { return fixture.incumbent_nanoseconds = incumbent.run(); },
                      request.incumbent.id == request.reference.id ? nullptr : timed(reference)};
  return {.timing = time_beside(first_run, timed(candidate), rivals)};
}

}  // namespace tilewright
