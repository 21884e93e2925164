#include "regress/suite.h"

#include <toml++/toml.h>
#include <algorithm>
#include <filesystem>
#include <functional>
#include <map>
#include <ranges>

#include "cli/workers.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"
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

// A key stores its value in the model, and returns the values of the option of `tune` that has its name, if any.
using Values = std::vector<std::string>;
using Key = std::function<Values(const Setting& setting, SuiteModel& model)>;

template <typename Store>
Key for_the_job(Store store) {
  return [store](const Setting& setting, SuiteModel& model) {
    store(setting, model);
    return Values{};
  };
}

Key shapes_key(Values SharedOptions::* field, const std::function<void(const Values&)>& parse) {
  return [=](const Setting& setting, SuiteModel& model) {
    setting.check_with([&] { parse(setting.texts()); });
    return model.options.*field = setting.texts();
  };
}

Key list_key(Values SharedOptions::* field) {
  return [=](const Setting& setting, SuiteModel& model) { return model.options.*field = setting.texts(); };
}

Key flag_key(bool SharedOptions::* field) {
  return [=](const Setting& setting, SuiteModel& model) {
    model.options.*field = setting.flag();
    return setting.flag() ? Values{""} : Values{};
  };
}

Key tolerance_key(std::optional<double> Tolerance::* field) {
  return for_the_job([=](const Setting& s, SuiteModel& m) { m.tolerance.*field = parse_amount(s.text(), s.where()); });
}

Values checked_duration(const Setting& setting, SuiteModel& /*model*/) {
  parse_duration(setting.text(), setting.where());
  return {setting.text()};
}

Values target_choice(const Setting& setting, SuiteModel& model) {
  const bool is_named = setting.text() == "host" || preset_target(setting.text());
  model.options.target = is_named ? setting.text() : setting.path();
  setting.check_with([&] { chosen_target(model.options); });
  return {model.options.target};
}

Values strategy_choice(const Setting& setting, SuiteModel& /*model*/) {
  if (setting.text() == "guided" || setting.text() == "random") return {setting.text()};
  throw InputError({setting.where(), concat("'", setting.text(), "' is not one of guided, random")});
}

const std::map<std::string, Key>& keys() {
  using S = const Setting&;
  using M = SuiteModel&;
  static const std::map<std::string, Key> kKeys{
      {"name", for_the_job([](S s, M m) { m.name = s.text(); })},
      {"path", for_the_job([](S s, M m) { m.options.model = s.path(); })},
      {"test_data", for_the_job([](S s, M m) { m.test_data = s.path(); })},
      {"db", for_the_job([](S s, M m) { m.options.db = s.path(); })},
      {"threshold_percent", for_the_job([](S s, M m) { m.threshold_percent = parse_amount(s.text(), s.where()); })},
      {"race_time", for_the_job([](S s, M m) { m.race_time = parse_duration(s.text(), s.where()); })},
      {"rtol", tolerance_key(&Tolerance::rtol)},
      {"atol", tolerance_key(&Tolerance::atol)},
      {"rel_l2", tolerance_key(&Tolerance::rel_l2)},
      {"trials",
       [](S s, M m) {
         m.tunes = parse_integer(s.text(), s.where(), 0, IntegerRange{}.most) > 0;
         return Values{s.text()};
       }},
      {"threads",
       [](S s, M m) {
         m.options.threads = parse_integer(s.text(), s.where(), 1, kMostThreads);
         return Values{s.text()};
       }},
      {"seed",
       [](S s, M m) {
         m.options.seed = parse_integer(s.text(), s.where(), 0, std::numeric_limits<std::int64_t>::max());
         return Values{s.text()};
       }},
      {"inputs", [](S s, M m) { return Values{m.options.inputs = s.path()}; }},
      {"worker", list_key(&SharedOptions::worker_commands)},
      {"workers",
       [](S s, M m) {
         m.options.worker_copies = parse_integer(s.text(), s.where(), 1, kMostWorkers);
         return Values{s.text()};
       }},
      {"worker_wait",
       [](S s, M m) {
         m.options.worker_wait = parse_duration(s.text(), s.where());
         return Values{s.text()};
       }},
      {"time_budget", checked_duration},
      {"timeout", checked_duration},
      {"target", target_choice},
      {"strategy", strategy_choice},
      {"input_shapes", shapes_key(&SharedOptions::input_shapes, [](const Values& texts) { parse_shapes(texts); })},
      {"opt_shapes", shapes_key(&SharedOptions::opt_shapes,
                                [](const Values& texts) {
                                  for (const std::string& text : texts) parse_shapes({text});
                                })},
      {"dim", shapes_key(&SharedOptions::dims, parse_dims)},
      {"freeze_initializers", flag_key(&SharedOptions::freeze_initializers)},
      {"no_graph_passes", flag_key(&SharedOptions::no_graph_passes)},
      {"exact", flag_key(&SharedOptions::exact)},
      // Tuning needs no scales, so the next three are not passed on.
      {"calibrate", for_the_job([](S s, M m) { m.options.calibrate = s.path(); })},
      {"scales", for_the_job([](S s, M m) { m.options.scales = s.path(); })},
      {"percentile", for_the_job([](S s, M m) { m.options.percentile = parse_amount(s.text(), s.where()); })},
      {"requantise", flag_key(&SharedOptions::requantise)},
      {"deny_op", list_key(&SharedOptions::denied_operators)},
      {"deny_node", list_key(&SharedOptions::denied_nodes)},
      {"allow_op", list_key(&SharedOptions::allowed_operators)},
      {"allow_node", list_key(&SharedOptions::allowed_nodes)},
      {"host_speed",
       [](S s, M m) {
         m.options.host_speed = parse_amount(s.text(), s.where());
         return Values{s.text()};
       }},
  };
  return kKeys;
}

std::string replaced(std::string text, char old_character, char new_character) {
  std::ranges::replace(text, old_character, new_character);
  return text;
}

// A model as it is being read. Its options are kept by name, so that its own keys override those at the top.
struct Draft {
  SuiteModel model{.options = {.db = ""}};
  std::map<std::string, Values> options;

  void apply(const std::string& file, const toml::table& table) {
    std::vector<std::string> seen;
    for (const auto& [spelling, value] : table) {
      const std::string key = replaced(std::string(spelling.str()), '-', '_');
      const std::string line = concat(file, ":", spelling.source().begin.line);
      if (!keys().contains(key)) {
        const auto known = keys() | std::views::keys | std::ranges::to<std::vector>();
        const auto meant = value.is_array_of_tables() ? "[[model]]" : likely_meant(key, known);
        throw InputError({line, concat("unknown key '", spelling.str(), "'"),
                          meant ? concat("did you mean ", *meant, "?") : concat("choose from ", join(known, ", "))});
      }
      if (std::ranges::contains(seen, key)) throw InputError({line, concat("the key '", key, "' appears twice")});
      seen.push_back(key);
      options["--" + replaced(key, '_', '-')] = keys().at(key)(Setting(file, key, value), model);
    }
  }

  SuiteModel finish() && {
    for (const auto& [option, values] : options) {
      for (const std::string& value : values)
        model.tuning_arguments.push_back(value.empty() ? option : option + "=" + value);
    }
    model.tuning_arguments.insert(model.tuning_arguments.end(), {"--", model.options.model});
    if (model.name.empty()) model.name = fs::path(model.options.model).stem();
    return std::move(model);
  }
};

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
  Draft defaults;
  defaults.apply(path, top);
  if (!has_models) throw InputError({path, "the suite has no models", "start each one with a line [[model]]"});

  std::vector<SuiteModel> models;
  for (const toml::node& table : tables) {
    const std::string line = concat(path, ":", table.source().begin.line);
    Draft draft = defaults;
    draft.apply(path, *table.as_table());
    if (draft.model.options.model.empty())
      throw InputError({line, "the model has no path", "add path = \"model.onnx\""});
    SuiteModel model = std::move(draft).finish();
    if (std::ranges::contains(models, model.name, &SuiteModel::name)) {
      throw InputError(
          {line, concat("two models have the name '", model.name, "'"), "give each its own with name = ..."});
    }
    models.push_back(std::move(model));
  }
  return models;
}

}  // namespace tilewright
