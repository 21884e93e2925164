#include "compiler/verify/verify.h"

#include <algorithm>

#include "compiler/draws.h"
#include "compiler/verify/reference.h"

namespace tilewright {
namespace {

// The caller's, else the backend's, else that of the test data.
Tolerance tolerance_on(const Library& library, const VerifyOptions& options, const Notes& on_note) {
  const Tolerance& given = options.tolerance;
  if (!given.rtol && !given.atol && !given.rel_l2) {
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

std::vector<DataSet> data_sets_for(Compilation& compilation, const Library& library, const std::string& test_data) {
  const CompilerOptions& options = compilation.options();
  if (!test_data.empty()) return read_data_sets(test_data, library.info(), options);
  const NamedArrays inputs = compilation.inputs_for(library);
  const Backend& backend = compilation.backend();
  if (options.model.inputs.empty() && !backend.quantises()) return varied_data_sets(backend.model(), inputs, options);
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
  const Backend* backend = compilation.is_library() ? nullptr : &compilation.backend(samples);
  const Library library = compilation.runnable(has_test_data ? Randomness::kAsModelled : Randomness::kRepeating);
  if (has_test_data && backend != nullptr && draws_without_a_seed(backend->model().graph)) {
    compilation.note(say("the model draws random numbers without a seed, so stored outputs may not match; leave out ",
                         Term::kTestData));
  }
  const Tolerance tolerance = tolerance_on(library, options, compilation.options().on_note);
  const std::vector<DataSet> sets = data_sets_for(compilation, library, options.test_data);
  Verification result{.data_sets = results_on(library, sets, tolerance)};

  const auto worst = std::ranges::min_element(result.data_sets, {}, &DataSetResult::passed);
  const NamedArrays& inputs = sets[worst - result.data_sets.begin()].inputs;
  if (backend != nullptr && backend->quantises()) {
    result.layer_errors = backend->layer_errors(inputs);
  } else if (options.per_node) {
    result.nodes = compare_nodes(compilation, inputs, tolerance);
  }
  result.passed = worst->passed && !(result.nodes && result.nodes->first_departure);
  return result;
}

std::vector<DataSetResult> verify_library(Compilation& compilation, const Library& library, const NamedArrays& inputs,
                                          const VerifyOptions& options) {
  return results_on(library,
                    options.test_data.empty()
                        ? std::vector{reference_data_set(compilation.backend().model(), inputs)}
                        : read_data_sets(options.test_data, library.info(), compilation.options()),
                    tolerance_on(library, options, compilation.options().on_note));
}

}  // namespace tilewright
