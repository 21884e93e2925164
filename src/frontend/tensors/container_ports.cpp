#include "frontend/tensors/container_ports.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <span>

#include "support/elements.h"
#include "support/json.h"

namespace tilewright {

// NOLINTBEGIN: the library's macros.
NLOHMANN_JSON_SERIALIZE_ENUM(TensorRole, {{TensorRole::kInput, "input"}, {TensorRole::kOutput, "output"}})
NLOHMANN_JSON_SERIALIZE_ENUM(ContainerKind, {{ContainerKind::kTensor, "tensor"},
                                             {ContainerKind::kSequence, "sequence"},
                                             {ContainerKind::kMap, "map"},
                                             {ContainerKind::kMapRows, "maps"}})
// NOLINTEND

namespace {

using Json = nlohmann::ordered_json;

bool has_keys(ContainerKind kind) { return kind == ContainerKind::kMap || kind == ContainerKind::kMapRows; }

Json json_of(const ContainerPort& port) {
  Json json{{"name", port.name},
            {"role", port.role},
            {"position", port.position},
            {"kind", port.kind},
            {"optional", port.is_optional},
            {"type", port.element},
            {"shape", port.shape ? Json(*port.shape) : Json()},
            {"second_part", port.second_part}};
  if (has_keys(port.kind)) json["key_type"] = port.keys.type();
  if (port.kind != ContainerKind::kMapRows) return json;
  json["keys"] = port.keys.type() == DType::kString ? Json(port.keys.elements<std::string>())
                                                    : Json(port.keys.elements<std::int64_t>());
  return json;
}

// Leaves out ZipMap's keys, which no file holds.
ContainerPort port_from(const Json& json) {
  ContainerPort port{.name = json.at("name"),
                     .role = json.at("role"),
                     .position = json.at("position"),
                     .kind = json.at("kind"),
                     .is_optional = json.at("optional"),
                     .element = json.at("type"),
                     .second_part = json.at("second_part")};
  if (!json.at("shape").is_null()) port.shape = json.at("shape").get<Dims>();
  if (has_keys(port.kind)) port.keys = Array(json.at("key_type"), {0});
  return port;
}

Dims with_first_axis(std::int64_t extent, Dims dims) {
  dims.insert(dims.begin(), extent);
  return dims;
}

}  // namespace

void describe_containers(const ContainerPorts& ports, std::map<std::string, std::string>& metadata) {
  metadata.erase(kContainersKey);
  Json listed;
  for (const ContainerPort& port : ports) listed.push_back(json_of(port));
  if (!ports.empty()) metadata[kContainersKey] = json_text(listed);
}

ContainerPorts containers_in(const std::map<std::string, std::string>& metadata) {
  ContainerPorts ports;
  if (!metadata.contains(kContainersKey)) return ports;
  for (const Json& json : Json::parse(metadata.at(kContainersKey))) ports.push_back(port_from(json));
  return ports;
}

NamedArrays parts_of(const ContainerPort& port, const std::optional<std::vector<Array>>& items) {
  Dims empty = port.shape.value_or(Dims{});
  std::ranges::replace(empty, -1, 0);
  if (port.kind == ContainerKind::kTensor) {
    return {{port.name, items ? items->front().reshaped(with_first_axis(1, items->front().dims()))
                              : Array(port.element, with_first_axis(0, empty))}};
  }
  const std::vector<Array> all = items.value_or(std::vector<Array>{});
  std::size_t rank = all.empty() ? empty.size() : 0;
  std::int64_t total = 0;
  for (const Array& item : all) {
    rank = std::max(rank, item.dims().size());
    total += item.size();
  }
  const Array elements(port.element, {total});
  Dims shapes;
  for (std::int64_t start = 0; const Array& item : all) {
    copy_elements(item, 0, elements, start, item.size());
    start += item.size();
    shapes.insert(shapes.end(), rank - item.dims().size(), -1);
    shapes.append_range(item.dims());
  }
  const Dims table{std::ssize(all), static_cast<std::int64_t>(rank)};
  return {{port.name, elements},
          {port.second_part,
           Array::of(DType::kInt64, port.is_optional ? with_first_axis(items ? 1 : 0, table) : table, shapes)}};
}

std::optional<std::vector<Array>> items_of(const ContainerPort& port, const Array& elements, const Array& shapes) {
  const bool is_tensor = port.kind == ContainerKind::kTensor;
  if (port.is_optional && (is_tensor ? elements : shapes).dims().front() == 0) return std::nullopt;
  if (is_tensor) return std::vector{elements.reshaped({elements.dims().begin() + 1, elements.dims().end()})};
  std::vector<Array> items;
  const std::int64_t count = shapes.dims()[shapes.dims().size() - 2];
  const std::int64_t rank = shapes.dims().back();
  for (std::int64_t start = 0; std::ssize(items) < count; start += items.back().size()) {
    Dims dims(std::from_range, shapes.elements<std::int64_t>().subspan(items.size() * rank, rank));
    std::erase(dims, -1);
    const Array& item = items.emplace_back(port.element, dims);
    copy_elements(elements, start, item, 0, item.size());
  }
  return items;
}

}  // namespace tilewright
