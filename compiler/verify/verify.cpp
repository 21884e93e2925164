#include "compiler/verify/verify.h"

#include <algorithm>

#include "compiler/budget/promise.h"
#include "compiler/draws.h"
#include "compiler/verify/reference.h"
#include "compiler/verify/rounding.h"
#include "compiler/verify/within_budget.h"

namespace tilewright {
namespace {

bool is_given(const Tolerance& tolerance) { return tolerance.rtol || tolerance.atol || tolerance.rel_l2; }

// The caller's, else the backend's, else that of the test data.
Tolerance tolerance_on(const Library& library, const VerifyOptions& options, const Notes& on_note) {
  const Tolerance& given = options.tolerance;
  if (!is_given(given)) {
    if (const std::optional<Tolerance> own = own_tolerance(library.info(), on_note)) return *own;
  }
  return options.test_data.empty() ? given : tolerance_for(options.test_data, given);
}

std::vector<DataSetResult> results_on(const Library& library, const std::vector<DataSet>& sets,
                                      const Tolerance& tolerance) {
  std::vector<DataSetResult> results;
  for (const DataSet& data : sets) {
    DataSetResult& result = results.emplace_back(data.name, run_and_compare(library, data, tolerance));
    result.passed = std::ranges::all_of(result.outputs, &Comparison::passed);
  }
  return results;
}

// The results for `sets` come first. A library's own budget replaces `tolerance`, unless the caller gave that.
std::vector<DataSetResult> judged(Compilation& compilation, const Library& library, const std::vector<DataSet>& sets,
                                  const VerifyOptions& options, const Tolerance& tolerance) {
  const CompilerOptions& given = compilation.options();
  const std::optional<ErrorBudget> allowance =
      is_given(options.tolerance) ? std::nullopt : allowance_of(library.info(), given.on_note);
  if (!allowance) return results_on(library, sets, tolerance);
  const bool are_generated = options.test_data.empty() && given.model.inputs.empty();
  if (compilation.is_library() || given.calibrate.empty()) {
    if (are_generated)
      compilation.note(
          say("a budget holds for inputs like its samples, and generated ones may not be; see ", Term::kCalibrate));
    return results_within(*allowance, library, sets);
  }

  // Generated inputs then judge the float32 build, which judges the narrowed one on the samples.
  const Library float32 = compilation.float32_backend().float32_library(compilation.log());
  std::vector<DataSetResult> results =
      are_generated ? results_on(float32, sets, tolerance) : results_within(*allowance, library, sets);
  if (are_generated) results.front().name += ", for the float32 build";
  results.append_range(results_on_samples(compilation, *allowance, library, float32));
  return results;
}

Verification verified(Compilation& compilation, const Library& library, const std::vector<DataSet>& sets,
                      const VerifyOptions& options, const Tolerance& tolerance) {
  Verification result{.data_sets = judged(compilation, library, sets, options, tolerance)};
  result.passed = std::ranges::all_of(result.data_sets, &DataSetResult::passed);
  const bool is_by_default = !is_given(options.tolerance) && !tolerance.rel_l2 && !budget_of(library.info());
  if (!result.passed && is_by_default) result.advice = advice_on_rounding(compilation, library, sets, tolerance);
  return result;
}

std::vector<DataSet> data_sets_for(Compilation& compilation, const Library& library, const std::string& test_data) {
  const CompilerOptions& options = compilation.options();
  if (!test_data.empty()) return read_data_sets(test_data, library.info(), options);
  const NamedArrays inputs = compilation.inputs_for(library);
  const Backend& backend = compilation.backend();
  // Beside samples, generated inputs judge the float32 build itself.
  const bool judges_float32 = options.budget && !options.calibrate.empty() && options.model.inputs.empty();
  if (backend.is_judged_by_float32() && !judges_float32)
    return {{"float32 build", inputs, backend.float32_library(compilation.log()).run(inputs)}};
  const bool is_narrow = backend.quantises() || backend.model().trade;
  if (options.model.inputs.empty() && !is_narrow) return varied_data_sets(backend.model(), inputs, options);
  return {reference_data_set(backend.model(), inputs)};
}

}  // namespace

Verification verify(Compilation& compilation, const VerifyOptions& options) {
  const bool has_test_data = !options.test_data.empty();
  if ((!has_test_data || options.per_node) && compilation.is_library()) {
    throw InputError({compilation.source().path, "the reference interpreter cannot run a built library",
                      say("give the .onnx file", options.per_node ? "" : say(", or ", Term::kTestData))});
  }
  const std::string samples = has_test_data ? data_set_folders(options.test_data).front() : "";
  if (!compilation.is_library()) compilation.float32_backend(samples);
  const Backend* backend = compilation.is_library() ? nullptr : &compilation.backend();
  const Library library = compilation.runnable(has_test_data ? Randomness::kAsModelled : Randomness::kRepeating);
  if (has_test_data && backend != nullptr && draws_without_a_seed(backend->model().graph)) {
    compilation.note(say("the model draws random numbers without a seed, so stored outputs may not match; leave out ",
                         Term::kTestData));
  }
  const Tolerance tolerance = tolerance_on(library, options, compilation.options().on_note);
  const std::vector<DataSet> sets = data_sets_for(compilation, library, options.test_data);
  Verification result = verified(compilation, library, sets, options, tolerance);

  const auto worst = std::ranges::min_element(result.data_sets, {}, &DataSetResult::passed);
  const NamedArrays& inputs = sets[std::min(worst - result.data_sets.begin(), std::ssize(sets) - 1)].inputs;
  if (backend != nullptr && backend->quantises()) {
    result.layer_errors = backend->layer_errors(inputs);
  } else if (options.per_node) {
    if (backend->model().trade)
      compilation.note("the nodes are compared in float32, since a budget limits only the outputs");
    result.nodes = compare_nodes(compilation, inputs, tolerance);
  }
  if (result.nodes && result.nodes->first_departure) result.passed = false;
  return result;
}

Verification verify_library(Compilation& compilation, const Library& library, const NamedArrays& inputs,
                            const VerifyOptions& options) {
  return verified(compilation, library,
                  options.test_data.empty() ? std::vector{reference_data_set(compilation.backend().model(), inputs)}
                                            : read_data_sets(options.test_data, library.info(), compilation.options()),
                  options, tolerance_on(library, options, compilation.options().on_note));
}

}  // namespace tilewright
