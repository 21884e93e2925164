#include "accelerator/emulator/files/c_loops.h"

#include <algorithm>
#include <deque>
#include <format>
#include <map>
#include <optional>
#include <ostream>
#include <ranges>
#include <span>

namespace tilewright::emulator {
namespace {

using std::format;

constexpr std::size_t kMostParameters = 24;
// A longer sequence of outermost statements is written as a table, which takes a compiler far less time than code.
constexpr std::size_t kMostOutermostStatements = 200;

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
  std::string last_line;
};

// For each parameter, its argument at every use.
using Arguments = std::vector<std::vector<CAddress>>;

// One use that stands for all, given their arguments. Addresses that move together have one parameter. Nothing if there
// would be more than `most`.
std::optional<std::pair<Use, Arguments>> generalised(const std::vector<Use*>& uses, std::size_t most,
                                                     std::string (*parameter_name)(std::size_t)) {
  Use general{.calls = uses[0]->calls};
  Arguments arguments;
  for (std::size_t slot = 0; slot < 2 * general.calls.size(); ++slot) {
    CAddress& address = general.calls[slot / 2][slot % 2];
    std::vector<CAddress> distances;
    for (const Use* use : uses) {
      const auto& [first, terms] = use->calls[slot / 2][slot % 2];
      distances.push_back({first - address.first, terms});
    }
    if (std::ranges::all_of(distances, [](const CAddress& distance) { return distance == CAddress{}; })) continue;
    const std::size_t parameter = std::ranges::find(arguments, distances) - arguments.begin();
    if (parameter == most) return std::nullopt;
    if (parameter == arguments.size()) arguments.push_back(std::move(distances));
    address.terms = " + " + parameter_name(parameter);
  }
  return std::pair(std::move(general), std::move(arguments));
}

class LoopWriter {
 public:
  // A loop's id is larger than those in its body, so all uses of a statement are known when its turn comes.
  LoopWriter(const LoopNests& nests, const CallText& call_text) : nests_(nests) {
    std::vector<CAddresses> calls;
    for (const auto& [first, second] : nests.addresses()) calls.push_back({CAddress{first}, CAddress{second}});
    outermost_ = add_uses(nests.sequence(), calls, 0);
    if (outermost_.size() > kMostOutermostStatements) tabulate();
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
    if (step_count_ == 0) return write({"void run_loops(uint8_t* arena)", outermost_}, out);
    out << "\nstatic const ptrdiff_t* (*const steps[])(uint8_t*, const ptrdiff_t*) = {\n";
    for (std::size_t step = 0; step < step_count_; ++step) out << "  step" << step << ",\n";
    out << "};\n\n/* Each line has the number of a step, and then its arguments. */\nstatic const ptrdiff_t script[] = "
           "{\n";
    for (const Use* use : outermost_) out << "  " << use->text << "\n";
    out << R"(};

static void run_loops(uint8_t* arena) {
  for (const ptrdiff_t* p = script; p != script + sizeof script / sizeof *p;) p = steps[*p](arena, p + 1);
}
)";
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

  // Makes a function, a step, of each distinct outermost statement. The text of its uses becomes a line of the table.
  void tabulate() {
    for (auto& [id, uses] : waiting_) {
      auto [general, arguments] = *generalised(uses, SIZE_MAX, [](std::size_t i) { return format("p[{}]", i); });
      for (const auto& [index, use] : std::views::enumerate(uses)) {
        use->text = format("{},", step_count_);
        for (const std::vector<CAddress>& argument : arguments) use->text += format(" {},", argument[index].first);
      }
      uses = {&uses_.emplace_back(std::move(general))};
      functions_.push_back({format("const ptrdiff_t* step{}(uint8_t* arena, const ptrdiff_t* p)", step_count_++),
                            {uses[0]},
                            format("  return p + {};\n", arguments.size())});
    }
  }

  // Turns the uses of a loop into calls of a new function, and returns the one use in that. Null if it would not pay.
  Use* share(const std::vector<Use*>& uses) {
    if (uses.size() < 2) return nullptr;
    auto shared = generalised(uses, kMostParameters, [](std::size_t i) { return format("p{}", i); });
    if (!shared) return nullptr;
    auto& [general, arguments] = *shared;
    const std::string name = format("nest{}", functions_.size() - step_count_);
    for (const auto& [index, use] : std::views::enumerate(uses)) {
      use->text = name + "(arena";
      for (const std::vector<CAddress>& argument : arguments)
        use->text += format(", {}{}", argument[index].first, argument[index].terms);
      use->text += ")";
    }
    std::string signature = "void " + name + "(uint8_t* arena";
    for (std::size_t i = 0; i < arguments.size(); ++i) signature += format(", ptrdiff_t p{}", i);
    functions_.push_back({signature + ")", {&uses_.emplace_back(std::move(general))}});
    return &uses_.back();
  }

  static void write(const Function& function, std::ostream& out) {
    out << "\n__attribute__((noinline)) static " << function.signature << " {\n  (void)arena;\n";
    for (const Use* use : function.body) write(*use, out);
    out << function.last_line << "}\n";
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
  std::size_t step_count_ = 0;
  std::vector<Function> functions_;  // Callers first.
};

}  // namespace

void write_c_loops(const LoopNests& nests, const CallText& call_text, std::ostream& out) {
  LoopWriter(nests, call_text).write(out);
}

}  // namespace tilewright::emulator
