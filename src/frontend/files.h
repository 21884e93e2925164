// Whole files, in and out. Failures are InputErrors that name the file.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "support/array.h"
#include "support/error.h"

namespace tilewright::frontend {

// A private mapping, which lasts as long as any copy of `data`.
struct MappedFile {
  std::shared_ptr<std::byte> data;
  std::size_t size = 0;

  std::string_view text() const { return {reinterpret_cast<const char*>(data.get()), size}; }
};

MappedFile map_file(const std::string& path);

// The file appears whole or not at all.
void write_file(const std::string& path, std::string_view contents);

// An array over `data` where kernels can use that in place, and else a copy.
Array share_or_copy(DType type, Dims dims, std::shared_ptr<std::byte> data);

// Files may hold any byte but zero for true, and kernels need a one. Other types pass unchanged.
Array with_plain_bools(Array array);

// The same error, at `where` unless it names a place already.
InputError located(const InputError& error, const std::string& where);

}  // namespace tilewright::frontend
