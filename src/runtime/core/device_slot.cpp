#include "runtime/core/device_slot.h"

#include <algorithm>
#include <initializer_list>
#include <string_view>

#include "runtime/core/run_error.h"

namespace tilewright {

tilewright_driver checked_driver(const tilewright_driver* given) {
  constexpr double kDefaultTimeout = 60;
  constexpr double kLongestTimeout = 1e9;  // Its nanoseconds fit 64 bits.
  if (given == nullptr) refuse("the driver is NULL");
  if (given->size < sizeof *given) refuse("the driver's size is ", given->size, "; set it to its sizeof");
  tilewright_driver driver = *given;
  const std::string_view name = driver.name != nullptr ? driver.name : "";
  if (name.empty() || std::ranges::any_of(name, [](char c) { return c < ' ' || c > '~'; }))
    refuse("the driver needs a name in printable ASCII");
  for (const auto& [is_set, function] : std::initializer_list<std::pair<bool, const char*>>{
           {driver.open != nullptr, "open"},
           {driver.close != nullptr, "close"},
           {driver.allocate != nullptr, "allocate"},
           {driver.release != nullptr, "release"},
           {driver.copy_in != nullptr, "copy_in"},
           {driver.copy_out != nullptr, "copy_out"},
           {driver.run != nullptr, "run"},
           {driver.wait != nullptr, "wait"},
       }) {
    if (!is_set) refuse("the driver's ", function, " is NULL");
  }
  if (!(driver.timeout >= 0)) refuse("the driver's timeout is not a number of seconds");
  driver.timeout = driver.timeout == 0 ? kDefaultTimeout : std::min(driver.timeout, kLongestTimeout);
  return driver;
}

}  // namespace tilewright
