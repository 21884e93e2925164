// Just enough of SQLite, with ownership and with errors that name the file and the fix.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct sqlite3;
struct sqlite3_stmt;

namespace tilewright {

class Connection;

using PreparedStatement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;
// By their SQL. Preparing a statement costs more than most take to run, so idle ones are kept.
using IdleStatements = std::multimap<std::string, PreparedStatement, std::less<>>;

class Query {
 public:
  Query(const Connection& connection, std::string_view sql);
  Query(Query&&) = default;
  ~Query();

  // Moves to the next row, if there is one.
  bool next();

  bool is_null(int column) const;
  std::int64_t integer(int column) const;
  double real(int column) const;
  std::string text(int column) const;

  // Each gives the next `?` its value.
  void bind(std::integral auto value) { bind_integer(value); }
  void bind(double value);
  void bind(std::string_view value);
  template <typename T>
  void bind(const std::optional<T>& value) {
    value ? bind(*value) : static_cast<void>(++bound_);
  }

 private:
  void bind_integer(std::int64_t value);

  sqlite3_stmt* statement() const { return statement_.mapped().get(); }

  const Connection* connection_;
  IdleStatements::node_type statement_;
  int bound_ = 0;
};

class Connection {
 public:
  enum class Mode : std::uint8_t { kExisting, kCreate, kInMemory };

  // A database in memory uses `path` for messages only.
  Connection(std::string path, Mode mode);

  const std::string& path() const { return path_; }

  template <typename... Values>
  Query query(std::string_view sql, const Values&... values) const {
    Query result(*this, sql);
    (result.bind(values), ...);
    return result;
  }

  // The first column of the first row.
  template <typename... Values>
  std::optional<std::int64_t> integer(std::string_view sql, const Values&... values) const {
    Query rows = query(sql, values...);
    return rows.next() ? std::optional(rows.integer(0)) : std::nullopt;
  }

  // Returns how many rows changed.
  template <typename... Values>
  std::int64_t change(std::string_view sql, const Values&... values) {
    query(sql, values...).next();
    return changes();
  }

  void run_script(const std::string& sql);
  void copy_from(const Connection& source);

  // Waits for other writers, and undoes everything if `body` throws.
  void transaction(const std::function<void()>& body);

 private:
  friend class Query;

  std::int64_t changes() const;
  void require(int status) const;

  std::string path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
  mutable IdleStatements idle_;
};

}  // namespace tilewright
