#include "database/log.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <fstream>
#include <map>
#include <set>
#include <system_error>
#include <tuple>

#include "database/schema.h"
#include "database/tables.h"
#include "database/text_form.h"
#include "support/error.h"
#include "support/text.h"
#include "target/targets.h"

namespace tilewright {
namespace {

enum class FileKind : std::uint8_t { kNothing, kDatabase, kOther };

FileKind kind_of_file(const std::string& path) {
  if (path.empty()) throw InputError({.cause = "the name of the tuning log is empty", .fix = "name a file with --db"});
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

LogContents read_text_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return read_json_lines(file, path);
}

// Distances count doublings: of an extent, or whatever else changes the best schedule about as much.
constexpr double kOtherTask = 1;
constexpr double kOtherLayouts = 4;
constexpr double kOtherVectors = 16;
constexpr double kCloseShape = 2;

double doublings(std::int64_t a, std::int64_t b) {
  return std::abs(std::log2(static_cast<double>(std::max<std::int64_t>(a, 1))) -
                  std::log2(static_cast<double>(std::max<std::int64_t>(b, 1))));
}

std::optional<double> distance(const Record& wanted, const Record& other, Reach reach) {
  const std::optional<double> machines = distance(wanted.target, other.target);
  if (!machines || wanted.likeness.extents.size() != other.likeness.extents.size()) return std::nullopt;
  double shapes = 0;
  for (std::size_t i = 0; i < wanted.likeness.extents.size(); ++i) {
    shapes += doublings(wanted.likeness.extents[i], other.likeness.extents[i]);
  }
  const bool same_task = wanted.workload.task == other.workload.task;
  const bool same_layouts = wanted.workload.layouts == other.workload.layouts;
  const bool is_close = *machines < kOtherVectors && same_layouts && (same_task || shapes <= kCloseShape);
  if (reach == Reach::kClose && !is_close) return std::nullopt;
  const double other_sizes = wanted.workload.sizes == other.workload.sizes ? 0 : 0.125;
  return *machines + shapes + other_sizes + (same_task ? 0 : kOtherTask) + (same_layouts ? 0 : kOtherLayouts);
}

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

void refuse_to_replace_database(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || kind_of_file(path) != FileKind::kDatabase) return;
  throw InputError({.where = path, .cause = "this is a database, and would be replaced", .fix = "name another file"});
}

std::optional<double> distance(const Target& a, const Target& b) {
  if (a.triple != b.triple) return std::nullopt;
  const bool same_caches = std::tie(a.l1_bytes, a.l2_bytes, a.l3_bytes) == std::tie(b.l1_bytes, b.l2_bytes, b.l3_bytes);
  const bool same_vectors = a.vector_bytes == b.vector_bytes && a.vector_registers == b.vector_registers;
  return doublings(a.threads, b.threads) / 16 + (same_caches ? 0 : 0.5) + (a.cpu == b.cpu ? 0 : 1) +
         (a.features == b.features ? 0 : 2) + (same_vectors ? 0 : kOtherVectors);
}

Log Log::open_to_read(const std::string& path) {
  const FileKind kind = kind_of_file(path);
  auto copy = std::make_shared<Connection>(path, Connection::Mode::kInMemory);
  if (kind == FileKind::kDatabase) {
    auto file = std::make_shared<Connection>(path, Connection::Mode::kExisting);
    file->run_script("PRAGMA query_only = ON");
    const std::int64_t version = format_version(*file);
    if (version == kLogFormatVersion) return Log(file);
    if (version > 0) copy->copy_from(*file);
  }
  migrate(*copy);
  if (kind == FileKind::kOther) {
    const LogContents contents = read_text_file(path);
    copy->transaction([&] {
      for (const Record& record : contents.records) insert(*copy, workload_id(*copy, record), record);
      for (const Selection& selection : contents.selections) insert(*copy, selection);
    });
  }
  return Log(copy);
}

Log Log::open_to_write(const std::string& path) {
  if (kind_of_file(path) == FileKind::kOther) {
    read_text_file(path);  // Says what is wrong with a file that is not even an export.
    throw InputError({.where = path,
                      .cause = "an exported log can only be read",
                      .fix = "copy it into a database with `tune db import`, and give that to --db"});
  }
  // The rollback journal leaves a log in one file between transactions, and works on network file systems.
  auto file = std::make_shared<Connection>(path, Connection::Mode::kCreate);
  migrate(*file);
  return Log(file);
}

std::optional<Record> Log::best(const WorkloadKey& workload, const Target& target) const {
  return find_workload(*connection_, workload, target)
      .and_then([&](const WorkloadRow& row) { return read_best(*connection_, row); })
      .transform([](RecordRow row) { return std::move(row.record); });
}

std::vector<Record> Log::nearest(const Workload& workload, const Target& target, Reach reach) const {
  const Record wanted{.workload = key_of(workload), .likeness = likeness_of(workload), .target = target};
  std::multimap<double, Record> by_distance;
  for (const WorkloadRow& row : read_workloads(*connection_, wanted.likeness.family)) {
    const std::optional<double> how_far = distance(wanted, row.common, reach);
    if (!how_far) continue;
    if (std::optional<RecordRow> best = read_best(*connection_, row))
      by_distance.emplace(*how_far, std::move(best->record));
  }
  std::vector<Record> records;
  for (auto& [how_far, record] : by_distance) records.push_back(std::move(record));
  return records;
}

std::vector<Record> Log::records(const WorkloadKey& workload, const Target& target) const {
  std::vector<Record> records;
  if (const std::optional<WorkloadRow> found = find_workload(*connection_, workload, target)) {
    for (RecordRow& row : read_records(*connection_, *found)) records.push_back(std::move(row.record));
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
  std::vector<Selection> history = read_selections(*connection_, Superseded::kInclude);
  std::erase_if(history, [&](const Selection& other) { return other.graph != graph || other.target != target; });
  return history;
}

std::vector<Selection> Log::selections() const { return read_selections(*connection_, Superseded::kOmit); }

std::vector<Target> Log::targets() const {
  Query rows = connection_->query(
      "SELECT description FROM targets t WHERE EXISTS (SELECT 1 FROM selections WHERE target = t.id) OR EXISTS "
      "(SELECT 1 FROM workloads w JOIN records ON workload = w.id WHERE target = t.id AND failure IS NULL) ORDER BY "
      "key");
  std::vector<Target> targets;
  while (rows.next()) targets.push_back(parse_target(rows.text(0), connection_->path()));
  return targets;
}

std::vector<WorkloadSummary> Log::summaries() const {
  std::vector<WorkloadSummary> summaries;
  for (const WorkloadRow& row : read_workloads(*connection_)) {
    Query counts = connection_->query("SELECT count(*), count(failure) FROM records WHERE workload = ?", row.id);
    counts.next();
    summaries.push_back(
        {.workload = row.common.workload,
         .label = row.common.label,
         .target = row.common.target,
         .records = counts.integer(0),
         .failures = counts.integer(1),
         .best = read_best(*connection_, row).transform([](RecordRow best) { return std::move(best.record); })});
  }
  return summaries;
}

LogCounts Log::counts() const {
  return {.records = connection_->integer("SELECT count(*) FROM records").value_or(0),
          .selections = connection_->integer("SELECT count(*) FROM selections").value_or(0)};
}

void Log::add(const Record& record) {
  connection_->transaction([&] { insert(*connection_, workload_id(*connection_, record), record); });
}

void Log::add(const Selection& selection) {
  connection_->transaction([&] { insert(*connection_, selection); });
}

LogCounts Log::merge(const std::vector<Log>& others) {
  LogCounts added;
  connection_->transaction([&] {
    for (const Log& other : others) {
      for (const WorkloadRow& workload : read_workloads(*other.connection_)) {
        const std::int64_t id = workload_id(*connection_, workload.common);
        for (const RecordRow& row : read_records(*other.connection_, workload)) {
          added.records += insert(*connection_, id, row.record);
        }
      }
      for (const Selection& selection : read_selections(*other.connection_, Superseded::kInclude)) {
        added.selections += insert(*connection_, selection);
      }
    }
  });
  return added;
}

LogCounts Log::prune(int keep) {
  LogCounts removed;
  connection_->transaction([&] {
    removed.selections = delete_superseded_selections(*connection_);
    std::set<std::pair<WorkloadKey, Schedule>> selected;
    for (const Selection& selection : selections()) {
      for (const Choice& choice : selection.choices) selected.emplace(choice.workload, choice.schedule);
    }
    for (const WorkloadRow& workload : read_workloads(*connection_)) {
      const std::vector<RecordRow> rows = read_records(*connection_, workload);
      const auto kept = spread_of(rows, read_best(*connection_, workload), static_cast<std::size_t>(keep));
      for (const auto& [id, record] : rows) {
        if (kept.contains(id) || selected.contains({record.workload, record.schedule})) continue;
        removed.records += connection_->change("DELETE FROM records WHERE id = ?", id);
      }
    }
  });
  connection_->run_script("VACUUM");
  return removed;
}

std::string Log::to_json_lines() const {
  LogContents contents{.selections = selections()};
  std::ranges::sort(contents.selections, {}, [](const Selection& selection) {
    return std::pair(target_key(selection.target), selection.graph);
  });
  for (const WorkloadRow& row : read_workloads(*connection_)) {
    if (std::optional<RecordRow> best = read_best(*connection_, row))
      contents.records.push_back(std::move(best->record));
  }
  // Read last, so that it covers whatever another process has added meanwhile.
  contents.targets = targets();
  return write_json_lines(contents);
}

}  // namespace tilewright
