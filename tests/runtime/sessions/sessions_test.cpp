#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "runtime/core/bytecode.h"
#include "runtime/core/c_api.h"
#include "runtime/core/routine.h"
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
std::string detect(const SessionHandle& session, int image) {
  const std::array<std::int64_t, 3> shape{3, 32 + 16 * (image % 3), 32 + 16 * (image % 4)};
  std::vector<float> pixels(shape[0] * shape[1] * shape[2]);
  std::ranges::generate(pixels, [rng = Rng(image)] mutable { return static_cast<float>(2 * rng.uniform() - 1); });
  const tilewright_input input{nullptr, TILEWRIGHT_FLOAT32, 3, shape.data(), pixels.data()};
  std::vector<tilewright_output> outputs(twmodel_info()->output_count);
  EXPECT_EQ(twmodel_run(session.get(), &input, 1, outputs.data(), outputs.size()), TILEWRIGHT_OK)
      << twmodel_last_error();
  std::string bytes;
  for (const tilewright_output& output : outputs) bytes.append(static_cast<const char*>(output.data), output.bytes);
  twmodel_release(outputs.data(), outputs.size());
  return bytes;
}

TEST(Sessions, CallsThatOverlapGiveWhatTheyGiveAlone) {
  const bytecode::Program program = bytecode::decode(tilewright_bytecode);
  for (std::size_t k = 0; const auto name : routine_calls(program)) tilewright_routines.at(k++) = find_routine(name);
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
