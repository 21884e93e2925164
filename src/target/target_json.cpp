#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <nlohmann/json.hpp>
#include <set>

#include "accelerator/emulator/files/hardware_file.h"
#include "support/error.h"
#include "support/json.h"
#include "support/text.h"
#include "target/accelerators.h"
#include "target/targets.h"

namespace tilewright {
namespace {

using Json = nlohmann::ordered_json;

// Says where in its file a key is.
using Locate = std::function<std::string(const std::string& key)>;

constexpr const char* kFix = "start from the file that `tune target -o FILE` writes";

class Fields {
 public:
  Fields(const Json& json, Locate locate) : json_(json), locate_(std::move(locate)) {
    if (!json.is_object()) throw InputError({locate_(""), "a target is a JSON object", kFix});
    const Json known = target_to_json({});
    for (const auto& [key, value] : json.items()) {
      if (!known.contains(key)) throw InputError({locate_(key), concat("unknown key '", key, "'"), kFix});
    }
    for (const auto& [key, value] : known.items()) {
      if (!json.contains(key)) throw InputError({locate_(""), concat("the key '", key, "' is missing"), kFix});
    }
  }

  std::string name(const std::string& key) const {
    if (!is_name(json_[key])) refuse(key, "a name");
    return json_[key];
  }

  std::vector<std::string> sorted_names(const std::string& key) const {
    if (!json_[key].is_array() || !std::ranges::all_of(json_[key], is_name)) refuse(key, "a list of names");
    const std::set<std::string> names = json_[key];
    return {names.begin(), names.end()};
  }

  template <typename T>
  T integer(const std::string& key, T least, T most) const {
    const double value = json_[key].is_number() ? json_[key].get<double>() : NAN;
    if (value != std::floor(value) || value < least || value > most) {
      refuse(key, concat("a whole number from ", least, " to ", most));
    }
    return static_cast<T>(value);
  }

  [[noreturn]] void refuse(const std::string& key, std::string_view wanted) const {
    throw InputError({locate_(key), concat("'", key, "' must be ", wanted, ", not ", json_[key].dump())});
  }

 private:
  static bool is_name(const Json& value) {
    const auto is_allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.'; };
    const std::string text = value.is_string() ? value.get<std::string>() : "";
    return !text.empty() && std::ranges::all_of(text, is_allowed);
  }

  const Json& json_;
  Locate locate_;
};

// Whichever kind of target has more of its keys, so that a misspelt one is refused as that kind's.
bool describes_accelerator(const Json& json) {
  const Json of_cpu = target_to_json({});
  const nlohmann::json of_accelerator = to_json(emulator::Hardware{});
  int lead = 0;
  for (const auto& [key, value] : json.items())
    lead += of_accelerator.contains(key) || key == "preset" ? 1 : of_cpu.contains(key) ? -1 : 0;
  return lead > 0;
}

Target read_target(const Json& json, const Locate& locate) {
  if (describes_accelerator(json)) return accelerator_target(emulator::hardware_from_json(json, locate("")));
  constexpr std::int64_t kLargestCache = std::int64_t{1} << 36;
  const Fields fields(json, locate);
  Target target{
      .triple = fields.name("triple"),
      .cpu = fields.name("cpu"),
      .features = fields.sorted_names("features"),
      .vector_bytes = fields.integer("vector_bytes", 16, 64),
      .vector_registers = fields.integer("vector_registers", 8, 32),
      .l1_bytes = fields.integer<std::int64_t>("l1_bytes", 1024, kLargestCache),
      .l2_bytes = fields.integer<std::int64_t>("l2_bytes", 1024, kLargestCache),
      .l3_bytes = fields.integer<std::int64_t>("l3_bytes", 0, kLargestCache),
      .threads = fields.integer("threads", 1, kMostThreads),
  };
  if (!std::has_single_bit<unsigned>(target.vector_bytes)) fields.refuse("vector_bytes", "16, 32 or 64");
  return target;
}

}  // namespace

Target target_from_json(const Json& json, const std::string& where) {
  return read_target(json, [&](const std::string& /*key*/) { return where; });
}

Json target_to_json(const Target& target) {
  if (target.is_accelerator()) return to_json(hardware_of(target));
  return {{"triple", target.triple},
          {"cpu", target.cpu},
          {"features", target.features},
          {"vector_bytes", target.vector_bytes},
          {"vector_registers", target.vector_registers},
          {"l1_bytes", target.l1_bytes},
          {"l2_bytes", target.l2_bytes},
          {"l3_bytes", target.l3_bytes},
          {"threads", target.threads}};
}

Target parse_target(std::string_view text, const std::string& where) {
  if (text.size() > kLargestTargetFile) throw InputError({where, "this is too large to be a target file", kFix});
  const auto place_of = [&](std::size_t offset) {
    return concat(where, ":", 1 + std::ranges::count(text.substr(0, offset), '\n'));
  };
  const auto locate = [&](const std::string& key) {
    const std::size_t offset = text.rfind('"' + key + '"');
    return key.empty() || offset == std::string_view::npos ? where : place_of(offset);
  };
  if (const std::size_t marker = concat("\n", text).find("\n<<<<<<<"); marker != std::string::npos) {
    throw InputError({place_of(marker), "the file holds a merge conflict marker", "resolve the conflict"});
  }
  std::set<std::string> keys;
  const auto refuse_repeats = [&, shallow = refuse_deep_json(where)](int depth, Json::parse_event_t event,
                                                                     const Json& parsed) {
    if (event == Json::parse_event_t::key && !keys.insert(parsed).second) {
      throw InputError({locate(parsed), concat("the key ", parsed.dump(), " appears twice"), "keep one"});
    }
    return shallow(depth, event, parsed);
  };
  try {
    return read_target(Json::parse(text, refuse_repeats, /*allow_exceptions=*/true, /*ignore_comments=*/true), locate);
  } catch (const Json::parse_error& error) {
    const std::string_view message = error.what();
    throw InputError({place_of(error.byte - 1), concat("this is not JSON", message.substr(message.find(": "))), kFix});
  } catch (const Json::out_of_range&) {
    throw InputError({where, "a number is too large", kFix});
  }
}

std::string to_json_text(const Target& target) { return target_to_json(target).dump(2) + "\n"; }

}  // namespace tilewright
