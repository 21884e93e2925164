#include "measure/worker/models.h"

#include <algorithm>

#include "measure/worker/accelerator/emulation_bench.h"
#include "runtime/core/description.h"
#include "runtime/core/run_error.h"
#include "runtime/core/session.h"
#include "runtime/os/mapped_code.h"
#include "support/error.h"

namespace tilewright {
namespace {

// Between calls the threads sleep and the core slows down, which would distort a short run.
constexpr double kWarmUpSeconds = 0.002;
constexpr double kLongRunSeconds = 0.05;

std::vector<PhaseFunction> phases_of(const MappedCode& code, const std::vector<std::uint64_t>& entries) {
  std::vector<PhaseFunction> phases(entries.size());
  std::ranges::transform(entries, phases.begin(), [&](std::uint64_t entry) { return code.entry(entry); });
  return phases;
}

}  // namespace

struct ModelShelf::Held {
  explicit Held(const ModelStart& start)
      : program(bytecode::decode(start.bytecode.data())),
        description(program),
        weights(start.weight_bytes + kCacheLineBytes),
        code(start.code),
        phases(phases_of(code, start.entries)),
        threads(start.threads) {
    for (const std::string_view name : bytecode::routine_calls(program)) {
      routines.push_back(find_routine_or_driver(name));
      check(routines.back() != nullptr, concat("the worker has the routine '", name, "'"));
    }
  }

  CallResult call(const NamedArrays& inputs, const CallKind& kind, const std::optional<tilewright_driver>& driver) {
    // Created late, because the weights arrive after the model starts.
    if (!session)
      session.emplace(LinkedModel{program, weights.data(), phases.data(), routines.data()}, unpacked, threads, driver);
    const ModelEntry entry{
        &description.info(),
        [&](auto given, auto outputs, const auto* profile) { session->run(given, outputs, {profile}); },
        [](std::span<tilewright_output> outputs) { std::ranges::for_each(outputs, release_output); }};
    const bool warms_up = !kind.wants_outputs && latest_seconds < kLongRunSeconds;
    for (double spent = 0; warms_up && spent < kWarmUpSeconds;) spent += call_model(entry, inputs, {}).seconds.front();
    CallResult result = call_model(entry, inputs, kind);
    latest_seconds = result.seconds.at(0);
    return result;
  }

  bytecode::Program program;
  ModelDescription description;
  Pages weights;
  MappedCode code;
  std::vector<PhaseFunction> phases;
  std::vector<Routine> routines;
  int threads;
  UnpackedWeights unpacked;
  std::optional<Session> session;
  double latest_seconds = kLongRunSeconds;
};

ModelShelf::ModelShelf(const std::optional<tilewright_driver>& driver) : driver_(driver) {}
ModelShelf::~ModelShelf() = default;

Reply ModelShelf::answer(const ModelStart& start) {
  models_[start.model] = std::make_unique<Held>(start);
  return {};
}

Reply ModelShelf::answer(const ModelWeights& weights) {
  const Pages& pages = models_.at(weights.model)->weights;
  check(weights.offset >= 0 && std::ssize(weights.bytes) <= pages.size() - weights.offset, "weights fit their model");
  std::ranges::copy(weights.bytes, pages.data() + weights.offset);
  return {};
}

Reply ModelShelf::answer(const ModelCall& call) {
  if (call.inputs) inputs_ = *call.inputs;
  try {
    return {.call = models_.at(call.model)->call(inputs_, call.kind, driver_)};
  } catch (const RunError& error) {
    // A driver's call may still be under way, with this model's weights. So the worker has to be restarted.
    if (driver_ && error.failure() == RunFailure::kSystem) throw;
    return {.refusal = error.what()};
  }
}

Reply ModelShelf::answer(const ModelEnd& end) {
  models_.erase(end.model);
  return {};
}

}  // namespace tilewright
