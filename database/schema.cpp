#include "database/schema.h"

#include <array>

#include "database/log.h"
#include "support/error.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr std::int64_t kApplicationId = 0x54574c47;  // "TWLG"

// Entry K takes a database from version K to version K + 1. A released entry never changes.
// Lists, schedules, rewrites, choices, layers and targets are JSON, spelled as in the text form.
constexpr std::array<const char*, kLogFormatVersion> kMigrations{R"sql(
CREATE TABLE targets (
  id INTEGER PRIMARY KEY,
  key TEXT NOT NULL UNIQUE,
  description TEXT NOT NULL
) STRICT;

CREATE TABLE workloads (
  id INTEGER PRIMARY KEY,
  target INTEGER NOT NULL REFERENCES targets,
  task TEXT NOT NULL,
  layouts TEXT NOT NULL,
  sizes TEXT NOT NULL,
  family TEXT NOT NULL,
  extents TEXT NOT NULL,
  label TEXT NOT NULL,
  UNIQUE (task, layouts, sizes, target)
) STRICT;
CREATE INDEX workloads_by_family ON workloads (family);

CREATE TABLE records (
  id INTEGER PRIMARY KEY,
  workload INTEGER NOT NULL REFERENCES workloads,
  schedule TEXT NOT NULL,
  fingerprint TEXT NOT NULL,
  date TEXT NOT NULL,
  tool TEXT NOT NULL,
  generator INTEGER NOT NULL,
  failure TEXT,
  cause TEXT,
  nanoseconds TEXT NOT NULL,
  relative_time REAL,
  predicted_time REAL,
  UNIQUE (workload, date, fingerprint),
  CHECK ((failure IS NULL) = (relative_time IS NOT NULL))
) STRICT;
CREATE INDEX records_by_rank ON records (workload, generator DESC, relative_time) WHERE failure IS NULL;

CREATE TABLE selections (
  id INTEGER PRIMARY KEY,
  target INTEGER NOT NULL REFERENCES targets,
  structure TEXT NOT NULL,
  sizes TEXT NOT NULL,
  model TEXT NOT NULL,
  layout_policy TEXT NOT NULL,
  choices TEXT NOT NULL,
  default_nanoseconds INTEGER NOT NULL,
  tuned_nanoseconds INTEGER NOT NULL,
  date TEXT NOT NULL,
  tool TEXT NOT NULL,
  generator INTEGER NOT NULL,
  UNIQUE (structure, sizes, target, date)
) STRICT;
)sql",
                                                                 R"sql(
ALTER TABLE records RENAME COLUMN nanoseconds TO samples;
ALTER TABLE selections ADD COLUMN rewrites TEXT NOT NULL DEFAULT '[]';

CREATE TABLE trades (
  id INTEGER PRIMARY KEY,
  target INTEGER NOT NULL REFERENCES targets,
  structure TEXT NOT NULL,
  sizes TEXT NOT NULL,
  model TEXT NOT NULL,
  weights TEXT NOT NULL,
  max_error REAL NOT NULL,
  metric TEXT NOT NULL,
  command TEXT NOT NULL,
  error REAL NOT NULL,
  samples INTEGER NOT NULL,
  float32_nanoseconds INTEGER NOT NULL,
  nanoseconds INTEGER NOT NULL,
  date TEXT NOT NULL,
  tool TEXT NOT NULL,
  generator INTEGER NOT NULL,
  curve TEXT NOT NULL,
  layers TEXT NOT NULL,
  UNIQUE (structure, sizes, target, weights, max_error, metric, command, date)
) STRICT;
)sql"};

}  // namespace

void refuse_newer_format(const std::string& where, std::int64_t version) {
  if (version <= kLogFormatVersion) return;
  throw InputError(
      {.where = where,
       .cause = concat("the log has format version ", version, ", and this Tilewright reads up to ", kLogFormatVersion),
       .fix = say("update Tilewright, or choose another log with ", Term::kLog)});
}

std::int64_t format_version(const Connection& connection) {
  // One statement, so that another process cannot create the tables between the three questions.
  Query facts = connection.query(
      "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) "
      "FROM pragma_application_id, pragma_user_version");
  facts.next();
  const std::int64_t version = facts.integer(1);
  if (facts.integer(0) == 0 && version == 0 && facts.integer(2) == 0) return 0;
  if (facts.integer(0) != kApplicationId || version < 1) {
    throw InputError({.where = connection.path(),
                      .cause = "this is another program's SQLite database, not a tuning log",
                      .fix = say("choose another file with ", Term::kLog)});
  }
  refuse_newer_format(connection.path(), version);
  return version;
}

void migrate(Connection& connection) {
  if (format_version(connection) == kLogFormatVersion) return;
  connection.transaction([&] {
    // Asked again, because another process may have held the lock to do the same.
    for (std::int64_t version = format_version(connection); version < kLogFormatVersion; ++version) {
      connection.run_script(kMigrations.at(static_cast<std::size_t>(version)));
    }
    connection.run_script(
        concat("PRAGMA application_id = ", kApplicationId, "; PRAGMA user_version = ", kLogFormatVersion));
  });
}

}  // namespace tilewright
