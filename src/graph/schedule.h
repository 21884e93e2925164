// A schedule is a plain value that can be compared, mutated, logged and replayed without a compiler.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <string>

namespace tilewright {

struct Schedule {
  // How the task is rewritten into loop nests, such as "direct".
  std::string form = "direct";
  // By name, such as "tile.rows". An absent decision keeps its plain behaviour, so old logs still replay.
  std::map<std::string, std::int64_t> decisions;

  std::int64_t get(const std::string& name, std::int64_t plain = 0) const;
  auto operator<=>(const Schedule&) const = default;
};

// As "direct tile.rows=6 tile.vectors=4".
std::string to_text(const Schedule& schedule);

}  // namespace tilewright
