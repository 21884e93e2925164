#include "support/array.h"

#include <cstring>
#include <functional>
#include <new>
#include <numeric>

#include "support/error.h"
#include "support/half.h"

namespace tilewright {
namespace {

constexpr std::align_val_t kCacheLine{64};

std::shared_ptr<std::byte> allocate(DType type, std::int64_t count) {
  if (type == DType::kString) {
    const auto strings = std::make_shared<std::vector<std::string>>(count);
    return {strings, reinterpret_cast<std::byte*>(strings->data())};
  }
  // Never empty: a kernel clamps a bad index to zero and reads there before it reports it.
  const auto bytes = static_cast<std::size_t>(std::max<std::int64_t>(count * bytes_of(type), 64));
  auto* data = static_cast<std::byte*>(::operator new(bytes, kCacheLine));
  std::memset(data, 0, bytes);
  return {data, [](std::byte* memory) { ::operator delete(memory, kCacheLine); }};
}

// Calls `use` with a reference to the element, which has an integer or opaque type.
template <typename Use>
auto with_integer(const Array& array, std::int64_t position, Use use) {
  check(array.type() != DType::kString, "a string is not a number");
  auto* address = array.elements<std::byte>().data() + position * bytes_of(array.type());
  const auto as = [&]<typename T>(T) { return use(*reinterpret_cast<T*>(address)); };
  const bool has_sign = is_signed(array.type());
  switch (bytes_of(array.type())) {
    case 1:
      return has_sign ? as(std::int8_t{}) : as(std::uint8_t{});
    case 2:
      return has_sign ? as(std::int16_t{}) : as(std::uint16_t{});
    case 4:
      return has_sign ? as(std::int32_t{}) : as(std::uint32_t{});
    default:
      return has_sign ? as(std::int64_t{}) : as(std::uint64_t{});
  }
}

template <typename T>
T& element(const Array& array, std::int64_t position) {
  return array.elements<T>()[static_cast<std::size_t>(position)];
}

}  // namespace

std::int64_t element_count(const Dims& dims) {
  return std::accumulate(dims.begin(), dims.end(), std::int64_t{1}, std::multiplies{});
}

Array::Array(DType type, Dims dims) : type_(type), dims_(std::move(dims)), data_(allocate(type, size())) {}

Array::Array(DType type, Dims dims, std::shared_ptr<std::byte> data)
    : type_(type), dims_(std::move(dims)), data_(std::move(data)) {}

Array Array::reshaped(Dims dims) const {
  check(element_count(dims) == size(), "a reshape keeps the element count");
  return {type_, std::move(dims), data_};
}

Array Array::cloned() const {
  Array clone(type_, dims_);
  std::ranges::copy(bytes(), clone.bytes().begin());
  return clone;
}

double Array::real_at(std::int64_t position) const {
  if (type_ == DType::kFloat32) return element<float>(*this, position);
  if (type_ == DType::kFloat64) return element<double>(*this, position);
  if (is_half(type_)) return widen_half(type_, element<std::uint16_t>(*this, position));
  return with_integer(*this, position, [](auto value) { return static_cast<double>(value); });
}

std::int64_t Array::integer_at(std::int64_t position) const {
  if (is_float(type_)) return static_cast<std::int64_t>(real_at(position));
  return with_integer(*this, position, [](auto value) { return static_cast<std::int64_t>(value); });
}

void Array::set_real(std::int64_t position, double value) const {
  if (type_ == DType::kFloat32) {
    element<float>(*this, position) = static_cast<float>(value);
  } else if (type_ == DType::kFloat64) {
    element<double>(*this, position) = value;
  } else if (is_half(type_)) {
    element<std::uint16_t>(*this, position) = narrow_to_half(type_, static_cast<float>(value));
  } else {
    set_integer(position, static_cast<std::int64_t>(value));
  }
}

void Array::set_integer(std::int64_t position, std::int64_t value) const {
  if (is_float(type_)) {
    set_real(position, static_cast<double>(value));
  } else {
    with_integer(*this, position, [&]<typename T>(T& stored) { stored = static_cast<T>(value); });
  }
}

}  // namespace tilewright
