#include "database/text_form.h"

#include <nlohmann/json.hpp>

#include "database/log.h"
#include "support/hash.h"
#include "support/json.h"

namespace tilewright {
namespace {

using Json = nlohmann::ordered_json;

Json json_of(const Schedule& schedule) { return {{"form", schedule.form}, {"decisions", schedule.decisions}}; }

Json json_of(const Rewrites& rewrites) {
  Json list = Json::array();
  for (const auto& [name, site, choice] : rewrites)
    list.push_back({{"name", name}, {"site", site}, {"choice", choice}});
  return list;
}

void put(Json& json, const WorkloadKey& key) {
  json.update({{"task", key.task}, {"layouts", key.layouts}, {"sizes", key.sizes}});
}

void put(Json& json, const Stamp& stamp) {
  json.update({{"date", stamp.date}, {"tool", stamp.tool}, {"generator", stamp.generator}});
}

void put(Json& json, const Choice& choice) {
  put(json, choice.workload);
  if (!choice.own_site.empty()) json["site"] = choice.own_site;
  json["schedule"] = json_of(choice.schedule);
  json["default_nanoseconds"] = choice.default_nanoseconds;
  json["tuned_nanoseconds"] = choice.tuned_nanoseconds;
  if (choice.error) json["error"] = *choice.error;
}

Json json_of(const Record& record) {
  Json json{{"kind", "record"}, {"label", record.label}, {"target", record.target.key()}};
  put(json, record.workload);
  json["schedule"] = json_of(record.schedule);
  json["relative_time"] = record.relative_time;
  if (record.predicted_time) json["predicted_time"] = *record.predicted_time;
  json[name_of(record.target->cost_unit())] = record.samples;
  if (record.error) json["error"] = *record.error;
  json["family"] = record.likeness.family;
  json["extents"] = record.likeness.extents;
  json["fingerprint"] = to_hex(record.fingerprint);
  put(json, record.stamp);
  return json;
}

Json json_of(const Selection& selection) {
  Json json{{"kind", "selection"},
            {"model", selection.model},
            {"target", selection.target.key()},
            {"structure", selection.graph.structure},
            {"sizes", selection.graph.sizes},
            {"layout_policy", name_of(selection.layout_policy)},
            {"default_nanoseconds", selection.default_nanoseconds},
            {"tuned_nanoseconds", selection.tuned_nanoseconds},
            {"choices", selection.choices.size()}};
  if (!selection.rewrites.empty()) json["rewrites"] = json_of(selection.rewrites);
  if (selection.error) json["error"] = *selection.error;
  put(json, selection.stamp);
  return json;
}

}  // namespace

std::string write_json_lines(const LogContents& contents) {
  std::string text;
  const auto write = [&](const Json& line) { text += json_text(line) + '\n'; };
  write({{"format", kLogFormatName}, {"version", kLogFormatVersion}});
  for (const Target& target : contents.targets) {
    write({{"kind", "target"}, {"key", target.key()}, {"description", target->to_json()}});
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

std::string to_column(const std::vector<std::int64_t>& integers) { return json_text(Json(integers)); }
std::string to_column(const Schedule& schedule) { return json_text(json_of(schedule)); }

std::string to_column(const Rewrites& rewrites) { return json_text(json_of(rewrites)); }

std::string to_column(const std::vector<Choice>& choices) {
  Json list = Json::array();
  for (const Choice& choice : choices) put(list.emplace_back(Json::object()), choice);
  return json_text(list);
}

}  // namespace tilewright
