// A stage translated for the interpreter: straight-line instructions over registers that hold a batch of elements.
//
// Each distinct subexpression has one instruction, placed in the outermost loop that it can be. Both branches of a
// select are computed, and a bad load or index counts only in the lanes that take its branch.
#pragma once

#include <array>
#include <deque>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/interpreter_lanes.h"
#include "ir/rewrite.h"
#include "ir/stage.h"
#include "support/array.h"

namespace tilewright {

struct LoadSource {
  Array data;
  // If set, it is told which elements are about to be read, and must see that `data` holds them.
  std::function<void(std::span<const std::int64_t> positions)> demand;
};

// For one thread at a time.
class StageProgram {
 public:
  static constexpr int kBatch = 128;

  StageProgram(const Stage& stage, const SizeValues& sizes, std::function<LoadSource(int id)> sources);
  StageProgram(const StageProgram&) = delete;  // Instructions point into it.
  StageProgram& operator=(const StageProgram&) = delete;

  // Computes the elements at the row-major `positions`, at most kBatch of them.
  void run(std::span<const std::int64_t> positions);
  // Copies `count` of those, from `first_lane` on, to consecutive elements of `output`.
  void store(int first_lane, int count, const Array& output, std::int64_t position) const;

 private:
  using Word = lanes::Word;

  enum class Spread : std::uint8_t {
    kConstant,  // In every lane, from the start.
    kUniform,   // The same for the whole batch, and held in lane 0 only.
    kVarying,
  };
  struct Value {
    Word* lanes = nullptr;
    Spread spread = Spread::kConstant;
    std::size_t depth = 0;  // The number of reduction loops around its instruction.
  };
  struct Instruction {
    std::function<void(int count)> run;
    bool is_uniform = false;
  };
  using Instructions = std::vector<Instruction>;
  struct Branch {
    Value taken;  // True in the lanes that reach it.
    std::unordered_map<Expr, Value> known;
  };

  static void execute(const Instructions& instructions, int count);

  Value new_register(Spread spread, std::size_t depth);
  Value constant(Word word);
  Value in_every_lane(const Value& value);
  // Adds an instruction that calls `action(result, operands, count)`.
  template <std::size_t N, typename Action>
  Value emit(std::array<Value, N> operands, Action action);
  Value apply(lanes::Operation operation, const Value& a, const Value& b);

  Value translate(const Expr& expr);
  Value translate_anew(const Expr& expr);
  Value translate_sum(const Expr& sum);
  Value translate_select(const Expr& select);
  Value translate_checked(const Expr& checked);
  Value translate_load(const Expr& load);
  Value translate_reduction(const Expr& reduction);
  const LoadSource& source(int id);

  Dims dims_;
  SizeValues sizes_;
  std::function<LoadSource(int id)> find_source_;
  std::map<int, LoadSource> sources_;
  // A string's handle is its position here, so equal strings have equal handles.
  std::vector<std::string> strings_{""};
  std::unordered_map<std::string, Word> handles_{{"", 0}};

  std::deque<std::array<Word, kBatch>> registers_;
  std::vector<Word*> coordinates_;  // One register for each of the stage's axes.
  std::map<std::string, Value> axes_;
  std::vector<Instructions> loops_{1};  // The whole batch's, then those of the open reduction loops.
  std::vector<Branch> branches_;        // The whole body, then the open branches of selects.
  Value result_;
};

}  // namespace tilewright
