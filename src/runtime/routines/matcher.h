// Runs compiled regular expressions (see frontend/operators/text/regex.h) on UTF-8.
//
// A program is a nondeterministic automaton. The matcher builds the states of the deterministic one as the texts reach
// them, so a character usually costs one look-up, and never more than one pass over the program.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/core/routine.h"
#include "runtime/routines/utf8.h"

namespace tilewright::routines {

// What lies on one side of a position in a text. Words are of ASCII's letters and digits, and '_'.
enum class Neighbour : std::uint8_t { kNone, kNewline, kWord, kOther };
inline constexpr std::array kNeighbours{Neighbour::kNone, Neighbour::kNewline, Neighbour::kWord, Neighbour::kOther};

constexpr std::int32_t case_bit(Neighbour before, Neighbour after) {
  return 1 << (std::to_underlying(before) * kNeighbours.size() + std::to_underlying(after));
}

struct Instruction {
  enum Kind : std::int32_t {
    kConsume,  // A character in one of the `b` ranges from instruction `a` on.
    kFork,     // Goes on both `a` and `b` instructions further.
    kAssert,   // Goes on if `a` has the `case_bit` of this position.
    kAccept,
    kRange,  // Not run: the characters from `a` to `b`. Those of one kConsume ascend.
  };

  Kind kind = kAccept;
  std::int32_t a = 0;
  std::int32_t b = 0;
};

class Matcher {
 public:
  explicit Matcher(const TensorView& program);

  bool matches_whole(std::string_view text) { return longest_match(text, 0) == text.size(); }

  // Calls `on_match(begin, end)` with the leftmost match, and of those the longest. It returns where to search on from,
  // which must lie beyond `begin`.
  template <typename OnMatch>
  void for_each_match(std::string_view text, const OnMatch& on_match) {
    for (std::size_t begin = 0; begin <= text.size();) {
      const std::size_t end = longest_match(text, begin);
      if (!overshoot_.empty()) dead_ends_.insert(overshoot_.begin(), overshoot_.end());
      begin = end == std::string_view::npos ? after_character(text, begin) : on_match(begin, end);
    }
    dead_ends_.clear();
  }

  static std::size_t after_character(std::string_view text, std::size_t position) {
    return position + (position < text.size() ? first_character(text.substr(position)).bytes : 1);
  }

 private:
  using StateId = std::int32_t;
  using Visit = std::pair<std::size_t, StateId>;  // A position, and the state there.

  struct State {
    Neighbour before = Neighbour::kNone;
    std::vector<std::int32_t> threads;  // The instructions to run next, in ascending order.

    auto operator<=>(const State&) const = default;
  };

  static constexpr StateId kUnknown = -1;
  static constexpr StateId kDead = 0;
  static constexpr std::int32_t kEndOfText = kInvalidCharacter + 1;
  static constexpr std::int32_t kTabledCharacters = 128;

  struct Move {
    StateId next = kUnknown;
    bool accepts = false;  // A match ends before the character.
  };

  // Its end, or npos.
  std::size_t longest_match(std::string_view text, std::size_t begin);
  Move& known_move(StateId state, std::int32_t character);
  Move learn_move(StateId state, std::int32_t character);
  bool consumes(const Instruction& instruction, std::int32_t character) const;
  StateId id_of(State state);
  void forget_states();

  std::span<const Instruction> program_;
  std::map<State, StateId> ids_;
  std::vector<const State*> states_;
  std::array<StateId, kNeighbours.size()> starts_{};
  std::vector<Move> ascii_moves_;  // [state, character]
  std::map<std::pair<StateId, std::int32_t>, Move> other_moves_;
  std::size_t cached_bytes_ = 0;
  std::vector<bool> is_reached_;  // For each instruction. All false between moves.

  // A search that runs far and fails would be repeated from each later start, which is quadratic. So the visits that
  // follow an attempt's last match are kept, and end any later attempt that repeats one.
  std::vector<Visit> overshoot_;
  std::set<Visit> dead_ends_;
};

}  // namespace tilewright::routines
