#include "measure/interrupt.h"

#include <atomic>
#include <csignal>
#include <initializer_list>

#include "support/stop_request.h"

namespace tilewright {
namespace {

std::atomic<bool> interrupted = false;

}  // namespace

void catch_interrupts() {
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

bool was_interrupted() { return interrupted || StopRequest::is_made(); }

}  // namespace tilewright
