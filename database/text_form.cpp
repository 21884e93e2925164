#include "database/text_form.h"

#include <array>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "database/log.h"
#include "support/budget.h"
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
  for (const auto& [schedule, relative_time, races] : choice.showings)
    json["showings"].push_back({{"schedule", json_of(schedule)}, {"relative_time", relative_time}, {"races", races}});
}

Json json_of(const Record& record) {
  Json json{{"kind", "record"}, {"label", record.label}, {"target", record.target.key()}};
  put(json, record.workload);
  json["schedule"] = json_of(record.schedule);
  json["relative_time"] = record.relative_time;
  if (record.predicted_time) json["predicted_time"] = *record.predicted_time;
  json[name_of(record.target->cost_unit())] = record.samples;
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
  put(json, selection.stamp);
  return json;
}

// JSON has no numbers for what a layer that overflows may measure.
Json json_of(double number) {
  if (std::isfinite(number)) return number;
  return std::isnan(number) ? "nan" : number > 0 ? "inf" : "-inf";
}

// Each as a double with the float's few digits, provided that this rounds back to the float.
Json json_of(const std::vector<float>& numbers) {
  Json list = Json::array();
  for (const float number : numbers) {
    std::array<char, 32> digits{};
    double brief = 0;
    std::from_chars(digits.begin(), std::to_chars(digits.begin(), digits.end(), number).ptr, brief);
    list.push_back(json_of(static_cast<float>(brief) == number ? brief : double{number}));
  }
  return list;
}

Json json_of(const std::vector<TradePoint>& curve) {
  Json list = Json::array();
  for (const auto& [rel_l2, nanoseconds] : curve)
    list.push_back({{"rel_l2", json_of(rel_l2)}, {"nanoseconds", nanoseconds}});
  return list;
}

void put(Json& json, const LayerTrade& layer) {
  json.update({{"label", layer.label},
               {"node", layer.node},
               {"site", layer.site},
               {"arithmetic", layer.choice.arithmetic},
               {"multiply_adds", json_of(layer.multiply_adds)},
               {"float32_nanoseconds", layer.float32_nanoseconds},
               {"nanoseconds", layer.nanoseconds},
               {"rel_l2", json_of(layer.rel_l2)}});
  const auto& [means, peaks] = layer.choice.channels;
  if (!means.empty()) json["means"] = json_of(means);
  if (!peaks.empty()) json["peaks"] = json_of(peaks);
  for (const auto& [tensor, step] : layer.steps) json["steps"].push_back({{"tensor", tensor}, {"step", step}});
}

Json json_of(const Trade& trade) {
  Json json{{"kind", "trade"},
            {"model", trade.model},
            {"target", trade.target.key()},
            {"structure", trade.graph.structure},
            {"sizes", trade.graph.sizes},
            {"weights", trade.weights},
            {"max_error", trade.budget.limit},
            {"metric", name_of(trade.budget.metric)}};
  if (trade.budget.metric == Metric::kCommand) json["command"] = trade.budget.command;
  json.update({{"error", trade.error},
               {"samples", trade.samples},
               {"float32_nanoseconds", trade.float32_nanoseconds},
               {"nanoseconds", trade.nanoseconds},
               {"layers", trade.layers.size()},
               {"curve", json_of(trade.curve)}});
  put(json, trade.stamp);
  return json;
}

template <typename Part>
std::string list_text(const std::vector<Part>& parts) {
  Json list = Json::array();
  for (const Part& part : parts) put(list.emplace_back(Json::object()), part);
  return json_text(list);
}

}  // namespace

std::string write_json_lines(const LogContents& contents) {
  std::string text;
  const auto write = [&](const Json& line) { text += json_text(line) + '\n'; };
  const auto write_parts = [&](const char* kind, const auto& parts) {
    for (const auto& part : parts) {
      Json line{{"kind", kind}};
      put(line, part);
      write(line);
    }
  };
  write({{"format", kLogFormatName}, {"version", kLogFormatVersion}});
  for (const Target& target : contents.targets) {
    write({{"kind", "target"}, {"key", target.key()}, {"description", target->to_json()}});
  }
  for (const Record& record : contents.records) write(json_of(record));
  for (const Selection& selection : contents.selections) {
    write(json_of(selection));
    write_parts("choice", selection.choices);
  }
  for (const Trade& trade : contents.trades) {
    write(json_of(trade));
    write_parts("layer", trade.layers);
  }
  return text;
}

std::string to_column(const std::vector<std::int64_t>& integers) { return json_text(Json(integers)); }
std::string to_column(const Schedule& schedule) { return json_text(json_of(schedule)); }
std::string to_column(const Rewrites& rewrites) { return json_text(json_of(rewrites)); }
std::string to_column(const std::vector<Choice>& choices) { return list_text(choices); }
std::string to_column(const std::vector<LayerTrade>& layers) { return list_text(layers); }
std::string to_column(const std::vector<TradePoint>& curve) { return json_text(json_of(curve)); }

}  // namespace tilewright
