#include "cli/output.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>

#include "support/text.h"

namespace tilewright {
namespace {

// In characters, since UTF-8's continuation bytes take no room.
std::size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

std::string json_text(const nlohmann::ordered_json& json) {
  return json.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + "\n";
}

void print_json(const nlohmann::ordered_json& json) { std::cout << json_text(json); }

void note(std::string_view message) { std::cerr << "note: " << printable(message) << "\n"; }

std::string fixed(double value, int decimals) { return concat(std::fixed, std::setprecision(decimals), value); }

std::string milliseconds_text(double milliseconds) {
  const double magnitude = milliseconds > 0 ? std::floor(std::log10(milliseconds)) : 0;
  return fixed(milliseconds, static_cast<int>(std::clamp(2 - magnitude, 0.0, 5.0))) + " ms";
}

std::string count_of(std::int64_t count, std::string_view noun) {
  return concat(count, " ", noun, count == 1 ? "" : "s");
}

std::string printable(std::string_view text) {
  std::string shown;
  for (const char byte : text) {
    const int code = static_cast<unsigned char>(byte);
    if (code < 0x20 || code == 0x7f) {
      shown += concat("\\x", std::hex, std::setw(2), std::setfill('0'), code);
    } else {
      shown += byte;
    }
  }
  return shown;
}

std::string table_text(const std::vector<Column>& columns, const std::vector<Row>& rows) {
  std::vector<Row> lines(1);
  for (const Column& column : columns) lines[0].push_back(column.title);
  lines.insert(lines.end(), rows.begin(), rows.end());

  std::vector<std::size_t> widths(columns.size());
  for (Row& line : lines) {
    line.resize(columns.size());
    for (std::size_t k = 0; k < columns.size(); ++k) {
      line[k] = printable(line[k]);
      widths[k] = std::max(widths[k], width_of(line[k]));
    }
  }
  std::string table;
  for (const Row& line : lines) {
    std::string text;
    for (std::size_t k = 0; k < columns.size(); ++k) {
      const std::string padding(widths[k] - width_of(line[k]), ' ');
      text += (columns[k].is_number ? padding + line[k] : line[k] + padding) + "  ";
    }
    table += text.substr(0, text.find_last_not_of(' ') + 1) + "\n";
  }
  return table;
}

void print_table(const std::vector<Column>& columns, const std::vector<Row>& rows) {
  std::cout << table_text(columns, rows);
}

}  // namespace tilewright
