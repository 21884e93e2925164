#include "target/cpu_json.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <cmath>
#include <set>

#include "support/error.h"
#include "target/cpu.h"

namespace tilewright {
namespace {

using Json = nlohmann::ordered_json;

class Fields {
 public:
  Fields(const Json& json, LocateKey locate) : json_(json), locate_(std::move(locate)) {
    const Message fix = say("start from the file that ", Term::kWriteTarget, " writes");
    const Json known = cpu_to_json({});
    for (const auto& [key, value] : json.items()) {
      if (!known.contains(key)) throw InputError({locate_(key), concat("unknown key '", key, "'"), fix});
    }
    for (const auto& [key, value] : known.items()) {
      if (!json.contains(key)) throw InputError({locate_(""), concat("the key '", key, "' is missing"), fix});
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
  LocateKey locate_;
};

}  // namespace

Target cpu_from_json(const Json& json, const LocateKey& locate) {
  constexpr std::int64_t kLargestCache = std::int64_t{1} << 36;
  const Fields fields(json, locate);
  CpuTarget target{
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

Json cpu_to_json(const CpuTarget& target) {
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

}  // namespace tilewright
