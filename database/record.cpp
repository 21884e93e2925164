#include "database/record.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <ctime>

#include "support/version.h"

namespace tilewright {
namespace {

constexpr std::int64_t kMicroseconds = 1'000'000;

std::string date_text(std::int64_t microseconds) {
  const std::time_t seconds = microseconds / kMicroseconds;
  std::tm fields{};
  gmtime_r(&seconds, &fields);
  std::array<char, 64> date{};
  const std::size_t length = std::strftime(date.data(), date.size(), "%FT%T", &fields);
  std::snprintf(date.data() + length, date.size() - length, ".%06dZ", static_cast<int>(microseconds % kMicroseconds));
  return date.data();
}

}  // namespace

Stamp Stamp::now() {
  std::timespec time{};
  std::timespec_get(&time, TIME_UTC);
  return {date_text(time.tv_sec * kMicroseconds + time.tv_nsec / 1000), tool_version(), kCodeGeneratorVersion};
}

std::string just_after(const std::string& date) {
  std::tm fields{};
  const char* fraction = strptime(date.c_str(), "%FT%T.", &fields);
  const std::int64_t microseconds = fraction == nullptr ? 0 : std::strtol(fraction, nullptr, 10) % kMicroseconds;
  return date_text(timegm(&fields) * kMicroseconds + microseconds + 1);
}

Cost Record::median_cost() const {
  return {samples.empty() ? 0 : static_cast<double>(samples[samples.size() / 2]), target->cost_unit()};
}

const Choice* Selection::choice_for(const Workload& workload) const {
  const auto found = std::ranges::find_if(choices, [&, key = key_of(workload)](const Choice& choice) {
    return choice.workload == key && choice.own_site == workload.own_site;
  });
  return found == choices.end() ? nullptr : &*found;
}

}  // namespace tilewright
