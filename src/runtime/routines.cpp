// The table of routines.
#include <algorithm>
#include <array>
#include <utility>

#include "runtime/routine.h"

namespace tilewright {
namespace {

using NamedRoutine = std::pair<std::string_view, Routine>;

constexpr std::array<NamedRoutine, 0> kRoutines{};

}  // namespace

Routine find_routine(std::string_view name) {
  const auto* found = std::ranges::find(kRoutines, name, &NamedRoutine::first);
  return found == kRoutines.end() ? nullptr : found->second;
}

}  // namespace tilewright
