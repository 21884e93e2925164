#include "measure/compare/comparison.h"

#include <algorithm>
#include <cmath>
#include <iomanip>

#include "support/text.h"

namespace tilewright {
namespace {

// Wide enough to hold every int64 and uint64.
long double number_at(const Array& array, std::int64_t position) {
  if (is_float(array.type())) return array.real_at(position);
  const std::int64_t bits = array.integer_at(position);
  if (array.type() == DType::kUInt64) return static_cast<std::uint64_t>(bits);
  return bits;
}

std::string element_text(const Array& array, std::int64_t position) {
  if (array.type() == DType::kString) return concat("'", array.elements<std::string>()[position], "'");
  return concat(std::setprecision(is_float(array.type()) ? 8 : 20), number_at(array, position));
}

std::string index_text(const Dims& dims, std::int64_t position) {
  Dims index(dims.size());
  for (std::size_t axis = dims.size(); axis-- > 0; position /= dims[axis]) index[axis] = position % dims[axis];
  return concat("[", join(index, ","), "]");
}

struct ElementLimit {
  double relative = 0;
  double absolute = 0;
};

ElementLimit element_limit(DType type, const Tolerance& tolerance) {
  if (!is_float(type)) return {.absolute = is_integer(type) ? tolerance.atol.value_or(0) : 0};
  if (tolerance.rel_l2 && !tolerance.rtol && !tolerance.atol) return {.absolute = INFINITY};
  // The usual default is less than two steps of a 16-bit float.
  const double rtol = !is_half(type) ? Tolerance::kDefaultRtol : type == DType::kFloat16 ? 0x1p-9 : 0x1p-6;
  return {tolerance.rtol.value_or(rtol), tolerance.atol.value_or(Tolerance::kDefaultAtol)};
}

}  // namespace

std::string type_text(const Array& array) { return concat(name_of(array.type()), "[", join(array.dims(), ","), "]"); }

Comparison compare(const NamedArray& actual, const Array& expected, const Tolerance& tolerance,
                   const Excused& excused) {
  const auto& [name, array] = actual;
  if (array.type() != expected.type() || array.dims() != expected.dims()) {
    return {name, concat("is ", type_text(array), ", expected ", type_text(expected)), NAN, NAN};
  }
  Comparison result{name};
  const ElementLimit limit = element_limit(array.type(), tolerance);
  long double squared_error = 0;
  long double squared_norm = 0;
  const auto matches = [&](std::int64_t position) {
    if (array.type() == DType::kString) {
      return array.elements<std::string>()[position] == expected.elements<std::string>()[position];
    }
    const long double got = number_at(array, position);
    const long double wanted = number_at(expected, position);
    if (!std::isfinite(got) || !std::isfinite(wanted)) return got == wanted || (std::isnan(got) && std::isnan(wanted));
    if (!excused.empty() && excused[position]) return true;
    const long double error = std::abs(got - wanted);
    squared_error += error * error;
    squared_norm += wanted * wanted;
    result.max_abs_error = std::max(result.max_abs_error, static_cast<double>(error));
    return error <= limit.absolute + limit.relative * std::abs(wanted);
  };

  const std::int64_t size = array.size();
  std::int64_t wrong = 0;
  std::int64_t first = 0;
  for (std::int64_t position = 0; position < size; ++position) {
    if (!matches(position) && wrong++ == 0) first = position;
  }
  result.rel_l2 = squared_error == 0 ? 0 : static_cast<double>(std::sqrt(squared_error / squared_norm));
  if (wrong > 0) {
    result.difference = concat(wrong, " of ", size, " elements differ; ", index_text(array.dims(), first), " is ",
                               element_text(array, first), ", expected ", element_text(expected, first));
  } else if (is_float(array.type()) && tolerance.rel_l2 && result.rel_l2 > *tolerance.rel_l2) {
    result.difference = concat("the relative L2 error is above ", *tolerance.rel_l2);
  }
  return result;
}

}  // namespace tilewright
