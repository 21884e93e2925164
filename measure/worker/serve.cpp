#include "measure/worker/serve.h"

#include <new>
#include <utility>

#include "measure/worker/accelerator/emulation_bench.h"
#include "measure/worker/bench.h"
#include "measure/worker/models.h"
#include "measure/worker/process.h"
#include "measure/worker/watchdog.h"
#include "runtime/core/device_slot.h"
#include "runtime/os/system.h"
#include "support/error.h"
#include "support/overloaded.h"

namespace tilewright {
namespace {

class Server {
 public:
  Server(Watchdog& watchdog, const ServeHooks& hooks, const std::optional<tilewright_driver>& driver)
      : watchdog_(watchdog), hooks_(hooks), emulation_bench_(driver, on_progress_), models_(driver) {}

  Reply answer(Order order) {
    const auto of_model = [&](const auto& step) {
      bench_.reset();  // A board may not have room for both.
      return models_.answer(step);
    };
    try {
      return std::visit(
          Overloaded{[&](Request& request) { return examine(request); },
                     [](PeaksOrder& peaks) { return Reply{.peaks = measure_peaks(peaks.target, peaks.factors)}; },
                     [&](auto& step) { return of_model(step); }},
          order);
    } catch (const std::bad_alloc&) {
      return {Failure{FailureKind::kCrash, "out of memory"}};
    } catch (const std::exception& error) {
      return {Failure{FailureKind::kCrash, error.what()}};
    }
  }

 private:
  Reply examine(Request& request) {
    watchdog_.allow(request.timeout);
    hooks_.on_request(request);
    if (EmulationBench::accepts(request)) return emulation_bench_.answer(request);
    if (!bench_) bench_.emplace(on_progress_);
    return bench_->answer(request);
  }

  Watchdog& watchdog_;
  const ServeHooks& hooks_;
  std::function<void()> on_progress_ = [this] { watchdog_.note_progress(); };
  std::optional<Bench> bench_;
  EmulationBench emulation_bench_;
  ModelShelf models_;
};

// The tuner is told of a driver that cannot be used, since it would only start a worker that ends again.
std::optional<tilewright_driver> announce_driver(const DriverSource& get_driver, Hello& hello) {
  if (!get_driver) return std::nullopt;
  reserve_output();
  try {
    const tilewright_driver driver = checked_driver(get_driver());
    hello.device = driver.name;
    return driver;
  } catch (const RunError& error) {
    hello.driver_error = error.what();
    return std::nullopt;
  }
}

}  // namespace

Hello whereabouts() { return {.boot = machine_identity(), .cores = allowed_cores()}; }

void serve(std::string x86_cpu, const ServeHooks& hooks, const DriverSource& get_driver) {
  if (is_input_a_terminal()) {
    throw InputError({"the worker", "it takes its orders from a tuner, not from a terminal",
                      "give its command to a tuner, and do not give ssh -t or srun --pty"});
  }
  const int little_cores = prepare_for_timing();
  Hello hello = whereabouts();
  hello.machine = this_machine(std::move(x86_cpu));
  hello.little_cores = little_cores;
  const std::optional<tilewright_driver> driver = announce_driver(get_driver, hello);
  hooks.on_hello(hello);

  Watchdog& watchdog = Watchdog::start();
  Server server(watchdog, hooks, driver);
  watchdog.send(std::as_bytes(std::span(kGreeting)));
  watchdog.send(encode(hello));
  while (std::optional<Bytes> message = watchdog.receive()) {
    const Reply reply = server.answer(decode_order(*std::exchange(message, std::nullopt)));
    watchdog.rest();
    watchdog.send(encode(reply));
  }
}

}  // namespace tilewright
