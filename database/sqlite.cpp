#include "database/sqlite.h"

#include <sqlite3.h>

#include <system_error>

#include "support/error.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr int kLockWaitMilliseconds = 120'000;

Message advice_for(int status) {
  switch (status) {
    case SQLITE_FULL:
    case SQLITE_IOERR:
      return "check that the disk has room and works, then run the command again; the log keeps what it had";
    case SQLITE_BUSY:
      return "another program holds the log; close it and try again";
    case SQLITE_CANTOPEN:
    case SQLITE_READONLY:
    case SQLITE_PERM:
      return say("check that the folder exists and that you may write to it and to the file, or choose another with ",
                 Term::kLog);
    default:
      return say("the file is damaged; restore it from a copy or an export, or choose another with ", Term::kLog);
  }
}

}  // namespace

Query::Query(const Connection& connection, std::string_view sql) : connection_(&connection) {
  auto idle = connection.idle_.find(sql);
  if (idle == connection.idle_.end()) {
    sqlite3_stmt* prepared = nullptr;
    connection.require(
        sqlite3_prepare_v2(connection.handle_.get(), sql.data(), static_cast<int>(sql.size()), &prepared, nullptr));
    idle = connection.idle_.emplace(sql, PreparedStatement(prepared, sqlite3_finalize));
  }
  statement_ = connection.idle_.extract(idle);
}

Query::~Query() {
  if (statement_.empty()) return;
  sqlite3_reset(statement());
  sqlite3_clear_bindings(statement());
  connection_->idle_.insert(std::move(statement_));
}

bool Query::next() {
  const int status = sqlite3_step(statement());
  if (status != SQLITE_ROW && status != SQLITE_DONE) connection_->require(status);
  return status == SQLITE_ROW;
}

bool Query::is_null(int column) const { return sqlite3_column_type(statement(), column) == SQLITE_NULL; }
std::int64_t Query::integer(int column) const { return sqlite3_column_int64(statement(), column); }
double Query::real(int column) const { return sqlite3_column_double(statement(), column); }

std::string Query::text(int column) const {
  const auto* characters = reinterpret_cast<const char*>(sqlite3_column_text(statement(), column));
  if (characters == nullptr) return {};
  return {characters, static_cast<std::size_t>(sqlite3_column_bytes(statement(), column))};
}

void Query::bind_integer(std::int64_t value) { connection_->require(sqlite3_bind_int64(statement(), ++bound_, value)); }

void Query::bind(double value) { connection_->require(sqlite3_bind_double(statement(), ++bound_, value)); }

void Query::bind(std::string_view value) {
  connection_->require(
      sqlite3_bind_text64(statement(), ++bound_, value.data(), value.size(), SQLITE_TRANSIENT, SQLITE_UTF8));
}

Connection::Connection(std::string path, Mode mode) : path_(std::move(path)), handle_(nullptr, sqlite3_close_v2) {
  // The prefix keeps names such as ":memory:" and "file:x" from meaning something else to SQLite.
  const std::string file = concat(path_.starts_with('/') ? "" : "./", path_);
  // Readers ask for write access too, so that they can roll back what a killed writer left.
  const int flags = SQLITE_OPEN_READWRITE | (mode == Mode::kExisting ? 0 : SQLITE_OPEN_CREATE);
  sqlite3* handle = nullptr;
  const int status = sqlite3_open_v2(mode == Mode::kInMemory ? ":memory:" : file.c_str(), &handle, flags, nullptr);
  handle_.reset(handle);
  require(status);
  sqlite3_busy_timeout(handle, kLockWaitMilliseconds);
}

void Connection::run_script(const std::string& sql) {
  require(sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

void Connection::copy_from(const Connection& source) {
  sqlite3_backup* backup = sqlite3_backup_init(handle_.get(), "main", source.handle_.get(), "main");
  check(backup != nullptr, "the database to copy into is idle");
  sqlite3_backup_step(backup, -1);
  require(sqlite3_backup_finish(backup));
}

void Connection::transaction(const std::function<void()>& body) {
  run_script("BEGIN IMMEDIATE");
  try {
    body();
    run_script("COMMIT");
  } catch (...) {
    // Some errors roll back by themselves, so this may fail.
    sqlite3_exec(handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
}

std::int64_t Connection::changes() const { return sqlite3_changes64(handle_.get()); }

void Connection::require(int status) const {
  if (status == SQLITE_OK) return;
  std::string cause = concat("cannot use the tuning log: ", sqlite3_errmsg(handle_.get()));
  const int error = sqlite3_system_errno(handle_.get());
  if (error != 0 && (status == SQLITE_IOERR || status == SQLITE_CANTOPEN)) {
    cause += concat(" (", std::generic_category().message(error), ")");
  }
  throw InputError({.where = path_, .cause = cause, .fix = advice_for(status)});
}

}  // namespace tilewright
