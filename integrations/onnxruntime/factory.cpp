// The plugin's entry points, and the factory through which ONNX Runtime finds the provider and starts one.
#include <span>

#include "integrations/onnxruntime/provider.h"
#include "support/version.h"

namespace tilewright::provider {
namespace {

OrtStatus* offer_cpus(OrtEpFactory* factory, const OrtHardwareDevice* const* devices, std::size_t count,
                      OrtEpDevice** offered, std::size_t most, std::size_t* offered_count) noexcept {
  return guarded([&] {
    *offered_count = 0;
    for (const OrtHardwareDevice* device : std::span(devices, count)) {
      if (*offered_count == most || Ort::ConstHardwareDevice(device).Type() != OrtHardwareDeviceType_CPU) continue;
      Ort::ThrowOnError(
          Ort::GetEpApi().CreateEpDevice(factory, device, nullptr, nullptr, &offered[(*offered_count)++]));
    }
  });
}

// It brings no allocator, transfer or stream, since the CPU's own serve.
constinit OrtEpFactory factory{
    .ort_version_supported = ORT_API_VERSION,
    .GetName = [](const OrtEpFactory*) noexcept { return kName; },
    .GetVendor = [](const OrtEpFactory*) noexcept { return "Tilewright"; },
    .GetSupportedDevices = offer_cpus,
    .CreateEp =
        [](OrtEpFactory*, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*, std::size_t,
           const OrtSessionOptions* session, const OrtLogger* logger, OrtEp** provider) noexcept {
          // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): guarded() handles it.
          return guarded([&] { *provider = new Provider(read_options(*session), logger); });
        },
    .ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept { delete static_cast<Provider*>(provider); },
    .GetVendorId = [](const OrtEpFactory*) noexcept { return 0U; },
    .GetVersion =
        [](const OrtEpFactory*) noexcept {
          static const std::string kVersion = tool_version();
          return kVersion.c_str();
        },
    .CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                          OrtAllocator** allocator) noexcept -> OrtStatus* {
      *allocator = nullptr;
      return nullptr;
    },
    .ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {},
    .CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
      *transfer = nullptr;
      return nullptr;
    },
    .IsStreamAware = [](const OrtEpFactory*) noexcept { return false; },
};

// Only the first version of the table is certain to be there.
OrtStatus* refuse_old(const OrtApiBase& runtime) {
  const InputError error({kName, concat("ONNX Runtime ", runtime.GetVersionString(), " is too old"),
                          concat("install 1.", ORT_API_VERSION, " or later")});
  return runtime.GetApi(1)->CreateStatus(ORT_EP_FAIL, error.what());
}

}  // namespace
}  // namespace tilewright::provider

// NOLINTBEGIN(readability-identifier-naming): ONNX Runtime looks these names up.
extern "C" OrtStatus* CreateEpFactories(const char* /*registration_name*/, const OrtApiBase* runtime,
                                        const OrtLogger* /*logger*/, OrtEpFactory** factories, std::size_t most,
                                        std::size_t* count) {
  const OrtApi* api = runtime->GetApi(ORT_API_VERSION);
  if (api == nullptr) return tilewright::provider::refuse_old(*runtime);
  Ort::InitApi(api);
  *count = most > 0 ? 1 : 0;
  if (most > 0) factories[0] = &tilewright::provider::factory;
  return nullptr;
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* /*factory*/) { return nullptr; }
// NOLINTEND(readability-identifier-naming)
