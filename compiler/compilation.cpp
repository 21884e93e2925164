#include "compiler/compilation.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>

#include "compiler/accelerator/cycles.h"
#include "compiler/budget/logged_trades.h"
#include "compiler/budget/promise.h"
#include "compiler/fleet.h"
#include "support/budget.h"
#include "support/format.h"
#include "target/cpu.h"

namespace tilewright {
namespace {

// A library lists only the model's names, and does not say which dimensions of one name it needs to be equal.
void separate_conflicting_uses(std::vector<Port>& ports, const NamedShapes& shapes) {
  SizeValues sizes;
  for (Port& port : ports) {
    if (!shapes.contains(port.name)) continue;
    for (const auto& [extent, given] : std::views::zip(port.type.shape, shapes.at(port.name))) {
      if (extent.op() == Op::kSize && sizes.emplace(extent->name, given).first->second != given) extent = given;
    }
  }
}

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
  separate_conflicting_uses(ports, shapes);
  const SizeValues sizes = typical_sizes(ports, given_sizes(ports, shapes, given.opt_dims), options.on_note);
  return with_valid_sequences(generate_inputs(ports, sizes, options.seed), containers_in(library.info().metadata));
}

std::ptrdiff_t count(const Tasks& tasks, Coverage coverage) {
  return std::ranges::count(tasks, coverage, &TaskInfo::coverage);
}

// A script may give every command the same budget, so one that the library keeps anyway is no mistake.
void require_kept(ErrorBudget budget, const Library& library, const std::string& path) {
  budget.command.clear();
  const std::optional<ErrorBudget> own = budget_of(library.info());
  if (own && implies(*own, budget)) return;
  throw InputError({path,
                    say(Term::kMaxError, " cannot change a library that is built, and this one ",
                        own ? "has a budget of " + to_text(*own) : "has no budget"),
                    "leave it out, or give the .onnx file instead"});
}

[[noreturn]] void refuse_driver(const std::string& subject) {
  throw InputError({Term::kDriver, concat("a driver runs an accelerator's code, and ", subject, " for a CPU alone"),
                    say("leave it out, or build with ", Term::kTarget, " for an accelerator")});
}

}  // namespace

Compilation::Compilation(ModelSource source, CompilerOptions options)
    : source_(std::move(source)), options_(std::move(options)) {
  if (!options_.budget) return;
  check_budget(*options_.budget);
  if (options_.model.exact) {
    throw InputError({.cause = say(Term::kExact, " asks for plain sums, and ", Term::kMaxError, " gives them up"),
                      .fix = "keep one"});
  }
}

Compilation::Compilation(Compilation& whole, const CpuTarget& cpu, CompilerOptions options)
    : source_(whole.source_),
      options_(std::move(options)),
      testbed_(whole.testbed().with_target(cpu)),
      float32_(open_backend(whole.float32_backend().model(), testbed(), options_)),
      log_(whole.log()) {}

bool Compilation::is_library() const { return !source_.bytes && is_library_file(source_.path); }

const Testbed& Compilation::testbed() {
  return testbed_ ? *testbed_ : testbed_.emplace(options_.machine, options_.on_note);
}

const Backend& Compilation::float32_backend(const std::string& samples) {
  if (float32_) return *float32_;
  if (is_library())
    throw InputError({source_.path, "this is a built library, and a model is needed", "give the .onnx file"});
  const Testbed& machines = testbed();
  if (!options_.machine.driver.empty() && cpu_of(machines.target()) != nullptr) refuse_driver("the target is");
  float32_ =
      open_backend(load_model(source_, options_.model, options_.on_note, samples, cpu_of(machines.target()) != nullptr),
                   machines, options_);
  return *float32_;
}

const Backend& Compilation::backend() { return trade() && narrowed_ ? *narrowed_ : float32_backend(); }

const std::optional<Trade>& Compilation::trade() {
  if (options_.budget && !trade_) {
    const Log& records = log();
    const Backend& float32 = float32_backend();
    adopt(float32.trade_to_build(records));
  }
  return trade_;
}

void Compilation::adopt(Trade trade) {
  if (trade.arithmetics().empty() && !(trade_ && trade_->arithmetics().empty()))
    note(concat("no layer gains within a budget of ", printable(to_text(trade.budget)),
                ", so this is the float32 build"));
  std::optional<Model> model = float32_backend().traded_model(trade);
  narrowed_ = model ? open_backend(*std::move(model), testbed(), options_) : nullptr;
  trade_ = std::move(trade);
  resolution_.reset();
  variants_.clear();
}

const Log& Compilation::log() {
  return log_ ? *log_ : log_.emplace(options_.log.empty() ? Log::in_memory() : Log::open_to_read(options_.log));
}

const Log& Compilation::log_to_write() {
  resolution_.reset();
  variants_.clear();
  return options_.log.empty() ? log() : log_.emplace(Log::open_to_write(options_.log));
}

const Resolution& Compilation::resolution() {
  const Log& records = log();  // A bad log is found sooner than a model is loaded.
  return resolution_ ? *resolution_ : resolution_.emplace(resolve(backend(), records));
}

const std::vector<std::unique_ptr<Compilation>>& Compilation::variants() {
  if (variants_.empty() && !testbed().fleet().empty()) variants_ = open_variants(*this);
  return variants_;
}

Compilation& Compilation::principal() {
  return variants().empty() ? *this : *variants_[nearest_member(testbed().machine(), testbed().fleet())];
}

Library Compilation::runnable(Randomness randomness) {
  if (!is_library()) {
    testbed().require_runnable();
    if (!testbed().fleet().empty()) note("this runs only " + variant_text(testbed()));
    const Tasks tasks = resolution().tasks();
    if (count(tasks, Coverage::kDefault) < std::ssize(tasks)) note(coverage_text(tasks));
    return backend().build_and_load(resolution().plan, randomness);
  }
  const ModelOptions& model = options_.model;
  const MachineOptions& machine = options_.machine;
  if (!machine.target.empty() || !machine.host.empty() || model.no_graph_passes || model.freeze_initializers ||
      model.exact) {
    throw InputError({source_.path,
                      say(Term::kTarget, ", ", Term::kHost, ", ", Term::kExact, ", ", Term::kFreezeInitializers,
                          " and ", Term::kNoGraphPasses, " cannot change a library that is built"),
                      "give the .onnx file instead"});
  }
  if (!library_) library_ = Library::load(source_.path, machine.threads.value_or(0), testbed().workers());
  if (!machine.driver.empty() && !cycle_report_of(library_->info())) refuse_driver("this library is");
  if (options_.budget) require_kept(*options_.budget, *library_, source_.path);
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
  return given.empty() ? generate_library_inputs(library, options_)
                       : read_tensors(given, containers_in(library.info().metadata));
}

std::string_view name_of(Coverage coverage) {
  return coverage == Coverage::kTuned ? "tuned" : coverage == Coverage::kBorrowed ? "borrowed" : "default";
}

std::string label_with_arithmetic(const TaskInfo& task) {
  return task.arithmetic == kFloat32Arithmetic.name ? task.label : concat(task.label, " in ", task.arithmetic);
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
