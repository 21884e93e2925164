// Whole files, in and out. Failures are InputErrors that name the file.
#pragma once

#include <cstddef>
#include <functional>
#include <iosfwd>
#include <limits>
#include <memory>
#include <span>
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

// If `owner` keeps a mapped file alive, drops the whole pages of an unchanged part of it from this process's memory.
// They are read again when they are needed.
void release_pages(const std::shared_ptr<std::byte>& owner, std::span<std::byte> part);

// Visits a part of a file, and keeps only one piece of it in memory at a time.
void for_each_piece(const MappedFile& file, std::size_t offset, std::size_t size,
                    const std::function<void(std::span<const std::byte>)>& visit);

// The file appears whole or not at all, even if `write` throws.
void write_file(const std::string& path, const std::function<void(std::ostream&)>& write);
void write_file(const std::string& path, std::string_view contents);

}  // namespace tilewright
