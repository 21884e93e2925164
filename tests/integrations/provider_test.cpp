#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <vector>

// ONNX Runtime never frees its description of the CPU.
extern "C" const char* __lsan_default_suppressions() { return "leak:cpuinfo_x86_linux_init"; }

namespace {

std::vector<float> classify(const Ort::Env& environment, const Ort::SessionOptions& options) {
  Ort::Session session(environment, MODEL, options);
  const std::array<std::int64_t, 4> shape{1, 3, 90, 90};
  std::vector<float> pixels(shape[1] * shape[2] * shape[3]);
  std::ranges::generate(pixels, [x = 0.0F] mutable { return std::sin(x += 0.37F); });
  const Ort::Value image = Ort::Value::CreateTensor(Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault),
                                                    pixels.data(), pixels.size(), shape.data(), shape.size());
  const char* input = "image";
  const char* output = "probabilities";
  const std::vector<Ort::Value> results = session.Run(Ort::RunOptions(), &input, &image, 1, &output, 1);
  const auto* first = results[0].GetTensorData<float>();
  return {first, first + results[0].GetTensorTypeAndShapeInfo().GetElementCount()};
}

TEST(Provider, RunsAWholeModelEachTimeThatItIsRegistered) {
  Ort::Env environment;
  environment.DisableTelemetryEvents();
  const std::vector<float> expected = classify(environment, {});
  ASSERT_THAT(expected, testing::SizeIs(10));
  for (const char* threads : {"1", "2"}) {
    environment.RegisterExecutionProviderLibrary("tilewright", PLUGIN);
    {
      std::vector<Ort::ConstEpDevice> devices = environment.GetEpDevices();
      std::erase_if(devices, [](auto device) { return device.EpName() != std::string("TilewrightExecutionProvider"); });
      Ort::SessionOptions options;
      options.AppendExecutionProvider_V2(environment, devices,
                                         std::unordered_map<std::string, std::string>{{"threads", threads}});
      options.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
      EXPECT_THAT(classify(environment, options), testing::Pointwise(testing::FloatNear(1e-5F), expected));
    }
    environment.UnregisterExecutionProviderLibrary("tilewright");
  }
}

TEST(Provider, TellsAnOldRuntimeWhichItNeeds) {
  const OrtApiBase old{
      .GetApi = [](std::uint32_t version) noexcept { return version <= 23 ? &Ort::GetApi() : nullptr; },
      .GetVersionString = [] noexcept { return "1.23.0"; }};
  const auto create =
      reinterpret_cast<CreateEpApiFactoriesFn>(::dlsym(::dlopen(PLUGIN, RTLD_NOW), "CreateEpFactories"));
  OrtEpFactory* factory = nullptr;
  std::size_t count = 0;
  const Ort::Status status(create("tilewright", &old, nullptr, &factory, 1, &count));
  ASSERT_FALSE(status.IsOK());
  EXPECT_THAT(status.GetErrorMessage(),
              testing::EndsWith("ONNX Runtime 1.23.0 is too old\nfix: install 1.24 or later"));
}

}  // namespace
