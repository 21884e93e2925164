#include <algorithm>
#include <string>
#include <vector>

#include "runtime/routines/strings.h"

namespace tilewright::routines {
namespace {

// With no delimiter, runs of white space part the pieces, and none is empty.
std::vector<std::string_view> pieces_of(std::string_view text, std::string_view delimiter, std::int64_t most_splits) {
  std::vector<std::string_view> pieces;
  while (true) {
    if (delimiter.empty()) text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
    if (text.empty() && (delimiter.empty() || pieces.empty())) return pieces;
    const std::size_t end = delimiter.empty() ? text.find_first_of(kSpaces) : text.find(delimiter);
    if (end == std::string_view::npos || std::ssize(pieces) == most_splits) break;
    pieces.push_back(text.substr(0, end));
    text.remove_prefix(end + delimiter.size());
  }
  pieces.push_back(delimiter.empty() ? text.substr(0, text.find_last_not_of(kSpaces) + 1) : text);
  return pieces;
}

}  // namespace

void split_strings(const RoutineCall& call) {
  const TensorView& x = call.inputs[0];
  const std::string& delimiter = call.strings.text(call.inputs[1].elements<StringHandle>()[0]);
  std::vector<std::vector<std::string_view>> rows;
  std::int64_t widest = 0;
  for (const StringHandle handle : x.elements<StringHandle>()) {
    rows.push_back(pieces_of(call.strings.text(handle), delimiter, call.options[0]));
    widest = std::max<std::int64_t>(widest, std::ssize(rows.back()));
  }
  std::vector<std::int64_t> dims(x.dims.begin(), x.dims.end());
  dims.push_back(widest);
  auto piece = call.outputs.allocate(0, dims).elements<StringHandle>().begin();
  auto count = call.outputs.allocate(1, x.dims).elements<std::int64_t>().begin();
  for (std::vector<std::string_view>& row : rows) {
    *count++ = std::ssize(row);
    row.resize(widest);
    for (const std::string_view text : row) *piece++ = call.strings.intern(text);
  }
}

}  // namespace tilewright::routines
