#include "target/targets.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <set>

#include "support/error.h"
#include "support/json.h"
#include "target/fleet.h"
#include "target/kind.h"

namespace tilewright {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::array kKinds{&kCpuTargets, &kAcceleratorTargets};

const Message kFix = say("start from the file that ", Term::kWriteTarget, " writes");

// As the kind that has most of its keys, so that a misspelt key is refused as that kind's.
Target read_target(const Json& json, const LocateKey& locate) {
  if (!json.is_object()) throw InputError({locate(""), "a target is a JSON object", kFix});
  const auto known_keys = [&](const TargetKind* kind) {
    int count = 0;
    for (const auto& [key, value] : json.items()) count += kind->has_key(key) ? 1 : 0;
    return count;
  };
  return std::ranges::max(kKinds, {}, known_keys)->from_json(json, locate);
}

}  // namespace

std::vector<std::string> preset_names() {
  std::vector<std::string> names;
  for (const TargetKind* kind : kKinds) names.append_range(kind->preset_names());
  return names;
}

bool names_target_file(const std::string& name) {
  return name != "host" && name != kAllX86 && !std::ranges::contains(preset_names(), name);
}

Target find_target(const std::string& name, const Machine& host) {
  if (name == "host") return target_of(host);
  for (const TargetKind* kind : kKinds) {
    if (const std::optional<Target> preset = kind->preset(name, host)) return *preset;
  }
  std::ifstream file(name, std::ios::binary);
  std::string text(kLargestTargetFile + 1, '\0');
  text.resize(file.read(text.data(), std::ssize(text)).gcount());
  if (!file.is_open() || file.bad()) {
    throw InputError(
        {Term::kTarget, concat("'", name, "' is neither a preset nor a file that can be read"),
         say("use host, ", join(preset_names(), ", "), ", ", kAllX86, ", or a file from ", Term::kWriteTarget)});
  }
  Target target = parse_target(text, name);
  target->require_supported(name);
  return target;
}

Target target_from_json(const Json& json, const std::string& where) {
  return read_target(json, [&](const std::string& /*key*/) { return where; });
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

std::string to_json_text(const Target& target) { return target->to_json().dump(2) + "\n"; }

}  // namespace tilewright
