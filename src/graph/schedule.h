// A schedule is a plain value that can be compared, mutated, logged and replayed without a compiler.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <string>

namespace tilewright {

struct Schedule {
  // The name of the algorithm by which the task becomes loop nests.
  std::string form;
  // By name, such as "tile.rows". An absent decision has its default value, so old logs still replay.
  std::map<std::string, std::int64_t> decisions;

  std::int64_t get(const std::string& name, std::int64_t plain = 0) const;
  auto operator<=>(const Schedule&) const = default;
};

// As "direct tile.rows=6 tile.vectors=4".
std::string to_text(const Schedule& schedule);

}  // namespace tilewright
