// Whole files. Failures are InputErrors that name the file.
#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <string>

namespace tilewright::emulator {

std::string read_file(const std::string& path, std::uint64_t most_bytes);

// The file appears whole or not at all, even if `write` throws.
void write_file(const std::string& path, const std::function<void(std::ostream&)>& write);

}  // namespace tilewright::emulator
