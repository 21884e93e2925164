#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <ranges>
#include <thread>
#include <vector>

#include "runtime/core/arena.h"
#include "runtime/core/session.h"
#include "runtime/core/spare_blocks.h"
#include "runtime/core/string_table.h"
#include "runtime/os/linux/system_files.h"
#include "runtime/os/linux/topology.h"
#include "runtime/os/machine.h"
#include "runtime/os/system.h"
#include "runtime/os/thread_pool.h"
#include "support/random.h"

namespace tilewright {
namespace {

using testing::Each;

// How often each item was run.
std::vector<int> visits(ThreadPool& pool, std::int64_t items) {
  std::vector<int> counts(items);
  pool.for_ranges(items, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t item = begin; item < end; ++item) ++std::atomic_ref(counts[item]);
  });
  return counts;
}

TEST(ThreadPool, RunsEveryItemOnceWhateverTheThreadsAreDoing) {
  Rng rng(1);
  for (const int threads : {1, 2, 3, 7}) {
    ThreadPool pool(threads);
    for (int phase = 0; phase < 3000; ++phase) {
      // Now and then the workers have time to fall asleep.
      if (phase % 500 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(3));
      ASSERT_THAT(visits(pool, rng.between(0, rng.chance(0.5) ? 9 : 300)), Each(1)) << threads << " threads";
    }
  }
}

TEST(ThreadPool, CoversMoreItemsThanAnIntHolds) {
  constexpr std::int64_t kItems = (std::int64_t{1} << 40) + 3;
  std::atomic<std::int64_t> covered = 0;
  std::atomic<std::int64_t> last_ranges = 0;
  ThreadPool(3).for_ranges(kItems, [&](std::int64_t begin, std::int64_t end) {
    covered += end - begin;
    last_ranges += end >= kItems ? 1 : 0;
  });
  EXPECT_EQ(covered, kItems);
  EXPECT_EQ(last_ranges, 1);
}

TEST(ThreadPool, OthersFinishTheShareOfAThreadThatIsHeldUp) {
  constexpr std::int64_t kItems = 100;
  std::atomic<std::int64_t> done = 0;
  // Whoever gets the first item waits for all the others, the rest of its own share among them.
  ThreadPool(2).for_ranges(kItems, [&](std::int64_t begin, std::int64_t end) {
    while (begin == 0 && done < kItems - end) std::this_thread::yield();
    done += end - begin;
  });
  EXPECT_EQ(done, kItems);
}

TEST(ThreadPool, GivesEachThreadItsOwnScratchAndReportsFailure) {
  constexpr std::int64_t kScratchBytes = 5000;
  std::atomic<int> clashes = 0;
  const PhaseFunction phase = [](void* const* buffers, const std::int64_t* sizes, void* scratch, std::int64_t begin,
                                 std::int64_t end, const MathTable*) {
    const std::span mine(static_cast<char*>(scratch), kScratchBytes);
    std::ranges::fill(mine, static_cast<char>(begin));
    std::this_thread::yield();
    if (std::ranges::count(mine, static_cast<char>(begin)) != kScratchBytes)
      ++*static_cast<std::atomic<int>*>(*buffers);
    return begin <= sizes[0] && sizes[0] < end ? KernelStatus::kIndexOutOfRange : KernelStatus::kOk;
  };
  ThreadPool pool(4);
  void* const buffer = &clashes;
  for (std::int64_t bad_item = 0; bad_item < 110; ++bad_item) {
    EXPECT_EQ(pool.run({phase, &buffer, &bad_item, 100, kScratchBytes}),
              bad_item < 100 ? KernelStatus::kIndexOutOfRange : KernelStatus::kOk);
  }
  EXPECT_EQ(clashes, 0);
}

TEST(ThreadPool, WorksAndEndsAfterAFork) {
  auto pool = std::make_unique<ThreadPool>(3);
  const pid_t child = ::fork();
  if (child == 0) {
    const bool is_right = pool->lost_threads() && visits(*pool, 50) == std::vector(50, 1);
    pool.reset();
    ::_exit(is_right ? 0 : 1);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_FALSE(pool->lost_threads());
}

std::optional<int> cores_with(std::initializer_list<std::pair<std::string, std::string>> files) {
  const std::filesystem::path root = testing::TempDir() + "cgroup" + std::to_string(::getpid());
  for (const auto& [path, text] : files) {
    std::filesystem::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  }
  const std::optional<int> cores = cgroup_cores(root);
  std::filesystem::remove_all(root);
  return cores;
}

TEST(Cgroup, TheTightestQuotaAboveTheProcessCounts) {
  EXPECT_EQ(cores_with({{"proc/self/cgroup", "0::/a/b\n"},
                        {"sys/fs/cgroup/a/b/cpu.max", "max 100000\n"},
                        {"sys/fs/cgroup/a/cpu.max", "250000 100000\n"},
                        {"sys/fs/cgroup/cpu.max", "800000 100000\n"}}),
            3);
  EXPECT_EQ(cores_with({{"proc/self/cgroup", "3:cpuset:/\n2:cpu,cpuacct:/docker/1\n"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}),
            1);
  EXPECT_EQ(cores_with({{"proc/self/cgroup", "1:cpu:/\n0::/\n"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}),
            std::nullopt);
}

TEST(Machine, BigCoresAreThoseNearTheStrongest) {
  const std::filesystem::path root = testing::TempDir() + "cores" + std::to_string(::getpid());
  const std::vector<int> all{0, 1, 2, 3, 4};
  EXPECT_EQ(strongest_of(all, root), all);
  for (int core = 0; const int capacity : {414, 414, 871, 871, 1024}) {
    const auto folder = root / "sys/devices/system/cpu" / ("cpu" + std::to_string(core++));
    std::filesystem::create_directories(folder);
    std::ofstream(folder / "cpu_capacity") << capacity << "\n";
  }
  EXPECT_EQ(strongest_of(all, root), std::vector({2, 3, 4}));
  EXPECT_EQ(strongest_of({0, 1}, root), std::vector({0, 1}));
  std::filesystem::remove_all(root);
}

TEST(Machine, ThreadsGetBigPhysicalCoresOfOneNodeWhileThoseLast) {
  const std::filesystem::path root = testing::TempDir() + "topology" + std::to_string(::getpid());
  const auto write = [&](const std::string& file, const std::string& text) {
    std::filesystem::create_directories((root / "sys/devices" / file).parent_path());
    std::ofstream(root / "sys/devices" / file) << text << "\n";
  };
  // Each node has two big cores with two siblings each, and two efficiency cores.
  const std::vector<int> all(std::from_range, std::views::iota(0, 12));
  EXPECT_EQ(cores_for_threads(2, all, 7, root), all);
  write("system/node/online", "0-1");
  write("system/node/node0/cpulist", "0-3,8-9");
  write("system/node/node1/cpulist", "4-7,10-11");
  write("cpu_atom/cpus", "8-11");
  for (const int core : all) {
    write("system/cpu/cpu" + std::to_string(core) + "/topology/thread_siblings_list",
          core < 8 ? std::to_string(core / 2 * 2) + "-" + std::to_string(core | 1) : std::to_string(core));
  }
  EXPECT_EQ(cores_for_threads(2, all, 7, root), std::vector({4, 5, 6, 7}));
  EXPECT_EQ(cores_for_threads(2, all, 9, root), std::vector({0, 1, 2, 3}));
  EXPECT_EQ(cores_for_threads(3, all, 7, root), std::vector({0, 1, 2, 3, 4, 5, 6, 7}));
  EXPECT_EQ(cores_for_threads(5, all, 7, root), all);
  EXPECT_EQ(cores_for_threads(3, {0, 1, 8, 9, 10}, 0, root), std::vector({0, 1, 8, 9}));
  std::filesystem::remove_all(root);
}

TEST(Memory, MovingToHugePagesKeepsTheContents) {
  const Pages pages(3 * kHugePageBytes);
  const std::span words(reinterpret_cast<std::int64_t*>(pages.data()), pages.size() / 8);
  std::ranges::iota(words, 0);
  move_to_huge_pages(std::as_bytes(words.subspan(100)));
  EXPECT_TRUE(std::ranges::equal(words, std::views::iota(std::int64_t{0}, std::ssize(words))));
}

TEST(Arena, LiveTensorsNeverOverlapAndLittleIsWasted) {
  Rng rng(2);
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<ArenaRequest> requests;
    for (std::uint32_t time = 0; time < 60; time += rng.below(2)) {
      const auto lifespan = static_cast<std::uint32_t>(rng.below(rng.chance(0.1) ? 30 : 3));
      requests.push_back({rng.chance(0.1) ? 0 : rng.between(1, 10000), {time, time + lifespan}});
    }
    const auto [offsets, arena_bytes] = lay_out_arena(requests);
    std::int64_t peak = 0;
    for (std::size_t a = 0; a < requests.size(); ++a) {
      const std::int64_t end = offsets[a] + std::max(requests[a].bytes, kCacheLineBytes);
      ASSERT_EQ(offsets[a] % kCacheLineBytes, 0);
      ASSERT_LE(end, arena_bytes);
      std::int64_t live = requests[a].bytes;
      for (std::size_t b = 0; b < a; ++b) {
        if (requests[b].lifetime.last < requests[a].lifetime.first) continue;
        live += requests[b].bytes;
        ASSERT_TRUE(end <= offsets[b] || offsets[b] + std::max(requests[b].bytes, kCacheLineBytes) <= offsets[a]);
      }
      peak = std::max(peak, live);
    }
    EXPECT_LE(arena_bytes, 2 * peak) << "trial " << trial;
  }
}

TEST(Arena, TakesTheMemoryThatWasFreedLast) {
  // Two holes of equal size, kept apart by a tensor that lives on.
  const std::vector<ArenaRequest> requests{{640, {0, 1}}, {64, {0, 9}}, {640, {0, 2}}, {64, {0, 9}}, {640, {3, 4}}};
  const ArenaLayout layout = lay_out_arena(requests);
  EXPECT_EQ(layout.offsets[4], layout.offsets[2]);
}

TEST(Heap, ReusesABlockOnlyOnceEveryHolderHasDroppedIt) {
  Heap heap;
  Heap::Block* shared = heap.take(1000);
  ++shared->holders;
  heap.drop(shared);
  EXPECT_NE(heap.take(1000), shared);
  heap.drop(shared);
  EXPECT_EQ(heap.take(1000), shared);
  heap.end_run();
  EXPECT_EQ(heap.take(1000), shared);
}

TEST(SpareBlocks, ServeResultsThatGrowALittleAndGoWhenNoneFits) {
  SpareBlocks spares;
  const std::array first{spares.take(100'000), spares.take(150'000)};
  for (void* block : first) spares.give_back(block);
  EXPECT_GE(spares.bytes(), 250'000);

  const std::array second{spares.take(101'000), spares.take(151'000)};
  EXPECT_EQ(second, first);
  EXPECT_EQ(spares.bytes(), 0);
  for (void* block : second) spares.give_back(block);

  void* small = spares.take(20'000);
  EXPECT_EQ(spares.bytes(), 0);
  spares.give_back(small);
}

TEST(SpareBlocks, KeepNoMoreThanTheirLimit) {
  for (const std::size_t bytes : {std::size_t{20'000}, SpareBlocks::kMostBytes / 100}) {
    SpareBlocks spares;
    std::vector<void*> blocks(300);
    for (void*& block : blocks) block = spares.take(bytes);
    for (void* block : blocks) spares.give_back(block);
    EXPECT_GT(spares.bytes(), 50 * bytes);
    EXPECT_LE(spares.bytes(), SpareBlocks::kMostBytes);
  }
}

TEST(SpareBlocks, NeverGiveOneBlockToTwoThreads) {
  SpareBlocks spares;
  std::vector<std::jthread> threads;
  for (char mark = 1; mark <= 4; ++mark) {
    threads.emplace_back([&spares, mark] {
      Rng rng(mark);
      for (int i = 0; i < 500; ++i) {
        const std::int64_t bytes = rng.between(10'000, 40'000);
        auto* block = static_cast<char*>(spares.take(bytes));
        std::fill_n(block, bytes, mark);
        std::this_thread::yield();
        EXPECT_EQ(std::count(block, block + bytes, mark), bytes);
        spares.give_back(block);
      }
    });
  }
}

TEST(StringTable, TextsThatDifferInOneByteOrInLengthHaveOtherHandles) {
  std::vector<std::string> texts;
  for (std::size_t length = 0; length < 27; ++length) {
    texts.emplace_back(length, '\0');
    for (std::size_t position = 0; position < length; ++position) texts.emplace_back(length, '\0')[position] = '\xff';
  }
  StringTable table;
  for (int round = 0; round < 2; ++round) {
    for (const auto& [handle, text] : std::views::enumerate(texts)) ASSERT_EQ(table.intern(text), handle);
  }
}

TEST(Session, NamesTheInstructionsThatTheCpuLacks) {
  // No CPU has both.
  const LinkedModel model{.program = {.about = {.cpu_features = {"amx-tile", "fma4"}}}};
  UnpackedWeights unpacked;
  EXPECT_THAT([&] { Session(model, unpacked, 1); },
              testing::ThrowsMessage<RunError>(testing::ContainsRegex("this CPU lacks \\((amx-tile|fma4)")));
}

}  // namespace
}  // namespace tilewright
