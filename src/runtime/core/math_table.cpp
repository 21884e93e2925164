#include <cmath>

#include "runtime/core/kernel_abi.h"

namespace tilewright {
namespace {

template <double (*Function)(double)>
double unary(double x, double /*unused*/) {
  return Function(x);
}

}  // namespace

const MathTable& math_table() {
  static constexpr MathTable kTable{
      unary<::exp>,  unary<::erf>,  unary<::tanh>, unary<::log>,   unary<::log1p>, ::pow,
      ::fmod,        unary<::sin>,  unary<::cos>,  unary<::tan>,   unary<::asin>,  unary<::acos>,
      unary<::atan>, unary<::sinh>, unary<::cosh>, unary<::asinh>, unary<::acosh>, unary<::atanh>,
  };
  return kTable;
}

}  // namespace tilewright
