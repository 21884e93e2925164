#include "accelerator/emulator/files/loop_nests.h"

#include <algorithm>
#include <span>
#include <utility>

namespace tilewright::emulator {
namespace {

using Addresses = LoopNests::Addresses;

constexpr std::size_t kLongestBody = 4096;  // In statements.
constexpr int kMostTries = 64;              // Of bodies that start at one statement.
// Any two equal bodies fit some strides, so two trips would make loops of what has nothing in common.
constexpr std::int64_t kFewestTrips = 3;

Addresses difference(const Addresses& to, const Addresses& from) { return {to[0] - from[0], to[1] - from[1]}; }

}  // namespace

// One greedy scan, which makes a loop of the shortest body that repeats often enough.
class LoopNests::Pass {
 public:
  Pass(LoopNests& nests, std::size_t longest_body)
      : nests_(nests), old_(nests.sequence_), longest_body_(longest_body), next_equal_(old_.size()) {
    for (const std::size_t id : old_) first_calls_.push_back(first_calls_.back() + nests[id].call_count());
    std::vector<std::size_t> seen_at(nests.statements_.size(), old_.size());
    for (std::size_t at = old_.size(); at-- > 0;) next_equal_[at] = std::exchange(seen_at[old_[at]], at);
  }

  // Returns whether it found any loop.
  bool run() {
    std::vector<std::size_t> sequence;
    std::vector<Addresses> addresses;
    for (std::size_t at = 0; at < old_.size();) {
      const auto [length, trips] = repetition_at(at);
      sequence.push_back(trips == 1 ? old_[at] : nests_.id_of(loop(at, length, trips)));
      addresses.append_range(calls(at, length));
      at += length * trips;
    }
    const bool has_shrunk = sequence.size() < old_.size();
    nests_.sequence_ = std::move(sequence);
    nests_.addresses_ = std::move(addresses);
    return has_shrunk;
  }

 private:
  std::span<const std::size_t> body(std::size_t at, std::size_t length) const {
    return std::span(old_).subspan(at, length);
  }

  std::span<const Addresses> calls(std::size_t at, std::size_t length) const {
    return std::span(nests_.addresses_).subspan(first_calls_[at], first_calls_[at + length] - first_calls_[at]);
  }

  // The length of a body and its trips, or ones.
  std::pair<std::size_t, std::int64_t> repetition_at(std::size_t at) const {
    std::size_t again = next_equal_[at];
    for (int tries = 0; tries < kMostTries && again < old_.size() && again - at <= longest_body_; ++tries) {
      const std::size_t length = again - at;
      std::int64_t trips = 1;
      while (continues(at, length, trips)) ++trips;
      if (trips >= kFewestTrips) return {length, trips};
      again = next_equal_[again];
    }
    return {1, 1};
  }

  // Whether the statements after so many trips of a body are its next trip.
  bool continues(std::size_t at, std::size_t length, std::int64_t trips) const {
    const std::size_t next = at + length * trips;
    if (next + length > old_.size() || !std::ranges::equal(body(at, length), body(next, length))) return false;
    const auto first = calls(at, length), second = calls(at + length, length);
    const auto previous = calls(next - length, length), candidate = calls(next, length);
    for (std::size_t i = 0; i < first.size(); ++i) {
      if (difference(candidate[i], previous[i]) != difference(second[i], first[i])) return false;
    }
    return true;
  }

  Statement loop(std::size_t at, std::size_t length, std::int64_t trips) const {
    Statement made{.trips = trips, .body = {std::from_range, body(at, length)}};
    std::ranges::transform(calls(at + length, length), calls(at, length), std::back_inserter(made.strides), difference);
    return made;
  }

  LoopNests& nests_;
  const std::vector<std::size_t>& old_;
  std::size_t longest_body_;
  std::vector<std::size_t> first_calls_{0};  // By position in the sequence, like the next.
  std::vector<std::size_t> next_equal_;
};

std::size_t LoopNests::id_of(Statement statement) {
  const auto [entry, is_new] = ids_.try_emplace(std::move(statement), statements_.size());
  if (is_new) statements_.push_back(&entry->first);
  return entry->second;
}

void LoopNests::append(std::size_t kind, Addresses addresses) {
  sequence_.push_back(id_of({.kind = kind}));
  addresses_.push_back(addresses);
}

// Short bodies go first, since they are the inner loops. A new loop may be part of a short body again.
void LoopNests::find_loops() {
  for (std::size_t longest_body = 2; longest_body <= kLongestBody;)
    longest_body = Pass(*this, longest_body).run() ? 2 : 2 * longest_body;
}

}  // namespace tilewright::emulator
