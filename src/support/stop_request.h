// Lets one thread ask another to stop its work, where a signal cannot: in a host that has its own handlers, or that
// compiles several models at once.
#pragma once

#include <atomic>
#include <utility>

#include "tilewright/error.h"

namespace tilewright {

// While this lasts, the thread that made it obeys `flag`. A parallel loop does too, since its caller takes part.
class StopRequest {
 public:
  explicit StopRequest(const std::atomic<bool>& flag) : outer_(std::exchange(current(), &flag)) {}
  StopRequest(const StopRequest&) = delete;
  StopRequest& operator=(const StopRequest&) = delete;
  ~StopRequest() { current() = outer_; }

  static bool is_made() { return current() != nullptr && *current(); }

 private:
  static const std::atomic<bool>*& current() {
    thread_local const std::atomic<bool>* flag = nullptr;
    return flag;
  }

  const std::atomic<bool>* outer_;
};

inline void stop_if_requested() {
  if (StopRequest::is_made()) throw Interrupted();
}

}  // namespace tilewright
