// The pieces from which roundings and functions are made, in a few instructions that every CPU has. All keep NaNs.
#pragma once

#include <array>
#include <numbers>
#include <span>

#include "ir/expr.h"

namespace tilewright {

inline constexpr int kMantissaBits = 23;
inline constexpr int kExponentBias = 127;
// Adding this rounds a small float to an integer, which is left in the low bits.
inline constexpr float kRounder = 0x1.8p23F;
// The steps of a signed byte to either side of zero.
inline constexpr double kLargestByte = 127;

// In the low half of a uint32.
Expr bits_of_nearest_bfloat16(const Expr& x);

// Lowest power first.
Expr polynomial(const Expr& x, std::span<const float> coefficients);

// An odd function that rounds to 1 from `limit` on. Overshooting a little there makes the ends exact.
Expr saturating(const Expr& x, float limit, std::span<const float> numerator, std::span<const float> denominator);

// GELU divides by a constant, which is slow. One more rounding is lost in a polynomial's own error.
Expr without_division(const Expr& x);

// A minimax fit of e^x within ln 2 / 2 of zero, lowest power first. Its relative error is within 1e-7 before rounding.
inline constexpr std::array kExp{
    1.0F, 9.999997065e-01F, 4.999914828e-01F, 1.666763762e-01F, 4.189809910e-02F, 8.290283686e-03F};
// A small whole number times the first is exact.
inline constexpr float kLn2High = 0x1.62ep-1F;
inline constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);

// e^x for an x that is not positive, as in a softmax. What would be denormal is zero.
Expr exp_up_to_zero(const Expr& x);

}  // namespace tilewright
