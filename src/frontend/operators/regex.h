// RegexFullMatch takes RE2's syntax, and built libraries have only the C library's POSIX expressions.
#pragma once

#include <string>
#include <string_view>

namespace tilewright::frontend {

struct PosixPattern {
  std::string expression;  // In the extended syntax. It matches whole strings only.
  bool ignores_case = false;
};

// Throws InputError for a pattern that has no POSIX equivalent.
PosixPattern to_posix(std::string_view pattern);

}  // namespace tilewright::frontend
