#include "measure/worker/serve.h"

#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <thread>

#include "measure/worker/bench.h"
#include "measure/worker/emulation.h"

namespace tilewright {
namespace {

using namespace std::chrono_literals;

void send(std::span<const std::byte> bytes) {
  std::fwrite(bytes.data(), 1, bytes.size(), stdout);
  std::fflush(stdout);
}

bool receive(std::span<std::byte> bytes) { return std::fread(bytes.data(), 1, bytes.size(), stdin) == bytes.size(); }

void exit_when_abandoned() {
  pollfd input{.fd = STDIN_FILENO, .events = POLLRDHUP};
  while (poll(&input, 1, -1) < 0 && errno == EINTR) {
  }
  std::this_thread::sleep_for(500ms);  // The main thread normally sees the end of its input first.
  _exit(0);
}

}  // namespace

void serve(const std::function<void(Request&)>& intercept) {
  const rlimit no_core_files{};
  setrlimit(RLIMIT_CORE, &no_core_files);
  std::thread(exit_when_abandoned).detach();

  auto last_message = std::chrono::steady_clock::now();
  const auto show_life = [&] {
    if (std::chrono::steady_clock::now() - last_message < 20ms) return;
    send(sign_of_life());
    last_message = std::chrono::steady_clock::now();
  };
  Bench bench(show_life);
  EmulationBench emulation_bench(show_life);

  send(std::as_bytes(std::span(kGreeting)));
  while (const std::optional<Bytes> message = read_message(receive)) {
    last_message = std::chrono::steady_clock::now();
    Request request = decode_request(*message);
    if (intercept) intercept(request);
    send(encode(request.emulation.hardware.empty() ? bench.answer(request) : emulation_bench.answer(request)));
  }
}

}  // namespace tilewright
