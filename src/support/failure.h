// Why a trial gave no time.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace tilewright {

enum class FailureKind : std::uint8_t { kCompile, kCrash, kTimeout, kWrongResult };

// Logs store these.
inline constexpr std::array<std::string_view, 4> kFailureNames{"compile", "crash", "timeout", "wrong-result"};

constexpr std::string_view name_of(FailureKind kind) { return kFailureNames[static_cast<std::size_t>(kind)]; }

struct Failure {
  FailureKind kind = FailureKind::kCrash;
  std::string cause;

  bool operator==(const Failure&) const = default;
};

}  // namespace tilewright
