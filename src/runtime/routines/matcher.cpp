#include "runtime/routines/matcher.h"

#include <algorithm>

namespace tilewright::routines {
namespace {

constexpr std::size_t kMostCachedBytes = 8 << 20;
constexpr std::size_t kBytesOfEntry = 64;  // Roughly, in a map.
// An attempt that ends within so many bytes is cheaper to repeat than to remember.
constexpr std::size_t kShortAttempt = 32;

Neighbour kind_of(std::int32_t character) {
  const auto is_in = [&](char first, char last) { return first <= character && character <= last; };
  if (is_in('a', 'z') || is_in('A', 'Z') || is_in('0', '9') || character == '_') return Neighbour::kWord;
  return character == '\n' ? Neighbour::kNewline : Neighbour::kOther;
}

}  // namespace

Matcher::Matcher(const TensorView& program)
    : program_(reinterpret_cast<const Instruction*>(program.data), program.dims[0]), is_reached_(program_.size()) {
  forget_states();
}

std::size_t Matcher::longest_match(std::string_view text, std::size_t begin) {
  const Neighbour before = begin == 0 ? Neighbour::kNone : kind_of(text[begin - 1]);
  StateId& start = starts_[std::to_underlying(before)];
  if (start == kUnknown) start = id_of({before, {0}});
  std::size_t end = std::string_view::npos;
  overshoot_.clear();
  StateId state = start;
  for (std::size_t position = begin; state != kDead;) {
    if (position > begin + kShortAttempt) {
      if (dead_ends_.contains({position, state})) break;
      overshoot_.emplace_back(position, state);
    }
    const Character next = position < text.size() ? first_character(text.substr(position)) : Character{kEndOfText};
    Move move = known_move(state, next.code);
    if (move.next == kUnknown) move = learn_move(state, next.code);
    if (move.accepts) {
      end = position;
      overshoot_.clear();
    }
    state = move.next;
    position += next.bytes;
  }
  return end;
}

Matcher::Move& Matcher::known_move(StateId state, std::int32_t character) {
  return character < kTabledCharacters ? ascii_moves_[state * kTabledCharacters + character]
                                       : other_moves_[{state, character}];
}

Matcher::Move Matcher::learn_move(StateId state, std::int32_t character) {
  const Neighbour after = character == kEndOfText ? Neighbour::kNone : kind_of(character);
  const std::int32_t this_case = case_bit(states_[state]->before, after);
  std::vector<std::int32_t> reached;
  const auto reach = [&](std::int32_t place) {
    if (!is_reached_[place]) reached.push_back(place);
    is_reached_[place] = true;
  };
  std::ranges::for_each(states_[state]->threads, reach);

  State next{.before = after};
  bool accepts = false;
  for (std::size_t done = 0; done < reached.size();) {
    const std::int32_t place = reached[done++];
    const Instruction& instruction = program_[place];
    if (instruction.kind == Instruction::kFork) {
      reach(place + instruction.a);
      reach(place + instruction.b);
    }
    if (instruction.kind == Instruction::kAssert && (instruction.a & this_case) != 0) reach(place + 1);
    if (instruction.kind == Instruction::kConsume && consumes(instruction, character))
      next.threads.push_back(place + 1);
    accepts = accepts || instruction.kind == Instruction::kAccept;
  }
  for (const std::int32_t place : reached) is_reached_[place] = false;
  std::ranges::sort(next.threads);

  cached_bytes_ += kBytesOfEntry;
  const bool is_full = cached_bytes_ > kMostCachedBytes;
  if (is_full) forget_states();
  const Move move{next.threads.empty() ? kDead : id_of(std::move(next)), accepts};
  if (!is_full) known_move(state, character) = move;
  return move;
}

bool Matcher::consumes(const Instruction& instruction, std::int32_t character) const {
  const auto ranges = program_.subspan(instruction.a, instruction.b);
  const auto range = std::ranges::lower_bound(ranges, character, {}, &Instruction::b);
  return range != ranges.end() && range->a <= character;
}

Matcher::StateId Matcher::id_of(State state) {
  const auto [entry, is_new] = ids_.emplace(std::move(state), states_.size());
  if (is_new) {
    states_.push_back(&entry->first);
    ascii_moves_.resize(states_.size() * kTabledCharacters);
    cached_bytes_ += kTabledCharacters * sizeof(Move) + std::span(entry->first.threads).size_bytes();
  }
  return entry->second;
}

void Matcher::forget_states() {
  ids_.clear();
  states_.clear();
  starts_.fill(kUnknown);
  ascii_moves_.clear();
  other_moves_.clear();
  overshoot_.clear();
  dead_ends_.clear();
  cached_bytes_ = 0;
  id_of({});  // kDead
}

}  // namespace tilewright::routines
