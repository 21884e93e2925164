#include "accelerator/emulator/files/hardware_file.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "accelerator/emulator/features.h"
#include "support/error.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/json.h"
#include "support/text.h"

namespace tilewright::emulator {
namespace {

using nlohmann::json;

constexpr std::uint64_t kLargestFile = 1 << 16;

std::string preset_names() {
  std::vector<std::string> names;
  for (const Hardware& preset : presets()) names.push_back(preset.name);
  return join(names, ", ");
}

std::string key_names() {
  std::vector<std::string_view> keys = {"preset", "name", "element"};
  for (const Feature& feature : kFeatures) keys.push_back(feature.key);
  for (const HardwareField& field : hardware_fields()) keys.push_back(field.key);
  return join(keys, ", ");
}

std::string shown(const json& value) { return value.is_structured() ? concat("an ", value.type_name()) : value.dump(); }

bool is_name(const json& value) {
  const std::string text = value.is_string() ? value.get<std::string>() : "";
  return !text.empty() && std::ranges::none_of(text, [](unsigned char c) { return std::iscntrl(c) != 0; });
}

void set_key(Hardware& hardware, const std::string& key, const json& value, const std::string& where) {
  const auto require = [&](bool holds, std::string_view wanted) {
    if (!holds) throw InputError({where, concat("'", key, "' must be ", wanted, ", not ", shown(value))});
  };
  const auto field = std::ranges::find(hardware_fields(), key, &HardwareField::key);
  if (field != hardware_fields().end()) {
    const double number = value.is_number() ? value.get<double>() : NAN;
    require(number == std::floor(number) && std::abs(number) < 1e15,
            concat("a whole number from ", field->least, " to ", field->most));
    hardware.*field->member = static_cast<std::int64_t>(number);
  } else if (key == "name") {
    require(is_name(value), "one line of text");
    hardware.name = value;
  } else if (key == "element") {
    require(value == "int8" || value == "float32" || value == "fp32", R"("int8" or "float32")");
    hardware.element = value == "int8" ? Element::kInt8 : Element::kFloat32;
  } else if (const auto* feature = std::ranges::find(kFeatures, key, &Feature::key); feature != kFeatures.end()) {
    require(value.is_boolean(), "true or false");
    hardware.*feature->member = value;
  } else if (key != "preset") {
    throw InputError({where, concat("unknown key '", key, "'"), concat("choose from ", key_names())});
  }
}

Hardware preset_of(const json& description, const std::string& where) {
  if (!description.contains("preset")) return {};
  const json& name = description["preset"];
  if (const auto preset = find_preset(name.is_string() ? name.get<std::string>() : "")) return *preset;
  throw InputError(
      {where, concat("'preset' is ", shown(name), ", which is no preset"), "choose from " + preset_names()});
}

}  // namespace

Hardware hardware_from_json(const json& description, std::string_view where) {
  const std::string place(where);
  if (!description.is_object()) {
    throw InputError({place, "hardware is described by a JSON object", R"(write as {"preset": "edge16", "dim": 32})"});
  }
  const Hardware preset = preset_of(description, place);
  Hardware hardware = preset;
  for (const auto& [key, value] : description.items()) set_key(hardware, key, value, place);
  // Results cross the array twice on their way out.
  if (!description.contains("drain")) hardware.drain = preset.drain + 2 * (hardware.dim - preset.dim);
  if (const auto why = why_impossible(hardware)) throw InputError({place, *why});
  if (!description.contains("name") && hardware != preset) hardware.name = "custom";
  return hardware;
}

json to_json(const Hardware& hardware) {
  json description = {{"name", hardware.name}, {"element", hardware.element == Element::kInt8 ? "int8" : "float32"}};
  // An absent unit is left out, so that stored descriptions read back as they were written.
  for (const Feature& feature : kFeatures) {
    if (hardware.*feature.member || feature.member == &Hardware::extensions)
      description[feature.key] = hardware.*feature.member;
  }
  for (const HardwareField& field : hardware_fields()) description[field.key] = hardware.*field.member;
  return description;
}

Hardware parse_hardware(std::string_view text, std::string_view where) {
  const std::string place(where);
  std::set<std::string> keys;
  const auto refuse_repeats = [&, shallow = refuse_deep_json(place)](int depth, json::parse_event_t event,
                                                                     const json& parsed) {
    if (depth == 1 && event == json::parse_event_t::key && !keys.insert(parsed).second) {
      throw InputError({place, concat("the key ", parsed.dump(), " appears twice"), "keep one"});
    }
    return shallow(depth, event, parsed);
  };
  try {
    return hardware_from_json(json::parse(text, refuse_repeats, /*allow_exceptions=*/true, /*ignore_comments=*/true),
                              where);
  } catch (const json::exception& error) {
    const std::string_view message = error.what();
    throw InputError({place, concat("this is not JSON in UTF-8:", message.substr(message.find(' ')))});
  }
}

Hardware load_hardware(const std::string& preset_or_path) {
  if (const auto preset = find_preset(preset_or_path)) return *preset;
  if (std::error_code ignored; !std::filesystem::exists(preset_or_path, ignored)) {
    throw InputError({.cause = concat("'", preset_or_path, "' is neither an accelerator preset nor a file"),
                      .fix = concat("choose from ", preset_names(), ", or give a JSON file")});
  }
  return parse_hardware(map_file(preset_or_path, kLargestFile).text(), preset_or_path);
}

// Only what differs from gemmini16 is hashed, so a field that is added later leaves older hashes as they were.
std::uint64_t hash_of(const Hardware& hardware) {
  const json usual = to_json(Hardware{});
  const json description = to_json(hardware);
  std::string differences = "accelerator";
  for (const auto& [key, value] : description.items()) {
    if (key != "name" && key != "clock_mhz" && value != usual.value(key, json()))
      differences += concat(" ", key, "=", value.dump());
  }
  return hash_text(differences);
}

}  // namespace tilewright::emulator
