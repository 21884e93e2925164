#include "measure/worker/model_call.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <deque>
#include <memory>

#include "support/cache_list.h"

namespace tilewright {
namespace {

// Views of arrays, which must outlive them.
class CInputs {
 public:
  explicit CInputs(const NamedArrays& arrays) {
    for (const auto& [name, array] : arrays) {
      inputs_.push_back({.name = name.empty() ? nullptr : name.c_str(),
                         .type = static_cast<std::int32_t>(array.type()),
                         .rank = static_cast<std::int32_t>(array.dims().size()),
                         .shape = array.dims().data(),
                         .data = array.type() == DType::kString ? view_strings(array) : array.bytes().data()});
    }
  }

  std::span<const tilewright_input> all() const { return inputs_; }

 private:
  const void* view_strings(const Array& array) {
    std::vector<tilewright_string>& views = strings_.emplace_back();
    for (const std::string& text : array.elements<std::string>()) views.push_back({text.data(), text.size()});
    return views.data();
  }

  std::vector<tilewright_input> inputs_;
  std::deque<std::vector<tilewright_string>> strings_;
};

Array copy_of(const tilewright_output& output) {
  Array array(static_cast<DType>(output.type), Dims(output.shape, output.shape + output.rank));
  if (array.type() == DType::kString) {
    std::ranges::transform(std::span(static_cast<const tilewright_string*>(output.data), array.size()),
                           array.elements<std::string>().begin(),
                           [](const tilewright_string& text) { return std::string(text.data, text.size); });
  } else {
    std::memcpy(array.bytes().data(), output.data, output.bytes);
  }
  return array;
}

// The outputs, with each cache of fixed room bound to its input, as a program that generates text would have it.
// Those inputs are replaced with copies, because others share their memory.
std::vector<tilewright_output> outputs_in_place(const tilewright_model_info& info, NamedArrays& inputs) {
  std::vector<tilewright_output> outputs(info.output_count);
  for (const auto& [key, value] : std::span(info.metadata, info.metadata_count)) {
    for (const Cache& cache : std::string_view(key) == kCachesKey ? parse_caches(value) : std::vector<Cache>{}) {
      if (cache.appends || cache.input >= info.input_count || cache.output >= outputs.size()) continue;
      const auto past = std::ranges::find(inputs, info.inputs[cache.input].name, &NamedArray::name);
      if (past == inputs.end() || past->array.type() == DType::kString) continue;
      past->array = past->array.cloned();
      outputs[cache.output] = {nullptr, past->array.bytes().data(), past->array.bytes().size()};
    }
  }
  return outputs;
}

CallResult call_with(std::vector<tilewright_output> outputs, const ModelEntry& model, const NamedArrays& inputs,
                     const CallKind& kind) {
  const CInputs views(inputs);
  CallResult result;
  if (kind.wants_profile) {
    result.step_seconds.resize(model.info->step_count);
    result.step_calls.resize(model.info->step_count);
    result.sizes.resize(model.info->size_count);
  }
  const tilewright_profile profile{result.step_seconds.data(), result.step_calls.data(), result.sizes.data()};
  const auto release = [&](auto* /*held*/) { model.release(outputs); };
  for (int run = 1; run <= kind.runs; ++run) {
    const std::unique_ptr<decltype(outputs), decltype(release)> held(&outputs, release);
    const auto start = std::chrono::steady_clock::now();
    model.run(views.all(), outputs, kind.wants_profile ? &profile : nullptr);
    result.seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    if (kind.wants_outputs && run == kind.runs)
      std::ranges::transform(outputs, std::back_inserter(result.outputs), copy_of);
  }
  return result;
}

}  // namespace

CallResult call_model(const ModelEntry& model, const NamedArrays& inputs, const CallKind& kind) {
  if (!kind.wants_outputs) {
    NamedArrays own = inputs;
    const std::vector<tilewright_output> in_place = outputs_in_place(*model.info, own);
    const auto is_bound = [](const tilewright_output& output) { return output.data != nullptr; };
    try {
      if (std::ranges::any_of(in_place, is_bound)) return call_with(in_place, model, own, kind);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // These inputs need a longer cache, or are refused below.
    }
  }
  return call_with(std::vector<tilewright_output>(model.info->output_count), model, inputs, kind);
}

}  // namespace tilewright
