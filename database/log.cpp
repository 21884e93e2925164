#include "database/log.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <set>
#include <system_error>
#include <tuple>

#include "database/catalogue.h"
#include "database/schema.h"
#include "database/tables.h"
#include "database/text_form.h"
#include "database/text_reader.h"
#include "support/error.h"
#include "support/text.h"
#include "target/targets.h"

namespace tilewright {
namespace {

enum class FileKind : std::uint8_t { kNothing, kDatabase, kOther };

FileKind kind_of_file(const std::string& path) {
  if (path.empty())
    throw InputError({.cause = "the name of the tuning log is empty", .fix = say("name a file with ", Term::kLog)});
  constexpr std::string_view kMagic = "SQLite format 3";
  std::array<char, kMagic.size()> start{};
  std::ifstream file(path, std::ios::binary);
  if (!file.is_open() && errno == ENOENT) return FileKind::kNothing;
  if (!file.is_open() || file.read(start.data(), start.size()).bad()) {
    throw InputError({.where = path,
                      .cause = concat("cannot read the tuning log: ", std::generic_category().message(errno)),
                      .fix = "name a readable file"});
  }
  if (file.gcount() == 0) return FileKind::kNothing;
  return std::ranges::equal(start, kMagic) ? FileKind::kDatabase : FileKind::kOther;
}

constexpr std::size_t kMostNeighbours = 48;

// The records of one workload that pruning keeps whatever the selections name: the best, and an even spread of the
// rest of its code generator's, from fast to slow to failed.
std::set<std::int64_t> spread_of(std::vector<RecordRow> rows, const std::optional<RecordRow>& best, std::size_t keep) {
  std::set<std::int64_t> kept;
  if (best) {
    kept.insert(best->id);
    std::erase_if(rows,
                  [&](const RecordRow& row) { return row.record.stamp.generator != best->record.stamp.generator; });
  }
  std::ranges::stable_sort(rows, {}, [](const RecordRow& row) {
    return std::pair(row.record.failure.has_value(), row.record.relative_time);
  });
  keep = std::min(keep, rows.size());
  for (std::size_t i = 0; i < keep; ++i) kept.insert(rows[i * rows.size() / keep].id);
  return kept;
}

}  // namespace

// The database. That of an export is in memory, and gets each task's records when they are first asked for.
class Log::Store {
 public:
  Store(const std::string& path, Connection::Mode mode) : connection_(path, mode) {}

  void read_export() {
    export_.emplace(connection_.path(),
                    [&](const Record& record) { catalogue_.add(record.workload, record.likeness, record.target); });
    export_->take_a_task_of_each_target(inserter());
    for (const Selection& selection : export_->selections()) insert(connection_, selection);
    for (const Trade& trade : export_->trades()) insert(connection_, trade);
  }

  // All three give the same connection, with every selection, trade and target loaded. They differ in which of an
  // export's records they load first: none, one task's, or all.
  Connection& outline() { return connection_; }

  Connection& with_task(const std::string& task) {
    if (export_) connection_.transaction([&] { export_->take_task(task, inserter()); });
    return connection_;
  }

  Connection& whole() {
    if (export_) connection_.transaction([&] { export_->take_all(inserter()); });
    export_.reset();
    return connection_;
  }

  const Catalogue& catalogue() {
    last_catalogued_ = extend_catalogue(catalogue_, connection_, last_catalogued_);
    return catalogue_;
  }

 private:
  Export::Visitor inserter() {
    return [this](const Record& record) { insert(connection_, workload_id(connection_, record), record); };
  }

  Connection connection_;
  std::optional<Export> export_;
  Catalogue catalogue_;
  std::int64_t last_catalogued_ = 0;
};

Log Log::open_to_read(const std::string& path) {
  const FileKind kind = kind_of_file(path);
  auto copy = std::make_shared<Store>(path, Connection::Mode::kInMemory);
  if (kind == FileKind::kDatabase) {
    auto file = std::make_shared<Store>(path, Connection::Mode::kExisting);
    file->whole().run_script("PRAGMA query_only = ON");
    const std::int64_t version = format_version(file->whole());
    if (version == kLogFormatVersion) return Log(file);
    if (version > 0) copy->whole().copy_from(file->whole());
  }
  migrate(copy->whole());
  if (kind == FileKind::kOther) copy->read_export();
  return Log(copy);
}

Log Log::open_to_write(const std::string& path) {
  if (kind_of_file(path) == FileKind::kOther) {
    open_to_read(path);  // Says what is wrong with a file that is not even an export.
    throw InputError(
        {.where = path,
         .cause = "an exported log can only be read",
         .fix = say("copy it into a database with ", Term::kImportLog, ", and give that to ", Term::kLog)});
  }
  // The rollback journal leaves a log in one file between transactions, and works on network file systems.
  auto file = std::make_shared<Store>(path, Connection::Mode::kCreate);
  migrate(file->whole());
  return Log(file);
}

Log Log::in_memory() {
  auto store = std::make_shared<Store>("the log in memory", Connection::Mode::kInMemory);
  migrate(store->whole());
  return Log(store);
}

std::optional<Record> Log::best(const WorkloadKey& workload, const Target& target) const {
  const Connection& connection = store_->with_task(workload.task);
  return find_workload(connection, workload, target)
      .and_then([&](const WorkloadRow& row) { return read_best(connection, row); })
      .transform([](RecordRow row) { return std::move(row.record); });
}

std::vector<Record> Log::nearest(const Workload& workload, const Target& target, Reach reach) const {
  std::vector<Record> records;
  for (const Catalogue::Match& match : store_->catalogue().near(workload, target, reach)) {
    if (std::optional<Record> record = best(*match.workload, *match.target)) records.push_back(std::move(*record));
    if (records.size() == kMostNeighbours) break;
  }
  return records;
}

std::vector<Record> Log::records(const WorkloadKey& workload, const Target& target) const {
  const Connection& connection = store_->with_task(workload.task);
  std::vector<Record> records;
  if (const std::optional<WorkloadRow> found = find_workload(connection, workload, target)) {
    for (RecordRow& row : read_records(connection, *found)) records.push_back(std::move(row.record));
  }
  return records;
}

std::optional<Selection> Log::selection(const GraphKey& graph, const Target& target) const {
  for (Selection& selection : selections()) {
    if (selection.graph == graph && selection.target == target) return std::move(selection);
  }
  return std::nullopt;
}

std::vector<Selection> Log::selection_history(const GraphKey& graph, const Target& target) const {
  std::vector<Selection> history = read_selections(store_->outline(), Superseded::kInclude);
  std::erase_if(history, [&](const Selection& other) { return other.graph != graph || other.target != target; });
  return history;
}

std::vector<Selection> Log::selections() const { return read_selections(store_->outline(), Superseded::kOmit); }

std::vector<Trade> Log::trades(const std::optional<std::string>& structure) const {
  return read_trades(store_->outline(), Superseded::kOmit, structure);
}

std::vector<Target> Log::targets() const {
  const Connection& connection = store_->outline();
  Query rows = connection.query(
      "SELECT description FROM targets t WHERE EXISTS (SELECT 1 FROM selections WHERE target = t.id) OR EXISTS "
      "(SELECT 1 FROM trades WHERE target = t.id) OR EXISTS "
      "(SELECT 1 FROM workloads w JOIN records ON workload = w.id WHERE target = t.id AND failure IS NULL) ORDER BY "
      "key");
  std::vector<Target> targets;
  while (rows.next()) targets.push_back(parse_target(rows.text(0), connection.path()));
  return targets;
}

std::vector<WorkloadSummary> Log::summaries() const {
  const Connection& connection = store_->whole();
  std::vector<WorkloadSummary> summaries;
  for (const WorkloadRow& row : read_workloads(connection)) {
    Query counts = connection.query("SELECT count(*), count(failure) FROM records WHERE workload = ?", row.id);
    counts.next();
    summaries.push_back(
        {.workload = row.common.workload,
         .label = row.common.label,
         .target = row.common.target,
         .records = counts.integer(0),
         .failures = counts.integer(1),
         .best = read_best(connection, row).transform([](RecordRow best) { return std::move(best.record); })});
  }
  return summaries;
}

LogCounts Log::counts() const {
  const Connection& connection = store_->whole();
  return {.records = connection.integer("SELECT count(*) FROM records").value_or(0),
          .selections = connection.integer("SELECT count(*) FROM selections").value_or(0),
          .trades = connection.integer("SELECT count(*) FROM trades").value_or(0)};
}

void Log::add(const Record& record) {
  Connection& connection = store_->whole();
  connection.transaction([&] { insert(connection, workload_id(connection, record), record); });
}

void Log::add(const Selection& selection) {
  Connection& connection = store_->whole();
  connection.transaction([&] {
    delete_provisional_selections(connection, selection.graph, selection.target);
    insert(connection, selection);
  });
}

void Log::add(const Trade& trade) {
  Connection& connection = store_->whole();
  connection.transaction([&] { insert(connection, trade); });
}

void Log::update_showings(const Selection& selection) {
  Connection& connection = store_->whole();
  connection.transaction([&] { update_choices(connection, selection); });
}

LogCounts Log::merge(const std::vector<Log>& others) {
  Connection& connection = store_->whole();
  LogCounts added;
  connection.transaction([&] {
    for (const Log& other : others) {
      const Connection& source = other.store_->whole();
      for (const WorkloadRow& workload : read_workloads(source)) {
        const std::int64_t id = workload_id(connection, workload.common);
        for (const RecordRow& row : read_records(source, workload)) {
          added.records += insert(connection, id, row.record);
        }
      }
      for (const Selection& selection : read_selections(source, Superseded::kInclude)) {
        added.selections += insert(connection, selection);
      }
      for (const Trade& trade : read_trades(source, Superseded::kInclude)) added.trades += insert(connection, trade);
    }
  });
  return added;
}

LogCounts Log::prune(int keep) {
  Connection& connection = store_->whole();
  LogCounts removed;
  connection.transaction([&] {
    removed.selections = delete_superseded_selections(connection);
    removed.trades = delete_superseded_trades(connection);
    std::set<std::pair<WorkloadKey, Schedule>> selected;
    for (const Selection& selection : selections()) {
      for (const Choice& choice : selection.choices) selected.emplace(choice.workload, choice.schedule);
    }
    for (const WorkloadRow& workload : read_workloads(connection)) {
      const std::vector<RecordRow> rows = read_records(connection, workload);
      const auto kept = spread_of(rows, read_best(connection, workload), static_cast<std::size_t>(keep));
      for (const auto& [id, record] : rows) {
        if (kept.contains(id) || selected.contains({record.workload, record.schedule})) continue;
        removed.records += connection.change("DELETE FROM records WHERE id = ?", id);
      }
    }
  });
  connection.run_script("VACUUM");
  return removed;
}

std::string Log::to_json_lines() const {
  const Connection& connection = store_->whole();
  LogContents contents{.selections = selections(), .trades = trades()};
  for (Selection& selection : contents.selections) {
    for (Choice& choice : selection.choices) choice.showings.clear();
  }
  std::ranges::sort(contents.selections, {},
                    [](const Selection& selection) { return std::pair(selection.target.key(), selection.graph); });
  std::ranges::sort(contents.trades, {}, [](const Trade& trade) {
    const auto& [limit, metric, command] = trade.budget;
    return std::tie(trade.target.key(), trade.graph, trade.weights, metric, command, limit);
  });
  for (const WorkloadRow& row : read_workloads(connection)) {
    if (std::optional<RecordRow> best = read_best(connection, row)) contents.records.push_back(std::move(best->record));
  }
  // Read last, so that it covers whatever another process has added meanwhile.
  contents.targets = targets();
  return write_json_lines(contents);
}

}  // namespace tilewright
