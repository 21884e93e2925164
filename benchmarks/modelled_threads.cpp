// Models how untuned networks would speed up on more cores than this machine has:
//   cmake --build build --target modelled_threads && build/bin/modelled_threads FOLDER...
//
// Each kernel is compiled for the number of threads, and one core then times its work items. Every thread's share
// starts with cold private caches. The times are replayed through the pool's rule for taking and stealing items. Each
// phase also costs the hand-over that two threads here take, for each doubling of the threads. Threads that compete for
// memory or the last cache are not modelled.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <format>
#include <iostream>
#include <numeric>
#include <ranges>

#include "codegen/codegen.h"
#include "compiler/cpu/compile.h"
#include "compiler/model.h"
#include "link/kernel_runner.h"
#include "support/arithmetic.h"
#include "target/cpu.h"
#include "target/targets.h"

namespace tilewright {
namespace {

constexpr std::array kThreads{4, 8, 16, 32, 64};
constexpr int kThreadsExplained = 16;
constexpr int kRepeats = 5;

template <typename Work>
double seconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return Seconds(std::chrono::steady_clock::now() - start).count();
}

// What a phase costs beyond its items. Those are long enough here for the other thread to take one.
double hand_over_seconds() {
  constexpr Seconds kItem{5e-6};
  ThreadPool pool(2);
  const auto wait = [&](std::int64_t begin, std::int64_t end) {
    const auto done = std::chrono::steady_clock::now() + (end - begin) * kItem;
    while (std::chrono::steady_clock::now() < done) {
    }
  };
  std::vector<double> samples(2001);
  for (double& sample : samples) sample = seconds_of([&] { pool.for_ranges(2, wait); });
  std::ranges::sort(samples);
  return samples[samples.size() / 2] - kItem.count();
}

std::int64_t first_of_share(std::int64_t items, int thread, int threads) { return ceil_div(items * thread, threads); }

// When the last thread ends, by the rule of runtime/os/thread_pool.cpp.
double replayed(const std::vector<double>& items, int threads) {
  std::vector<std::span<const double>> shares;
  for (int thread = 0; thread < threads; ++thread) {
    shares.emplace_back(items.begin() + first_of_share(std::ssize(items), thread, threads),
                        items.begin() + first_of_share(std::ssize(items), thread + 1, threads));
  }
  std::vector<double> clocks(threads);
  while (!std::ranges::all_of(shares, &std::span<const double>::empty)) {
    const auto thread = std::ranges::min_element(clocks) - clocks.begin();
    auto victim = thread;
    while (shares[victim].empty()) victim = (victim + 1) % threads;
    std::span<const double>& share = shares[victim];
    const std::size_t portion = std::max(share.size() / 4, 1UZ);
    clocks[thread] +=
        std::ranges::fold_left(victim == thread ? share.first(portion) : share.last(portion), 0.0, std::plus{});
    share = victim == thread ? share.subspan(portion) : share.first(share.size() - portion);
  }
  return std::ranges::max(clocks);
}

class TimedKernel {
 public:
  TimedKernel(Kernel kernel, const CpuTarget& target)
      : kernel_(std::move(kernel)),
        target_(target),
        image_(compile_image(kernel_, kernel_.run, target)),
        code_(image_.bytes) {
    for (const Buffer& buffer : kernel_.buffers) {
      const Array& array = buffers_.emplace_back(zeroed_buffer(buffer.type, evaluate_size(buffer.elements, {})));
      // Pages that were never written would all be one page.
      std::ranges::fill(array.bytes(), std::byte{0});
      if (buffer.type == DType::kFloat32) std::ranges::fill(array.elements<float>(), 0.01F);
      pointers_.push_back(array.bytes().data());
    }
  }

  double modelled_seconds(double hand_over) {
    double total = 0;
    for (std::size_t phase = 0; phase < kernel_.run.size(); ++phase) {
      const std::vector<double> items = item_seconds(phase);
      total += replayed(items, target_.threads) + (items.size() > 1 ? hand_over * std::log2(target_.threads) : 0);
    }
    return total;
  }

 private:
  std::vector<double> item_seconds(std::size_t phase) {
    const std::int64_t count = evaluate_size(kernel_.run[phase].item_count(), {});
    const Pages scratch(evaluate_size(kernel_.run[phase].scratch_bytes, {}) + 1);
    const PhaseFunction function = code_.entry(image_.entries[phase]);
    std::vector<double> least(count, INFINITY);
    for (const auto [repeat, thread] :
         std::views::cartesian_product(std::views::iota(0, kRepeats), std::views::iota(0, target_.threads))) {
      for (std::size_t line = 0; line < evictor_.size(); line += kCacheLineBytes) ++evictor_[line];
      for (std::int64_t item = first_of_share(count, thread, target_.threads);
           item < first_of_share(count, thread + 1, target_.threads); ++item) {
        const auto run = [&] { function(pointers_.data(), nullptr, scratch.data(), item, item + 1, &math_table()); };
        least[item] = std::min(least[item], seconds_of(run));
      }
    }
    return least;
  }

  Kernel kernel_;
  const CpuTarget& target_;
  CodeImage image_;
  MappedCode code_;
  std::vector<Array> buffers_;
  std::vector<void*> pointers_;
  std::vector<std::uint8_t> evictor_ = std::vector<std::uint8_t>(2 * target_.l2_bytes);
};

// Of each workload, for all its uses.
std::vector<std::pair<std::string, double>> modelled(const Model& model, int threads, double hand_over) {
  CpuTarget target = host_target(host_cpu_name());
  target.threads = threads;
  const Plan defaults;
  const ScheduledGraph graph = schedule_graph(model.graph, model.typical, defaults, target, "");
  std::vector<std::pair<std::string, double>> times;
  for (const WorkloadUse& use : list_workloads(model.graph, graph.layouts, model.typical))
    times.emplace_back(use.label,
                       use.count * TimedKernel(graph.lower(use.workload), target).modelled_seconds(hand_over));
  return times;
}

void print_row(const std::filesystem::path& folder, double hand_over) {
  constexpr std::size_t kKernelsNamed = 5;
  const ModelSource source((folder / "model.onnx").string());
  const Notes quiet = [](const Message&) {};
  const Model model = load_model(source, {.dims = load_model(source, {}, quiet).typical.front()}, quiet);
  const auto total = [](const auto& times) {
    return std::ranges::fold_left(times | std::views::values, 0.0, std::plus{});
  };
  const auto alone = modelled(model, 1, hand_over);
  std::string row = std::format("| {} | {:.3g} ms |", folder.filename().string(), 1e3 * total(alone));
  for (const int threads : kThreads) {
    const auto times = modelled(model, threads, hand_over);
    row += std::format(" {:.1f}x |", total(alone) / total(times));
    if (threads != kThreadsExplained) continue;
    std::vector order(std::from_range, std::views::iota(0UZ, times.size()));
    std::ranges::sort(order, std::greater{},
                      [&](std::size_t k) { return times[k].second - alone[k].second / threads; });
    for (const std::size_t k : order | std::views::take(kKernelsNamed)) {
      std::cerr << std::format("  on {} threads, {}: {:.0f}% of the time, at {:.1f}x\n", threads, times[k].first,
                               100 * times[k].second / total(times), alone[k].second / times[k].second);
    }
  }
  std::cout << row << '\n' << std::flush;
}

}  // namespace
}  // namespace tilewright

int main(int count, char** arguments) try {
  const double hand_over = tilewright::hand_over_seconds();
  std::cout << std::format("A hand-over between two threads takes {:.2f} microseconds.\n\n| Model | One thread |",
                           1e6 * hand_over);
  for (const int threads : tilewright::kThreads) std::cout << ' ' << threads << " threads, modelled |";
  std::cout << "\n| --- | --: |";
  for (std::size_t column = 0; column < tilewright::kThreads.size(); ++column) std::cout << " --: |";
  std::cout << '\n';
  for (const char* folder : std::span(arguments, count).subspan(1)) tilewright::print_row(folder, hand_over);
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
