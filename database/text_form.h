// A log's contents as JSON: whole files of JSON Lines, and the values that the database keeps in single columns.
// Whatever reads throws InputError, with `where` as the place.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

#include "database/record.h"

namespace tilewright {

struct LogContents {
  std::vector<Target> targets;
  std::vector<Record> records;
  std::vector<Selection> selections;
};

std::string write_json_lines(const LogContents& contents);
LogContents read_json_lines(std::istream& text, const std::string& path);

std::string to_column(const std::vector<std::int64_t>& integers);
std::string to_column(const Schedule& schedule);
std::string to_column(const std::vector<Choice>& choices);

std::vector<std::int64_t> parse_integers(std::string_view text, const std::string& where);
Schedule parse_schedule(std::string_view text, const std::string& where);
std::vector<Choice> parse_choices(std::string_view text, const std::string& where);
std::uint64_t parse_fingerprint(std::string_view text, const std::string& where);
LayoutPolicy parse_layout_policy(std::string_view name, const std::string& where);
FailureKind parse_failure_kind(std::string_view name, const std::string& where);

}  // namespace tilewright
