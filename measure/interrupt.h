// Ctrl-C as an exception, thrown where stopping loses nothing.
#pragma once

#include "tilewright/error.h"

namespace tilewright {

// From now on SIGINT and SIGTERM only set a flag.
void catch_interrupts();
// By a signal, or by the StopRequest of this thread.
bool was_interrupted();

inline void stop_if_interrupted() {
  if (was_interrupted()) throw Interrupted();
}

}  // namespace tilewright
