// A log's contents as JSON: whole files of JSON Lines, and the values that the database keeps in single columns.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "database/record.h"
#include "database/trade.h"

namespace tilewright {

inline constexpr std::string_view kLogFormatName = "tilewright-log";

struct LogContents {
  std::vector<Target> targets;
  std::vector<Record> records;
  std::vector<Selection> selections;
  std::vector<Trade> trades;
};

std::string write_json_lines(const LogContents& contents);

std::string to_column(const std::vector<std::int64_t>& integers);
std::string to_column(const Schedule& schedule);
std::string to_column(const Rewrites& rewrites);
std::string to_column(const std::vector<Choice>& choices);
std::string to_column(const std::vector<LayerTrade>& layers);
std::string to_column(const std::vector<TradePoint>& curve);

}  // namespace tilewright
