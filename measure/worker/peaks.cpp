#include "measure/worker/peaks.h"

#include <algorithm>
#include <chrono>

#include "measure/worker/dot_loops.h"
#include "runtime/os/thread_pool.h"
#include "support/array.h"

namespace tilewright {
namespace {

// Enough independent sums to hide the latency of two multiply-add units.
constexpr int kChains = 12;

// Takes each chain through `steps` multiply-adds or, if `data` is given, through as many additions of its vectors.
template <int Bytes>
[[gnu::always_inline]] inline float run_chains(std::int64_t steps, const std::byte* data) {
  using Vector [[gnu::vector_size(Bytes)]] = float;
  Vector sums[kChains];
#pragma GCC unroll kChains
  for (int chain = 0; chain < kChains; ++chain) sums[chain] = Vector{} + static_cast<float>(steps + chain);
  if (data == nullptr) {
    for (std::int64_t step = 0; step < steps; ++step) {
#pragma GCC unroll kChains
      for (Vector& sum : sums) sum = sum * 0.75F + 0.5F;
    }
  } else {
    const auto* vectors = reinterpret_cast<const Vector*>(data);
    for (std::int64_t step = 0; step < steps; ++step) {
#pragma GCC unroll kChains
      for (Vector& sum : sums) sum += *vectors++;
    }
  }
  Vector total{};
#pragma GCC unroll kChains
  for (const Vector& sum : sums) total += sum;
  return total[0];
}

float run_chains_16(std::int64_t steps, const std::byte* data) { return run_chains<16>(steps, data); }
#ifdef __x86_64__
[[gnu::target("avx2,fma")]] float run_chains_32(std::int64_t steps, const std::byte* data) {
  return run_chains<32>(steps, data);
}
[[gnu::target("avx512f")]] float run_chains_64(std::int64_t steps, const std::byte* data) {
  return run_chains<64>(steps, data);
}
#endif

struct Loop {
  float (*function)(std::int64_t steps, const std::byte* data);
  std::int64_t bytes_per_step;

  void run(std::int64_t steps, const std::byte* data) const {
    const auto volatile opaque = function;  // Or the compiler would drop a call whose result goes unused.
    opaque(steps, data);
  }
};

Loop loop_for([[maybe_unused]] const CpuTarget& target) {
#ifdef __x86_64__
  if (target.vector_bytes == 64) return {run_chains_64, kChains * 64};
  if (target.vector_bytes == 32 && std::ranges::contains(target.features, "fma")) return {run_chains_32, kChains * 32};
#endif
  return {run_chains_16, kChains * 16};
}

// The shortest time that all threads take to do `work(thread)` once each.
template <typename Work>
double best_seconds(ThreadPool& pool, int attempts, const Work& work) {
  std::chrono::duration<double> best = std::chrono::hours(1);
  for (int attempt = 0; attempt < attempts; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    pool.for_ranges(pool.threads(), [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t thread = begin; thread < end; ++thread) work(thread);
    });
    best = std::min<std::chrono::duration<double>>(best, std::chrono::steady_clock::now() - start);
  }
  return best.count();
}

double operations_per_second(const std::string& factors, const CpuTarget& target, ThreadPool& pool) {
  constexpr std::int64_t kSteps = 1'000'000;
  constexpr int kAttempts = 5;
  const auto rate = [&](std::int64_t multiply_adds_per_step, const auto& work) {
    return 2.0 * static_cast<double>(target.threads * kSteps * multiply_adds_per_step) /
           best_seconds(pool, kAttempts, work);
  };
  const DotLoop* dot = dot_loop_for(factors, target);
  if (dot == nullptr && factors == "int8") dot = dot_loop_for("int16", target);
  if (dot != nullptr) return rate(dot->multiply_adds_per_step, [&](std::int64_t) { dot->run(kSteps); });
  const Loop loop = loop_for(target);
  return rate(loop.bytes_per_step / bytes_of(DType::kFloat32), [&](std::int64_t) { loop.run(kSteps, nullptr); });
}

}  // namespace

double Peaks::bandwidth_for(double bytes) const {
  const auto larger = bytes_per_second.upper_bound(bytes);
  return (larger == bytes_per_second.begin() ? larger : std::prev(larger))->second;
}

Peaks measure_peaks(const CpuTarget& target, const std::set<std::string>& factors) {
  ThreadPool pool(target.threads);
  const Loop loop = loop_for(target);
  const std::int64_t threads = target.threads;

  Peaks peaks{.operations_per_second = {{"float32", 0}}};
  for (const std::string& kind : factors) peaks.operations_per_second[kind] = 0;
  // They take turns, so that a busy moment cannot lower one of them alone.
  for (int round = 0; round < 8; ++round) {
    for (auto& [kind, peak] : peaks.operations_per_second)
      peak = std::max(peak, operations_per_second(kind, target, pool));
  }

  constexpr std::int64_t kLeastReadPerAttempt = 32 << 20;
  const std::int64_t largest = std::clamp<std::int64_t>(4 * target.l3_bytes, 64 << 20, 512 << 20);
  const Array memory(DType::kUInt8, {largest});
  for (std::int64_t bytes = largest; bytes >= threads * (16 << 10); bytes /= 2) {
    const std::int64_t steps = bytes / threads / loop.bytes_per_step;
    const std::int64_t share = steps * loop.bytes_per_step;
    const std::int64_t passes = 1 + kLeastReadPerAttempt / bytes;
    const double seconds = best_seconds(pool, 5, [&](std::int64_t thread) {
      for (std::int64_t pass = 0; pass < passes; ++pass) loop.run(steps, memory.bytes().data() + thread * share);
    });
    peaks.bytes_per_second[static_cast<double>(bytes)] = static_cast<double>(threads * share * passes) / seconds;
  }
  return peaks;
}

}  // namespace tilewright
