// Errors, sorted by who must act: the user (InputError) or we (InternalError).
#pragma once

#include <source_location>
#include <stdexcept>
#include <string>
#include <string_view>

#include "support/text.h"
#include "tilewright/error.h"

namespace tilewright {

// As `concat`, but its parts may also be Terms and Messages.
template <typename... Parts>
Message say(const Parts&... parts) {
  Message message;
  const auto append = [&]<typename Part>(const Part& part) {
    if constexpr (std::convertible_to<Part, Message>) {
      message += part;
    } else {
      message += concat(part);
    }
  };
  (append(parts), ...);
  return message;
}

class InternalError : public std::logic_error {
 public:
  explicit InternalError(std::string_view what, std::source_location at = std::source_location::current());
};

inline void check(bool holds, std::string_view invariant, std::source_location at = std::source_location::current()) {
  if (!holds) throw InternalError(invariant, at);
}

}  // namespace tilewright
