// The operators of ai.onnx.ml that read or make maps.
#include "frontend/operators/calls.h"
#include "frontend/operators/control/containers.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"
#include "frontend/operators/text/strings.h"

namespace tilewright::frontend {
namespace {

const Map& map_input(const Node& node) {
  const auto* map = as<Map>(node.values().front());
  if (map == nullptr) node.fail("input 0 must be a map");
  return *map;
}

Array keys_of(const Node& node, std::string_view strings, std::string_view integers) {
  if (node.has_attribute(strings) == node.has_attribute(integers))
    node.fail("it needs one of the attributes '", strings, "' and '", integers, "'");
  return node.has_attribute(strings) ? list_array(node.texts(strings)) : list_array(node.integers(integers));
}

// Each value at its position in a list of `length` others and one more, which takes those that belong nowhere.
Tensor scattered(const Node& node, const Tensor& values, const Tensor& positions, std::int64_t length,
                 const Expr& other) {
  const Tensor blank = node.compute({length + 1}, [&](const Exprs&) { return other; });
  return node.apply("ScatterElements", {blank, positions, values});
}

Tensor lower_dict_vectorizer(const Node& node) {
  const auto& [keys, values] = map_input(node);
  const Array vocabulary = keys_of(node, "string_vocabulary", "int64_vocabulary");
  if (vocabulary.type() != keys.type)
    node.fail("its vocabulary is of ", name_of(vocabulary.type()), ", but its keys are of ", name_of(keys.type));
  const Tensor found =
      scattered(node, values, positions_among(node, keys, vocabulary), vocabulary.size(), zero_of(node, values.type));
  // A word may be listed twice.
  const Tensor firsts = positions_among(node, node.builder().constant(vocabulary), vocabulary);
  return reshaped(node, node.apply("Gather", {found, firsts}), {1, vocabulary.size()});
}

Tensor lower_cast_map(const Node& node) {
  const Map& map = map_input(node);
  if (map.keys.type != DType::kInt64) node.fail("its keys must be int64");
  const std::string to = node.choice("cast_to", {"TO_FLOAT", "TO_STRING", "TO_INT64"});
  const DType type = to == "TO_FLOAT" ? DType::kFloat32 : to == "TO_STRING" ? DType::kString : DType::kInt64;
  const Tensor values = node.apply("Cast", map.values, {{"to", static_cast<std::int64_t>(type)}});
  const std::int64_t length = node.integer("max_map", 1);
  if (node.choice("map_form", {"DENSE", "SPARSE"}) == "DENSE") {
    const Values sorted =
        node.call("TopK", {map.keys, shape_tensor(node, map.keys.shape)}, {{"largest", std::int64_t{0}}}, 2);
    return reshaped(node, node.apply("Gather", {values, sorted[1]}), {1, map.keys.extent(0)});
  }
  if (length < 1 || !std::in_range<std::int32_t>(length)) node.fail("the attribute 'max_map' must be positive");
  node.require(0 <= only_element(node, reduced(node, Reducer::kMin, map.keys, {true})), "a key is negative");
  const Tensor positions = mapped(node, map.keys, [&](const Expr& key) { return min(key, length); });
  const Expr zero = type == DType::kString ? node.builder().constant(list_array(Names{"0"}))({0}) : zero_of(node, type);
  return reshaped(node, sliced(node, scattered(node, values, positions, length, zero), 0, 0, length), {1, length});
}

Values lower_zip_map(const Node& node) {
  const Tensor& x = node.input_of_rank(0, 1, 2);
  const Array keys = keys_of(node, "classlabels_strings", "classlabels_int64s");
  node.require(eq(x.shape.back(), keys.size()), "it has ", keys.size(), " labels for the scores ", x);
  return {contained(MapRows{keys, x.rank() == 2 ? x : reshaped(node, x, {1, x.extent(0)})})};
}

}  // namespace

void add_map_operators(OperatorTable& table) {
  table.add_to_domain("ai.onnx.ml", "CastMap", lower_cast_map);
  table.add_to_domain("ai.onnx.ml", "DictVectorizer", lower_dict_vectorizer);
  table.add_to_domain("ai.onnx.ml", "ZipMap", lower_zip_map);
}

}  // namespace tilewright::frontend
