// The tuning log: an SQLite database, or the JSON Lines that `to_json_lines` makes of one.
//
// Each change is one transaction, and any number of processes may share a file. A log and its export answer `best`,
// `nearest`, `selections` and `trades` alike, so they build the same library. Use a Log from one thread at a time.
// Trouble with the file (not a log, a newer format, a bad line, a full disk) throws InputError and changes nothing.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "database/record.h"
#include "database/trade.h"

namespace tilewright {

// Of the database and of the text form.
inline constexpr int kLogFormatVersion = 2;

// The trials of one workload on one target.
struct WorkloadSummary {
  WorkloadKey workload;
  std::string label;
  Target target;
  std::int64_t records = 0;
  std::int64_t failures = 0;
  std::optional<Record> best;
};

struct LogCounts {
  std::int64_t records = 0;
  std::int64_t selections = 0;
  std::int64_t trades = 0;
};

enum class Reach : std::uint8_t {
  kClose,   // Fit to be used unmeasured: the same vectors and layouts, and the same task or a close shape.
  kFamily,  // Worth a trial.
};

class Log {
 public:
  // Either form. A missing file reads as empty, and is not created.
  static Log open_to_read(const std::string& path);
  // A database only. A missing file is created.
  static Log open_to_write(const std::string& path);
  // Empty, and in no file.
  static Log in_memory();

  // The fastest correct record of the newest code generator that has one.
  std::optional<Record> best(const WorkloadKey& workload, const Target& target) const;
  // The `best` of the workload and of like ones, on like targets: the nearest few dozen, nearest first.
  // Ask SearchSpace::objection before using one.
  std::vector<Record> nearest(const Workload& workload, const Target& target, Reach reach = Reach::kClose) const;
  // Oldest first, failures included.
  std::vector<Record> records(const WorkloadKey& workload, const Target& target) const;

  std::optional<Selection> selection(const GraphKey& graph, const Target& target) const;
  // With those that it replaced, newest first.
  std::vector<Selection> selection_history(const GraphKey& graph, const Target& target) const;
  // The latest selection for each graph, sizes and target, newest first.
  std::vector<Selection> selections() const;

  // The latest for each graph, target, weights and budget, newest first. A GraphKey's `structure` keeps to one model's.
  std::vector<Trade> trades(const std::optional<std::string>& structure = std::nullopt) const;

  // Those with a correct record, a selection or a trade, in the order of their keys.
  std::vector<Target> targets() const;
  // In the order of their targets' keys, then their own.
  std::vector<WorkloadSummary> summaries() const;
  LogCounts counts() const;

  void add(const Record& record);
  void add(const Selection& selection);
  void add(const Trade& trade);
  // Of a selection that the log holds.
  void update_showings(const Selection& selection);
  // Adds what this log lacks, all or nothing, and returns how much that was.
  LogCounts merge(const std::vector<Log>& others);
  // Keeps the latest selections and trades, the records that selections name, and for each workload the best and at
  // most `keep` in all, spread from fast to slow so that the cost model can still learn. Returns how much went.
  LogCounts prune(int keep);

  // The best records and the latest selections and trades, as sorted JSON Lines.
  std::string to_json_lines() const;

 private:
  class Store;
  explicit Log(std::shared_ptr<Store> store) : store_(std::move(store)) {}

  std::shared_ptr<Store> store_;
};

}  // namespace tilewright
