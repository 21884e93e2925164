#include <gtest/gtest.h>

#include <deque>

#include "accelerator/driver/accelerate.h"
#include "accelerator/driver/repeats.h"
#include "accelerator/emulator/hardware.h"
#include "runtime/core/device_slot.h"
#include "support/array.h"
#include "support/random.h"

namespace tilewright {
namespace {

class Results final : public RoutineOutputs {
 public:
  explicit Results(std::size_t count) : count_(count) {}

  std::size_t count() const override { return count_; }
  DType type(std::size_t /*output*/) const override { return DType::kUInt8; }
  TensorView allocate(std::size_t /*output*/, std::span<const std::int64_t> dims) override {
    const Array& array = arrays.emplace_back(DType::kUInt8, Dims(dims.begin(), dims.end()));
    return {DType::kUInt8, array.dims(), array.bytes().data()};
  }

  std::deque<Array> arrays;

 private:
  std::size_t count_;
};

// A region without instructions, whose one result lies where its input does.
Array passed_through(std::vector<std::byte> input, const Dims& after_hardware, std::size_t output_count) {
  std::vector<std::int64_t> options = emulator::to_words({});
  options.insert(options.begin(), std::ssize(options));
  options.append_range(after_hardware);
  std::vector<std::byte> constants(64);
  const Dims sizes{0, std::ssize(input), std::ssize(constants)};
  const auto view = [&](std::size_t i, std::byte* data) { return TensorView{DType::kUInt8, {&sizes[i], 1}, data}; };
  const std::array inputs{view(0, nullptr), view(1, input.data()), view(2, constants.data())};
  Results results(output_count);
  StringTable strings;
  ThreadPool pool(1);
  Draws draws;
  DeviceSlot slot;
  routines::accelerate({inputs, options, results, strings, pool, draws, &slot});
  EXPECT_EQ(results.arrays.size(), output_count);
  return results.arrays.at(0);
}

TEST(Routine, RunsARegionThatCountsNoChunks) {
  const std::vector input{std::byte{3}, std::byte{1}, std::byte{4}};
  const Array current = passed_through(input, {256, 0, 128, 0, 128, 3}, 1);
  EXPECT_EQ(current.dims(), (Dims{1, 3}));
  EXPECT_TRUE(std::ranges::equal(current.bytes(), input));

  const Array stored = passed_through(input, {256, 128, 0, 128, 3}, 2);
  EXPECT_EQ(stored.dims(), Dims{3});
  EXPECT_TRUE(std::ranges::equal(stored.bytes(), input));
}

// A loop nest with a few random instructions between its iterations.
std::vector<std::byte> loop_nest(Rng& rng, int depth) {
  std::vector<std::byte> bytes(rng.between(0, 9));
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(rng.next());
  if (depth == 0) return bytes;
  const std::vector<std::byte> body = loop_nest(rng, depth - 1);
  for (std::int64_t count = rng.between(5, 12); count > 0; --count) bytes.append_range(body);
  return bytes;
}

TEST(Repeats, AreRestoredExactlyAndTakeLittleRoom) {
  Rng rng(1);
  for (int i = 0; i < 300; ++i) {
    std::vector<std::byte> stream;
    for (int part = 0; part < i % 4; ++part) stream.append_range(loop_nest(rng, i % 5));
    const std::vector<std::byte> shortened = without_repeats(stream);
    ASSERT_EQ(with_repeats(shortened), stream) << i;
    EXPECT_LE(shortened.size(), 600 + stream.size() / 50) << i;
  }
}

}  // namespace
}  // namespace tilewright
