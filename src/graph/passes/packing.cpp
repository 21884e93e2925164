// The pass that keeps weights in the model's own width. Folding would widen them to float32, so it first writes their
// formula into the products that read them, and marks the constants that the formula loads.
#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "graph/dataflow.h"
#include "graph/passes/constants.h"
#include "graph/passes/formula.h"
#include "graph/passes/passes.h"
#include "graph/patterns/stored_weights.h"
#include "ir/analysis.h"

namespace tilewright {
namespace {

// The loads of a value, but for those that only give it a checked index.
Exprs loads_of_values(const Expr& value) {
  const auto unchecked = [](const Expr& part) {
    return part.op() == Op::kChecked ? std::optional(axis("chosen", part[1])) : std::nullopt;
  };
  return collect(rewrite(value, unchecked), Op::kLoad);
}

// DequantizeLinear rounds to float16 in a model of that type. Sums of the exact weights are closer to the truth.
Expr without_rounding(const Expr& value) {
  const Expr& rounded = value.op() == Op::kCast ? value[0] : value;
  const bool is_rounded = is_half(rounded.type()) && rounded.op() == Op::kCast && rounded[0].op() == Op::kMul;
  return is_rounded ? rounded[0] : value;
}

class Packer {
 public:
  explicit Packer(Graph& graph) : graph_(graph) {}

  void run() {
    for_each_step(graph_.main, [&](const Step& step) {
      note_formula(step);
      for (const TensorId input : step.inputs) ++readers_[input];
    });
    for (const auto pack : {&Packer::pack_product, &Packer::pack_lookup}) {
      for_each_block(graph_.main, [&](Block& block) {
        for (Step& step : block.steps) {
          if (const auto* compute = std::get_if<Compute>(&step.action)) (this->*pack)(Expr(compute->body), step);
        }
      });
    }
  }

 private:
  // A stage whose values come from constants alone.
  struct Derived {
    Expr body;
    int size = 1;  // The stages and loads that writing it out takes.
    bool allows_bytes = false;
  };

  bool is_known(TensorId id) const { return graph_[id].constant || derived_.contains(id); }

  void note_formula(const Step& step) {
    constexpr int kLargestFormula = 24;
    const auto* compute = std::get_if<Compute>(&step.action);
    if (compute == nullptr || compute->body->contains(Op::kReduce)) return;
    if (std::ranges::none_of(step.inputs, std::bind_front(&Packer::is_known, this))) return;
    Derived derived{.body = compute->body, .allows_bytes = graph_.allow_bytes.contains(step.outputs[0])};
    for (const Expr& load : loads_of_values(compute->body)) {
      if (!is_known(load->id())) return;
      const Derived source = derived_.contains(load->id()) ? derived_.at(load->id()) : Derived{};
      derived.size += source.size;
      derived.allows_bytes |= source.allows_bytes;
    }
    if (derived.size <= kLargestFormula) derived_.emplace(step.outputs[0], derived);
  }

  Expr written_out(const Expr& value) const {
    return rewrite(value, [&](const Expr& part) -> std::optional<Expr> {
      if (part.op() == Op::kChecked || !part->contains(Op::kLoad)) return part;
      if (part.op() != Op::kLoad) return std::nullopt;
      const TensorInfo& tensor = graph_[part->id()];
      if (const auto found = derived_.find(part->id()); found != derived_.end())
        return written_out(Stage{tensor.type.shape, found->second.body}.at(part->operands));
      // One zero point for all is part of the format.
      const bool is_lone_byte = tensor.constant && tensor.constant->size() == 1 && bytes_of(part.type()) == 1;
      return is_lone_byte ? std::optional(element_of(*tensor.constant, 0)) : std::nullopt;
    });
  }

  Expr formula_of(const Expr& value) const { return with_literals(graph_, without_rounding(written_out(value))); }

  // Floats are packed where fetching them takes longer than multiplying. Other forms do more for many rows.
  bool is_worth_packing(const PackedProduct& product, const Shape& shape) const {
    constexpr std::int64_t kFewRows = 16;
    constexpr std::int64_t kWidestPanel = 32;
    if (product.weights.bits > 0 || product.has_experts() || graph_.is_decoder) return true;
    const std::int64_t columns = extent_of(product.column)->integer;
    // Padding to whole panels, or a copy for another reader, would cost more bytes than that saves.
    const bool is_compact = (columns % kWidestPanel == 0 || columns >= 8 * kWidestPanel) &&
                            readers_.at(loaded_tensors(product.weights.number).front()) == 1;
    return is_half(product.weights.number.type()) && is_compact &&
           tilewright::product(shape)->bounds.max <= kFewRows * columns;
  }

  void pack_product(const Expr& body, Step& step) {
    if (!is_contraction(body)) return;
    const Expr reduction = reduction_in(body).value();
    for (const std::size_t side : {1, 0}) {
      const Expr& factor = reduction[0][side];
      const Expr& rows = reduction[0][1 - side];
      if (factor.op() != Op::kLoad || !is_known(factor->id()) || is_constant(graph_, written_out(rows))) continue;
      // A convolution's sum is over no last axis.
      const Exprs reads = collect(rows, Op::kLoad);
      if (reads[0]->operands.empty() || reads[0]->operands.back() != reduction[1]) continue;
      std::optional<PackedProduct> product =
          packed_product_in(sum(reduction_axes(reduction), rows * formula_of(factor)), is_weight_);
      if (!product || product->rows != rows || !is_worth_packing(*product, graph_[step.outputs[0]].type.shape))
        continue;
      multiplied_.insert_range(loaded_tensors(product->weights.number));
      const bool for_bytes =
          derived_.contains(factor->id()) && derived_.at(factor->id()).allows_bytes && !graph_.is_exact;
      product->weights = marked(product->weights, for_bytes ? Keeping::kPackedForBytes : Keeping::kPacked);
      return set_body(step, replace(body, reduction, product->rebuilt()));
    }
  }

  // A table that a product reads too is packed alike, and a library stores equal bytes once.
  void pack_lookup(const Expr& body, Step& step) {
    const TensorId output = step.outputs[0];
    if (multiplied_.empty() || !derived_.contains(output) || !is_float(body.type())) return;
    const auto is_packed = [&](TensorId id) { return lookups_.contains(id); };
    if (std::ranges::any_of(step.inputs, is_packed)) return;
    std::optional<PackedLookup> lookup = packed_lookup_in({graph_[output].type.shape, formula_of(body)}, is_weight_);
    const auto is_multiplied = [&](TensorId id) { return multiplied_.contains(id); };
    if (!lookup || std::ranges::none_of(loaded_tensors(lookup->weights.number), is_multiplied)) return;
    lookup->weights = marked(lookup->weights, Keeping::kPacked);
    set_body(step, lookup->rebuilt(body.type()));
    lookups_.insert(output);
  }

  // Other readers of the constants are not affected, because the marks go on second names for them.
  StoredWeights marked(StoredWeights weights, Keeping keeping) {
    const auto alias = [&](TensorId id) {
      const auto [entry, is_new] = aliases_.try_emplace({id, keeping});
      if (is_new)
        entry->second =
            graph_.add_tensor({.type = graph_[id].type, .constant = graph_[id].constant, .keeping = keeping});
      return entry->second;
    };
    weights.codebook = weights.codebook.transform(alias);
    return weights.with_parts([&](const Expr& part) {
      return with_loads(cast(narrowest_type(part), part),
                        [&](const Expr& read, const Exprs& at) { return load(read.type(), alias(read->id()), at); });
    });
  }

  // Models that were trained in 16 bits are often exported in 32, and so are the scales that were made of them.
  DType narrowest_type(const Expr& part) {
    if (part.op() != Op::kLoad || part.type() != DType::kFloat32) return part.type();
    const auto [entry, is_new] = narrowest_.try_emplace(part->id(), DType::kFloat32);
    for (const DType half : {DType::kBFloat16, DType::kFloat16}) {
      if (is_new && !is_half(entry->second) && fits_exactly(graph_[part->id()].constant.value(), half))
        entry->second = half;
    }
    return entry->second;
  }

  Graph& graph_;
  const IsWeight is_weight_ = [this](int id) { return graph_[id].constant.has_value(); };
  std::unordered_map<TensorId, Derived> derived_;
  std::unordered_map<TensorId, int> readers_;
  std::set<TensorId> multiplied_;  // The constants that packed products read.
  std::set<TensorId> lookups_;
  std::map<std::pair<TensorId, Keeping>, TensorId> aliases_;
  std::map<TensorId, DType> narrowest_;
};

}  // namespace

void keep_weights_packed(Graph& graph) {
  if (graph.packs_weights) Packer(graph).run();
}

}  // namespace tilewright
