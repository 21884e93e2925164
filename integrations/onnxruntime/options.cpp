#include "integrations/onnxruntime/options.h"

#include <onnxruntime_session_options_config_keys.h>

#include <algorithm>
#include <functional>
#include <map>
#include <ranges>

#include "frontend/tensors/shapes.h"
#include "support/budget.h"
#include "support/format.h"
#include "support/spelling.h"
#include "target/cpu.h"

namespace tilewright::provider {
namespace {

// ONNX Runtime files a provider's options among the session's, under this.
constexpr std::string_view kPrefix = "ep.tilewrightexecutionprovider.";

using Reader = std::function<void(const std::string& text, const std::string& key)>;

Reader text_into(std::string& field) {
  return [&field](const std::string& text, const std::string& /*key*/) { field = text; };
}

Reader flag_into(bool& field) {
  return [&field](const std::string& text, const std::string& key) {
    field = text == "1" || text == "true" || text == "True";
    if (!field && text != "0" && text != "false" && text != "False")
      throw InputError({key, concat("'", printable(text), "' is neither true nor false"), "give 1 or 0"});
  };
}

std::map<std::string, Reader> readers_into(Options& options, BudgetOptions& budget) {
  CompilerOptions& compiler = options.compiler;
  ModelOptions& model = compiler.model;
  return {
      {"db", text_into(compiler.log)},
      {"require_tuned", flag_into(options.cache.require_tuned)},
      {"target", text_into(compiler.machine.target)},
      {"host", text_into(compiler.machine.host)},
      {"threads", [&](auto& text, auto& key) { compiler.machine.threads = parse_integer(text, key, 1, kMostThreads); }},
      {"input_shapes", [&](auto& text, auto& /*key*/) { model.input_shapes = parse_shapes({text}); }},
      {"dim", [&](auto& text, auto& /*key*/) { model.dims = parse_dims({text}); }},
      {"opt_shapes",
       [&](auto& text, auto& /*key*/) {
         for (const auto& set : std::views::split(text, ';'))
           model.opt_shapes.push_back(parse_shapes({{set.begin(), set.end()}}, Term::kOptShapes));
       }},
      {"opt_dim", [&](auto& text, auto& /*key*/) { model.opt_dims = parse_dims({text}, Term::kOptDims); }},
      {"inputs", text_into(model.inputs)},
      {"freeze_initializers", flag_into(model.freeze_initializers)},
      {"exact", flag_into(model.exact)},
      {"max_error", [&](auto& text, auto& key) { budget.max_error = parse_amount(text, key); }},
      {"metric", text_into(budget.metric)},
      {"metric_command", text_into(budget.metric_command)},
      {"calibrate", text_into(compiler.calibrate)},
      {"trials", [&](auto& text, auto& key) { options.tuning.trials = parse_integer(text, key, 0, kLargestCount); }},
      {"time_budget", [&](auto& text, auto& key) { options.tuning.time_budget = parse_duration(text, key); }},
  };
}

[[noreturn]] void refuse_key(const std::string& key, const std::vector<std::string>& keys) {
  const std::optional<std::string> meant = likely_meant(key, keys);
  throw InputError({kName, concat("there is no option '", printable(key), "'"),
                    meant ? concat("did you mean '", *meant, "'?") : "use one of " + join(keys, ", ")});
}

}  // namespace

std::string option_wording(Term term) {
  switch (term) {
    case Term::kLog:
      return "db";
    case Term::kDims:
      return "dim";
    case Term::kOptDims:
      return "opt_dim";
    case Term::kTune:
      return "the tuner (the command, or the option trials)";
    default:
      return field_wording(term);
  }
}

Options read_options(const OrtSessionOptions& session) {
  OrtKeyValuePairs* pairs = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(&session, &pairs));
  auto entries = Ort::KeyValuePairs(pairs).GetKeyValuePairs();

  Options options;
  BudgetOptions budget;
  const std::map<std::string, Reader> readers = readers_into(options, budget);
  for (const auto& [entry, text] : entries) {
    if (!entry.starts_with(kPrefix)) continue;
    const std::string key = entry.substr(kPrefix.size());
    if (!readers.contains(key)) refuse_key(key, {std::from_range, std::views::keys(readers)});
    readers.at(key)(text, key);
  }
  options.compiler.budget = budget.budget();
  options.saves = entries[kOrtSessionOptionEpContextEnable] == "1";
  options.precompiled = {.model_path = entries[kOrtSessionOptionEpContextFilePath],
                         .embeds = entries[kOrtSessionOptionEpContextEmbedMode] == "1",
                         .node_prefix = entries[kOrtSessionOptionEpContextNodeNamePrefix]};
  return options;
}

}  // namespace tilewright::provider
