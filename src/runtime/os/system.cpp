#include "runtime/os/system.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <ctime>
#include <limits>
#include <utility>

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

std::chrono::nanoseconds monotonic_time() {
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

}  // namespace tilewright
