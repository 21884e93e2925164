#include "frontend/tensors/file_contents.h"

#include <algorithm>

namespace tilewright::frontend {

Array share_or_copy(DType type, Dims dims, std::shared_ptr<std::byte> data) {
  constexpr std::int64_t kWorthSharing = 4096;
  const std::int64_t bytes = element_count(dims) * bytes_of(type);
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(data.get()) % facts_of(type).bytes == 0;
  if (bytes >= kWorthSharing && is_aligned) return {type, std::move(dims), std::move(data)};
  Array copy(type, std::move(dims));
  std::copy_n(data.get(), bytes, copy.bytes().data());
  return copy;
}

Array with_plain_bools(Array array) {
  if (array.type() != DType::kBool) return array;
  for (std::uint8_t& truth : array.elements<std::uint8_t>()) {
    if (truth > 1) truth = 1;
  }
  return array;
}

InputError located(const InputError& error, const std::string& where) {
  const Problem& problem = error.problem();
  return InputError({problem.where.empty() ? where : problem.where, problem.cause, problem.fix});
}

}  // namespace tilewright::frontend
