// The operators on strings and tokens.
#include "frontend/operators/text/strings.h"

#include <algorithm>
#include <map>
#include <span>

#include "frontend/operators/calls.h"
#include "frontend/operators/microsoft/fused.h"
#include "frontend/operators/storage_types.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"
#include "frontend/operators/text/regex.h"
#include "runtime/routines/routines.h"

namespace tilewright::frontend {
namespace {

constexpr DType kString = DType::kString;

DType widest_like(DType type) {
  if (type == DType::kUInt64) return type;
  return is_integer(type) || integer_range(type) ? DType::kInt64 : DType::kFloat64;
}

Tensor text_tensor(const Node& node, const std::string& text) {
  return node.builder().constant(list_array(Names{text}));
}

// An int64 that is equal for equal numbers, and for all NaNs.
Expr key_of(const Expr& number) {
  if (!is_float(number.type())) return cast(DType::kInt64, number);
  const Expr wide = cast(DType::kFloat64, number);
  return select(ne(wide, wide), -1, select(eq(wide, 0), 0, bitcast(DType::kInt64, wide)));
}

std::uint64_t digest_of(std::int64_t key) { return key; }
using tilewright::digest_of;

template <typename Key>
Tensor slots_of(const Node& node, const std::vector<Key>& keys) {
  std::vector<HashSlot> slots = empty_slots(keys.size());
  for (HashSlot position = 0; position < std::ssize(keys); ++position) {
    HashSlot& slot =
        find_slot(slots, digest_of(keys[position]), [&](HashSlot other) { return keys[other] == keys[position]; });
    if (slot == kEmptySlot) slot = position;
  }
  return node.builder().constant(Array::of(DType::kInt32, {std::ssize(slots)}, slots));
}

template <typename Key>
Tensor hashed_positions(const Node& node, const Tensor& x, const std::vector<Key>& keys) {
  const Tensors inputs{x, node.builder().constant(list_array(keys)), slots_of(node, keys)};
  return called(node, "find_keys", inputs, {}, {{DType::kInt64, x.shape}})[0];
}

// Where integer keys lie close together, a table with a place for every number between them needs no search.
std::optional<Tensor> tabled_positions(const Node& node, const Tensor& x, const Dims& keys) {
  constexpr std::int64_t kMostPlacesForKey = 8;
  if (keys.empty()) return std::nullopt;
  const auto [least, most] = std::ranges::minmax(keys);
  if (__int128{most} - least > kMostPlacesForKey * std::ssize(keys)) return std::nullopt;
  std::vector<HashSlot> places(most - least + 2,
                               static_cast<HashSlot>(keys.size()));  // The last is for all other numbers.
  for (auto position = static_cast<HashSlot>(keys.size()); position-- > 0;) places[keys[position] - least] = position;
  const Tensor table = node.builder().constant(Array::of(DType::kInt32, {std::ssize(places)}, places));
  return mapped(node, x, [&](const Expr& key) {
    const Expr place = select(least <= key && key <= most, key - least, std::ssize(places) - 1);
    return cast(DType::kInt64, table({checked_index(place, table.extent(0))}));
  });
}

Tensor lower_concat(const Node& node) {
  Tensors operands;
  for (const int k : {0, 1})
    operands.push_back(mapped(node, node.inputs(), [&](const Exprs& both) { return both[k]; }));
  return called(node, "concat_strings", operands, {}, {{kString, operands[0].shape}})[0];
}

Values lower_split(const Node& node) {
  const Tensor& x = node.input(0);
  return called(node, "split_strings", {x, text_tensor(node, node.text("delimiter", ""))},
                {node.integer("maxsplit", -1)},
                {{kString, joined(x.shape, {node.builder().fresh_size()})}, {DType::kInt64, x.shape}});
}

Tensor lower_normalizer(const Node& node) {
  using enum routines::LetterCase;
  const Tensor& x = node.input_of_rank(0, 1, 2);
  if (x.rank() == 2) require_shape(node, x, {1, x.extent(1)}, "its input");
  const std::string action = node.choice("case_change_action", {"NONE", "LOWER", "UPPER"});
  // Letters change case as Unicode says, which suits every language but those with a dotless i.
  const std::string locale = node.text("locale", "");
  const bool has_dotless_i = std::ranges::contains(Names{"tr", "az"}, locale.substr(0, locale.find_first_of("_-.")));
  if (has_dotless_i && (action != "NONE" || !node.flag("is_case_sensitive"))) {
    node.fail("the letter cases of the locale '", locale, "' are not supported");
  }
  const Dims options{static_cast<int>(action == "NONE"    ? kUnchanged
                                      : action == "LOWER" ? kLower
                                                          : kUpper),
                     node.flag("is_case_sensitive")};
  const Tensor kept =
      called(node, "normalise_strings", {x, node.builder().constant(list_array(node.texts("stopwords")))}, options,
             {{kString, {node.builder().fresh_size()}}})[0];
  return reshaped(node, kept, replaced(x.shape, x.rank() - 1, kept.extent(0)));
}

Tensor pattern_tensor(const Node& node, std::string_view pattern) {
  return node.builder().constant(compile_regex(pattern));
}

Tensor lower_full_match(const Node& node) {
  const Tensor& x = node.input(0);
  return called(node, "match_strings", {x, pattern_tensor(node, node.text("pattern", ""))}, {},
                {{DType::kBool, x.shape}})[0];
}

Tensor lower_tokenizer(const Node& node) {
  const Tensor& x = node.input_of_rank(0, 1, 2);
  if (x.type != kString) node.fail("its input must hold strings, but is ", x);
  const std::int64_t least_characters = node.integer("mincharnum");
  if (least_characters < 1) node.fail("the attribute 'mincharnum' must be positive");
  const Names separators = node.texts("separators");
  const std::string token = node.text("tokenexp", "");
  if (separators.empty() && token.empty()) node.fail("it needs the attribute 'separators' or 'tokenexp'");
  const bool takes_characters = separators.empty() ? token == "." : separators == Names{""};
  const bool separates = !separators.empty() && !takes_characters;

  Tensors inputs{x, text_tensor(node, node.text("pad_value"))};
  for (const std::string& pattern : separates ? separators : Names{takes_characters ? "(?s)." : token}) {
    inputs.push_back(pattern_tensor(node, pattern));
  }
  return called(node, "tokenise_strings", inputs, {separates, least_characters, node.flag("mark")},
                {{kString, joined(x.shape, {node.builder().fresh_size()})}})[0];
}

Tensor lower_murmur_hash(const Node& node) {
  const Tensor& x = node.input(0);
  if (bytes_of(x.type) < 4) node.fail("its input must hold strings or numbers of 32 or 64 bits, but is ", x);
  const DType type = node.flag("positive", true) ? DType::kUInt32 : DType::kInt32;
  return called(node, "murmur_hash", {x}, {node.integer("seed", 0)}, {{type, x.shape}})[0];
}

// The n-grams of the pool, as count_ngrams takes them. A token is represented by its first position in the pool.
struct Trie {
  Dims edges;
  Dims columns;
};

Trie ngram_trie(const Node& node, const Array& pool) {
  std::map<std::string, std::int64_t> first_positions;
  Dims tokens;
  for (std::int64_t k = 0; k < pool.size(); ++k) {
    const std::string token =
        pool.type() == kString ? pool.elements<std::string>()[k] : std::to_string(pool.integer_at(k));
    tokens.push_back(first_positions.emplace(token, k).first->second);
  }
  Dims starts = node.integers("ngram_counts");
  starts.push_back(pool.size());
  const Dims columns = node.integers("ngram_indexes");
  Trie trie;
  std::map<std::int64_t, std::int64_t> places;
  auto column = columns.begin();
  for (std::int64_t n = 1; n < std::ssize(starts); ++n) {
    if (starts[n - 1] < 0 || starts[n] < starts[n - 1] || starts[n] > pool.size() ||
        (starts[n] - starts[n - 1]) % n != 0) {
      node.fail("the attribute 'ngram_counts' does not divide its pool into n-grams");
    }
    for (std::int64_t first = starts[n - 1]; first < starts[n]; first += n) {
      if (column == columns.end() || *column < 0)
        node.fail("the attribute 'ngram_indexes' needs a column for each n-gram");
      std::int64_t place = -1;
      for (const std::int64_t token : std::span(tokens).subspan(first, n)) {
        const auto [entry, is_new] = places.emplace(routines::trie_edge(place, token), places.size());
        if (is_new) trie.edges.push_back(entry->first);
        place = entry->second;
      }
      trie.columns.resize(trie.edges.size(), -1);
      if (trie.columns[place] < 0) trie.columns[place] = *column;
      ++column;
    }
  }
  if (trie.edges.empty()) node.fail("its pool of n-grams is empty");
  return trie;
}

Tensor lower_tf_idf(const Node& node) {
  GraphBuilder& builder = node.builder();
  const Tensor& x = node.input_of_rank(0, 1, 2);
  const Array pool =
      x.type == kString ? list_array(node.texts("pool_strings")) : list_array(node.integers("pool_int64s"));
  const Trie trie = ngram_trie(node, pool);
  const std::int64_t width = std::ranges::max(node.integers("ngram_indexes")) + 1;
  const Expr rows = x.rank() == 2 ? x.extent(0) : 1;
  const Tensor counts = called(
      node, "count_ngrams",
      {reshaped(node, positions_among(node, x, pool), {rows, x.shape.back()}), builder.constant(list_array(trie.edges)),
       slots_of(node, trie.edges), builder.constant(list_array(trie.columns))},
      {width, pool.size(), node.integer("min_gram_length"), node.integer("max_gram_length"),
       node.integer("max_skip_count")},
      {{DType::kFloat32, {rows, width}}})[0];

  const std::string mode = node.choice("mode", {"TF", "IDF", "TFIDF"});
  Tensor y = mode == "IDF" ? mapped(node, counts, [](const Expr& count) { return min(count, 1); }) : counts;
  if (const std::vector<float> weights = node.reals("weights"); mode != "TF" && !weights.empty()) {
    y = combined(node, Op::kMul, y, builder.constant(list_array(weights)));
  }
  return reshaped(node, y, replaced(x.shape, x.rank() - 1, width));
}

}  // namespace

Tensor printed(const Node& node, const Tensor& x) {
  const Tensor wide = mapped(node, x, [&](const Expr& v) { return cast(widest_like(x.type), as_number(node, v)); });
  return called(node, "print_numbers", {wide}, {}, {{kString, x.shape}})[0];
}

Tensor parsed(const Node& node, const Tensor& x, DType type) {
  return called(node, "parse_numbers", {x}, {}, {{widest_like(type), x.shape}})[0];
}

Tensor positions_among(const Node& node, const Tensor& x, const Array& keys) {
  if ((x.type == kString) != (keys.type() == kString) || is_float(x.type) != is_float(keys.type())) {
    node.fail("its input is ", x, ", but its keys are ", name_of(keys.type()));
  }
  if (x.type == kString) return hashed_positions(node, x, Names(std::from_range, keys.elements<std::string>()));
  Dims numbers;
  for (std::int64_t k = 0; k < keys.size(); ++k) numbers.push_back(key_of(element_of(keys, k)).as_integer().value());
  const Tensor wanted = mapped(node, x, key_of);
  const std::optional<Tensor> tabled = tabled_positions(node, wanted, numbers);
  return tabled ? *tabled : hashed_positions(node, wanted, numbers);
}

void add_string_operators(OperatorTable& table) {
  table.add("RegexFullMatch", lower_full_match);
  table.add("StringConcat", lower_concat);
  table.add("StringNormalizer", lower_normalizer);
  table.add("StringSplit", lower_split);
  table.add("TfIdfVectorizer", lower_tf_idf);
  table.add_to_domain(kMicrosoftDomain, "MurmurHash3", lower_murmur_hash, Halves::kKept);
  table.add_to_domain(kMicrosoftDomain, "Tokenizer", lower_tokenizer);
}

}  // namespace tilewright::frontend
