// Numbers and names as people read them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tilewright/cost.h"

namespace tilewright {

std::string fixed(double value, int decimals);
std::string grouped(std::int64_t number);                         // As "21,034,512".
std::string milliseconds_text(double milliseconds);               // As "0.0421 ms" or "12.3 ms".
std::string cost_text(const Cost& cost);                          // As "12.3 ms" or "21,034 cycles".
std::string count_of(std::int64_t count, std::string_view noun);  // As "1 task" or "3 tasks".

// With control characters escaped, so that a name from a model cannot break a line or drive the terminal.
std::string printable(std::string_view text);

}  // namespace tilewright
