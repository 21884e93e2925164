#include <cmath>

#include "runtime/core/kernel_abi.h"

namespace tilewright {
namespace {

template <double (*Function)(double)>
TILEWRIGHT_KERNEL_ABI double unary(double x, double /*unused*/) {
  return Function(x);
}

template <double (*Function)(double, double)>
TILEWRIGHT_KERNEL_ABI double binary(double x, double y) {
  return Function(x, y);
}

}  // namespace

const MathTable& math_table() {
  static constexpr MathTable kTable{
      unary<::exp>,   unary<::erf>,  unary<::tanh>, unary<::log>,   unary<::log1p>, binary<::pow>,
      binary<::fmod>, unary<::sin>,  unary<::cos>,  unary<::tan>,   unary<::asin>,  unary<::acos>,
      unary<::atan>,  unary<::sinh>, unary<::cosh>, unary<::asinh>, unary<::acosh>, unary<::atanh>,
  };
  return kTable;
}

}  // namespace tilewright
