// The cross compiler comes without LLVM's libraries, but GCC tells these CPUs apart too, and by the same names.
#include "measure/worker/program/cpu_name.h"

#include <array>
#include <utility>

namespace tilewright {

std::string x86_cpu_name() {
#define CPU(name) {name, __builtin_cpu_is(name) != 0}
  const auto cpus = std::to_array<std::pair<const char*, bool>>({
      CPU("znver1"),        CPU("znver2"),          CPU("znver3"),         CPU("znver4"),      CPU("znver5"),
      CPU("nehalem"),       CPU("westmere"),        CPU("sandybridge"),    CPU("ivybridge"),   CPU("haswell"),
      CPU("broadwell"),     CPU("skylake"),         CPU("skylake-avx512"), CPU("cascadelake"), CPU("cooperlake"),
      CPU("cannonlake"),    CPU("icelake-client"),  CPU("icelake-server"), CPU("tigerlake"),   CPU("rocketlake"),
      CPU("alderlake"),     CPU("arrowlake"),       CPU("arrowlake-s"),    CPU("pantherlake"), CPU("sapphirerapids"),
      CPU("graniterapids"), CPU("graniterapids-d"), CPU("silvermont"),     CPU("goldmont"),    CPU("goldmont-plus"),
      CPU("tremont"),       CPU("sierraforest"),
  });
#undef CPU
  for (const auto& [name, is_this_one] : cpus) {
    if (is_this_one) return name;
  }
  return "generic";
}

}  // namespace tilewright
