#include "tilewright/c_compiler.h"

#include <algorithm>
#include <cstring>
#include <ranges>
#include <span>

#include "frontend/tensors/shapes.h"
#include "support/budget.h"
#include "support/error.h"
#include "tilewright/compiler.h"

struct tilewright_compiler {
  tilewright::Compiler compiler;
  tilewright::Notes on_note;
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
Status guarded(const std::function<Status()>& work) {
  try {
    return work();
  } catch (const NotTuned& error) {
    return fail(TILEWRIGHT_COMPILER_CHECK_FAILED, error.what());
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

CompilerOptions options_from(const tilewright_compiler_options& given) {
  CompilerOptions options{.model = {.inputs = text_of(given.inputs),
                                    .freeze_initializers = given.freeze_initializers != 0,
                                    .exact = given.exact != 0},
                          .machine = {.target = text_of(given.target), .workers = texts_of(given.workers)},
                          .accelerator = {.scales = text_of(given.scales)},
                          .calibrate = text_of(given.calibrate),
                          .log = text_of(given.log),
                          .seed = given.seed};
  if (given.input_shapes != nullptr) options.model.input_shapes = parse_shapes({given.input_shapes});
  if (given.dims != nullptr) options.model.dims = parse_dims({given.dims});
  for (const std::string& text : texts_of(given.opt_shapes))
    options.model.opt_shapes.push_back(parse_shapes({text}, Term::kOptShapes));
  BudgetOptions budget{.metric = text_of(given.metric), .metric_command = text_of(given.metric_command)};
  if (given.max_error != 0) budget.max_error = given.max_error;
  options.budget = budget.budget();
  if (given.threads != 0) options.machine.threads = given.threads;
  if (given.on_note != nullptr)
    options.on_note = [given](const Message& message) { given.on_note(given.context, message.text().c_str()); };
  return options;
}

Status open(const tilewright_compiler_options* given, tilewright_compiler** result,
            const std::function<Compiler(const CompilerOptions&)>& make) {
  return guarded([&] {
    required(result, "compiler") = nullptr;
    const CompilerOptions options = options_from(read_options(given));
    *result = new tilewright_compiler{make(options), options.on_note};
    return TILEWRIGHT_COMPILER_OK;
  });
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

const char* tilewright_compiler_last_error() { return last_error.c_str(); }

Status tilewright_compiler_nodes(tilewright_compiler* compiler,
                                 void (*visit)(void* context, const char* name, const char* op_type, const char* domain,
                                               const char* reason),
                                 void* context) {
  return guarded([&] {
    for (const NodeSupport& node : required(compiler, "compiler").compiler.node_support()) {
      required(visit, "visit")(context, node.name.c_str(), node.op_type.c_str(), node.domain.c_str(),
                               node.is_supported ? nullptr : node.reason.text().c_str());
    }
    return TILEWRIGHT_COMPILER_OK;
  });
}

Status tilewright_compiler_tune(tilewright_compiler* compiler, const tilewright_tune_options* options,
                                tilewright_tune_result* result) {
  return guarded([&] {
    const tilewright_tune_options given = read_options(options);
    TuneOptions tuning{.observer = {.on_warning = required(compiler, "compiler").on_note}};
    if (given.trials != 0) tuning.trials = given.trials;
    if (given.seconds != 0) tuning.time_budget = Seconds(given.seconds);
    tuning.observer.on_trial = [&](const TuneProgress& progress) {
      if (given.on_trial != nullptr && given.on_trial(given.context, progress.trials, progress.seconds_left) != 0)
        throw Interrupted();
    };
    const TuneResult tuned = compiler->compiler.tune(tuning);
    if (result != nullptr) {
      *result = {tuned.progress.trials, tuned.progress.failed_trials, tuned.default_cost.amount,
                 tuned.tuned_cost.amount, name_of(tuned.tuned_cost.unit)};
    }
    return TILEWRIGHT_COMPILER_OK;
  });
}

Status tilewright_compiler_build(tilewright_compiler* compiler, const char* path,
                                 const tilewright_build_options* options) {
  return guarded([&] {
    const tilewright_build_options given = read_options(options);
    BuildOptions build{.dump = text_of(given.dump), .require_tuned = given.require_tuned != 0};
    if (given.name != nullptr) build.name = given.name;
    required(compiler, "compiler").compiler.build(&required(path, "path"), build);
    return TILEWRIGHT_COMPILER_OK;
  });
}

Status tilewright_compiler_with_cached_build(tilewright_compiler* compiler, const tilewright_cache_options* options,
                                             void (*load)(void* context, const char* path), void* context) {
  return guarded([&] {
    const tilewright_cache_options given = read_options(options);
    CacheOptions cache{.folder = text_of(given.folder), .require_tuned = given.require_tuned != 0};
    if (given.most_bytes != 0) cache.most_bytes = std::max<std::int64_t>(given.most_bytes, 0);
    if (given.on_warning != nullptr)
      cache.on_warning = [&](const Message& message) { given.on_warning(context, message.text().c_str()); };
    const auto& call = required(load, "load");
    required(compiler, "compiler")
        .compiler.with_cached_build([&](const std::string& path) { call(context, path.c_str()); }, cache);
    return TILEWRIGHT_COMPILER_OK;
  });
}

Status tilewright_compiler_verify(tilewright_compiler* compiler, const char* test_data) {
  return guarded([&] {
    for (const DataSetResult& set : required(compiler, "compiler").compiler.verify({text_of(test_data)}).data_sets) {
      for (const Comparison& output : set.outputs) {
        if (!output.passed())
          return fail(TILEWRIGHT_COMPILER_CHECK_FAILED,
                      concat("'", output.name, "' against ", set.name, ": ", output.difference));
      }
    }
    return TILEWRIGHT_COMPILER_OK;
  });
}
