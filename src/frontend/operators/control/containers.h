// Sequences, optionals and maps, and how any value passes in and out of a nested block as plain tensors.
#pragma once

#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "frontend/onnx/node.h"

namespace tilewright::frontend {

// The extents on which several tensors of one rank agree.
using CommonShape = std::vector<std::optional<Expr>>;

// A sequence whose items are known at compile time. Its operators cost nothing at run time.
struct List {
  DType element = DType::kFloat32;
  Tensors items;
};

// A sequence whose length, or whose choice of items, only run time knows.
struct PackedSequence {
  Tensor elements;  // Of all the items, one after another.
  Tensor shapes;    // int64 [item, axis]
  CommonShape common;
  // If the items can differ in rank. The rows of those of lower rank then start with -1, which `common` has as 1.
  Dims ranks;
};

struct Maybe {
  Expr is_present;
  Value content;  // Left out if it is never present.
};

struct Map {
  Tensor keys;
  Tensor values;
};

// A sequence of maps that all have the same keys, as ZipMap makes.
struct MapRows {
  Array keys;
  Tensor values;  // [map, key]
};

// A tensor whose rank only run time knows. No lowering gets one as an input: see ranks.h.
struct AnyRank {
  Tensor padded;  // To the highest of the ranks, with extents of 1 in front.
  Expr rank;
  Dims ranks;  // The likeliest is first.
};

struct Container : std::variant<List, PackedSequence, Maybe, Map, MapRows, AnyRank> {
  using variant::variant;
};

inline Value contained(Container container) { return std::make_shared<const Container>(std::move(container)); }

template <typename Kind>
const Kind* as(const Value& value) {
  const auto* container = std::get_if<std::shared_ptr<const Container>>(&value);
  return container == nullptr ? nullptr : std::get_if<Kind>(container->get());
}

// The static type of a value where control flow joins: after an If, or carried by a Loop.
struct Outline {
  enum class Kind : std::uint8_t { kNothing, kTensor, kSequence };

  Kind kind = Kind::kNothing;
  bool is_optional = false;
  DType element = DType::kFloat32;
  std::optional<CommonShape> shape;  // None until a tensor has been seen.
  Dims ranks;                        // If there are several. `shape` is then the padded one.

  bool has_any_rank() const { return !ranks.empty(); }
  bool operator==(const Outline&) const = default;
};

using Outlines = std::vector<Outline>;

// Maps have none.
bool has_outline(const Value& value);
Outline outline_of(const Node& node, const Value& value);
// The join of two outlines. None if the kinds or the element types differ.
std::optional<Outline> covering(Outline a, Outline b);
std::ostream& operator<<(std::ostream& out, const Outline& outline);

// Flatten values into tensors; give their types, with fresh sizes for open extents; and rebuild the values from the
// front of a list of tensors.
Tensors all_taken_apart(const Node& node, const Values& values, const Outlines& outlines);
std::vector<TensorType> all_part_types(GraphBuilder& builder, const Outlines& outlines);
Values all_put_together(const Outlines& outlines, std::span<const Tensor> parts);

// Whether a value follows from constants and sizes alone.
bool is_known(const GraphBuilder& builder, const Value& value);

// `outline` covers the sequence.
PackedSequence packed(const Node& node, const Value& sequence, const Outline& outline);

// A sequence of one tensor, which may be of any rank.
Value singleton(const Node& node, const Value& item);

// The items of one sequence, and then those of another.
Value chained(const Node& node, const Value& first, const Value& second);

}  // namespace tilewright::frontend
