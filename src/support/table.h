// Tables as aligned text.
#pragma once

#include <string>
#include <vector>

namespace tilewright {

struct Column {
  std::string title;
  bool is_number = false;  // Aligned to the right.
};

using Row = std::vector<std::string>;
std::string table_text(const std::vector<Column>& columns, const std::vector<Row>& rows);

}  // namespace tilewright
