// The operators of ONNX Runtime that language models are published with, in terms of ONNX's own.
#include <array>
#include <cmath>

#include "frontend/operators/attention.h"
#include "frontend/operators/fused.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

// Rotary position embedding (RoPE) of the leading features. The inputs from `tables` on hold the cosines and the sines,
// as [position, pair].
Tensor rotated(const Node& node, const Tensor& x, const Tensor& positions, int tables, bool is_interleaved) {
  const Tensor& cosines = node.input_of_rank(tables, 2);
  const Tensor& sines = node.input(tables + 1);
  const Expr& pairs = cosines.extent(1);
  require_shape(node, sines, cosines.shape, "the table of sines");
  require_shape(node, positions, {x.extent(0), x.extent(2)}, "the list of positions");
  node.require(0 < cosines.extent(0) && 2 * pairs <= x.extent(3), "the table of cosines ", cosines,
               " does not fit the heads ", x);
  const auto looked_up = [&](const Tensor& table) {
    return node.compute(joined(positions.shape, {pairs}), [&](const Exprs& i) {
      return cast(x.type, table({checked_index(cast(DType::kInt64, positions({i[0], i[1]})), table.extent(0)), i[2]}));
    });
  };
  const Tensor cosine = looked_up(cosines);
  const Tensor sine = looked_up(sines);
  return node.compute(x.shape, [&](const Exprs& i) {
    const auto turned = [&](const Expr& pair, const Expr& partner, int sign) {
      const Exprs angle{i[0], i[2], pair};
      return x(i) * cosine(angle) + x(replaced(i, 3, partner)) * sine(angle) * sign;
    };
    const Expr& feature = i[3];
    const Expr value = is_interleaved
                           ? select(eq(floor_mod(feature, 2), 0), turned(floor_div(feature, 2), feature + 1, -1),
                                    turned(floor_div(feature, 2), feature - 1, 1))
                           : select(feature < pairs, turned(feature, feature + pairs, -1),
                                    turned(feature - pairs, feature - pairs, 1));
    return select(feature < 2 * pairs, value, x(i));
  });
}

Tensor lower_rotary_embedding(const Node& node) {
  node.ignore("is_packed_batching");  // It only lifts a check on the length of the tables.
  node.ignore("num_heads");           // It is needed only where the shapes do not tell.
  if (node.real("scale", 1) != 1) node.fail("the attribute 'scale' must be 1");
  const Tensor& given = node.input_of_rank(0, 3, 4);
  const Expr turned = 2 * node.input_of_rank(2, 2).extent(1);
  const std::int64_t asked = node.integer("rotary_embedding_dim", 0);
  node.require(Expr(asked == 0) || eq(turned, asked), "the attribute 'rotary_embedding_dim' is ", asked,
               ", but its tables turn ", turned, " features");
  const Tensor x = given.rank() == 4 ? given
                                     : split_into_heads(node, given,
                                                        asked == 0 ? floor_div(given.extent(2), turned)
                                                                   : Expr(node.integer("num_heads")));
  Tensor positions = node.input_of_rank(1, 0, 2);
  if (!is_integer(positions.type)) node.fail("its positions must be integers, but are ", positions);
  if (positions.rank() < 2) {
    const Expr first = cast(DType::kInt64, only_element(node, positions));
    positions = node.compute({x.extent(0), x.extent(2)}, [&](const Exprs& i) { return first + i[1]; });
  }
  const Tensor y = rotated(node, x, positions, 2, node.flag("interleaved"));
  return given.rank() == 4 ? y : merged_heads(node, y);
}

// Grouped-query attention over a KV cache, in which each sequence of the batch has a length of its own.
class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(const Node& node) : node_(node), query_(node.input_of_rank(kQuery, 3)) {
    if (node.text("k_quant_type", "NONE") != "NONE" || node.text("v_quant_type", "NONE") != "NONE") {
      node.fail("a quantised cache is not supported");
    }
    if (node.flag("sliding_window_cache")) node.fail("the attribute 'sliding_window_cache' must be 0");
    node.ignore("kv_cache_bit_width");
    for (const int input : {kKeyScale, kValueScale}) node.ignore_input(input);
    node.ignore("qk_output");  // It chooses what an unsupported output holds.
    total_ = size_of(node, cast(DType::kInt64, scalar_of(node, node.input(kTotalLength))));
    node.require(fresh() <= total_, "its total length is less than the length of the query ", query_);
    room_ = node.has_input(kPastKey) ? max(total_, node.input_of_rank(kPastKey, 4).extent(2)) : total_;

    last_positions_ = for_each_sequence(kLastPositions);
    if (node.has_input(kQueryLengths)) query_lengths_ = for_each_sequence(kQueryLengths);
    past_lengths_ = node.compute({batch()}, [&](const Exprs& i) {
      const Expr length = select(is_first_prompt(), 0, last_positions_(i) + 1 - query_length(i[0]));
      return checked_index(length, min(stored(), query_lengths_ ? total_ : total_ - fresh()) + 1);
    });
    node.require(0 < new_keys() || eq(fresh(), 0) || total_ <= stored(),
                 "with no keys of its own, it needs a cache that holds all of them");
  }

  Values lower() const {
    auto [query, key, value] = by_head();
    if (node_.has_input(kQueryNorm) || node_.has_input(kKeyNorm)) {
      query = normalised(query, kQueryNorm, "q_norm_epsilon");
      key = normalised(key, kKeyNorm, "k_norm_epsilon");
    }
    for (const char* epsilon : {"qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"}) node_.ignore(epsilon);
    // Without `do_rotary` these have no use.
    node_.ignore("rotary_interleaved");
    for (const int input : {kCosines, kSines, kPositions}) node_.ignore_input(input);
    if (node_.flag("do_rotary")) {
      const Tensor places = positions();
      for (Tensor* x : {&query, &key}) {
        const Tensor own = x->extent(2) == fresh() ? places : sliced(node_, places, 1, 0, x->extent(2));
        *x = rotated(node_, *x, own, kCosines, node_.flag("rotary_interleaved"));
      }
    }
    const Tensor keys = cached(key, kPastKey);
    const Tensor values = cached(value, kPastValue);
    return Tensors{merged_heads(node_, attended(query, keys, values)), keys, values};
  }

 private:
  enum Input : std::uint8_t {
    kQuery,
    kKey,
    kValue,
    kPastKey,
    kPastValue,
    kLastPositions,
    kTotalLength,
    kCosines,
    kSines,
    kPositions,
    kBias,
    kSinks,
    kKeyScale,
    kValueScale,
    kQueryNorm,
    kKeyNorm,
    kQueryLengths
  };

  const Expr& batch() const { return query_.extent(0); }
  const Expr& fresh() const { return query_.extent(1); }

  Expr stored() const { return node_.has_input(kPastKey) ? node_.input(kPastKey).extent(2) : Expr(0); }
  // A layer that shares an earlier one's cache brings none: the rows of its queries are in the past already.
  Expr new_keys() const { return node_.has_input(kKey) ? node_.input_of_rank(kKey, 3).extent(1) : fresh(); }

  // Prefill with no past: the query is the whole sequence, and shorter sequences are padded at the end.
  Expr is_first_prompt() const { return query_lengths_ ? Expr(false) : eq(total_, fresh()); }

  Expr query_length(const Expr& sequence) const {
    return query_lengths_ ? checked_index((*query_lengths_)({sequence}), fresh() + 1) : fresh();
  }

  Tensor for_each_sequence(int input) const {
    const Tensor& values = node_.input(input);
    node_.require(Expr(is_integer(values.type)) && eq(product(values.shape), batch()),
                  "it needs one length for each sequence of ", query_, ", but has ", values);
    return converted(node_.builder(), reshaped(node_, values, {batch()}), DType::kInt64);
  }

  // The query, the key and the value, which may all come in the first input.
  std::array<Tensor, 3> by_head() const {
    const std::int64_t heads = node_.integer("num_heads");
    const std::int64_t shared = node_.integer("kv_num_heads");
    if (heads <= 0 || shared <= 0) node_.fail("the attributes 'num_heads' and 'kv_num_heads' must be positive");
    if (node_.has_input(kKey)) {
      const Tensor query = split_into_heads(node_, query_, heads);
      node_.require(eq(new_keys(), fresh()) || eq(new_keys(), 0), "the key ", node_.input(kKey),
                    " must be as long as the query ", query_, ", or empty");
      for (const int input : {kKey, kValue}) {
        require_shape(node_, node_.input(input), {batch(), new_keys(), shared * query.extent(3)},
                      concat("input ", input));
      }
      return {query, split_into_heads(node_, node_.input(kKey), shared),
              split_into_heads(node_, node_.input(kValue), shared)};
    }
    const Tensor all = split_into_heads(node_, query_, Expr(heads) + 2 * Expr(shared));
    return {sliced(node_, all, 1, 0, heads), sliced(node_, all, 1, heads, shared),
            sliced(node_, all, 1, Expr(heads) + shared, shared)};
  }

  Tensor normalised(const Tensor& x, int weights, std::string_view own_epsilon) const {
    const float epsilon = node_.real(own_epsilon, node_.real("qk_norm_epsilon", 1e-6F));
    return node_.apply("RMSNormalization", {x, node_.input_of_rank(weights, 1)}, {{"epsilon", epsilon}});
  }

  Tensor positions() const {
    const std::optional<Tensor> given = node_.optional_input(kPositions);
    if (given) require_shape(node_, *given, {batch(), fresh()}, "the list of positions");
    return node_.compute({batch(), fresh()}, [&](const Exprs& i) {
      const auto given_at = [&](const Exprs& at) { return cast(DType::kInt64, (*given)(at)); };
      // In a first prompt, positions count up from the first position id, and the other ids are ignored.
      const Expr place =
          given ? select(is_first_prompt(), given_at({0, 0}) + i[1], given_at(i)) : past_lengths_({i[0]}) + i[1];
      return select(i[1] < query_length(i[0]), place, 0);  // Padding may lie beyond the tables.
    });
  }

  // The new KV cache: each sequence's past, then `x`, then zeros.
  Tensor cached(const Tensor& x, int past_input) const {
    const std::optional<Tensor> past = node_.optional_input(past_input);
    if (past.has_value() != node_.has_input(kPastKey))
      node_.fail("it needs both past keys and past values, or neither");
    if (past) require_shape(node_, *past, replaced(x.shape, 2, node_.input(kPastKey).extent(2)), "the past");
    if (past && x.extent(2).is(0)) return *past;
    return node_.compute(replaced(x.shape, 2, room_), [&](const Exprs& i) {
      const Expr step = i[2] - past_lengths_({i[0]});
      const Expr is_kept =
          x.extent(2) == fresh() ? step < 0 : i[2] < select(0 < x.extent(2), past_lengths_({i[0]}), total_);
      const Expr old = past ? select(is_kept, cast(x.type, (*past)(i)), 0) : 0;
      return select(within(step, min(query_length(i[0]), x.extent(2))), x(replaced(i, 2, step)), old);
    });
  }

  Tensor attended(const Tensor& query, const Tensor& keys, const Tensor& values) const {
    const bool is_causal = node_.flag("causal", true);
    const std::int64_t window = node_.integer("local_window_size", -1);
    if (!is_causal && window >= 0) node_.fail("the attribute 'local_window_size' needs 'causal' to be 1");
    Attention attention{.query = query,
                        .key = sliced(node_, keys, 2, 0, total_),
                        .value = sliced(node_, values, 2, 0, total_),
                        .softcap = node_.real("softcap", 0),
                        .hidden_rows = HiddenRows::kZeroUnlessScoresAreNan};
    attention.sees = [&](const Expr& sequence, const Expr& row, const Expr& key) {
      const Expr age = past_lengths_({sequence}) + row - key;
      return key <= last_positions_({sequence}) && (is_causal ? 0 <= age : true) && (window < 0 ? true : age < window);
    };
    if (node_.has_input(kBias)) {
      attention.mask = node_.input_of_rank(kBias, 4);
      require_broadcasts_to(node_, *attention.mask, replaced(query.shape, 3, total_));
      node_.require(eq(attention.mask->extent(3), total_), "its bias ", *attention.mask,
                    " must have an element for each key");
    }
    const std::optional<Tensor> sinks = node_.optional_input(kSinks);
    if (sinks) require_shape(node_, *sinks, {query.extent(1)}, "the list of sinks");
    if (node_.integer("smooth_softmax", 0) == 1 || sinks)
      attention.sink = [&](const Expr& head) { return cast(query.type, sinks ? (*sinks)({head}) : 0); };
    if (node_.real("scale", 0) != 0) attention.scale = node_.real("scale");
    return attend(node_, attention).result;
  }

  const Node& node_;
  Tensor query_;
  Expr total_;  // The longest sequence, with its past.
  Expr room_;   // The new cache's capacity: that of the old one, if that is longer.
  // For each sequence: the position of its last token, how many of its queries are not padding, and its old length.
  Tensor last_positions_;
  std::optional<Tensor> query_lengths_;
  Tensor past_lengths_;
};

}  // namespace

void add_decoder_operators(OperatorTable& table) {
  table.add_to_domain(kMicrosoftDomain, "GroupQueryAttention",
                      [](const Node& node) { return GroupQueryAttention(node).lower(); });
  table.add_to_domain(kMicrosoftDomain, "RotaryEmbedding", lower_rotary_embedding);
}

}  // namespace tilewright::frontend
