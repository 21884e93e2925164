// The entry points of a built library. The linker gives them the model's own prefix in place of "twmodel".
#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <new>

#include "runtime/c_types.h"
#include "runtime/session.h"

// Declared first, so that it stays hidden like the rest of the runtime.
struct twmodel_session;

#pragma GCC visibility push(default)
#include "runtime/c_api.h"
#pragma GCC visibility pop

// The model's own object file defines these (see link/model_object.h).
#pragma GCC visibility push(hidden)
extern "C" const std::byte tilewright_plan[];
extern "C" const tilewright::PhaseFunction tilewright_phases[];
// Its start and its end. Code could not reach them directly, since they may be more than 2 GB away.
extern "C" const std::byte* const tilewright_weights[];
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

// The plan's public parts, as C structures.
class Description {
 public:
  Description() : plan_(plan::decode(tilewright_plan)) {
    for (const plan::Port& port : plan_.inputs) inputs_.push_back(describe(port));
    for (const plan::Port& port : plan_.outputs) outputs_.push_back(describe(port));
    for (const auto& [key, value] : plan_.about.metadata) metadata_.push_back({key.c_str(), value.c_str()});
    for (const auto& [label, node, workload, operations, bytes] : plan_.steps) {
      steps_.push_back({label.c_str(), node.c_str(), workload.c_str(), operations, bytes});
    }
    for (const auto& symbol : plan_.symbols) size_names_.push_back(symbol.first.c_str());
    info_ = {.api_version = TILEWRIGHT_API_VERSION,
             .name = plan_.about.name.c_str(),
             .model_hash = plan_.about.model_hash.c_str(),
             .target = plan_.about.target.c_str(),
             .tool_version = plan_.about.tool_version.c_str(),
             .input_count = inputs_.size(),
             .inputs = inputs_.data(),
             .output_count = outputs_.size(),
             .outputs = outputs_.data(),
             .metadata_count = metadata_.size(),
             .metadata = metadata_.data(),
             .step_count = steps_.size(),
             .steps = steps_.data(),
             .size_count = size_names_.size(),
             .size_names = size_names_.data()};
  }

  const tilewright_model_info& info() const { return info_; }

 private:
  tilewright_tensor_info describe(const plan::Port& port) {
    std::vector<const char*>& names = dim_names_.emplace_back();
    for (const std::string& name : port.dim_names) names.push_back(name.c_str());
    return {.name = port.name.c_str(),
            .type = static_cast<std::int32_t>(plan_.values[port.value].type),
            .rank = static_cast<std::int32_t>(port.shape.size()),
            .shape = port.shape.data(),
            .dim_names = names.data(),
            .is_optional = port.default_value != plan::kNoValue ? 1 : 0};
  }

  plan::Plan plan_;
  std::deque<std::vector<const char*>> dim_names_;
  std::vector<tilewright_tensor_info> inputs_;
  std::vector<tilewright_tensor_info> outputs_;
  std::vector<tilewright_metadata> metadata_;
  std::vector<tilewright_step_info> steps_;
  std::vector<const char*> size_names_;
  tilewright_model_info info_{};
};

const std::byte* weights() {
  static const std::byte* const kWeights = [] {
    const std::span all(tilewright_weights[0], tilewright_weights[1]);
    if (std::ssize(all) <= kMostWeightsInHugePages) move_to_huge_pages(all);
    return all.data();
  }();
  return kWeights;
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

tilewright_status run(twmodel_session* session, std::span<const tilewright_input> inputs,
                      std::span<tilewright_output> outputs, const tilewright_profile* profile) {
  return attempt([&] {
    if (session == nullptr) refuse("the session is NULL");
    if (inputs.data() == nullptr && !inputs.empty()) refuse("the inputs are NULL");
    if (outputs.data() == nullptr && !outputs.empty()) refuse("the outputs are NULL");
    session->session.run(inputs, outputs, profile);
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
    static const tilewright::Description kDescription;
    info = &kDescription.info();
  });
  return info;
}

tilewright_status twmodel_create(int threads, twmodel_session** session) {
  return attempt([&] {
    if (session == nullptr) refuse("there is nowhere to put the session");
    *session = nullptr;
    *session = new twmodel_session{
        {{tilewright::plan::decode(tilewright_plan), tilewright::weights(), tilewright_phases}, threads}};
  });
}

tilewright_status twmodel_run(twmodel_session* session, const tilewright_input* inputs, size_t input_count,
                              tilewright_output* outputs, size_t output_count) {
  return tilewright::run(session, {inputs, input_count}, {outputs, output_count}, nullptr);
}

tilewright_status twmodel_profile(twmodel_session* session, const tilewright_input* inputs, size_t input_count,
                                  tilewright_output* outputs, size_t output_count, const tilewright_profile* profile) {
  return tilewright::run(session, {inputs, input_count}, {outputs, output_count}, profile);
}

void twmodel_release(tilewright_output* outputs, size_t output_count) {
  if (outputs != nullptr) std::for_each_n(outputs, output_count, tilewright::release_output);
}

const char* twmodel_last_error() { return tilewright::last_error.data(); }

void twmodel_destroy(twmodel_session* session) { delete session; }
