#include "compiler/compilation.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "support/format.h"

namespace tilewright {
namespace {

// For a library, the options' shapes choose the sizes of the inputs.
NamedArrays generate_library_inputs(const Library& library, const CompilerOptions& options) {
  const ModelOptions& given = options.model;
  std::vector<Port> ports = library.info().inputs;
  for (const auto& [name, value] : given.dims) {
    std::int64_t uses = 0;
    for (Port& port : ports) {
      uses += std::ranges::count(port.type.shape, size_symbol(name));
      std::ranges::replace(port.type.shape, size_symbol(name), Expr(value));
    }
    if (uses == 0) throw InputError({Term::kDims, concat("no input of the library has the dimension '", name, "'")});
  }
  NamedShapes shapes = given.input_shapes;
  if (!given.opt_shapes.empty()) shapes.insert_range(given.opt_shapes.front());
  return generate_inputs(ports, typical_sizes(ports, shapes, options.on_note), options.seed);
}

std::ptrdiff_t count(const Tasks& tasks, Coverage coverage) {
  return std::ranges::count(tasks, coverage, &TaskInfo::coverage);
}

}  // namespace

bool Compilation::is_library() const { return !source_.bytes && is_library_file(source_.path); }

const Testbed& Compilation::testbed() {
  return testbed_ ? *testbed_ : testbed_.emplace(options_.machine, options_.on_note);
}

const Backend& Compilation::backend(const std::string& samples) {
  if (backend_) return *backend_;
  if (is_library())
    throw InputError({source_.path, "this is a built library, and a model is needed", "give the .onnx file"});
  const Testbed& machines = testbed();
  backend_ = open_backend(load_model(source_, options_.model, options_.on_note, samples), machines, options_);
  return *backend_;
}

const Log& Compilation::log() {
  return log_ ? *log_ : log_.emplace(options_.log.empty() ? Log::in_memory() : Log::open_to_read(options_.log));
}

const Log& Compilation::log_to_write() {
  resolution_.reset();
  return options_.log.empty() ? log() : log_.emplace(Log::open_to_write(options_.log));
}

const Resolution& Compilation::resolution() {
  const Log& records = log();  // A bad log is found sooner than a model is loaded.
  return resolution_ ? *resolution_ : resolution_.emplace(resolve(backend(), records));
}

Library Compilation::runnable(Randomness randomness) {
  if (!is_library()) {
    testbed().require_runnable();
    const Tasks tasks = resolution().tasks();
    if (count(tasks, Coverage::kDefault) < std::ssize(tasks)) note(coverage_text(tasks));
    return backend().build_and_load(resolution().plan, randomness);
  }
  const ModelOptions& model = options_.model;
  if (!options_.machine.target.empty() || model.no_graph_passes || model.freeze_initializers || model.exact) {
    throw InputError({source_.path,
                      say(Term::kTarget, ", ", Term::kExact, ", ", Term::kFreezeInitializers, " and ",
                          Term::kNoGraphPasses, " cannot change a library that is built"),
                      "give the .onnx file instead"});
  }
  if (!library_) library_ = Library::load(source_.path, options_.machine.threads.value_or(0), testbed().workers());
  return *library_;
}

CpuTarget Compilation::cpu_running(const Library& library) {
  CpuTarget cpu = library.info().target;
  if (is_library()) cpu.threads = options_.machine.threads.value_or(std::min(cpu.threads, testbed().machine().threads));
  return cpu;
}

NamedArrays Compilation::inputs_for(const Library& library) {
  const std::string& given = options_.model.inputs;
  if (given.empty()) note(say("the inputs are generated; give real ones with ", Term::kInputs));
  if (!is_library()) return sample_inputs(backend().model(), options_.seed);
  return given.empty() ? generate_library_inputs(library, options_) : read_tensors(given);
}

std::string_view name_of(Coverage coverage) {
  return coverage == Coverage::kTuned ? "tuned" : coverage == Coverage::kBorrowed ? "borrowed" : "default";
}

std::string coverage_text(const Tasks& tasks) {
  return concat(count_of(std::ssize(tasks), "task"), ": ", count(tasks, Coverage::kTuned), " tuned, ",
                count(tasks, Coverage::kBorrowed), " borrowed, ", count(tasks, Coverage::kDefault), " default");
}

nlohmann::ordered_json coverage_fields(const Tasks& tasks) {
  return {{"task_count", tasks.size()},
          {"tuned_task_count", count(tasks, Coverage::kTuned)},
          {"borrowed_task_count", count(tasks, Coverage::kBorrowed)}};
}

}  // namespace tilewright
