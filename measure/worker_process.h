// One running worker, as its tuner sees it.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <memory>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <vector>

#include "measure/worker/protocol.h"

namespace tilewright {

// A worker has died, fallen silent or talked nonsense. That says nothing about what it was asked.
class WorkerLost : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class WorkerProcess {
 public:
  using Duration = std::chrono::duration<double>;

  // `command` is for the shell, or empty for the worker in lib/tilewright. All that it starts ends with this object, or
  // with this process however that ends. Once `stop` is requested, any wait gives up.
  WorkerProcess(const std::string& command, Duration longest_silence, std::stop_token stop);
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess();

  // These throw WorkerLost, or Interrupted after Ctrl-C. The first skips what precedes the greeting, such as a banner.
  Hello await_hello(Duration patience);
  Reply ask(const Bytes& order);
  void check_alive();
  // Whether the command started several workers on one stream, which a restart would not cure.
  bool has_twin() const { return has_twin_; }

  // What it has been sent: models for as long as the tuner has them, and the hash of the latest inputs.
  std::map<std::uint64_t, std::weak_ptr<const void>> models;
  std::uint64_t inputs = 0;

 private:
  void await(short events, Duration patience);
  void send(std::span<const std::byte> bytes);
  void receive(std::span<std::byte> bytes, Duration patience);
  Bytes next_message();
  std::string end();

  Duration longest_silence_;
  std::stop_token stop_;
  pid_t child_ = 0;
  pid_t guard_ = 0;  // It leads the child's process group.
  int socket_ = -1;
  int lifeline_ = -1;
  bool has_twin_ = false;
};

}  // namespace tilewright
