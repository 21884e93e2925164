#include "frontend/onnx/limits.h"

#include <array>
#include <iomanip>
#include <limits>

#include "support/error.h"
#include "support/text.h"

namespace tilewright::frontend {
namespace {

std::string readable_bytes(double bytes) {
  constexpr std::array kUnits{"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  std::size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  return concat(std::setprecision(4), bytes, " ", kUnits[unit]);
}

}  // namespace

void check_tensor_size(const std::string& what, DType type, const Dims& dims) {
  const auto described = [&] { return concat(what, " is ", name_of(type), "[", join(dims, ","), "]"); };
  auto bytes = static_cast<double>(bytes_of(type));
  for (const std::int64_t extent : dims) {
    if (extent < 0) throw InputError({.cause = concat(described(), ", which has a negative extent")});
    if (extent > 0) bytes *= static_cast<double>(extent);
  }
  // An empty tensor takes no memory, but its strides must not overflow.
  const bool is_empty = std::ranges::contains(dims, 0);
  if (bytes <= static_cast<double>(is_empty ? std::numeric_limits<std::int64_t>::max() / 2 : kMostTensorBytes)) return;
  throw InputError({.cause = concat(described(), ", which takes ", readable_bytes(bytes),
                                    "; the limit for one tensor is ", readable_bytes(kMostTensorBytes))});
}

void check_tensor_size(const std::string& what, const TensorType& type) {
  Dims dims;
  for (const Expr& extent : type.shape) dims.push_back(extent.as_integer().value_or(1));
  check_tensor_size(what, type.element, dims);
}

}  // namespace tilewright::frontend
