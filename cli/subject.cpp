#include "cli/subject.h"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "cli/output.h"
#include "cli/workers.h"
#include "compiler/random_models.h"
#include "support/error.h"
#include "support/text.h"
#include "target/targets.h"

namespace tilewright {
namespace {

Subject load_library(const SharedOptions& options) {
  if (!options.target.empty() || options.no_graph_passes || options.freeze_initializers || options.exact) {
    throw InputError(
        {options.model,
         "--target, --exact, --freeze-initializers and --no-graph-passes cannot change a library that is built",
         "give the .onnx file instead"});
  }
  const Library library = Library::load(options.model, static_cast<int>(options.threads.value_or(0)), options.workers);
  Target target = parse_target(library.info().target, options.model);
  target.threads = static_cast<int>(options.threads.value_or(std::min(target.threads, cores_at_hand(options))));
  return {library, target};
}

// For a library, the shape options choose the sizes of the inputs.
NamedArrays generate_library_inputs(const Library& library, const SharedOptions& options) {
  const ModelOptions given = model_options(options);
  std::vector<Port> ports = library.info().inputs;
  for (const auto& [name, value] : given.import.dims) {
    std::int64_t uses = 0;
    for (Port& port : ports) {
      uses += std::ranges::count(port.type.shape, size_symbol(name));
      std::ranges::replace(port.type.shape, size_symbol(name), Expr(value));
    }
    if (uses == 0) throw InputError({"--dim", concat("no input of the library has the dimension '", name, "'")});
  }
  NamedShapes shapes = given.import.input_shapes;
  if (!given.opt_shapes.empty()) shapes.insert_range(given.opt_shapes.front());
  std::vector<std::string> notes;
  const SizeValues sizes = typical_sizes(ports, shapes, &notes);
  std::ranges::for_each(notes, note);
  return generate_inputs(ports, sizes, options.seed);
}

}  // namespace

Log chosen_log(const SharedOptions& options) {
  if (options.db != SharedOptions{}.db && !std::filesystem::exists(options.db)) {
    note(concat("the log '", options.db, "' does not exist, so nothing is tuned"));
  }
  return Log::open_to_read(options.db);
}

std::string_view name_of(Coverage coverage) {
  return coverage == Coverage::kTuned ? "tuned" : coverage == Coverage::kBorrowed ? "borrowed" : "default";
}

std::string coverage_text(const Resolution& resolution) {
  return concat(count_of(std::ssize(resolution.workloads), "task"), ": ", resolution.count(Coverage::kTuned),
                " tuned, ", resolution.count(Coverage::kBorrowed), " borrowed, ", resolution.count(Coverage::kDefault),
                " default");
}

void add_coverage_fields(nlohmann::ordered_json& json, const Resolution& resolution) {
  json["task_count"] = resolution.workloads.size();
  json["tuned_task_count"] = resolution.count(Coverage::kTuned);
  json["borrowed_task_count"] = resolution.count(Coverage::kBorrowed);
}

Subject open_subject(const SharedOptions& options, bool repeats_draws) {
  if (is_library_file(options.model)) return load_library(options);
  const Target target = chosen_target(options);
  require_runnable(target, options);
  Model model = chosen_model(options);
  if (repeats_draws) model = with_repeating_draws(std::move(model));
  const Resolution resolution = resolve(model, chosen_log(options), target);
  if (resolution.count(Coverage::kDefault) < std::ssize(resolution.workloads)) note(coverage_text(resolution));
  return {Library::build(model, resolution.recipe, target, options.workers), model.offload ? model.host : target,
          std::move(model)};
}

NamedArrays inputs_for(const Subject& subject, const SharedOptions& options) {
  if (options.inputs.empty()) note("the inputs are generated; give real ones with --inputs");
  if (subject.model) return sample_inputs(*subject.model, options.seed);
  return options.inputs.empty() ? generate_library_inputs(subject.library, options) : read_tensors(options.inputs);
}

std::string type_text(const Array& array) { return concat(name_of(array.type()), "[", join(array.dims(), ","), "]"); }

}  // namespace tilewright
