#include "accelerator/emulator/files/c_loops.h"

#include <algorithm>
#include <deque>
#include <format>
#include <map>
#include <ostream>
#include <ranges>
#include <span>

namespace tilewright::emulator {
namespace {

using std::format;

constexpr std::size_t kMostParameters = 24;
// Compilers take far longer over one huge function than over many small ones.
constexpr std::size_t kStatementsInAPart = 50;

// One place in the text where a statement occurs.
struct Use {
  int depth = 0;  // The loops around it in its function.
  std::vector<CAddresses> calls;
  std::string text;  // A call, or the head of a loop.
  std::vector<const Use*> body;
};

struct Function {
  std::string signature;
  std::vector<const Use*> body;
};

class LoopWriter {
 public:
  // A loop's id is larger than those in its body, so all uses of a statement are known when its turn comes.
  LoopWriter(const LoopNests& nests, const CallText& call_text) : nests_(nests) {
    std::vector<CAddresses> calls;
    for (const auto& [first, second] : nests.addresses()) calls.push_back({CAddress{first}, CAddress{second}});
    outermost_ = add_uses(nests.sequence(), calls, 0);
    while (!waiting_.empty()) {
      const auto [id, uses] = *waiting_.rbegin();
      waiting_.erase(id);
      const LoopNests::Statement& statement = nests[id];
      if (statement.trips == 0) {
        for (Use* use : uses) use->text = call_text(statement.kind, use->calls[0]);
      } else if (Use* shared = share(uses)) {
        expand(statement, *shared);
      } else {
        for (Use* use : uses) expand(statement, *use);
      }
    }
  }

  void write(std::ostream& out) const {
    for (const Function& function : functions_ | std::views::reverse) write(function, out);
    std::string parts;
    for (const auto& [index, part] : outermost_ | std::views::chunk(kStatementsInAPart) | std::views::enumerate) {
      write({format("part{}(uint8_t* arena)", index), {std::from_range, part}}, out);
      parts += format("  part{}(arena);\n", index);
    }
    out << "\nstatic void run_loops(uint8_t* arena) {\n  (void)arena;\n" << parts << "}\n";
  }

 private:
  std::vector<const Use*> add_uses(std::span<const std::size_t> ids, std::span<const CAddresses> calls, int depth) {
    std::vector<const Use*> added;
    for (const std::size_t id : ids) {
      Use& use = uses_.emplace_back(Use{depth, {std::from_range, calls.first(nests_[id].call_count())}});
      calls = calls.subspan(use.calls.size());
      waiting_[id].push_back(&use);
      added.push_back(&use);
    }
    return added;
  }

  void expand(const LoopNests::Statement& loop, Use& use) {
    use.text = format("for (ptrdiff_t i{0} = 0; i{0} < {1}; ++i{0})", use.depth, loop.trips);
    for (auto&& [addresses, strides] : std::views::zip(use.calls, loop.strides)) {
      for (auto&& [address, stride] : std::views::zip(addresses, strides)) {
        if (stride != 0) address.terms += format(" {} {} * i{}", stride < 0 ? '-' : '+', std::abs(stride), use.depth);
      }
    }
    use.body = add_uses(loop.body, use.calls, use.depth + 1);
  }

  // Turns the uses of a loop into calls of a new function, and returns the one use in that. Null if it would not pay.
  Use* share(const std::vector<Use*>& uses) {
    if (uses.size() < 2) return nullptr;
    // Each is a parameter's argument at every use. Addresses that move together have one parameter.
    std::vector<std::vector<CAddress>> parameters;
    Use shared{.calls = uses[0]->calls};
    for (std::size_t slot = 0; slot < 2 * shared.calls.size(); ++slot) {
      CAddress& address = shared.calls[slot / 2][slot % 2];
      std::vector<CAddress> arguments;
      for (const Use* use : uses) {
        const auto& [first, terms] = use->calls[slot / 2][slot % 2];
        arguments.push_back({first - address.first, terms});
      }
      if (std::ranges::all_of(arguments, [](const CAddress& argument) { return argument == CAddress{}; })) continue;
      const std::size_t parameter = std::ranges::find(parameters, arguments) - parameters.begin();
      if (parameter == kMostParameters) return nullptr;
      if (parameter == parameters.size()) parameters.push_back(std::move(arguments));
      address.terms = format(" + p{}", parameter);
    }

    const std::string name = format("nest{}", functions_.size());
    for (const auto& [index, use] : std::views::enumerate(uses)) {
      use->text = name + "(arena";
      for (const std::vector<CAddress>& arguments : parameters)
        use->text += format(", {}{}", arguments[index].first, arguments[index].terms);
      use->text += ")";
    }
    std::string signature = name + "(uint8_t* arena";
    for (std::size_t i = 0; i < parameters.size(); ++i) signature += format(", ptrdiff_t p{}", i);
    functions_.push_back({signature + ")", {&uses_.emplace_back(std::move(shared))}});
    return &uses_.back();
  }

  static void write(const Function& function, std::ostream& out) {
    out << "\n__attribute__((noinline)) static void " << function.signature << " {\n  (void)arena;\n";
    for (const Use* use : function.body) write(*use, out);
    out << "}\n";
  }

  static void write(const Use& use, std::ostream& out) {
    const std::string indent(2 * use.depth + 2, ' ');
    out << indent << use.text << (use.body.empty() ? ";\n" : " {\n");
    for (const Use* inner : use.body) write(*inner, out);
    if (!use.body.empty()) out << indent << "}\n";
  }

  const LoopNests& nests_;
  std::deque<Use> uses_;
  std::map<std::size_t, std::vector<Use*>> waiting_;  // By statement, those that have no text yet.
  std::vector<const Use*> outermost_;
  std::vector<Function> functions_;  // Callers first.
};

}  // namespace

void write_c_loops(const LoopNests& nests, const CallText& call_text, std::ostream& out) {
  LoopWriter(nests, call_text).write(out);
}

}  // namespace tilewright::emulator
