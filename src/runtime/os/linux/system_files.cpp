#include "runtime/os/linux/system_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <limits>
#include <utility>

#include "runtime/core/run_error.h"
#include "runtime/os/system.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

// Removes and returns what comes before the first `separator`.
std::string_view take_field(std::string_view& text, char separator) {
  const std::string_view field = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(field.size() + 1, text.size()));
  return field;
}

// The quota and the period, in the words of cgroup v2's cpu.max.
std::string read_quota(const std::string& folder, bool is_v2) {
  if (is_v2) return read_system_file(folder + "/cpu.max");
  return read_system_file(folder + "/cpu.cfs_quota_us") + " " + read_system_file(folder + "/cpu.cfs_period_us");
}

std::string core_folder(int core) { return message("/sys/devices/system/cpu/cpu", core, "/"); }

}  // namespace

std::string read_system_file(const std::string& path) {
  std::string text(4096, '\0');
  const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  const ssize_t count = ::read(file, text.data(), text.size());
  ::close(file);
  text.resize(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
  return text;
}

std::int64_t leading_number(std::string_view text) {
  std::int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

std::vector<int> read_number_list(const std::string& path) {
  const std::string text = read_system_file(path);
  std::string_view lines = text;
  std::vector<int> numbers;
  for (std::string_view ranges = take_field(lines, '\n'); !ranges.empty();) {
    std::string_view ends = take_field(ranges, ',');
    const std::int64_t first = leading_number(take_field(ends, '-'));
    for (std::int64_t number = first; number <= std::max(first, leading_number(ends)); ++number)
      numbers.push_back(static_cast<int>(number));
  }
  return numbers;
}

std::optional<int> cgroup_cores(const std::string& root) {
  std::optional<int> tightest;
  const std::string groups = read_system_file(root + "/proc/self/cgroup");
  for (std::string_view lines = groups; !lines.empty();) {
    std::string_view path = take_field(lines, '\n');
    take_field(path, ':');
    const std::string controllers(take_field(path, ':'));
    const bool is_v2 = controllers.empty();
    if (!is_v2 && !("," + controllers + ",").contains(",cpu,")) continue;

    // A container sees its own group at the top, whatever path it is told.
    const std::string top = root + (is_v2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    for (std::size_t end = path.size(); end != std::string_view::npos; end = path.rfind('/')) {
      path = path.substr(0, end);
      const std::string limits = read_quota(top + std::string(path), is_v2);
      std::string_view fields = limits;
      const std::int64_t quota = leading_number(take_field(fields, ' '));
      const std::int64_t cores = ceil_div(quota, leading_number(fields));
      if (quota > 0 && cores > 0 && cores < tightest.value_or(std::numeric_limits<int>::max())) {
        tightest = static_cast<int>(cores);
      }
    }
  }
  return tightest;
}

std::vector<int> strongest_of(const std::vector<int>& cores, const std::string& root) {
  std::vector<std::int64_t> capacities;
  for (const int core : cores)
    capacities.push_back(leading_number(read_system_file(root + core_folder(core) + "cpu_capacity")));
  std::vector<int> strongest;
  for (std::size_t i = 0; i < cores.size(); ++i) {
    // Some chips clock one big core higher than the rest.
    if (4 * capacities[i] >= 3 * std::ranges::max(capacities)) strongest.push_back(cores[i]);
  }
  return strongest;
}

std::array<std::int64_t, 3> cache_bytes_of(int core) {
  std::array<std::int64_t, 3> bytes{};
  for (int index = 0;; ++index) {
    const std::string folder = message(core_folder(core), "cache/index", index, "/");
    const std::int64_t level = leading_number(read_system_file(folder + "level"));
    if (level == 0) return bytes;
    if (level > std::ssize(bytes) || read_system_file(folder + "type").starts_with("Instruction")) continue;
    bytes[level - 1] = leading_number(read_system_file(folder + "size")) << 10;
  }
}

}  // namespace tilewright
