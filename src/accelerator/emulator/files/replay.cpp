#include "accelerator/emulator/files/replay.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <map>

#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace tilewright::emulator {
namespace {

constexpr std::uint64_t kLargestFile = 4 << 20;
// Together these keep every product of sizes inside 64 bits.
constexpr std::int64_t kMostChannels = 1 << 17, kMostPixels = 1 << 17, kMostKernelSide = 64, kMostStride = 16;

constexpr auto kNeededColumns = std::to_array<std::string_view>(
    {"kind", "C", "K", "P", "Q", "R", "stride", "tC", "tK", "tP", "tQ", "tR", "tS", "order_outer_to_inner"});

std::string upper(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return result;
}

struct Record {
  std::int64_t line = 0;
  std::vector<std::string> cells;
};

// Cells come trimmed, and records without any text are left out.
std::vector<Record> split_records(std::string_view text, char separator) {
  std::vector<Record> records = {{1, {""}}};
  std::int64_t line = 1;
  bool is_quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    const bool ends_line = c == '\n' || (c == '\r' && !text.substr(i).starts_with("\r\n"));
    if (ends_line) ++line;
    std::string& cell = records.back().cells.back();
    if (c == '"' && (is_quoted || cell.empty() || text[i - 1] == '"')) {
      is_quoted = !is_quoted;
    } else if (ends_line && !is_quoted) {
      records.push_back({line, {""}});
    } else if (c == separator && !is_quoted) {
      records.back().cells.emplace_back();
    } else if (!cell.empty() || c != ' ') {
      cell += c;
    }
  }
  for (Record& record : records) {
    for (std::string& cell : record.cells) cell.erase(cell.find_last_not_of(" \t\r") + 1);
  }
  std::erase_if(records, [](const Record& record) { return std::ranges::all_of(record.cells, &std::string::empty); });
  return records;
}

class Table {
 public:
  // The header is the first line with a column "kind", and tells the separator.
  Table(std::string_view text, std::string path) : path_(std::move(path)) {
    if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
    const auto is_header = [](const Record& record) {
      return record.cells.size() > 1 && std::ranges::contains(record.cells, "KIND", upper);
    };
    for (const char separator : std::string_view(",;\t|")) {
      records_ = split_records(text, separator);
      const auto header = std::ranges::find_if(records_, is_header);
      if (header == records_.end()) continue;
      read_header(*header);
      records_.erase(records_.begin(), header + 1);
      return;
    }
    throw InputError({path_, "no line names the columns", columns_fix()});
  }

  std::vector<ReplayRow> rows() const {
    std::vector<ReplayRow> rows;
    for (const Record& record : records_) {
      // A spreadsheet's #REF! in the first column does not make a comment of its row.
      const bool is_comment = record.cells[0].starts_with('#') && record.cells.size() < width_ - 1;
      if (!is_comment) rows.push_back(row_of(record));
    }
    if (rows.empty()) throw InputError({path_, "the table has no rows"});
    return rows;
  }

 private:
  static std::string columns_fix() {
    return concat("save a CSV file in UTF-8 with the columns ", join(kNeededColumns, ", "), " and perhaps cycles");
  }

  [[noreturn]] void refuse(const Record& record, std::string cause, std::string fix = "") const {
    throw InputError({concat(path_, ":", record.line), std::move(cause), std::move(fix)});
  }

  void read_header(const Record& header) {
    width_ = header.cells.size();
    for (std::size_t i = 0; i < width_; ++i) {
      if (!header.cells[i].empty() && !columns_.emplace(upper(header.cells[i]), i).second) {
        refuse(header, concat("the column '", header.cells[i], "' appears twice"), "keep one");
      }
    }
    for (const std::string_view name : kNeededColumns) {
      if (!columns_.contains(upper(name))) refuse(header, concat("the column '", name, "' is missing"), columns_fix());
    }
  }

  std::string cell(const Record& record, std::string_view name) const {
    const auto column = columns_.find(upper(name));
    return column != columns_.end() && column->second < record.cells.size() ? record.cells[column->second] : "";
  }

  double number(const Record& record, std::string_view name, std::int64_t most, bool is_whole) const {
    const std::string text = cell(record, name);
    double value = 0;
    const bool is_number =
        std::from_chars(text.data(), text.data() + text.size(), value).ptr == text.data() + text.size();
    // "7.405" may be thousands or a fraction.
    const bool is_ambiguous = text.size() >= 5 && text.size() <= 7 && text[text.size() - 4] == '.';
    if (!is_number || is_ambiguous || !(value >= 1 && value <= most) || (is_whole && value != std::floor(value))) {
      refuse(record, concat("'", name, "' is '", text, "', but must be a number from 1 to ", most),
             "write a whole number, without separators between thousands");
    }
    return value;
  }

  ReplayRow row_of(const Record& record) const {
    if (record.cells.size() > width_ && !record.cells[width_].empty()) {
      refuse(record, concat("the row has ", record.cells.size(), " cells, but the header has ", width_));
    }
    const std::string kind = upper(cell(record, "kind"));
    if (kind != "CONV" && kind != "MATMUL") {
      refuse(record, concat("'kind' is '", cell(record, "kind"), "', but must be conv or matmul"));
    }
    const auto size = [&](std::string_view name, std::int64_t most) {
      return static_cast<std::int64_t>(number(record, name, most, /*is_whole=*/true));
    };
    const bool is_convolution = kind == "CONV";
    const auto limit = [&](std::int64_t for_convolutions) { return is_convolution ? for_convolutions : 1; };
    const std::int64_t side = size("R", limit(kMostKernelSide));
    Tiling tiling{.layer = {is_convolution,
                            {size("C", kMostChannels), size("K", kMostChannels), size("P", kMostPixels),
                             size("Q", limit(kMostPixels / 32)), side, side},
                            size("stride", limit(kMostStride))},
                  .order = upper(cell(record, "order_outer_to_inner"))};
    for (std::size_t axis = 0; axis < kAxisLetters.size(); ++axis) {
      tiling.tile[axis] = size(concat("t", kAxisLetters[axis]), kMostPixels);
    }
    if (!std::ranges::is_permutation(tiling.order, kAxisLetters)) {
      refuse(record,
             concat("'order_outer_to_inner' is '", tiling.order, "', but must hold each of ", kAxisLetters, " once"));
    }
    ReplayRow row{record.line, tiling, upper(cell(record, "source")) == "VENDOR"};
    if (!cell(record, "cycles").empty()) row.measured = number(record, "cycles", 1'000'000'000'000, /*is_whole=*/false);
    return row;
  }

  std::string path_;
  std::vector<Record> records_;
  std::map<std::string, std::size_t> columns_;  // By their names in upper case.
  std::size_t width_ = 0;
};

}  // namespace

std::vector<ReplayRow> replay(const std::string& path, const Hardware& hardware) {
  std::vector<ReplayRow> rows = Table(map_file(path, kLargestFile).text(), path).rows();
  for (ReplayRow& row : rows) {
    try {
      row.predicted = predict_cycles(row.tiling, hardware);
      if (row.searches_for_tile) row.predicted += tile_search_cycles(row.tiling.layer, hardware);
    } catch (const InputError& error) {
      throw InputError({concat(path, ":", row.line), error.problem().cause, error.problem().fix});
    }
  }
  return rows;
}

Accuracy accuracy_of(std::span<const ReplayRow> rows) {
  Accuracy accuracy;
  std::vector<double> errors;
  for (const ReplayRow& row : rows) {
    if (!row.measured) continue;
    errors.push_back(std::abs(static_cast<double>(row.predicted) - *row.measured) / *row.measured);
    for (const ReplayRow& slower : rows) {
      if (slower.measured > 1.1 * *row.measured && slower.tiling.layer == row.tiling.layer &&
          slower.tiling != row.tiling) {
        ++accuracy.pairs;
        if (slower.predicted > row.predicted) ++accuracy.ordered_pairs;
      }
    }
  }
  if (errors.empty()) return accuracy;
  std::ranges::sort(errors);
  accuracy.rows = std::ssize(errors);
  accuracy.median_error = (errors[(errors.size() - 1) / 2] + errors[errors.size() / 2]) / 2;
  accuracy.worst_error = errors.back();
  accuracy.share_within_25_percent =
      static_cast<double>(std::ranges::upper_bound(errors, 0.25) - errors.begin()) / static_cast<double>(accuracy.rows);
  return accuracy;
}

}  // namespace tilewright::emulator
