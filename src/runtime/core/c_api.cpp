// The entry points of a built library. The linker gives them the model's own prefix in place of "twmodel".
#include <algorithm>
#include <array>
#include <cstring>
#include <new>
#include <span>

#include "runtime/core/c_types.h"
#include "runtime/core/description.h"
#include "runtime/core/session.h"
#include "runtime/core/variants.h"

// Declared first, so that it stays hidden like the rest of the runtime.
struct twmodel_session;

#pragma GCC visibility push(default)
#include "runtime/core/c_api.h"
#pragma GCC visibility pop

// The model's own object file defines these (see link/model_object.h).
#pragma GCC visibility push(hidden)
extern "C" const std::byte tilewright_bytecode[];
extern "C" const tilewright::PhaseFunction tilewright_phases[];
extern "C" const tilewright::Routine tilewright_routines[];
// The weights are reached through a pointer, because they may lie more than 2 GB from the code.
extern "C" const std::byte* const tilewright_weights;
#pragma GCC visibility pop

namespace __gnu_cxx {
void __freeres();
}  // namespace __gnu_cxx

struct twmodel_session {
  tilewright::Session session;
};

namespace tilewright {
namespace {

// Larger weights stay mapped from the file, where the system can share them and page them out.
constexpr std::int64_t kMostWeightsInHugePages = std::int64_t{1} << 30;

// Has no destructor, which would keep the library from being unloaded.
thread_local std::array<char, 2048> last_error{};

constinit UnpackedWeights unpacked_weights(/*are_sources_mapped=*/true);

const VariantChoice& choice() {
  static const VariantChoice kChoice = choose_variant(bytecode::decode_variants(tilewright_bytecode));
  return kChoice;
}

const std::byte* weights() {
  static const std::byte* const kWeights = [] {
    const std::vector<bytecode::ByteRange>& hot = choice().variant.hot_weights;
    std::int64_t bytes = 0;
    for (const auto& [begin, end] : hot) bytes += end - begin;
    for (const auto& [begin, end] : hot) {
      if (bytes <= kMostWeightsInHugePages && end - begin >= kHugePageBytes)
        move_to_huge_pages({tilewright_weights + begin, tilewright_weights + end});
    }
    return tilewright_weights;
  }();
  return kWeights;
}

LinkedModel linked_model() {
  const auto& [variant, objection] = choice();
  if (!objection.empty()) throw RunError(objection, RunFailure::kUnsupportedCpu);
  return {program_of(variant), weights(), tilewright_phases + variant.first_phase,
          tilewright_routines + variant.first_routine};
}

tilewright_status fail(RunFailure failure, std::string_view cause) {
  last_error[cause.copy(last_error.data(), last_error.size() - 1)] = '\0';
  return static_cast<tilewright_status>(failure);
}

// No exception may reach the caller.
template <typename Action>
tilewright_status attempt(Action action) {
  try {
    action();
    return TILEWRIGHT_OK;
  } catch (const RunError& error) {
    return fail(error.failure(), error.what());
  } catch (const std::bad_alloc&) {
    return fail(RunFailure::kOutOfMemory, "out of memory");
  } catch (const std::exception& error) {
    return fail(RunFailure::kSystem, error.what());
  }
}

tilewright_driver driver_for(const bytecode::Program& program, const tilewright_driver* given) {
  if (!std::ranges::contains(program.about.metadata, "tilewright.accelerator", [](auto& pair) { return pair.first; }))
    refuse("the library was built for a CPU, so it has no use for a driver");
  return checked_driver(given);
}

tilewright_status run(twmodel_session* session, std::span<const tilewright_input> inputs,
                      std::span<tilewright_output> outputs, const RunOptions& options) {
  return attempt([&] {
    if (session == nullptr) refuse("the session is NULL");
    if (inputs.data() == nullptr && !inputs.empty()) refuse("the inputs are NULL");
    if (outputs.data() == nullptr && !outputs.empty()) refuse("the outputs are NULL");
    session->session.run(inputs, outputs, options);
  });
}

// The library's private C++ runtime keeps a reserve for exceptions, which unloading would otherwise leak.
__attribute__((destructor)) void free_exception_reserve() { __gnu_cxx::__freeres(); }

}  // namespace
}  // namespace tilewright

using tilewright::attempt;
using tilewright::refuse;

const tilewright_model_info* twmodel_info() {
  const tilewright_model_info* info = nullptr;
  attempt([&] {
    static const tilewright::ModelDescription kDescription(program_of(tilewright::choice().variant));
    info = &kDescription.info();
  });
  return info;
}

tilewright_status twmodel_create(int threads, twmodel_session** session) {
  return attempt([&] {
    if (session == nullptr) refuse("there is nowhere to put the session");
    *session = nullptr;
    *session = new twmodel_session{{tilewright::linked_model(), tilewright::unpacked_weights, threads}};
  });
}

tilewright_status twmodel_create_with_driver(int threads, const tilewright_driver* driver, twmodel_session** session) {
  return attempt([&] {
    if (session == nullptr) refuse("there is nowhere to put the session");
    *session = nullptr;
    tilewright::LinkedModel model = tilewright::linked_model();
    const tilewright_driver checked = tilewright::driver_for(model.program, driver);
    *session = new twmodel_session{{std::move(model), tilewright::unpacked_weights, threads, checked}};
  });
}

tilewright_status twmodel_run(twmodel_session* session, const tilewright_input* inputs, size_t input_count,
                              tilewright_output* outputs, size_t output_count) {
  return tilewright::run(session, {inputs, input_count}, {outputs, output_count}, {});
}

tilewright_status twmodel_profile(twmodel_session* session, const tilewright_input* inputs, size_t input_count,
                                  tilewright_output* outputs, size_t output_count, const tilewright_profile* profile) {
  return tilewright::run(session, {inputs, input_count}, {outputs, output_count}, {.profile = profile});
}

tilewright_status twmodel_run_on(twmodel_session* session, const tilewright_input* inputs, size_t input_count,
                                 tilewright_output* outputs, size_t output_count, const tilewright_host* host) {
  return tilewright::run(session, {inputs, input_count}, {outputs, output_count},
                         {.host = host != nullptr ? *host : tilewright_host{}});
}

void twmodel_release(tilewright_output* outputs, size_t output_count) {
  if (outputs != nullptr) std::for_each_n(outputs, output_count, tilewright::release_output);
}

const char* twmodel_last_error() { return tilewright::last_error.data(); }

void twmodel_destroy(twmodel_session* session) { delete session; }
