#include "quantise/scales.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "support/files.h"
#include "support/hash.h"
#include "support/json.h"

namespace tilewright {
namespace {

using Json = nlohmann::json;

constexpr int kScalesFormat = 1;
const Message kRecalibrate = say("make the file with ", Term::kCalibrate, " and ", Term::kScales);

}  // namespace

void write_scales(const std::string& path, const Scales& scales, std::uint64_t model_hash) {
  const Json json{
      {"format", kScalesFormat}, {"model_hash", to_hex(model_hash)}, {"scales", scales.steps}, {"means", scales.means}};
  write_file(path, json_text(json, 2) + "\n");
}

Scales read_scales(const std::string& path, const std::string& model_name, std::uint64_t model_hash) {
  try {
    const Json json = Json::parse(map_file(path).text());
    if (json.at("format") != kScalesFormat)
      throw InputError({path,
                        concat("its format is ", json["format"].dump(), ", and this version reads ", kScalesFormat),
                        kRecalibrate});
    if (json.at("model_hash") != to_hex(model_hash))
      throw InputError({path,
                        concat("these are the scales of another model than ", model_name, ", or of other weights"),
                        kRecalibrate});
    Scales scales{.means = json.value("means", Scales{}.means)};
    for (const auto& [name, scale] : json.at("scales").items()) {
      if (!scale.is_number() || !std::isnormal(scale.get<float>()) || scale < 0)
        throw InputError(
            {path, concat("the scale of '", name, "' is ", scale.dump(), ", and must be a positive number")});
      scales.steps[name] = scale;
    }
    return scales;
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    throw InputError({path, concat("this is no file of scales:", message.substr(message.find(' '))), kRecalibrate});
  }
}

}  // namespace tilewright
