#include "database/text_reader.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <iomanip>
#include <nlohmann/json.hpp>
#include <set>
#include <span>

#include "database/schema.h"
#include "database/text_form.h"
#include "graph/narrow/precision.h"
#include "graph/passes/passes.h"
#include "support/budget.h"
#include "support/error.h"
#include "support/json.h"
#include "support/text.h"
#include "target/targets.h"

namespace tilewright {
namespace {

// An object's members as they come. This keeps a repeated key for Fields to refuse, and needs no search to add one.
template <typename Key, typename Mapped, typename... Unused>
struct Members : std::vector<std::pair<Key, Mapped>> {
  using key_type = Key;
  using mapped_type = Mapped;
  using key_compare = std::equal_to<>;

  Mapped& operator[](Key key) {
    this->reserve(16);
    return this->emplace_back(std::move(key), nullptr).second;
  }
};

using Value = nlohmann::basic_json<Members>;

[[noreturn]] void refuse(const std::string& where, const std::string& cause) {
  throw InputError({where, cause, say("restore the log from a copy, or write it again with ", Term::kExportLog)});
}

Value parse(std::string_view text, const std::string& where) {
  try {
    return Value::parse(text);
  } catch (const Value::exception& error) {
    const std::string_view message = error.what();
    refuse(where, concat("this is not valid JSON:", message.substr(message.find(' '))));
  }
}

// Refuses `value` unless it is what `key` needs.
void require(bool is_right, const Value& value, std::string_view key, std::string_view wanted,
             const std::string& where) {
  if (is_right) return;
  refuse(where, concat("'", key, "' needs ", wanted, ", not ",
                       value.is_structured() ? concat("an ", value.type_name()) : json_text(value)));
}

std::int64_t integer_from(const Value& value, std::string_view key, const std::string& where) {
  const bool fits =
      value.is_number_unsigned() ? std::in_range<std::int64_t>(value.get<std::uint64_t>()) : value.is_number_integer();
  require(fits, value, key, "a whole number", where);
  return value.get<std::int64_t>();
}

std::int64_t count_from(const Value& value, std::string_view key, const std::string& where) {
  const std::int64_t count = integer_from(value, key, where);
  if (count < 0) refuse(where, concat("'", key, "' holds the negative number ", count));
  return count;
}

const Value::array_t& list_from(const Value& value, std::string_view key, const std::string& where) {
  require(value.is_array(), value, key, "a list", where);
  return value.get_ref<const Value::array_t&>();
}

std::vector<std::int64_t> counts_from(const Value& value, std::string_view key, const std::string& where) {
  std::vector<std::int64_t> counts;
  counts.reserve(value.size());
  for (const Value& item : list_from(value, key, where)) counts.push_back(count_from(item, key, where));
  return counts;
}

double measure_from(const Value& value, std::string_view key, const std::string& where) {
  if (value.is_number()) return value.get<double>();
  const std::string name = value.is_string() ? value.get<std::string>() : "";
  require(name == "nan" || name == "inf" || name == "-inf", value, key, "a number", where);
  return name == "nan" ? NAN : name == "inf" ? INFINITY : -INFINITY;
}

// Hands out an object's values by key, and objects to keys that nothing asked for.
class Fields {
 public:
  Fields(const Value& value, const std::string& where) : where_(where) {
    if (!value.is_object()) refuse(where, concat("expected a JSON object, not ", value.type_name()));
    members_ = value.get_ref<const Value::object_t&>();
    rest_.reserve(members_.size());
    for (const Member& member : members_) rest_.push_back(&member);
  }

  const std::string& where() const { return where_; }
  bool has(std::string_view key) const { return std::ranges::contains(rest_, key, &Member::first); }

  const Value& take(std::string_view key) {
    const auto found = std::ranges::find(rest_, key, &Member::first);
    if (found == rest_.end()) refuse(where_, concat("the key '", key, "' is missing"));
    const Value& value = (*found)->second;
    rest_.erase(found);
    return value;
  }

  std::int64_t count(std::string_view key) { return count_from(take(key), key, where_); }
  std::vector<std::int64_t> counts(std::string_view key) { return counts_from(take(key), key, where_); }

  std::string text(std::string_view key) {
    const Value& value = take(key);
    require(value.is_string(), value, key, "a string", where_);
    return value.get<std::string>();
  }

  double positive(std::string_view key) {
    const Value& value = take(key);
    require(value.is_number() && value.get<double>() > 0, value, key, "a positive number", where_);
    return value.get<double>();
  }

  double number(std::string_view key) {
    const Value& value = take(key);
    require(value.is_number(), value, key, "a number", where_);
    return value.get<double>();
  }

  // These need not be finite. An empty list is left out.
  double measure(std::string_view key) { return measure_from(take(key), key, where_); }
  std::vector<float> measures(std::string_view key) {
    if (!has(key)) return {};
    std::vector<float> numbers;
    for (const Value& item : list_from(take(key), key, where_))
      numbers.push_back(static_cast<float>(measure_from(item, key, where_)));
    return numbers;
  }

  void finish() const {
    if (rest_.empty()) return;
    const std::string& key = rest_.front()->first;
    const bool is_repeated = std::ranges::count(members_, key, &Member::first) > 1;
    refuse(where_, concat(is_repeated ? "repeated key " : "unknown key ", std::quoted(key)));
  }

 private:
  using Member = Value::object_t::value_type;

  const std::string& where_;
  std::span<const Member> members_;
  std::vector<const Member*> rest_;
};

Schedule schedule_from(const Value& value, const std::string& where) {
  Fields fields(value, where);
  Schedule schedule{.form = fields.text("form")};
  const Value& decisions = fields.take("decisions");
  require(decisions.is_object(), decisions, "decisions", "an object", where);
  for (const auto& [name, choice] : decisions.get_ref<const Value::object_t&>()) {
    if (!schedule.decisions.emplace(name, integer_from(choice, name, where)).second)
      refuse(where, concat("repeated key ", std::quoted(name)));
  }
  fields.finish();
  return schedule;
}

Rewrites rewrites_from(const Value& value, const std::string& where) {
  Rewrites rewrites;
  std::set<std::pair<std::string, std::string>> decided;
  for (const Value& item : list_from(value, "rewrites", where)) {
    Fields fields(item, where);
    const Rewrite rewrite{fields.text("name"), fields.text("site"), fields.text("choice")};
    fields.finish();
    if (const std::optional<std::string> objection = objection_to(rewrite)) refuse(where, *objection);
    if (!decided.emplace(rewrite.name, rewrite.site).second)
      refuse(where, concat("the rewrite ", rewrite.name, " is chosen twice at the site ", std::quoted(rewrite.site)));
    rewrites.insert(rewrite);
  }
  return rewrites;
}

WorkloadKey workload_from(Fields& fields) {
  return {fields.text("task"), fields.text("layouts"), fields.counts("sizes")};
}

Stamp stamp_from(Fields& fields) {
  return {fields.text("date"), fields.text("tool"), static_cast<int>(fields.count("generator"))};
}

template <typename Part>
std::vector<Part> parts_from(const Value& list, std::string_view key, Part (*read)(Fields&), const std::string& where) {
  std::vector<Part> parts;
  for (const Value& item : list_from(list, key, where)) {
    Fields fields(item, where);
    parts.push_back(read(fields));
    fields.finish();
  }
  return parts;
}

Showing showing_from(Fields& fields) {
  return {schedule_from(fields.take("schedule"), fields.where()), fields.positive("relative_time"),
          std::max<std::int64_t>(fields.count("races"), 1)};
}

Choice choice_from(Fields& fields) {
  return {workload_from(fields),
          schedule_from(fields.take("schedule"), fields.where()),
          fields.count("default_nanoseconds"),
          fields.count("tuned_nanoseconds"),
          fields.has("site") ? fields.text("site") : "",
          fields.has("showings") ? parts_from(fields.take("showings"), "showings", showing_from, fields.where())
                                 : std::vector<Showing>{}};
}

Record record_from(Fields& fields, const Target& target) {
  // Format 1 calls every unit nanoseconds.
  const CostUnit unit = fields.has(name_of(CostUnit::kNanoseconds)) ? CostUnit::kNanoseconds : target->cost_unit();
  Record record{.workload = workload_from(fields),
                .likeness = {fields.text("family"), fields.counts("extents")},
                .label = fields.text("label"),
                .target = target,
                .schedule = schedule_from(fields.take("schedule"), fields.where()),
                .fingerprint = parse_fingerprint(fields.text("fingerprint"), fields.where()),
                .stamp = stamp_from(fields),
                .samples = fields.counts(name_of(unit)),
                .relative_time = fields.positive("relative_time")};
  if (fields.has("predicted_time")) record.predicted_time = fields.positive("predicted_time");
  return record;
}

std::pair<std::string, float> step_from(Fields& fields) {
  const auto step = static_cast<float>(fields.number("step"));
  if (!std::isnormal(step) || step < 0) refuse(fields.where(), "'step' is not a positive number");
  return {fields.text("tensor"), step};
}

LayerTrade layer_from(Fields& fields) {
  const std::string arithmetic = fields.text("arithmetic");
  if (find_arithmetic(arithmetic) == nullptr && find_precision(arithmetic) == nullptr) {
    throw InputError({fields.where(), concat("this version has no arithmetic ", std::quoted(arithmetic)),
                      say("update Tilewright, or choose another log with ", Term::kLog)});
  }
  LayerTrade layer{.site = fields.text("site"),
                   .label = fields.text("label"),
                   .node = fields.text("node"),
                   .choice = {arithmetic, {fields.measures("means"), fields.measures("peaks")}},
                   .multiply_adds = fields.measure("multiply_adds"),
                   .float32_nanoseconds = fields.count("float32_nanoseconds"),
                   .nanoseconds = fields.count("nanoseconds"),
                   .rel_l2 = fields.measure("rel_l2")};
  if (fields.has("steps"))
    layer.steps.insert_range(parts_from(fields.take("steps"), "steps", step_from, fields.where()));
  return layer;
}

TradePoint point_from(Fields& fields) { return {fields.measure("rel_l2"), fields.count("nanoseconds")}; }

// Without its layers.
Trade trade_from(Fields& fields, const Target& target) {
  const Metric metric = parse_metric(fields.text("metric"), fields.where());
  Trade trade{.graph = {fields.text("structure"), fields.text("sizes")},
              .target = target,
              .model = fields.text("model"),
              .weights = fields.text("weights"),
              .budget = {fields.number("max_error"), metric, metric == Metric::kCommand ? fields.text("command") : ""},
              .error = fields.number("error"),
              .samples = fields.count("samples"),
              .float32_nanoseconds = fields.count("float32_nanoseconds"),
              .nanoseconds = fields.count("nanoseconds"),
              .curve = parts_from(fields.take("curve"), "curve", point_from, fields.where()),
              .stamp = stamp_from(fields)};
  if (trade.budget.limit < 0) refuse(fields.where(), "'max_error' is negative");
  return trade;
}

void refuse_conflict_marker(std::string_view line, const std::string& where) {
  for (const std::string_view marker : {"<<<<<<<", "|||||||", "=======", ">>>>>>>"}) {
    if (!line.starts_with(marker)) continue;
    throw InputError({.where = where,
                      .cause = "this is a merge conflict marker",
                      .fix = say("read both versions of the file with ", Term::kImportLog,
                                 ", then write the result with ", Term::kExportLog)});
  }
}

[[noreturn]] void refuse_foreign_file(const std::string& where) {
  throw InputError({.where = where,
                    .cause = concat("this is not a tuning log: it is no SQLite database, and no UTF-8 text that starts "
                                    "with {\"format\":\"",
                                    kLogFormatName, "\",...}"),
                    .fix = say("name a file that ", Term::kTune, " or ", Term::kExportLog, " wrote")});
}

}  // namespace

// The header comes first, a target before its uses, and a selection's choices or a trade's layers straight after it.
class Export::Reader {
 public:
  Reader(Export& contents, const Visitor& visit) : contents_(contents), visit_(visit) {}

  void read(std::string_view line, const std::string& where) {
    refuse_conflict_marker(line, where);
    if (!has_header_ && !line.contains(kLogFormatName)) refuse_foreign_file(where);
    const Value value = parse(line, where);
    Fields fields(value, where);
    // The header comes again where exports were joined end to end.
    if (!has_header_ || fields.has("format")) {
      read_header(fields);
    } else if (const std::string kind = fields.text("kind"); kind == "choice") {
      count_part(kind, "selection", fields);
      contents_.selections_.back().choices.push_back(choice_from(fields));
    } else if (kind == "layer") {
      count_part(kind, "trade", fields);
      contents_.trades_.back().layers.push_back(layer_from(fields));
    } else {
      require_all_parts();
      read_other(kind, fields, line);
    }
    fields.finish();
  }

  void require_all_parts() const {
    if (open_.missing > 0)
      refuse(open_.where, concat("this ", open_.kind, " lacks ", open_.missing, " of its ", open_.parts));
  }

 private:
  // The selection or trade whose parts are due.
  struct Open {
    std::string_view kind;
    std::string_view parts;
    std::int64_t missing = 0;
    std::string where;
  };

  void read_header(Fields& fields) {
    if (fields.text("format") != kLogFormatName) refuse_foreign_file(fields.where());
    const std::int64_t version = fields.count("version");
    if (version == 0) refuse(fields.where(), "there is no format version 0");
    refuse_newer_format(fields.where(), version);
    has_header_ = true;
  }

  void expect_parts(std::string_view kind, std::string_view parts, Fields& fields) {
    open_ = {kind, parts, fields.count(parts), fields.where()};
  }

  void count_part(const std::string& kind, std::string_view owner, const Fields& fields) {
    if (open_.kind != owner || open_.missing == 0)
      refuse(fields.where(), concat("this ", kind, " belongs to no ", owner));
    --open_.missing;
  }

  void read_other(const std::string& kind, Fields& fields, std::string_view line) {
    if (kind == "target") {
      fields.take("description");
      const auto description = nlohmann::ordered_json::parse(line, refuse_deep_json(fields.where()))["description"];
      targets_by_key_[fields.text("key")] = contents_.targets_.size();
      contents_.targets_.push_back(target_from_json(description, fields.where()));
    } else if (kind == "record") {
      const std::size_t target = target_from(fields);
      const Record record = record_from(fields, contents_.targets_[target]);
      contents_.lines_by_task_[record.workload.task].push_back({line, target});
      contents_.first_task_by_target_.try_emplace(target, record.workload.task);
      visit_(record);
    } else if (kind == "selection") {
      expect_parts("selection", "choices", fields);
      contents_.selections_.push_back(selection_from(fields));
    } else if (kind == "trade") {
      expect_parts("trade", "layers", fields);
      contents_.trades_.push_back(trade_from(fields, contents_.targets_[target_from(fields)]));
    } else {
      refuse(fields.where(), concat("unknown kind ", std::quoted(kind)));
    }
  }

  std::size_t target_from(Fields& fields) const {
    const std::string key = fields.text("target");
    const auto found = targets_by_key_.find(key);
    if (found == targets_by_key_.end())
      refuse(fields.where(), concat("no earlier line describes the target ", std::quoted(key)));
    return found->second;
  }

  Selection selection_from(Fields& fields) const {
    return {.graph = {fields.text("structure"), fields.text("sizes")},
            .target = contents_.targets_[target_from(fields)],
            .model = fields.text("model"),
            .layout_policy = parse_layout_policy(fields.text("layout_policy"), fields.where()),
            .rewrites = fields.has("rewrites") ? rewrites_from(fields.take("rewrites"), fields.where()) : Rewrites{},
            .default_nanoseconds = fields.count("default_nanoseconds"),
            .tuned_nanoseconds = fields.count("tuned_nanoseconds"),
            .stamp = stamp_from(fields)};
  }

  Export& contents_;
  const Visitor& visit_;
  bool has_header_ = false;
  std::map<std::string, std::size_t> targets_by_key_;
  Open open_;
};

Export::Export(std::string path, const Visitor& visit) : path_(std::move(path)), file_(map_file(path_)) {
  Reader reader(*this, visit);
  std::string_view rest = file_.text();
  for (std::int64_t number = 1; !rest.empty(); ++number) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    if (line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);
    if (line.find_first_not_of(" \t\r") == std::string_view::npos) continue;
    reader.read(line, path_ + ", line " + std::to_string(number));
  }
  reader.require_all_parts();
}

void Export::take_task(const std::string& task, const Visitor& take) {
  const auto lines = lines_by_task_.extract(task);
  if (lines.empty()) return;
  for (const auto& [text, target] : lines.mapped()) {
    const Value value = parse(text, path_);
    Fields fields(value, path_);
    take(record_from(fields, targets_[target]));
  }
}

void Export::take_a_task_of_each_target(const Visitor& take) {
  for (const auto& [target, task] : first_task_by_target_) take_task(task, take);
}

void Export::take_all(const Visitor& take) {
  while (!lines_by_task_.empty()) take_task(lines_by_task_.begin()->first, take);
}

std::vector<std::int64_t> parse_integers(std::string_view text, const std::string& where) {
  return counts_from(parse(text, where), "a column", where);
}

Schedule parse_schedule(std::string_view text, const std::string& where) {
  return schedule_from(parse(text, where), where);
}

Rewrites parse_rewrites(std::string_view text, const std::string& where) {
  return rewrites_from(parse(text, where), where);
}

std::vector<Choice> parse_choices(std::string_view text, const std::string& where) {
  return parts_from(parse(text, where), "choices", choice_from, where);
}

std::vector<LayerTrade> parse_layers(std::string_view text, const std::string& where) {
  return parts_from(parse(text, where), "layers", layer_from, where);
}

std::vector<TradePoint> parse_curve(std::string_view text, const std::string& where) {
  return parts_from(parse(text, where), "curve", point_from, where);
}

Metric parse_metric(std::string_view name, const std::string& where) {
  if (const std::optional<Metric> metric = find_metric(name)) return *metric;
  refuse(where, concat("unknown metric ", std::quoted(name)));
}

std::uint64_t parse_fingerprint(std::string_view text, const std::string& where) {
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, 16);
  if (error != std::errc{} || end != text.end()) refuse(where, concat(std::quoted(text), " is not a fingerprint"));
  return value;
}

LayoutPolicy parse_layout_policy(std::string_view name, const std::string& where) {
  if (const std::optional<LayoutPolicy> policy = find_layout_policy(name)) return *policy;
  refuse(where, concat("unknown layout policy ", std::quoted(name)));
}

FailureKind parse_failure_kind(std::string_view name, const std::string& where) {
  const auto* found = std::ranges::find(kFailureNames, name);
  if (found == kFailureNames.end()) refuse(where, concat("unknown kind of failure ", std::quoted(name)));
  return static_cast<FailureKind>(found - kFailureNames.begin());
}

}  // namespace tilewright
