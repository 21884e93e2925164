#include "regress/suite.h"

#include <toml++/toml.h>
#include <algorithm>
#include <filesystem>
#include <functional>
#include <map>
#include <ranges>

#include "compiler/testbed.h"
#include "frontend/tensors/shapes.h"
#include "support/error.h"
#include "support/files.h"
#include "support/spelling.h"
#include "support/text.h"
#include "target/fleet.h"
#include "target/targets.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kLargestSuite = 1 << 20;

// One `key = value` of the file. A value reads as it would on the command line, whether or not it is in quotes.
class Setting {
 public:
  Setting(const std::string& file, std::string_view key, const toml::node& value)
      : folder_(fs::path(file).parent_path()),
        where_(concat(file, ":", value.source().begin.line, ": ", key)),
        value_(value) {}

  const std::string& where() const { return where_; }
  std::string text() const { return text_of(value_); }
  std::string path() const { return folder_ / text(); }

  std::vector<std::string> texts() const {
    if (!value_.is_array()) return {text()};
    std::vector<std::string> texts;
    for (const toml::node& element : *value_.as_array()) texts.push_back(text_of(element));
    return texts;
  }

  std::int64_t integer(std::int64_t least, std::int64_t most) const {
    return parse_integer(text(), where_, least, most);
  }
  double amount() const { return parse_amount(text(), where_); }
  Seconds duration() const { return parse_duration(text(), where_); }

  bool flag() const {
    if (!value_.is_boolean()) throw InputError({where_, "the value must be true or false, without quotes"});
    return value_.as_boolean()->get();
  }

  // Gives a mistake that `parse` finds the place of this setting.
  void check_with(const std::function<void()>& parse) const {
    try {
      parse();
    } catch (const InputError& error) {
      throw InputError({where_, error.problem().cause, error.problem().fix});
    }
  }

 private:
  std::string text_of(const toml::node& value) const {
    if (value.is_integer()) return concat(value.as_integer()->get());
    if (value.is_floating_point()) return concat(std::setprecision(15), value.as_floating_point()->get());
    if (!value.is_string())
      throw InputError({where_, concat("the value must be text or a number, not ", value.type())});
    if (value.as_string()->get().empty()) throw InputError({where_, "the value is empty"});
    return value.as_string()->get();
  }

  fs::path folder_;
  std::string where_;
  const toml::node& value_;
};

// Stores its value in the model.
using Key = std::function<void(const Setting& setting, SuiteModel& model)>;

void choose_target(const Setting& setting, SuiteModel& model) {
  if (names_fleet(setting.text())) {
    throw InputError({setting.where(), "a job times one kind of CPU, and this is a list",
                      "name one, and build the library for the list from the job's log"});
  }
  const std::string& target = model.options.machine.target =
      names_target_file(setting.text()) ? setting.path() : setting.text();
  setting.check_with([&] { find_target(target, this_machine("")); });
}

void choose_host(const Setting& setting, SuiteModel& model) {
  const std::string& host = model.options.machine.host =
      names_target_file(setting.text()) ? setting.path() : setting.text();
  setting.check_with([&] { find_target(host, this_machine("")); });
}

void choose_strategy(const Setting& setting, SuiteModel& model) {
  if (setting.text() != "guided" && setting.text() != "random")
    throw InputError({setting.where(), concat("'", setting.text(), "' is not one of guided, random")});
  model.tuning.strategy = setting.text() == "random" ? Strategy::kRandom : Strategy::kGuided;
}

void choose_metric(const Setting& setting, SuiteModel& model) {
  if (find_metric(setting.text()).value_or(Metric::kCommand) == Metric::kCommand)
    throw InputError({setting.where(), concat("'", setting.text(), "' is not one of rel-l2, cosine, top1")});
  model.budget.metric = setting.text();
}

// The keys of a budget may come from the top of the file and from the model, so they are put together last.
void settle_budget(const std::string& line, SuiteModel& model) {
  const auto key_for = [](Term term) -> std::string {
    return term == Term::kMaxError ? "max_error" : term == Term::kMetric ? "metric" : "metric_command";
  };
  try {
    model.options.budget = model.budget.budget();
  } catch (const InputError& error) {
    throw InputError({line, error.message().text(key_for)});
  }
}

void choose_opt_shapes(const Setting& setting, SuiteModel& model) {
  std::vector<NamedShapes>& sets = model.options.model.opt_shapes = {};
  for (const std::string& text : setting.texts()) setting.check_with([&] { sets.push_back(parse_shapes({text})); });
}

const std::map<std::string, Key>& keys() {
  using S = const Setting&;
  using M = SuiteModel&;
  static const std::map<std::string, Key> kKeys{
      {"name", [](S s, M m) { m.name = s.text(); }},
      {"path", [](S s, M m) { m.path = s.path(); }},
      {"db", [](S s, M m) { m.options.log = s.path(); }},
      {"seed", [](S s, M m) { m.options.seed = s.integer(0, std::numeric_limits<std::int64_t>::max()); }},
      {"threshold_percent", [](S s, M m) { m.threshold_percent = s.amount(); }},
      {"race_time", [](S s, M m) { m.race_time = s.duration(); }},
      {"test_data", [](S s, M m) { m.verify.test_data = s.path(); }},
      {"rtol", [](S s, M m) { m.verify.tolerance.rtol = s.amount(); }},
      {"atol", [](S s, M m) { m.verify.tolerance.atol = s.amount(); }},
      {"rel_l2", [](S s, M m) { m.verify.tolerance.rel_l2 = s.amount(); }},
      {"trials", [](S s, M m) { m.tuning.trials = s.integer(0, kLargestCount); }},
      {"time_budget", [](S s, M m) { m.tuning.time_budget = s.duration(); }},
      {"strategy", choose_strategy},
      {"target", choose_target},
      {"host", choose_host},
      {"driver", [](S s, M m) { m.options.machine.driver = s.path(); }},
      {"threads", [](S s, M m) { m.options.machine.threads = s.integer(1, kMostThreads); }},
      {"worker", [](S s, M m) { m.options.machine.workers = s.texts(); }},
      {"workers", [](S s, M m) { m.options.machine.worker_copies = s.integer(1, kMostWorkers); }},
      {"worker_wait", [](S s, M m) { m.options.machine.worker_wait = s.duration(); }},
      {"timeout", [](S s, M m) { m.options.machine.timeout = s.duration(); }},
      {"inputs", [](S s, M m) { m.options.model.inputs = s.path(); }},
      {"input_shapes", [](S s, M m) { s.check_with([&] { m.options.model.input_shapes = parse_shapes(s.texts()); }); }},
      {"dim", [](S s, M m) { s.check_with([&] { m.options.model.dims = parse_dims(s.texts()); }); }},
      {"opt_shapes", choose_opt_shapes},
      {"opt_dim",
       [](S s, M m) { s.check_with([&] { m.options.model.opt_dims = parse_dims(s.texts(), Term::kOptDims); }); }},
      {"freeze_initializers", [](S s, M m) { m.options.model.freeze_initializers = s.flag(); }},
      {"no_graph_passes", [](S s, M m) { m.options.model.no_graph_passes = s.flag(); }},
      {"exact", [](S s, M m) { m.options.model.exact = s.flag(); }},
      {"max_error", [](S s, M m) { m.budget.max_error = s.amount(); }},
      {"metric", choose_metric},
      {"metric_command", [](S s, M m) { m.budget.metric_command = s.text(); }},
      {"calibrate", [](S s, M m) { m.options.calibrate = s.path(); }},
      {"scales", [](S s, M m) { m.options.accelerator.scales = s.path(); }},
      {"percentile", [](S s, M m) { m.options.accelerator.percentile = s.amount(); }},
      {"requantise", [](S s, M m) { m.options.accelerator.requantise = s.flag(); }},
      {"deny_op", [](S s, M m) { m.options.accelerator.denied_operators = words_in(s.texts()); }},
      {"deny_node", [](S s, M m) { m.options.accelerator.denied_nodes = s.texts(); }},
      {"allow_op", [](S s, M m) { m.options.accelerator.allowed_operators = words_in(s.texts()); }},
      {"allow_node", [](S s, M m) { m.options.accelerator.allowed_nodes = s.texts(); }},
      {"host_speed", [](S s, M m) { m.options.accelerator.host_speed = s.amount(); }},
  };
  return kKeys;
}

void apply(const std::string& file, const toml::table& table, SuiteModel& model) {
  std::vector<std::string> seen;
  for (const auto& [spelling, value] : table) {
    std::string key(spelling.str());
    std::ranges::replace(key, '-', '_');
    const std::string line = concat(file, ":", spelling.source().begin.line);
    if (!keys().contains(key)) {
      const auto known = keys() | std::views::keys | std::ranges::to<std::vector>();
      const auto meant = value.is_array_of_tables() ? "[[model]]" : likely_meant(key, known);
      throw InputError({line, concat("unknown key '", spelling.str(), "'"),
                        meant ? concat("did you mean ", *meant, "?") : concat("choose from ", join(known, ", "))});
    }
    if (std::ranges::contains(seen, key)) throw InputError({line, concat("the key '", key, "' appears twice")});
    seen.push_back(key);
    keys().at(key)(Setting(file, key, value), model);
  }
}

toml::table parse_file(const std::string& path) {
  const MappedFile file = map_file(path);
  const std::string_view text = file.text();
  if (text.size() > kLargestSuite) throw InputError({path, "this is too large to be a suite", "give a TOML file"});
  if (text.contains('\0')) throw InputError({path, "this is not UTF-8 text", "save the suite as UTF-8"});
  if (const std::size_t marker = concat("\n", text).find("\n<<<<<<<"); marker != std::string::npos) {
    throw InputError({concat(path, ":", 1 + std::ranges::count(text.substr(0, marker), '\n')),
                      "the file holds a merge conflict marker", "resolve the conflict"});
  }
  try {
    return toml::parse(text, path);
  } catch (const toml::parse_error& error) {
    throw InputError({concat(path, ":", error.source().begin.line), std::string(error.description())});
  }
}

}  // namespace

std::vector<SuiteModel> read_suite(const std::string& path) {
  toml::table top = parse_file(path);
  const bool has_models = top["model"].is_array_of_tables();
  const toml::array tables = has_models ? std::move(*top["model"].as_array()) : toml::array();
  top.erase("model");
  SuiteModel defaults;
  apply(path, top, defaults);
  if (!has_models) throw InputError({path, "the suite has no models", "start each one with a line [[model]]"});

  std::vector<SuiteModel> models;
  for (const toml::node& table : tables) {
    const std::string line = concat(path, ":", table.source().begin.line);
    SuiteModel model = defaults;
    apply(path, *table.as_table(), model);
    if (model.path.empty()) throw InputError({line, "the model has no path", "add path = \"model.onnx\""});
    settle_budget(line, model);
    if (model.name.empty()) model.name = fs::path(model.path).stem();
    if (std::ranges::contains(models, model.name, &SuiteModel::name)) {
      throw InputError(
          {line, concat("two models have the name '", model.name, "'"), "give each its own with name = ..."});
    }
    models.push_back(std::move(model));
  }
  return models;
}

}  // namespace tilewright
