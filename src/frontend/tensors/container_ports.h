// A library exchanges only tensors. So an input or an output of another kind is one or two of those, its parts:
//
//   a sequence       NAME has the items' elements, one after another, and NAME.shapes is int64 [item, axis]
//   a map            NAME has the values, and NAME.keys the keys
//   ZipMap's maps    NAME is the matrix [map, key], and the keys are in the metadata
//   an optional      the tensor, or the sequence's shapes, has another first axis of extent 1, or 0 if it is absent
//
// The first part has the value's position, and the second parts follow all the model's own inputs or outputs.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "support/named_arrays.h"

namespace tilewright {

// Which files of a folder are meant: input_K.pb or output_K.pb.
enum class TensorRole : std::uint8_t { kInput, kOutput };

enum class ContainerKind : std::uint8_t { kTensor, kSequence, kMap, kMapRows };

struct ContainerPort {
  std::string name;
  TensorRole role = TensorRole::kInput;
  std::size_t position = 0;
  ContainerKind kind = ContainerKind::kTensor;
  bool is_optional = false;
  DType element = DType::kFloat32;
  std::optional<Dims> shape;  // Of the tensor or of each item, with -1 where it varies. None if the rank does.
  std::string second_part;
  Array keys;  // All those of ZipMap's maps. For another map, only their type counts.
};

using ContainerPorts = std::vector<ContainerPort>;

// In the metadata of a graph or a library. docs/libraries.md gives the format.
inline constexpr const char* kContainersKey = "tilewright.containers";
void describe_containers(const ContainerPorts& ports, std::map<std::string, std::string>& metadata);
ContainerPorts containers_in(const std::map<std::string, std::string>& metadata);

// The parts of a sequence, or of an optional tensor as a sequence of one. No items stand for an absent optional.
NamedArrays parts_of(const ContainerPort& port, const std::optional<std::vector<Array>>& items);
// The reverse. An optional tensor ignores `shapes`.
std::optional<std::vector<Array>> items_of(const ContainerPort& port, const Array& elements, const Array& shapes);

}  // namespace tilewright
