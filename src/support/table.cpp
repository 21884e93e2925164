#include "support/table.h"

#include <algorithm>

#include "support/format.h"

namespace tilewright {
namespace {

// In characters, since UTF-8's continuation bytes take no room.
std::size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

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

}  // namespace tilewright
