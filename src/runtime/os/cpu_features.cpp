#include "runtime/os/cpu_features.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace tilewright {

static_assert(std::ranges::is_sorted(kX86Features, {}, &CpuFeature::name));
static_assert(std::ranges::is_sorted(kArmFeatures, {}, &CpuFeature::name));

bool has_amx_capability([[maybe_unused]] int bit) {
#ifdef __x86_64__
  unsigned unused = 0;
  unsigned edx = 0;
  return __get_cpuid_count(7, 0, &unused, &unused, &unused, &edx) != 0 && (edx >> bit & 1) != 0 &&
         enable_tile_registers();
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
