// Finds the loops in a sequence of calls, such as the instructions of a tiled layer.
//
// A call has a kind and two addresses. A loop repeats a body of calls and other loops, and in each iteration every
// address in the body moves by a stride of its own. Unrolling the result gives back exactly the sequence.
#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

namespace tilewright::emulator {

class LoopNests {
 public:
  using Addresses = std::array<std::int64_t, 2>;

  // A call or a loop, without the addresses that it starts from.
  struct Statement {
    std::size_t kind = 0;    // Of a call.
    std::int64_t trips = 0;  // Zero for a call.
    std::vector<std::size_t> body;
    std::vector<Addresses> strides;  // For each call in the body, those in inner loops included.

    std::size_t call_count() const { return trips == 0 ? 1 : strides.size(); }
    auto operator<=>(const Statement&) const = default;
  };

  void append(std::size_t kind, Addresses addresses);
  // Takes time in proportion to the calls.
  void find_loops();

  const Statement& operator[](std::size_t id) const { return *statements_[id]; }
  // The outermost statements, and for each call in them the addresses of its first iteration.
  const std::vector<std::size_t>& sequence() const { return sequence_; }
  const std::vector<Addresses>& addresses() const { return addresses_; }

 private:
  class Pass;

  // Equal statements get one id, which is larger than any in their body.
  std::size_t id_of(Statement statement);

  std::map<Statement, std::size_t> ids_;
  std::vector<const Statement*> statements_;
  std::vector<std::size_t> sequence_;
  std::vector<Addresses> addresses_;
};

}  // namespace tilewright::emulator
