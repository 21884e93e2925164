#include "measure/worker/model_call.h"

#include <gtest/gtest.h>

#include <type_traits>

#include "support/cache_list.h"

namespace tilewright {
namespace {

TEST(ModelCall, TimesACacheInPlaceButLeavesTheCallersInputs) {
  const tilewright_tensor_info port{.name = "state"};
  const std::remove_pointer_t<decltype(tilewright_model_info::metadata)> caches{kCachesKey, "0 0 1 0\n"};
  tilewright_model_info info{};
  info.inputs = info.outputs = &port;
  info.input_count = info.output_count = info.metadata_count = 1;
  info.metadata = &caches;
  std::vector<float> seen;
  const auto count_up = [&](auto given, auto outputs, const auto* /*profile*/) {
    ASSERT_EQ(outputs[0].data, given[0].data);
    seen.push_back(++*static_cast<float*>(outputs[0].data));
  };
  const NamedArrays inputs{{"state", Array::of<float>(DType::kFloat32, {1, 1}, {5})}};

  call_model({&info, count_up, [](auto /*outputs*/) {}}, inputs, {.runs = 2});

  EXPECT_EQ(seen, (std::vector<float>{6, 7}));
  EXPECT_EQ(inputs[0].array.real_at(0), 5);
}

}  // namespace
}  // namespace tilewright
