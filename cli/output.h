// What commands print. Results go to standard output, and everything else to standard error.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace tilewright {

// Bytes that are not UTF-8, as a model's names may hold, become U+FFFD.
std::string json_text(const nlohmann::ordered_json& json);
void print_json(const nlohmann::ordered_json& json);

// Prints "note: ..." on standard error.
void note(std::string_view message);

std::string fixed(double value, int decimals);
std::string milliseconds_text(double milliseconds);               // As "0.0421 ms" or "12.3 ms".
std::string count_of(std::int64_t count, std::string_view noun);  // As "1 task" or "3 tasks".

// With control characters escaped, so that a name from a model cannot break a line or drive the terminal.
std::string printable(std::string_view text);

struct Column {
  std::string title;
  bool is_number = false;  // Aligned to the right.
};

using Row = std::vector<std::string>;
std::string table_text(const std::vector<Column>& columns, const std::vector<Row>& rows);
void print_table(const std::vector<Column>& columns, const std::vector<Row>& rows);

}  // namespace tilewright
