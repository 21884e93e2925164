#include "database/text_form.h"

#include <algorithm>
#include <charconv>
#include <istream>
#include <map>
#include <nlohmann/json.hpp>

#include "database/log.h"
#include "database/schema.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/text.h"
#include "target/targets.h"

namespace tilewright {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kFormatName = "tilewright-log";
constexpr int kDeepestNesting = 8;

[[noreturn]] void refuse(const std::string& where, std::string cause) {
  throw InputError({.where = where,
                    .cause = std::move(cause),
                    .fix = "restore the log from a copy, or write it again with `tune db export`"});
}

std::string dump(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

Json parse(std::string_view text, const std::string& where) {
  try {
    return Json::parse(text, [&](int depth, Json::parse_event_t, const Json&) {
      if (depth > kDeepestNesting) refuse(where, "the JSON is nested too deeply");
      return true;
    });
  } catch (const Json::parse_error& error) {
    refuse(where, concat("this is not valid JSON, from column ", error.byte));
  } catch (const Json::out_of_range&) {
    refuse(where, "a number is too large");
  }
}

std::int64_t integer_from(const Json& value, std::string_view key, const std::string& where) {
  if (!value.is_number_integer()) refuse(where, concat("'", key, "' needs a whole number, not ", dump(value)));
  return value.get<std::int64_t>();
}

std::vector<std::int64_t> integers_from(const Json& list, std::string_view key, const std::string& where) {
  if (!list.is_array()) refuse(where, concat("'", key, "' needs a list, not ", dump(list)));
  std::vector<std::int64_t> integers;
  for (const Json& value : list) {
    integers.push_back(integer_from(value, key, where));
    if (integers.back() < 0) refuse(where, concat("'", key, "' holds the negative number ", integers.back()));
  }
  return integers;
}

// Hands out an object's values by key, and objects to keys that nothing asked for.
class Fields {
 public:
  Fields(Json object, std::string where) : rest_(std::move(object)), where_(std::move(where)) {
    if (!rest_.is_object()) refuse(where_, concat("expected a JSON object, not ", rest_.type_name()));
  }

  const std::string& where() const { return where_; }
  bool has(const char* key) const { return rest_.contains(key); }

  Json take(const char* key) {
    if (!has(key)) refuse(where_, concat("the key '", key, "' is missing"));
    Json value = std::move(rest_[key]);
    rest_.erase(key);
    return value;
  }

  std::int64_t integer(const char* key) { return integer_from(take(key), key, where_); }
  std::vector<std::int64_t> integers(const char* key) { return integers_from(take(key), key, where_); }

  double positive(const char* key) {
    const Json value = take(key);
    if (!value.is_number() || value <= 0)
      refuse(where_, concat("'", key, "' needs a positive number, not ", dump(value)));
    return value.get<double>();
  }

  std::string text(const char* key) {
    const Json value = take(key);
    if (!value.is_string()) refuse(where_, concat("'", key, "' needs a string, not ", dump(value)));
    return value.get<std::string>();
  }

  void finish() const {
    if (!rest_.empty()) refuse(where_, concat("unknown key ", dump(rest_.begin().key())));
  }

 private:
  Json rest_;
  std::string where_;
};

Json json_of(const Schedule& schedule) { return {{"form", schedule.form}, {"decisions", schedule.decisions}}; }

Schedule schedule_from(Json json, const std::string& where) {
  Fields fields(std::move(json), where);
  Schedule schedule{.form = fields.text("form")};
  const Json decisions = fields.take("decisions");
  if (!decisions.is_object()) refuse(where, concat("'decisions' needs an object, not ", dump(decisions)));
  for (const auto& [name, value] : decisions.items()) schedule.decisions[name] = integer_from(value, name, where);
  fields.finish();
  return schedule;
}

void put(Json& json, const WorkloadKey& key) {
  json.update({{"task", key.task}, {"layouts", key.layouts}, {"sizes", key.sizes}});
}

WorkloadKey workload_from(Fields& fields) {
  return {fields.text("task"), fields.text("layouts"), fields.integers("sizes")};
}

void put(Json& json, const Stamp& stamp) {
  json.update({{"date", stamp.date}, {"tool", stamp.tool}, {"generator", stamp.generator}});
}

Stamp stamp_from(Fields& fields) {
  return {fields.text("date"), fields.text("tool"), static_cast<int>(fields.integer("generator"))};
}

void put(Json& json, const Choice& choice) {
  put(json, choice.workload);
  json["schedule"] = json_of(choice.schedule);
  json["default_nanoseconds"] = choice.default_nanoseconds;
  json["tuned_nanoseconds"] = choice.tuned_nanoseconds;
}

Choice choice_from(Fields& fields) {
  return {workload_from(fields), schedule_from(fields.take("schedule"), fields.where()),
          fields.integer("default_nanoseconds"), fields.integer("tuned_nanoseconds")};
}

Json json_of(const Record& record) {
  Json json{{"kind", "record"}, {"label", record.label}, {"target", target_key(record.target)}};
  put(json, record.workload);
  json["schedule"] = json_of(record.schedule);
  json["relative_time"] = record.relative_time;
  if (record.predicted_time) json["predicted_time"] = *record.predicted_time;
  json["nanoseconds"] = record.nanoseconds;
  json["family"] = record.likeness.family;
  json["extents"] = record.likeness.extents;
  json["fingerprint"] = to_hex(record.fingerprint);
  put(json, record.stamp);
  return json;
}

Json json_of(const Selection& selection) {
  Json json{{"kind", "selection"},
            {"model", selection.model},
            {"target", target_key(selection.target)},
            {"structure", selection.graph.structure},
            {"sizes", selection.graph.sizes},
            {"layout_policy", name_of(selection.layout_policy)},
            {"default_nanoseconds", selection.default_nanoseconds},
            {"tuned_nanoseconds", selection.tuned_nanoseconds},
            {"choices", selection.choices.size()}};
  put(json, selection.stamp);
  return json;
}

// Reads the lines that follow the header. A target comes before its uses, and a selection's choices straight after it.
class LineReader {
 public:
  void read(Fields& fields) {
    const std::string kind = fields.text("kind");
    if (kind == "choice") {
      if (missing_choices_ <= 0) refuse(fields.where(), "this choice belongs to no selection");
      contents_.selections.back().choices.push_back(choice_from(fields));
      --missing_choices_;
      return;
    }
    require_whole_selection();
    if (kind == "target") {
      contents_.targets.push_back(target_from_json(fields.take("description"), fields.where()));
      targets_[fields.text("key")] = contents_.targets.back();
    } else if (kind == "record") {
      contents_.records.push_back(record_from(fields));
    } else if (kind == "selection") {
      contents_.selections.push_back(selection_from(fields));
    } else {
      refuse(fields.where(), concat("unknown kind ", dump(kind)));
    }
  }

  LogContents finish() && {
    require_whole_selection();
    return std::move(contents_);
  }

 private:
  void require_whole_selection() const {
    if (missing_choices_ > 0)
      refuse(last_selection_, concat("this selection lacks ", missing_choices_, " of its choices"));
  }

  const Target& target_from(Fields& fields) const {
    const std::string key = fields.text("target");
    const auto found = targets_.find(key);
    if (found == targets_.end()) refuse(fields.where(), concat("no earlier line describes the target ", dump(key)));
    return found->second;
  }

  Record record_from(Fields& fields) const {
    Record record{.workload = workload_from(fields),
                  .likeness = {fields.text("family"), fields.integers("extents")},
                  .label = fields.text("label"),
                  .target = target_from(fields),
                  .schedule = schedule_from(fields.take("schedule"), fields.where()),
                  .fingerprint = parse_fingerprint(fields.text("fingerprint"), fields.where()),
                  .stamp = stamp_from(fields),
                  .nanoseconds = fields.integers("nanoseconds"),
                  .relative_time = fields.positive("relative_time")};
    if (fields.has("predicted_time")) record.predicted_time = fields.positive("predicted_time");
    return record;
  }

  Selection selection_from(Fields& fields) {
    missing_choices_ = fields.integer("choices");
    last_selection_ = fields.where();
    return {.graph = {fields.text("structure"), fields.text("sizes")},
            .target = target_from(fields),
            .model = fields.text("model"),
            .layout_policy = parse_layout_policy(fields.text("layout_policy"), fields.where()),
            .default_nanoseconds = fields.integer("default_nanoseconds"),
            .tuned_nanoseconds = fields.integer("tuned_nanoseconds"),
            .stamp = stamp_from(fields)};
  }

  LogContents contents_;
  std::map<std::string, Target> targets_;
  std::int64_t missing_choices_ = 0;
  std::string last_selection_;
};

void refuse_conflict_marker(std::string_view line, const std::string& where) {
  for (const char* marker : {"<<<<<<<", "|||||||", "=======", ">>>>>>>"}) {
    if (!line.starts_with(marker)) continue;
    throw InputError({.where = where,
                      .cause = "this is a merge conflict marker",
                      .fix = "read both versions of the file with `tune db import`, then `tune db export` the result"});
  }
}

[[noreturn]] void refuse_foreign_file(const std::string& where) {
  throw InputError({.where = where,
                    .cause = concat("this is not a tuning log: it is no SQLite database, and no UTF-8 text that starts "
                                    "with {\"format\":\"",
                                    kFormatName, "\",...}"),
                    .fix = "name a file that `tune MODEL.onnx` or `tune db export -o` wrote"});
}

}  // namespace

std::string write_json_lines(const LogContents& contents) {
  std::string text;
  const auto write = [&](const Json& line) { text += dump(line) + '\n'; };
  write({{"format", kFormatName}, {"version", kLogFormatVersion}});
  for (const Target& target : contents.targets) {
    write({{"kind", "target"}, {"key", target_key(target)}, {"description", target_to_json(target)}});
  }
  for (const Record& record : contents.records) write(json_of(record));
  for (const Selection& selection : contents.selections) {
    write(json_of(selection));
    for (const Choice& choice : selection.choices) {
      Json line{{"kind", "choice"}};
      put(line, choice);
      write(line);
    }
  }
  return text;
}

LogContents read_json_lines(std::istream& text, const std::string& path) {
  LineReader reader;
  bool has_header = false;
  std::string line;
  for (std::int64_t number = 1; std::getline(text, line); ++number) {
    if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
    if (line.find_first_not_of(" \t\r") == std::string::npos) continue;
    const std::string where = concat(path, ", line ", number);
    refuse_conflict_marker(line, where);
    if (!has_header && !line.contains(kFormatName)) refuse_foreign_file(where);
    Fields fields(parse(line, where), where);
    // The header comes again where exports were joined end to end.
    if (!has_header || fields.has("format")) {
      if (fields.text("format") != kFormatName) refuse_foreign_file(where);
      refuse_newer_format(where, fields.integer("version"));
      has_header = true;
    } else {
      reader.read(fields);
    }
    fields.finish();
  }
  return std::move(reader).finish();
}

std::string to_column(const std::vector<std::int64_t>& integers) { return dump(integers); }
std::string to_column(const Schedule& schedule) { return dump(json_of(schedule)); }

std::string to_column(const std::vector<Choice>& choices) {
  Json list = Json::array();
  for (const Choice& choice : choices) put(list.emplace_back(Json::object()), choice);
  return dump(list);
}

std::vector<std::int64_t> parse_integers(std::string_view text, const std::string& where) {
  return integers_from(parse(text, where), "a column", where);
}

Schedule parse_schedule(std::string_view text, const std::string& where) {
  return schedule_from(parse(text, where), where);
}

std::vector<Choice> parse_choices(std::string_view text, const std::string& where) {
  std::vector<Choice> choices;
  for (Json& item : parse(text, where)) {
    Fields fields(std::move(item), where);
    choices.push_back(choice_from(fields));
  }
  return choices;
}

std::uint64_t parse_fingerprint(std::string_view text, const std::string& where) {
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, 16);
  if (error != std::errc{} || end != text.end()) refuse(where, concat(dump(text), " is not a fingerprint"));
  return value;
}

LayoutPolicy parse_layout_policy(std::string_view name, const std::string& where) {
  for (const LayoutPolicy policy : kLayoutPolicies) {
    if (name_of(policy) == name) return policy;
  }
  refuse(where, concat("unknown layout policy ", dump(name)));
}

FailureKind parse_failure_kind(std::string_view name, const std::string& where) {
  const auto* found = std::ranges::find(kFailureNames, name);
  if (found == kFailureNames.end()) refuse(where, concat("unknown kind of failure ", dump(name)));
  return static_cast<FailureKind>(found - kFailureNames.begin());
}

}  // namespace tilewright
