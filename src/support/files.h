// Whole files, in and out. Failures are InputErrors that name the file.
#pragma once

#include <cstddef>
#include <functional>
#include <iosfwd>
#include <limits>
#include <memory>
#include <string>
#include <string_view>

namespace tilewright {

// A private mapping, which lasts as long as any copy of `data`.
struct MappedFile {
  std::shared_ptr<std::byte> data;
  std::size_t size = 0;

  std::string_view text() const { return {reinterpret_cast<const char*>(data.get()), size}; }
};

MappedFile map_file(const std::string& path, std::size_t most_bytes = std::numeric_limits<std::size_t>::max());

// The file appears whole or not at all, even if `write` throws.
void write_file(const std::string& path, const std::function<void(std::ostream&)>& write);
void write_file(const std::string& path, std::string_view contents);

}  // namespace tilewright
