#include "measure/worker/operands.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "support/error.h"
#include "support/random.h"
#include "support/text.h"

namespace tilewright {
namespace {

std::span<const std::byte> bytes_at(const Array& array, std::int64_t position) {
  const std::int64_t width = bytes_of(array.type());
  return array.bytes().subspan(position * width, width);
}

bool is_poison(const Array& actual, const Array& expected, std::int64_t position) {
  return std::ranges::equal(bytes_at(actual, position), bytes_at(expected, position),
                            [](std::byte a, std::byte b) { return a == ~b; });
}

bool matches(const Array& actual, const Array& expected, std::int64_t position, double error) {
  if (!is_float(actual.type())) return std::ranges::equal(bytes_at(actual, position), bytes_at(expected, position));
  const double a = actual.real_at(position);
  const double b = expected.real_at(position);
  return a == b || std::abs(a - b) <= error || (std::isnan(a) && std::isnan(b));
}

// The common case, in a loop that the compiler can vectorise. Poison has the opposite sign bit and much else.
bool plainly_match(const Array& actual, const Array& expected, double error) {
  if (actual.type() != DType::kFloat32) {
    return actual.size() == 0 ||
           std::memcmp(actual.bytes().data(), expected.bytes().data(), actual.bytes().size()) == 0;
  }
  const std::span<const float> a = actual.elements<float>();
  const std::span<const float> b = expected.elements<float>();
  const auto limit = static_cast<float>(error);
  int doubts = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    doubts |= static_cast<int>(!(std::abs(a[i] - b[i]) <= limit));
    doubts |= static_cast<int>(std::bit_cast<std::uint32_t>(a[i]) == ~std::bit_cast<std::uint32_t>(b[i]));
  }
  return doubts == 0;
}

}  // namespace

void generate(const RandomInput& operand, const Array& elements) {
  if (operand.given) {
    check(operand.given->bytes().size() == elements.bytes().size(), "a given operand has the size of its buffer");
    std::ranges::copy(operand.given->bytes(), elements.bytes().begin());
    return;
  }
  Rng rng(operand.seed);
  const auto draw_real = [&] { return operand.low + (operand.high - operand.low) * rng.uniform(); };
  if (operand.type == DType::kFloat32) {
    for (float& element : elements.elements<float>()) element = static_cast<float>(draw_real());
    return;
  }
  for (std::int64_t i = 0; i < operand.elements; ++i) {
    if (is_float(operand.type)) {
      elements.set_real(i, draw_real());
    } else {
      elements.set_integer(i, rng.between(std::llround(operand.low), std::llround(operand.high)));
    }
  }
}

void poison(const Array& output, const Array& expected) {
  std::ranges::transform(expected.bytes(), output.bytes().begin(), [](std::byte bits) { return ~bits; });
}

void fill_unwritten(const Array& output, const Array& expected) {
  const std::int64_t width = bytes_of(output.type());
  for (std::int64_t i = 0; i < output.size(); ++i) {
    if (is_poison(output, expected, i)) std::ranges::copy(bytes_at(expected, i), output.bytes().begin() + i * width);
  }
}

double largest_finite_magnitude(const Array& array) {
  double largest = 0;
  const std::int64_t count = is_float(array.type()) ? array.size() : 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const double magnitude = std::abs(array.real_at(i));
    if (std::isfinite(magnitude)) largest = std::max(largest, magnitude);
  }
  return largest;
}

std::optional<std::string> find_difference(const Array& actual, const Array& expected, const Allowance& allowance,
                                           std::span<const std::int64_t> offsets) {
  if (plainly_match(actual, expected, allowance.error)) return std::nullopt;
  const auto element = [&](std::int64_t position) {
    return concat("element ", offsets.empty() ? position : offsets[position]);
  };
  const std::int64_t count = actual.size();
  std::int64_t wrong = 0;
  std::int64_t first = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    // An integer that rounds to 127 instead of 128 looks like poison, so with outliers allowed it counts as one.
    const bool unwritten = is_poison(actual, expected, i);
    if (unwritten && (allowance.outliers == 0 || is_float(actual.type())))
      return concat(element(i), " was not written");
    if (!matches(actual, expected, i, allowance.error) && wrong++ == 0) first = i;
  }
  if (wrong <= allowance.outliers) return std::nullopt;
  return concat(wrong, " of ", count, " elements differ by more than ", allowance.error, "; ", element(first), " is ",
                actual.real_at(first), " and should be ", expected.real_at(first));
}

}  // namespace tilewright
