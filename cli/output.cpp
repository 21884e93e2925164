#include "cli/output.h"

#include <iostream>
#include <utility>

#include "cli/wording.h"
#include "support/json.h"

namespace tilewright {

void print_json(const nlohmann::ordered_json& json) { std::cout << json_text(json, 2) << "\n"; }

void print_table(const std::vector<Column>& columns, const std::vector<Row>& rows) {
  std::cout << table_text(columns, rows);
}

void note(const Message& message) { std::cerr << "note: " + printable(worded(message)) + "\n"; }

void Printout::add_line(const std::string& line, const nlohmann::ordered_json& fields) {
  add_fields(fields);
  text_ += (std::exchange(ends_in_table_, false) ? "\n" : "") + printable(line) + "\n";
}

void Printout::add_table(const std::vector<Column>& columns, const std::vector<Row>& rows) {
  if (rows.empty()) return;
  text_ += (text_.empty() ? "" : "\n") + table_text(columns, rows);
  ends_in_table_ = true;
}

void Printout::print(bool as_json) const {
  if (as_json) return print_json(json_);
  std::cout << text_;
}

}  // namespace tilewright
