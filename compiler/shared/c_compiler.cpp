#include "tilewright/c_compiler.h"

#include <algorithm>
#include <atomic>
#include <cfloat>
#include <cstring>
#include <nlohmann/json.hpp>
#include <ranges>
#include <span>

#include "accelerator/driver/emulated_driver.h"
#include "compiler/guard/file_guard.h"
#include "compiler/outputs.h"
#include "compiler/summary.h"
#include "frontend/onnx/declarations.h"
#include "frontend/tensors/shapes.h"
#include "support/budget.h"
#include "support/error.h"
#include "support/json.h"
#include "support/spelling.h"
#include "support/stop_request.h"
#include "tilewright/compiler.h"

struct tilewright_compiler {
  tilewright::Compiler compiler;
  tilewright::Wording wording;
  std::atomic<bool> is_interrupted = false;
  std::string summary = "{}";
};

namespace tilewright {
namespace {

using Status = tilewright_compiler_status;

thread_local std::string last_error;

Status fail(Status status, std::string text) {
  last_error = std::move(text);
  return status;
}

// No exception may reach C.
Status guarded(const Wording& wording, const std::function<Status()>& work) {
  try {
    return work();
  } catch (const NotTuned& error) {
    return fail(TILEWRIGHT_COMPILER_CHECK_FAILED, error.message().text(wording));
  } catch (const InputError& error) {
    return fail(TILEWRIGHT_COMPILER_BAD_INPUT, error.message().text(wording));
  } catch (const std::bad_alloc&) {
    return fail(TILEWRIGHT_COMPILER_BAD_INPUT, "out of memory");
  } catch (const Interrupted& error) {
    return fail(TILEWRIGHT_COMPILER_INTERRUPTED, error.what());
  } catch (const std::exception& error) {
    const bool is_ours = dynamic_cast<const std::logic_error*>(&error) != nullptr;
    return fail(is_ours ? TILEWRIGHT_COMPILER_INTERNAL_ERROR : TILEWRIGHT_COMPILER_BAD_INPUT, error.what());
  }
}

template <typename T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) throw InputError({name, "it may not be NULL"});
  return *pointer;
}

Status call_on(tilewright_compiler* handle, const std::function<Status(Compiler&)>& work) {
  if (handle == nullptr) return fail(TILEWRIGHT_COMPILER_BAD_INPUT, "compiler: it may not be NULL");
  const StopRequest request(handle->is_interrupted);
  const Status status = guarded(handle->wording, [&] {
    stop_if_requested();
    return work(handle->compiler);
  });
  if (status == TILEWRIGHT_COMPILER_INTERRUPTED) handle->is_interrupted = false;
  return status;
}

// A caller that was compiled against an older header passes fewer fields. One with a newer header may pass more, as
// long as it leaves those at their defaults.
template <typename Options>
Options read_options(const Options* given) {
  Options options{};
  if (given == nullptr) return options;
  const std::span bytes(reinterpret_cast<const std::byte*>(given), given->size);
  if (bytes.size() < sizeof given->size) throw InputError({"options", "its size is not set", "set it to its sizeof"});
  if (std::ranges::any_of(bytes | std::views::drop(sizeof options), [](std::byte byte) { return byte != std::byte{}; }))
    throw InputError({"options", "it sets a field that this version does not have", "update Tilewright"});
  std::memcpy(&options, given, std::min(bytes.size(), sizeof options));
  return options;
}

std::string text_of(const char* text) { return text != nullptr ? text : ""; }

std::vector<std::string> texts_of(const char* const* list) {
  std::vector<std::string> texts;
  for (; list != nullptr && *list != nullptr; ++list) texts.emplace_back(*list);
  return texts;
}

Wording wording_from(const char* const* pairs) {
  return [words = texts_of(pairs)](Term term) {
    std::string field = field_wording(term);
    for (std::size_t i = 0; i + 1 < words.size(); i += 2) {
      if (words[i] == field) return words[i + 1];
    }
    return field;
  };
}

CompilerOptions options_from(const tilewright_compiler_options& given, const Wording& wording) {
  CompilerOptions options{.model = {.inputs = text_of(given.inputs),
                                    .freeze_initializers = given.freeze_initializers != 0,
                                    .exact = given.exact != 0},
                          .machine = {.target = text_of(given.target),
                                      .workers = texts_of(given.workers),
                                      .host = text_of(given.host),
                                      .driver = text_of(given.driver)},
                          .accelerator = {.scales = text_of(given.scales)},
                          .calibrate = text_of(given.calibrate),
                          .log = text_of(given.log),
                          .seed = given.seed};
  if (given.input_shapes != nullptr) options.model.input_shapes = parse_shapes({given.input_shapes});
  if (given.dims != nullptr) options.model.dims = parse_dims({given.dims});
  if (given.opt_dims != nullptr) options.model.opt_dims = parse_dims({given.opt_dims}, Term::kOptDims);
  for (const std::string& text : texts_of(given.opt_shapes))
    options.model.opt_shapes.push_back(parse_shapes({text}, Term::kOptShapes));
  BudgetOptions budget{.metric = text_of(given.metric), .metric_command = text_of(given.metric_command)};
  if (given.max_error != 0) budget.max_error = given.max_error == DBL_MIN ? 0 : given.max_error;
  options.budget = budget.budget();
  if (given.threads != 0) options.machine.threads = given.threads;
  if (given.worker_copies != 0) options.machine.worker_copies = given.worker_copies;
  if (given.on_note != nullptr)
    options.on_note = [given, wording](const Message& message) {
      given.on_note(given.context, message.text(wording).c_str());
    };
  return options;
}

Status open(const tilewright_compiler_options* options, tilewright_compiler** result,
            const std::function<Compiler(const CompilerOptions&)>& make) {
  Wording wording = field_wording;
  return guarded(wording, [&] {
    required(result, "compiler") = nullptr;
    const tilewright_compiler_options given = read_options(options);
    wording = wording_from(given.wording);
    *result = new tilewright_compiler{make(options_from(given, wording)), wording};
    return TILEWRIGHT_COMPILER_OK;
  });
}

BuildOptions prepare_build(const Compiler& compiler, const std::string& path, const tilewright_build_options* options) {
  const tilewright_build_options given = read_options(options);
  BuildOptions build{.dump = text_of(given.dump), .require_tuned = given.require_tuned != 0};
  if (given.name != nullptr) build.name = given.name;
  if (given.guard_files == 0) return build;
  check_destination(path, build);
  const Compilation& compilation = compiler.compilation();
  FileGuard guard("the library");
  guard.uses(compilation.source().bytes ? "" : compilation.source().path, compilation.options());
  guard.writes_library(path, compilation.options());
  if (!build.dump.empty()) guard.writes_series("the dump", build.dump, "plan", ".txt");
  guard.check();
  return build;
}

// The result refers to `given`.
TuneOptions tuning_from(const tilewright_tune_options& given, const Notes& on_note) {
  TuneOptions tuning{.observer = {.on_warning = on_note}};
  if (given.trials != 0) tuning.trials = given.trials;
  if (given.no_trials != 0) tuning.trials = 0;
  if (given.seconds != 0) tuning.time_budget = Seconds(given.seconds);
  if (given.time_budget != nullptr) tuning.time_budget = parse_duration(given.time_budget, "time_budget");
  if (given.on_stage != nullptr)
    tuning.observer.on_stage = [&given](const std::string& stage) { given.on_stage(given.context, stage.c_str()); };
  tuning.observer.on_trial = [&given](const TuneProgress& progress) {
    if (given.on_trial != nullptr && given.on_trial(given.context, progress.trials, progress.seconds_left) != 0)
      throw Interrupted();
  };
  return tuning;
}

}  // namespace
}  // namespace tilewright

using namespace tilewright;

Status tilewright_compiler_open(const char* path, const tilewright_compiler_options* options,
                                tilewright_compiler** compiler) {
  return open(options, compiler, [&](const CompilerOptions& read) { return Compiler(&required(path, "path"), read); });
}

Status tilewright_compiler_open_bytes(const void* bytes, size_t count, const char* weights_folder,
                                      const tilewright_compiler_options* options, tilewright_compiler** compiler) {
  return open(options, compiler, [&](const CompilerOptions& read) {
    return Compiler::from_bytes({&required(static_cast<const char*>(bytes), "bytes"), count}, read,
                                text_of(weights_folder));
  });
}

void tilewright_compiler_close(tilewright_compiler* compiler) { delete compiler; }

void tilewright_compiler_interrupt(tilewright_compiler* compiler) {
  if (compiler != nullptr) compiler->is_interrupted = true;
}

const char* tilewright_compiler_summary(const tilewright_compiler* compiler) {
  return compiler != nullptr ? compiler->summary.c_str() : nullptr;
}

const char* tilewright_compiler_last_error() { return last_error.c_str(); }

Status tilewright_compiler_nodes(tilewright_compiler* compiler,
                                 void (*visit)(void* context, const char* name, const char* op_type, const char* domain,
                                               const char* reason),
                                 void* context) {
  return call_on(compiler, [&](const Compiler& own) {
    for (const NodeSupport& node : own.node_support()) {
      required(visit, "visit")(context, node.name.c_str(), node.op_type.c_str(), node.domain.c_str(),
                               node.is_supported ? nullptr : node.reason.text(compiler->wording).c_str());
    }
    return TILEWRIGHT_COMPILER_OK;
  });
}

Status tilewright_compiler_open_dims(tilewright_compiler* compiler,
                                     void (*visit)(void* context, const char* name, const char* denotation),
                                     void* context) {
  return call_on(compiler, [&](const Compiler& own) {
    for (const auto& [name, denotation] : open_dimensions(own.compilation().source()))
      required(visit, "visit")(context, name.c_str(), denotation.c_str());
    return TILEWRIGHT_COMPILER_OK;
  });
}

Status tilewright_compiler_tune(tilewright_compiler* compiler, const tilewright_tune_options* options,
                                tilewright_tune_result* result) {
  return call_on(compiler, [&](Compiler& own) {
    Compilation& compilation = own.compilation();
    const tilewright_tune_options given = read_options(options);
    TuneOptions tuning = tuning_from(given, compilation.options().on_note);
    const std::string library = text_of(given.library);
    const BuildOptions build = library.empty() ? BuildOptions{} : prepare_build(own, library, given.build);
    compilation.testbed().require_tunable();
    const auto start = std::chrono::steady_clock::now();  // Time in a worker's queue is not spent from the budget.
    const auto elapsed = [&] { return Seconds(std::chrono::steady_clock::now() - start); };
    if (!library.empty()) own.check_build(library, build);
    if (tuning.time_budget) *tuning.time_budget -= elapsed();

    const TuneResult tuned = own.tune(tuning);
    if (!library.empty()) own.build(library, build);
    compiler->summary = json_text(tuning_summary(compilation, tuned, elapsed(), library));
    if (result != nullptr) {
      *result = {tuned.progress.trials, tuned.progress.failed_trials, tuned.default_cost.amount,
                 tuned.tuned_cost.amount, name_of(tuned.tuned_cost.unit)};
    }
    return TILEWRIGHT_COMPILER_OK;
  });
}

Status tilewright_compiler_build(tilewright_compiler* compiler, const char* path,
                                 const tilewright_build_options* options) {
  return call_on(compiler, [&](const Compiler& own) {
    const std::string library = &required(path, "path");
    const BuildResult built = own.build(library, prepare_build(own, library, options));
    compiler->summary = json_text(build_summary(own.compilation(), built, library));
    return TILEWRIGHT_COMPILER_OK;
  });
}

Status tilewright_compiler_with_cached_build(tilewright_compiler* compiler, const tilewright_cache_options* options,
                                             void (*load)(void* context, const char* path), void* context) {
  return call_on(compiler, [&](const Compiler& own) {
    const tilewright_cache_options given = read_options(options);
    CacheOptions cache{.folder = text_of(given.folder), .require_tuned = given.require_tuned != 0};
    if (given.most_bytes != 0) cache.most_bytes = std::max<std::int64_t>(given.most_bytes, 0);
    if (given.on_warning != nullptr)
      cache.on_warning = [&](const Message& message) { given.on_warning(context, message.text().c_str()); };
    const auto& call = required(load, "load");
    own.with_cached_build([&](const std::string& path) { call(context, path.c_str()); }, cache);
    return TILEWRIGHT_COMPILER_OK;
  });
}

Status tilewright_compiler_verify(tilewright_compiler* compiler, const char* test_data) {
  return call_on(compiler, [&](Compiler& own) {
    for (const DataSetResult& set : own.verify({text_of(test_data)}).data_sets) {
      for (const Comparison& output : set.outputs) {
        if (!output.passed())
          return fail(TILEWRIGHT_COMPILER_CHECK_FAILED,
                      concat("'", output.name, "' against ", set.name, ": ", output.difference));
      }
    }
    return TILEWRIGHT_COMPILER_OK;
  });
}

const tilewright_driver* tilewright_emulator() { return &tilewright::clocked_emulated_driver(); }
