// What regular expressions need of the Unicode database. The build writes these tables with unicode_tables.py.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace tilewright::frontend {

struct CategoryRun {
  std::int32_t first;
  std::int32_t last;
  std::string_view category;  // Such as "Lu".
};

// The general category of every assigned character, in ascending order.
std::span<const CategoryRun> category_runs();

struct CaseFolding {
  std::int32_t character;
  std::int32_t folded;
};

// Simple case folding, for the characters that it changes.
std::span<const CaseFolding> case_foldings();

}  // namespace tilewright::frontend
