#include "frontend/operators/trees/splits.h"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "support/error.h"
#include "support/hash.h"

namespace tilewright::frontend {
namespace {

using Fork = Ensemble::Fork;
using Test = Ensemble::Test;

struct HashOfSplit {
  std::size_t operator()(const Split& split) const { return hash_bytes(std::as_bytes(std::span(&split, 1))); }
};

class Splitter {
 public:
  Splitter(const Ensemble& ensemble, DType real) : ensemble_(ensemble), real_(real) {}

  std::vector<Split> run(std::span<const int> tree, const LeafWords& word_of) && {
    made_.reserve(tree.size());
    known_.reserve(tree.size());
    for (const int position : tree) {
      const Fork& fork = ensemble_.forks[position];
      if (fork.test == Test::kLeaf) {
        made_[position] = add({.threshold = word_of(ensemble_.votes_of(fork))});
      } else if (fork.test == Test::kMember) {
        // A set waits until its parent shows whether it is a part of a larger one.
        split_of(fork.if_true);
        if (!continues_set(fork)) split_of(fork.if_false);
      } else {
        const double bound = ensemble_.operands_of(fork).front();
        made_[position] = add({.threshold = fork.test == Test::kAtMost ? last_key_of(bound) : last_key_below(bound),
                               .feature = fork.feature,
                               .key = fork.holds_for_nan ? 1 : 0,
                               .low = split_of(fork.if_true),
                               .high = split_of(fork.if_false)});
      }
    }
    splits_.resize(split_of(tree.back()) + 1);
    return std::move(splits_);
  }

 private:
  std::uint64_t sign() const { return std::uint64_t{1} << (8 * bytes_of(real_) - 1); }
  std::uint64_t key_of_nan() const { return 2 * sign() - 1; }
  std::uint64_t key_of(double number) const {
    const std::uint64_t bits = bits_of(real_, number);
    return bits ^ ((bits & sign()) != 0 ? key_of_nan() : sign());
  }
  // Zero has two keys.
  std::uint64_t last_key_of(double number) const { return key_of(number == 0 ? 0.0 : number); }
  std::uint64_t last_key_below(double number) const { return key_of(number == 0 ? -0.0 : number) - 1; }

  int add(const Split& split) {
    if (!split.is_leaf() && split.low == split.high) return split.low;
    const auto [entry, is_new] = known_.emplace(split, splits_.size());
    if (is_new) splits_.push_back(split);
    return entry->second;
  }

  bool continues_set(const Fork& fork) const {
    const Fork& next = ensemble_.forks[fork.if_false];
    return next.test == Test::kMember && next.feature == fork.feature && !made_.contains(fork.if_false) &&
           made_.at(next.if_true) == made_.at(fork.if_true);
  }

  int split_of(int position) {
    if (const auto found = made_.find(position); found != made_.end()) return found->second;
    std::vector<double> members;
    bool holds_for_nan = false;
    const Fork* last = &ensemble_.forks[position];
    for (;; last = &ensemble_.forks[last->if_false]) {
      members.append_range(ensemble_.operands_of(*last));
      holds_for_nan = holds_for_nan || last->holds_for_nan;
      if (!continues_set(*last)) break;
    }
    members_read_ += std::ssize(members);
    if (members_read_ > kLargestEnsemble)
      throw InputError({.cause = concat("the sets of a tree have more than ", kLargestEnsemble, " members")});
    std::ranges::sort(members);
    members.erase(std::ranges::unique(members).begin(), members.end());
    std::vector<std::uint64_t> edges;
    for (const double member : members) edges.insert(edges.end(), {last_key_below(member), last_key_of(member)});
    if (holds_for_nan) edges.push_back(key_of_nan() - 1);

    return made_[position] = search(last->feature, edges, made_.at(last->if_false), made_.at(last->if_true));
  }

  // The keys below the first edge go to `outside`, and each edge changes sides.
  int search(int feature, std::span<const std::uint64_t> edges, int outside, int inside) {
    if (edges.empty()) return outside;
    const std::size_t middle = edges.size() / 2;
    const int low = search(feature, edges.first(middle), outside, inside);
    if (middle % 2 == 0) std::swap(outside, inside);
    const int high = search(feature, edges.subspan(middle + 1), outside, inside);
    return add({.threshold = edges[middle], .feature = feature, .low = low, .high = high});
  }

  const Ensemble& ensemble_;
  DType real_;
  std::vector<Split> splits_;
  std::unordered_map<Split, int, HashOfSplit> known_;
  std::unordered_map<int, int> made_;  // By the position of the fork.
  std::int64_t members_read_ = 0;
};

}  // namespace

std::vector<Split> splits_of(const Ensemble& ensemble, std::span<const int> tree, DType real,
                             const LeafWords& word_of) {
  return Splitter(ensemble, real).run(tree, word_of);
}

std::uint64_t bits_of(DType real, double number) {
  return real == DType::kFloat32 ? std::bit_cast<std::uint32_t>(static_cast<float>(number))
                                 : std::bit_cast<std::uint64_t>(number);
}

}  // namespace tilewright::frontend
