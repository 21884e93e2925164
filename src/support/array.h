// A dense, row-major tensor in memory. Copies share the elements.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "support/dtype.h"

namespace tilewright {

using Dims = std::vector<std::int64_t>;

std::int64_t element_count(const Dims& dims);

class Array {
 public:
  Array() = default;
  // Zeros, or empty strings. Aligned to a cache line.
  Array(DType type, Dims dims);
  // Shares memory that `data` keeps alive, such as a mapped file. Not for strings.
  Array(DType type, Dims dims, std::shared_ptr<std::byte> data);

  template <typename T>
  static Array of(DType type, Dims dims, const std::vector<T>& values) {
    Array array(type, std::move(dims));
    std::ranges::copy(values, array.elements<T>().begin());
    return array;
  }

  DType type() const { return type_; }
  const Dims& dims() const { return dims_; }
  std::int64_t size() const { return element_count(dims_); }
  Array reshaped(Dims dims) const;
  Array cloned() const;  // With elements of its own. Not for strings.

  // Not for strings, whose elements are `elements<std::string>()`.
  std::span<std::byte> bytes() const { return {data_.get(), static_cast<std::size_t>(size() * bytes_of(type_))}; }

  template <typename T>
  std::span<T> elements() const {
    return {reinterpret_cast<T*>(data_.get()), static_cast<std::size_t>(size())};
  }

  // If the elements are a part of a mapped file, takes their pages out of this process's memory until they are read
  // again.
  void release_pages() const;

  // An element by its row-major position, whatever its numeric type. An opaque type gives and takes its bits.
  double real_at(std::int64_t position) const;
  std::int64_t integer_at(std::int64_t position) const;
  void set_real(std::int64_t position, double value) const;
  void set_integer(std::int64_t position, std::int64_t value) const;

 private:
  DType type_ = DType::kFloat32;
  Dims dims_{0};
  std::shared_ptr<std::byte> data_;
};

}  // namespace tilewright
