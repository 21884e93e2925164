#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <numeric>
#include <ranges>
#include <string>
#include <thread>
#include <vector>

#include "runtime/core/bytecode.h"
#include "runtime/core/c_api.h"
#include "runtime/core/routine.h"
#include "runtime/core/variants.h"
#include "support/random.h"

extern "C" {
extern const std::byte tilewright_bytecode[];
// In place of the model's table, which leads to its library's routines instead of this build's.
std::array<tilewright::Routine, 64> tilewright_routines;
}

namespace tilewright {
namespace {

using SessionHandle = std::unique_ptr<twmodel_session, decltype(&twmodel_destroy)>;

SessionHandle create(int threads) {
  twmodel_session* session = nullptr;
  EXPECT_EQ(twmodel_create(threads, &session), TILEWRIGHT_OK) << twmodel_last_error();
  return {session, twmodel_destroy};
}

// The bytes of every output. The image's size and contents, and so the outputs' shapes, follow from its number.
std::string detect(const SessionHandle& session, int image, const tilewright_host* host = nullptr) {
  const std::array<std::int64_t, 3> shape{3, 32 + 16 * (image % 3), 32 + 16 * (image % 4)};
  std::vector<float> pixels(shape[0] * shape[1] * shape[2]);
  std::ranges::generate(pixels, [rng = Rng(image)] mutable { return static_cast<float>(2 * rng.uniform() - 1); });
  const tilewright_input input{nullptr, TILEWRIGHT_FLOAT32, 3, shape.data(), pixels.data()};
  std::vector<tilewright_output> outputs(twmodel_info()->output_count);
  EXPECT_EQ(twmodel_run_on(session.get(), &input, 1, outputs.data(), outputs.size(), host), TILEWRIGHT_OK)
      << twmodel_last_error();
  std::string bytes;
  for (const tilewright_output& output : outputs) bytes.append(static_cast<const char*>(output.data), output.bytes);
  twmodel_release(outputs.data(), outputs.size());
  return bytes;
}

void link_routines() {
  const bytecode::Program program = program_of(bytecode::decode_variants(tilewright_bytecode).front());
  for (std::size_t k = 0; const auto name : routine_calls(program)) tilewright_routines.at(k++) = find_routine(name);
}

// Has `threads` threads, which take the jobs in turn, and keeps every buffer that it gives out.
struct Host {
  tilewright_host lend(int most_threads) { return {this, parallel_for, most_threads, allocate}; }

  static void parallel_for(void* context, std::size_t count, void (*job)(void*, std::size_t), void* argument) {
    std::atomic<std::size_t> next = 0;
    std::vector<std::jthread> pool(static_cast<Host*>(context)->threads);
    for (std::jthread& thread : pool) {
      thread = std::jthread([&] {
        for (std::size_t i = next++; i < count; i = next++) job(argument, i);
      });
    }
  }

  static void* allocate(void* context, std::size_t position, std::int32_t rank, const std::int64_t* shape) {
    const auto type = static_cast<DType>(twmodel_info()->outputs[position].type);
    std::string& buffer = static_cast<Host*>(context)->buffers[position];
    buffer.assign(std::reduce(shape, shape + rank, std::int64_t{bytes_of(type)}, std::multiplies()), '?');
    return buffer.data();
  }

  int threads = 0;
  std::map<std::size_t, std::string> buffers;
};

TEST(Sessions, ARunOnAHostsThreadsFillsTheHostsBuffers) {
  link_routines();
  const SessionHandle session = create(1);
  for (int call = 0; call < 60; ++call) {
    Host host{.threads = 1 + call % 4};
    const tilewright_host lent = host.lend(call / 12);
    const std::string expected = detect(session, call);
    EXPECT_EQ(detect(session, call, &lent), expected) << "call " << call;
    EXPECT_EQ(std::ranges::fold_left(std::views::values(host.buffers), std::string(), std::plus()), expected);
  }
}

TEST(Sessions, AFailureOnABorrowedThreadReachesTheCaller) {
  link_routines();
  const SessionHandle session = create(1);
  Host host{.threads = 3};
  const tilewright_host lent = host.lend(3);
  const std::array<std::int64_t, 3> shape{4, 32, 32};
  const std::vector<float> pixels(shape[0] * shape[1] * shape[2]);
  const tilewright_input input{nullptr, TILEWRIGHT_FLOAT32, 3, shape.data(), pixels.data()};
  EXPECT_EQ(twmodel_run_on(session.get(), &input, 1, nullptr, 0, &lent), TILEWRIGHT_BAD_INPUT);
  EXPECT_THAT(twmodel_last_error(), testing::HasSubstr("float32[4,32,32]"));
  EXPECT_EQ(detect(session, 0, &lent), detect(session, 0));
}

TEST(Sessions, CallsThatOverlapGiveWhatTheyGiveAlone) {
  link_routines();
  constexpr int kCallers = 4;
  constexpr int kImages = 12;
  std::array<std::array<std::string, kImages>, kCallers> results;
  {
    const SessionHandle shared = create(3);
    std::vector<std::jthread> callers;
    callers.reserve(kCallers);
    for (auto& own_results : results) {
      callers.emplace_back([&] {
        for (int call = 0; call < 20 * kImages; ++call) {
          const int image = call % kImages;
          own_results.at(image) = detect(shared, image);
          if (call % 5 != 0) continue;
          EXPECT_EQ(detect(create(2), image), own_results.at(image));
          EXPECT_EQ(twmodel_run(shared.get(), nullptr, 0, nullptr, 0), TILEWRIGHT_BAD_INPUT);
        }
      });
    }
  }
  const SessionHandle alone = create(1);
  for (int image = 0; image < kImages; ++image) {
    const std::string expected = detect(alone, image);
    EXPECT_FALSE(expected.empty());
    for (const auto& own_results : results) EXPECT_EQ(own_results.at(image), expected) << "image " << image;
  }
}

}  // namespace
}  // namespace tilewright
