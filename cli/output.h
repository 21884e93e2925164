// What commands print. Results go to standard output, and everything else to standard error.
#pragma once

#include <nlohmann/json.hpp>

#include "support/error.h"
#include "support/format.h"
#include "support/table.h"

namespace tilewright {

void print_json(const nlohmann::ordered_json& json);
void print_table(const std::vector<Column>& columns, const std::vector<Row>& rows);
// Prints "note: ..." on standard error.
void note(const Message& message);

// A command's result. It is gathered as JSON and as text alike, and one of the two is printed.
class Printout {
 public:
  void add_fields(const nlohmann::ordered_json& fields) { json_.update(fields, /*merge_objects=*/true); }
  const nlohmann::ordered_json& fields() const { return json_; }
  void add_line(const std::string& line, const nlohmann::ordered_json& fields = nlohmann::ordered_json::object());
  // Set off by empty lines. One without rows is left out.
  void add_table(const std::vector<Column>& columns, const std::vector<Row>& rows);

  void print(bool as_json) const;

 private:
  nlohmann::ordered_json json_ = nlohmann::ordered_json::object();
  std::string text_;
  bool ends_in_table_ = false;
};

}  // namespace tilewright
