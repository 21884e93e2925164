#include "accelerator/driver/watched_device.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <tuple>

#include "runtime/core/run_error.h"
#include "runtime/os/background_thread.h"
#include "runtime/os/system.h"
#include "runtime/os/threads.h"

namespace tilewright {
namespace {

using namespace std::chrono_literals;

// Time is counted in these steps and not read from a clock, so that a suspended process does not blame its driver.
constexpr std::chrono::milliseconds kTick = 50ms;
// Beyond the timeout, so that a `wait` that gives up by itself can say why.
constexpr std::chrono::milliseconds kGrace = 500ms;

enum : std::uint32_t { kUnderWay, kDone, kAbandoned };

}  // namespace

// All that the driver's thread touches. Once abandoned, it belongs to that thread.
class WatchedDevice::Errand final : public BackgroundThread::Work, public DeviceObserver {
 public:
  explicit Errand(const tilewright_driver& driver) : name(driver.name), driver_(driver) { driver_.name = name.c_str(); }

  // With none, the errand is to close the device.
  void prepare(const RegionCall* given) {
    state = kUnderWay;
    failure = nullptr;
    closes_ = given == nullptr;
    if (closes_) return;
    call = *given;
    std::size_t count = 0;
    for (std::vector<Crossing>* tensors : {&call.fixed_inputs, &call.chunked_inputs, &call.results}) {
      for (Crossing& tensor : *tensors) {
        if (count == copies_.size()) copies_.emplace_back();
        std::vector<std::byte>& copy = copies_[count++];
        copy.resize(std::max(copy.size(), tensor.bytes.size()));
        if (tensors != &call.results) std::ranges::copy(tensor.bytes, copy.begin());
        tensor.bytes = std::span(copy).first(tensor.bytes.size());
      }
    }
  }

  void run() noexcept override {
    try {
      if (!closes_ && !runner_) runner_ = std::make_unique<RegionRunner>(driver_, call.hardware, *this);
      if (!closes_) runner_->run(call);
    } catch (...) {
      failure = std::current_exception();
    }
    if (closes_ || failure) runner_.reset();
    if (state.exchange(kDone) == kUnderWay) return wake_all(state);
    runner_.reset();
    delete this;
  }

  bool on_progress(const char* current) override {
    function = current;
    idle_ticks = 0;
    return state != kAbandoned;
  }

  const std::string name;
  RegionCall call;
  std::exception_ptr failure;
  std::atomic<std::uint32_t> state = kDone;
  std::atomic<const char*> function = "open";
  std::atomic<std::int64_t> idle_ticks = 0;

 private:
  tilewright_driver driver_;
  std::vector<std::vector<std::byte>> copies_;
  bool closes_ = false;
  std::unique_ptr<RegionRunner> runner_;
};

WatchedDevice::WatchedDevice(const tilewright_driver& driver) : driver_(driver) {}

WatchedDevice::~WatchedDevice() {
  if (!errand_) return;
  try {
    errand_->prepare(nullptr);
    carry_out();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a session ends whatever its driver does.
  }
}

void WatchedDevice::run(const RegionCall& call) {
  if (!errand_) errand_ = std::make_unique<Errand>(driver_);
  errand_->prepare(&call);
  carry_out();
  for (std::size_t i = 0; i < call.results.size(); ++i)
    std::ranges::copy(errand_->call.results[i].bytes, call.results[i].bytes.begin());
}

void WatchedDevice::carry_out() {
  Errand& errand = *errand_;
  const std::chrono::duration<double> timeout(driver_.timeout);
  const std::string name = errand.name;
  errand.idle_ticks = 0;
  const BackgroundThread thread(errand);
  while (errand.state == kUnderWay && errand.idle_ticks.load() * kTick < timeout + kGrace) {
    const std::chrono::nanoseconds end = monotonic_time() + kTick;
    // A signal ends a sleep early.
    for (std::chrono::nanoseconds left = kTick; left > 0ns && errand.state == kUnderWay; left = end - monotonic_time())
      sleep_while_at_most(errand.state, kUnderWay, left);
    ++errand.idle_ticks;
  }
  const char* const function = errand.function;
  if (errand.state.exchange(kAbandoned) == kUnderWay) {
    std::ignore = errand_.release();
    thread.abandon();
    throw RunError(message("the driver '", name, "' timed out: ", function, " has not returned within ",
                           std::chrono::ceil<std::chrono::milliseconds>(timeout).count(), " ms"),
                   RunFailure::kSystem);
  }
  thread.join();
  if (errand.failure) std::rethrow_exception(errand.failure);
}

}  // namespace tilewright
