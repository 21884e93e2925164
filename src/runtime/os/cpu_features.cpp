#include "runtime/os/cpu_features.h"

#include <sys/auxv.h>

namespace tilewright {

static_assert(std::ranges::is_sorted(kX86Features, {}, &CpuFeature::name));
static_assert(std::ranges::is_sorted(kArmFeatures, {}, &CpuFeature::name));

bool has_arm_capability([[maybe_unused]] int word, [[maybe_unused]] int bit) {
#ifdef __aarch64__
  return (::getauxval(word == 1 ? AT_HWCAP : AT_HWCAP2) >> bit & 1) != 0;
#else
  return false;
#endif
}

const CpuFeature* find_cpu_feature(std::string_view name) {
  for (const std::span<const CpuFeature> features : {std::span<const CpuFeature>(kX86Features), {kArmFeatures}}) {
    if (const auto found = std::ranges::find(features, name, &CpuFeature::name); found != features.end())
      return &*found;
  }
  return nullptr;
}

bool cpu_has(std::string_view name) {
#ifdef __x86_64__
  __builtin_cpu_init();  // A library may be used before its constructors have run.
#endif
  const CpuFeature* feature = find_cpu_feature(name);
  return feature != nullptr && feature->is_present();
}

}  // namespace tilewright
