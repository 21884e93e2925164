// How the runtime fails. Built libraries have no streams, so they cannot use support/error.h or support/text.h.
#pragma once

#include <concepts>
#include <cstdint>
#include <exception>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace tilewright {

// The values are those of tilewright_status.
enum class RunFailure : std::uint8_t { kBadInput = 1, kOutOfMemory = 2, kUnsupportedCpu = 3, kSystem = 4 };

class RunError : public std::exception {
 public:
  explicit RunError(std::string message, RunFailure failure = RunFailure::kBadInput)
      : message_(std::move(message)), failure_(failure) {}

  const char* what() const noexcept override { return message_.c_str(); }
  RunFailure failure() const { return failure_; }

 private:
  std::string message_;
  RunFailure failure_;
};

inline void append_text(std::string& text, std::string_view part) { text += part; }
void append_text(std::string& text, std::int64_t number);
void append_text(std::string& text, std::span<const std::int64_t> dims);  // As "[1,3,224]".
void append_text(std::string& text, std::integral auto number) { append_text(text, static_cast<std::int64_t>(number)); }

// Joins strings, integers and shapes.
template <typename... Parts>
std::string message(const Parts&... parts) {
  std::string text;
  (append_text(text, parts), ...);
  return text;
}

// Refuses the caller's input.
template <typename... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw RunError(message(parts...));
}

}  // namespace tilewright
