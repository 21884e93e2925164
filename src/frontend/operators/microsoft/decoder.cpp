// The operators of ONNX Runtime that language models are published with, in terms of ONNX's own.
#include <array>
#include <cmath>
#include <functional>

#include "frontend/operators/attention.h"
#include "frontend/operators/microsoft/cache_codes.h"
#include "frontend/operators/microsoft/fused.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

// Rotary position embedding (RoPE) of the leading features. The tables are [position, pair].
Tensor rotated(const Node& node, const Tensor& x, const Tensor& positions, const Tensor& cosines, const Tensor& sines,
               bool is_interleaved) {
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
  node.ignore("scale");               // No kernel of ONNX Runtime applies it.
  const Tensor& given = node.input_of_rank(0, 3, 4);
  const Expr covered = 2 * node.input_of_rank(2, 2).extent(1);
  const std::int64_t asked = node.integer("rotary_embedding_dim", 0);
  const Tensor x = given.rank() == 4 ? given
                                     : split_into_heads(node, given,
                                                        asked == 0 ? floor_div(given.extent(2), covered)
                                                                   : Expr(node.integer("num_heads")));
  const bool can_be_narrowed = asked > 0 && asked % 2 == 0;
  node.require(
      Expr(asked == 0) || eq(covered, asked) || (can_be_narrowed && eq(covered, x.extent(3)) && asked < covered),
      "the attribute 'rotary_embedding_dim' is ", asked, ", but its tables turn ", covered, " features");
  // Tables may be as wide as a whole head. ONNX Runtime then reads their elements as if the rows were no longer than
  // they need to be.
  const auto table = [&](int input) {
    Tensor whole = node.input_of_rank(input, 2);
    if (asked == 0 || covered.is(asked)) return whole;
    require_shape(node, whole, node.input(2).shape, "the table of sines");
    return node.compute({whole.extent(0), asked / 2},
                        [&](const Exprs& i) { return whole(unflatten_index(i[0] * (asked / 2) + i[1], whole.shape)); });
  };
  Tensor positions = node.input_of_rank(1, 0, 2);
  if (!is_integer(positions.type)) node.fail("its positions must be integers, but are ", positions);
  if (positions.rank() < 2) {
    const Expr first = cast(DType::kInt64, only_element(node, positions));
    positions = node.compute({x.extent(0), x.extent(2)}, [&](const Exprs& i) { return first + i[1]; });
  }
  const Tensor y = rotated(node, x, positions, table(2), table(3), node.flag("interleaved"));
  return given.rank() == 4 ? y : merged_heads(node, y);
}

// Grouped-query attention over a KV cache, in which each sequence of the batch has a length of its own.
class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(const Node& node) : node_(node), query_(node.input_of_rank(kQuery, 3)) {
    const bool is_windowed = node.flag("sliding_window_cache");
    total_ = size_of(node, cast(DType::kInt64, scalar_of(node, node.input(kTotalLength))));
    const bool may_pad_past_total = is_windowed && node.has_input(kQueryLengths);
    node.require(may_pad_past_total || fresh() <= total_, "its total length is less than the length of the query ",
                 query_);
    room_ = node.has_input(kPastKey) ? max(total_, node.input_of_rank(kPastKey, 4).extent(2)) : total_;

    last_positions_ = for_each_sequence(kLastPositions);
    if (node.has_input(kQueryLengths)) query_lengths_ = for_each_sequence(kQueryLengths);
    past_lengths_ = node.compute({batch()}, [&](const Exprs& i) {
      const Expr length = select(is_first_prompt(), 0, last_positions_(i) + 1 - query_length(i[0]));
      const Expr longest = query_lengths_ ? total_ : total_ - fresh();
      return checked_index(length, (is_windowed ? longest : min(stored(), longest)) + 1);
    });
    if (is_windowed) {
      node.require(0 < Expr(window()) && window() <= stored(),
                   "a windowed cache needs a positive 'local_window_size', and room for that many rows");
      node.require(eq(new_keys(), fresh()), "a windowed cache needs a new key for each query");
      room_ = stored() + fresh();
      evicted_ = mapped(node, past_lengths_, [&](const Expr& length) { return evicted_by(length); });
    } else {
      node.require(0 < new_keys() || eq(fresh(), 0) || total_ <= stored(),
                   "with no keys of its own, it needs a cache that holds all of them");
    }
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
        *x = rotated(node_, *x, own, node_.input_of_rank(kCosines, 2), node_.input(kSines),
                     node_.flag("rotary_interleaved"));
      }
    }
    const std::optional<CacheCodes> key_codes = codes_of(key, "k_quant_type", kKeyScale);
    const std::optional<CacheCodes> value_codes = codes_of(value, "v_quant_type", kValueScale);
    const Tensor keys = cached(key_codes ? key_codes->encoded(key) : key, kPastKey);
    const Tensor values = cached(value_codes ? value_codes->encoded(value) : value, kPastValue);

    const auto attended_rows = [&](const Tensor& cache, const std::optional<CacheCodes>& codes) {
      const Tensor rows = sliced(node_, cache, 2, 0, key_count());
      return codes ? codes->unscaled(rows, query.type) : rows;
    };
    const Tensor key_rows = attended_rows(keys, key_codes);
    const Tensor value_rows = attended_rows(values, value_codes);
    const Attended y = attend(node_, attention_of(key_codes ? key_codes->scaled(query) : query, key_rows, value_rows));
    Tensors results{merged_heads(node_, value_codes ? value_codes->scaled(y.result) : y.result), after_eviction(keys),
                    after_eviction(values)};
    node_.ignore("qk_output");
    if (node_.has_output(3)) results.push_back(shown_scores(y));
    return results;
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

  std::int64_t window() const { return node_.integer("local_window_size", -1); }
  Expr key_count() const { return evicted_ ? room_ : total_; }
  // In the whole sequence, of a row of the cache.
  Expr position_of(const Expr& sequence, const Expr& row) const {
    return evicted_ ? (*evicted_)({sequence}) + row : row;
  }

  // How many rows a windowed cache has dropped from a sequence of this length. When it overflows, it drops all that
  // have left the window.
  Expr evicted_by(const Expr& length) const {
    const Expr at_once = stored() - window() + 1;
    return at_once * ceil_div(max(length - stored(), 0), at_once);
  }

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

  std::optional<CacheCodes> codes_of(const Tensor& x, std::string_view attribute, int scales) const {
    node_.ignore("kv_cache_bit_width");
    node_.ignore_input(scales);
    if (node_.choice(attribute, {"NONE", "PER_TENSOR", "PER_CHANNEL"}) == "NONE") return std::nullopt;
    return CacheCodes(node_, node_.input(scales), node_.integer("kv_cache_bit_width"), x.extent(1), x.extent(3));
  }

  // The new KV cache: each sequence's past, then `x`, then zeros. A windowed one has dropped nothing yet.
  Tensor cached(const Tensor& x, int past_input) const {
    const std::optional<Tensor> past = node_.optional_input(past_input);
    if (past.has_value() != node_.has_input(kPastKey))
      node_.fail("it needs both past keys and past values, or neither");
    if (past) require_shape(node_, *past, replaced(x.shape, 2, node_.input(kPastKey).extent(2)), "the past");
    if (past && past->type != x.type && !(is_float(past->type) && is_float(x.type))) {
      node_.fail("its past must be ", name_of(x.type), ", but is ", *past);
    }
    if (past && x.extent(2).is(0)) return *past;
    return node_.compute(replaced(x.shape, 2, room_), [&](const Exprs& i) {
      const Expr position = position_of(i[0], i[2]);
      const Expr step = position - past_lengths_({i[0]});
      Expr is_kept =
          x.extent(2) == fresh() ? step < 0 : position < select(0 < x.extent(2), past_lengths_({i[0]}), total_);
      if (evicted_) is_kept = is_kept && i[2] < stored();
      const Expr old = past ? select(is_kept, cast(x.type, (*past)(i)), 0) : 0;
      return select(within(step, min(query_length(i[0]), x.extent(2))), x(replaced(i, 2, step)), old);
    });
  }

  Tensor after_eviction(const Tensor& cache) const {
    if (!evicted_) return cache;
    const Tensor dropped =
        node_.compute({batch()}, [&](const Exprs& i) { return evicted_by(last_positions_(i) + 1) - (*evicted_)(i); });
    return node_.compute(replaced(cache.shape, 2, stored()), [&](const Exprs& i) {
      const Expr row = i[2] + dropped({i[0]});
      return select(within(row, room_), cache(replaced(i, 2, row)), 0);
    });
  }

  Expr sees(const Expr& sequence, const Expr& query, const Expr& row) const {
    const Expr key = position_of(sequence, row);
    const Expr age = past_lengths_({sequence}) + query - key;
    return key <= last_positions_({sequence}) && (node_.flag("causal", true) ? 0 <= age : true) &&
           (window() < 0 ? true : age < window());
  }

  // For each row of the cache.
  Tensor bias(const Tensor& query) const {
    Tensor given = node_.input_of_rank(kBias, 4);
    const Shape scores = replaced(query.shape, 3, total_);
    require_broadcasts_to(node_, given, scores);
    node_.require(eq(given.extent(3), total_), "its bias ", given, " must have an element for each key");
    if (!evicted_) return given;
    return node_.compute(replaced(scores, 3, room_), [&](const Exprs& i) {
      const Expr key = position_of(i[0], i[3]);
      return select(within(key, total_), broadcast_at(given, scores, replaced(i, 3, key)), zero_of(node_, given.type));
    });
  }

  Attention attention_of(const Tensor& query, const Tensor& keys, const Tensor& values) const {
    if (!node_.flag("causal", true) && window() >= 0) {
      node_.fail("the attribute 'local_window_size' needs 'causal' to be 1");
    }
    Attention attention{.query = query,
                        .key = keys,
                        .value = values,
                        .sees = std::bind_front(&GroupQueryAttention::sees, this),
                        .softcap = node_.real("softcap", 0),
                        .hidden_rows = HiddenRows::kZeroUnlessScoresAreNan};
    if (node_.has_input(kBias)) attention.mask = bias(query);
    const std::optional<Tensor> sinks = node_.optional_input(kSinks);
    if (sinks) require_shape(node_, *sinks, {query.extent(1)}, "the list of sinks");
    if (node_.integer("smooth_softmax", 0) == 1 || sinks)
      attention.sink = [sinks, type = query.type](const Expr& head) {
        return cast(type, sinks ? (*sinks)({head}) : 0);
      };
    if (node_.real("scale", 0) != 0) attention.scale = node_.real("scale");
    return attention;
  }

  // Before or after the softmax, and either way zero for a key that the query does not see.
  Tensor shown_scores(const Attended& attended) const {
    const std::int64_t choice = node_.integer("qk_output", 0);
    if (choice != 1 && choice != 2) node_.fail("the output 'output_qk' needs the attribute 'qk_output' to be 1 or 2");
    if (evicted_) node_.fail("a windowed cache cannot give the output 'output_qk'");
    if (choice == 2) return attended.scores[3];
    const Tensor& scores = attended.scores[2];
    return node_.compute(scores.shape, [&](const Exprs& i) { return select(sees(i[0], i[2], i[3]), scores(i), 0); });
  }

  const Node& node_;
  Tensor query_;
  Expr total_;  // The longest sequence, with its past.
  Expr room_;  // The new cache's capacity: that of the old one, if that is longer. Before eviction, for a windowed one.
  // For each sequence: the position of its last token, how many of its queries are not padding, and its old length.
  Tensor last_positions_;
  std::optional<Tensor> query_lengths_;
  Tensor past_lengths_;
  std::optional<Tensor> evicted_;  // For a windowed cache, how many rows it had dropped before this step.
};

}  // namespace

void add_decoder_operators(OperatorTable& table) {
  table.add_to_domain(kMicrosoftDomain, "GroupQueryAttention",
                      [](const Node& node) { return GroupQueryAttention(node).lower(); });
  table.add_to_domain(kMicrosoftDomain, "RotaryEmbedding", lower_rotary_embedding);
}

}  // namespace tilewright::frontend
