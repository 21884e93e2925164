// SequenceProto, OptionalProto and MapProto, from and to the parts that a library exchanges.
#include <onnx/onnx_pb.h>
// This needs the macros of the first.
#include <onnx/onnx-data.pb.h>

#include <algorithm>
#include <utility>

#include "frontend/onnx/onnx_proto.h"
#include "frontend/tensors/file_contents.h"
#include "frontend/tensors/tensor_formats.h"
#include "support/elements.h"
#include "support/error.h"

namespace tilewright::frontend {
namespace {

using Items = std::vector<Array>;

[[noreturn]] void refuse(std::string cause) { throw InputError({.cause = std::move(cause)}); }

// The messages have no tag for their kind, but a TensorProto has fields that the others lack.
template <typename Proto>
std::optional<Proto> parsed(std::string_view bytes) {
  Proto proto;
  return proto.ParseFromString(bytes) && proto.unknown_fields().empty() ? std::optional(std::move(proto))
                                                                        : std::nullopt;
}

template <typename Proto>
Proto parsed_for(const ContainerPort& port, std::string_view bytes, std::string_view kind) {
  if (std::optional<Proto> proto = parsed<Proto>(bytes)) return *std::move(proto);
  refuse(concat("this is not an ONNX ", kind, ", as '", port.name, "' needs, or it is truncated"));
}

Array checked_item(const ContainerPort& port, Array item) {
  if (item.type() == port.element) return item;
  refuse(concat("it holds ", name_of(item.type()), ", but '", port.name, "' is of ", name_of(port.element)));
}

Items take_items(const ContainerPort& port, onnx::SequenceProto& sequence, WeightFiles& weights) {
  if (sequence.sparse_tensor_values_size() + sequence.sequence_values_size() + sequence.map_values_size() +
          sequence.optional_values_size() >
      0) {
    refuse("the items of its sequence are not tensors");
  }
  Items items;
  for (onnx::TensorProto& tensor : *sequence.mutable_tensor_values())
    items.push_back(checked_item(port, take_array(tensor, weights)));
  return items;
}

NamedArrays decode_map(const ContainerPort& port, std::string_view bytes, WeightFiles& weights) {
  auto map = parsed_for<onnx::MapProto>(port, bytes, "MapProto");
  const Items values = take_items(port, *map.mutable_values(), weights);
  const Array keys =
      port.keys.type() == DType::kString
          ? Array::of(DType::kString, {map.string_keys_size()}, Names(std::from_range, map.string_keys()))
          : Array::of(DType::kInt64, {map.keys_size()}, Dims(std::from_range, map.keys()));
  if (keys.size() != std::ssize(values) || std::ranges::any_of(values, [](const Array& x) { return x.size() != 1; }))
    refuse(concat("'", port.name, "' needs ", name_of(keys.type()), " keys with one value each"));
  const Array joined(port.element, keys.dims());
  for (std::int64_t k = 0; k < keys.size(); ++k) copy_elements(values[k], 0, joined, k, 1);
  return {{port.name, joined}, {port.second_part, keys}};
}

NamedArrays decode(const ContainerPort& port, std::string_view bytes, const std::string& path) {
  WeightFiles weights(path);
  if (port.kind == ContainerKind::kMapRows) return {decode_pb(bytes, path)};
  if (port.kind == ContainerKind::kMap) return decode_map(port, bytes, weights);
  if (!port.is_optional) {
    auto sequence = parsed_for<onnx::SequenceProto>(port, bytes, "SequenceProto");
    return parts_of(port, take_items(port, sequence, weights));
  }
  const bool is_tensor = port.kind == ContainerKind::kTensor;
  if (is_tensor && !parsed<onnx::OptionalProto>(bytes))
    return parts_of(port, Items{checked_item(port, decode_pb(bytes, path).array)});
  auto optional = parsed_for<onnx::OptionalProto>(port, bytes, "OptionalProto");
  if (is_tensor ? optional.has_sequence_value() : optional.has_tensor_value())
    refuse(
        concat("'", port.name, "' is an optional ", is_tensor ? "tensor" : "sequence", ", and this is the other kind"));
  if (optional.has_tensor_value())
    return parts_of(port, Items{checked_item(port, take_array(*optional.mutable_tensor_value(), weights))});
  if (optional.has_sequence_value())
    return parts_of(port, take_items(port, *optional.mutable_sequence_value(), weights));
  return parts_of(port, std::nullopt);
}

void write_items(const Items& items, onnx::SequenceProto& sequence) {
  sequence.set_elem_type(onnx::SequenceProto::TENSOR);
  for (const Array& item : items) write_array(item, *sequence.add_tensor_values());
}

std::string encode_map(const ContainerPort& port, const Array& values, const Array& keys) {
  onnx::MapProto map;
  map.set_name(port.name);
  map.set_key_type(static_cast<int>(keys.type()));
  Items items;
  for (std::int64_t k = 0; k < keys.size(); ++k) {
    keys.type() == DType::kString ? map.add_string_keys(keys.elements<std::string>()[k])
                                  : map.add_keys(keys.integer_at(k));
    copy_elements(values, k, items.emplace_back(values.type(), Dims{}), 0, 1);
  }
  write_items(items, *map.mutable_values());
  return serialised(map, port.name);
}

}  // namespace

NamedArrays decode_container_pb(const ContainerPort& port, std::string_view bytes, const std::string& path) {
  try {
    return decode(port, bytes, path);
  } catch (const InputError& error) {
    throw located(error, path);
  }
}

std::string encode_container_pb(const ContainerPort& port, const Array& first, const Array& second) {
  if (port.kind == ContainerKind::kMapRows) return encode_pb({port.name, first});
  if (port.kind == ContainerKind::kMap) return encode_map(port, first, second);
  const std::optional<Items> items = items_of(port, first, second);
  if (!port.is_optional) {
    onnx::SequenceProto sequence;
    sequence.set_name(port.name);
    write_items(items.value(), sequence);
    return serialised(sequence, port.name);
  }
  onnx::OptionalProto optional;
  optional.set_name(port.name);
  if (!items) {
    optional.set_elem_type(onnx::OptionalProto::UNDEFINED);
  } else if (port.kind == ContainerKind::kTensor) {
    optional.set_elem_type(onnx::OptionalProto::TENSOR);
    write_array(items->front(), *optional.mutable_tensor_value());
  } else {
    optional.set_elem_type(onnx::OptionalProto::SEQUENCE);
    write_items(*items, *optional.mutable_sequence_value());
  }
  return serialised(optional, port.name);
}

}  // namespace tilewright::frontend
