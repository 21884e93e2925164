// Reads what text_form.h writes. All of it throws InputError, with the file's line or `where` as the place.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "database/record.h"
#include "database/trade.h"
#include "support/files.h"

namespace tilewright {

// A file of JSON Lines. Its records stay text until they are taken, because a build needs few of a large log's.
class Export {
 public:
  using Visitor = std::function<void(const Record&)>;

  // Checks every line, and shows each record to `visit`.
  Export(std::string path, const Visitor& visit);

  const std::vector<Selection>& selections() const { return selections_; }
  const std::vector<Trade>& trades() const { return trades_; }

  // These hand over no record twice.
  void take_task(const std::string& task, const Visitor& take);
  void take_a_task_of_each_target(const Visitor& take);
  void take_all(const Visitor& take);

 private:
  class Reader;

  struct RecordLine {
    std::string_view text;
    std::size_t target = 0;
  };

  std::string path_;
  MappedFile file_;
  std::vector<Target> targets_;
  std::vector<Selection> selections_;
  std::vector<Trade> trades_;
  std::unordered_map<std::string, std::vector<RecordLine>> lines_by_task_;
  std::map<std::size_t, std::string> first_task_by_target_;
};

std::vector<std::int64_t> parse_integers(std::string_view text, const std::string& where);
Schedule parse_schedule(std::string_view text, const std::string& where);
Rewrites parse_rewrites(std::string_view text, const std::string& where);
std::vector<Choice> parse_choices(std::string_view text, const std::string& where);
std::vector<LayerTrade> parse_layers(std::string_view text, const std::string& where);
std::vector<TradePoint> parse_curve(std::string_view text, const std::string& where);
Metric parse_metric(std::string_view name, const std::string& where);
std::uint64_t parse_fingerprint(std::string_view text, const std::string& where);
LayoutPolicy parse_layout_policy(std::string_view name, const std::string& where);
FailureKind parse_failure_kind(std::string_view name, const std::string& where);

}  // namespace tilewright
