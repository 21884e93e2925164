// Ctrl-C as an exception, thrown where stopping loses nothing.
#pragma once

#include <exception>

namespace tilewright {

class Interrupted : public std::exception {
 public:
  const char* what() const noexcept override { return "interrupted"; }
};

// From now on SIGINT and SIGTERM only set a flag.
void catch_interrupts();
bool was_interrupted();

inline void stop_if_interrupted() {
  if (was_interrupted()) throw Interrupted();
}

}  // namespace tilewright
