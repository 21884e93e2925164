#include "codegen/emit.h"

#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <numeric>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "codegen/expansions.h"
#include "codegen/transposes.h"
#include "codegen/values.h"
#include "ir/algebra.h"
#include "ir/analysis.h"
#include "ir/dot.h"
#include "ir/rewrite.h"
#include "support/error.h"
#include "target/tile_instructions.h"

namespace tilewright {
namespace {

using llvm::Value;

// A read whose scalar guard is false loads from a block of zeros instead, which costs less than a branch or a mask.
constexpr unsigned kZeroBytes = 512;

enum Argument : std::uint8_t { kBuffers, kSizes, kScratch, kBegin, kEnd, kMath };

unsigned lane_count(const Expr& lane) { return static_cast<unsigned>(extent_of(lane)->integer); }

// The first lane's value, if each lane's is `step` more than the one before.
std::optional<Expr> ramp_base(const Expr& index, const Expr& lane, int step) {
  if (stride_along(index, lane) != step) return std::nullopt;
  return index - lane * step;
}

// One part of a sum, or two if only some terms read memory at places that variables choose.
Exprs with_variables_last(const Polynomial& sum) {
  Polynomial early;
  Polynomial late;
  for (const auto& [term, coefficient] : sum.terms)
    (term->contains(Op::kVariable) && term->contains(Op::kRead) ? late : early).add(term, coefficient);
  return early.terms.empty() || late.terms.empty() ? Exprs{sum.expr()} : Exprs{early.expr(), late.expr()};
}

class PhaseEmitter : ValueBuilder {
 public:
  PhaseEmitter(llvm::Function& function, const Kernel& kernel, const CpuTarget& target)
      : ValueBuilder(function.getContext()),
        function_(function),
        kernel_(kernel),
        target_(target),
        instructions_(target) {}

  void emit(const Phase& phase) {
    ir.SetInsertPoint(new_block());
    failed_ = ir.CreateAlloca(ir.getInt1Ty());
    ir.CreateStore(ir.getFalse(), failed_);
    for (std::size_t i = 0; i < kernel_.sizes.size() && !is_prepare(phase); ++i) {
      symbols_[kernel_.sizes[i]->name] = {table_entry(kSizes, ir.getInt64Ty(), i), 0};
    }
    const std::vector<bool> used = buffers_used(kernel_, {phase});
    for (std::size_t i = 0; i < used.size(); ++i) {
      const Buffer& buffer = kernel_.buffers[i];
      if (!used[i]) {
        buffers_.push_back(nullptr);
      } else if (buffer.role == BufferRole::kScratch) {
        buffers_.push_back(ir.CreatePtrAdd(function_.getArg(kScratch), value(buffer.scratch_offset)));
      } else {
        buffers_.push_back(table_entry(kBuffers, ir.getPtrTy(), i));
      }
    }
    packed_is_constant_ = !is_prepare(phase);
    const bool uses_tiles = !dots_of_tiles(phase.body).empty();
    if (uses_tiles) configure_tiles();
    loop(phase.item, function_.getArg(kBegin), function_.getArg(kEnd), phase.body);
    // Or Linux would save 8 KiB of tiles at each switch of threads.
    if (uses_tiles) intrinsic("x86.tilerelease", ir.getVoidTy(), {});
    static_assert(std::to_underlying(KernelStatus::kIndexOutOfRange) == 1);
    ir.CreateRet(ir.CreateZExt(ir.CreateLoad(ir.getInt1Ty(), failed_), ir.getInt32Ty()));
  }

  void operator()(const For& statement) {
    Value* begin = value(statement.begin);
    loop(statement.axis, begin, value(statement.end), statement.body);
  }

  void operator()(const If& statement) {
    llvm::BasicBlock* then = new_block();
    llvm::BasicBlock* otherwise = new_block();
    llvm::BasicBlock* after = new_block();
    ir.CreateCondBr(value(statement.condition), then, otherwise);
    for (const auto& [block, body] : {std::pair{then, &statement.then}, std::pair{otherwise, &statement.otherwise}}) {
      enter(block);
      emit(*body);
      ir.CreateBr(after);
    }
    enter(after);
  }

  void operator()(const Assign& statement) {
    Value* assigned = value(statement.value);
    if (statement.target.op() == Op::kAxis) {
      symbols_[statement.target->name] = {assigned, depth_};
      forget();
      return;
    }
    llvm::AllocaInst* slot = slot_of(statement.target);
    ir.CreateStore(broadcast(assigned, variable_lanes(statement.target)), slot);
    of_variables_.clear();
  }

  void operator()(const Store& statement) {
    const DType element = kernel_.buffers[statement.buffer].type;
    Value* stored = value(statement.value);
    Value* guard = value(statement.guard);
    const Access access = access_to(statement.buffer, statement.offset);
    const unsigned lanes = std::max({access.lanes, lanes_of(stored), lanes_of(guard)});
    if (element == DType::kBool) stored = cast(DType::kUInt8, element, stored);
    stored = broadcast(stored, lanes);
    if (access.step == 2) {
      ir.CreateMaskedStore(spaced(stored), access.address, access.alignment, spaced(broadcast(guard, lanes)));
    } else if (lanes > 0 && access.step == 0) {
      ir.CreateMaskedScatter(stored, broadcast(access.address, lanes), access.alignment, broadcast(guard, lanes));
    } else if (lanes_of(guard) > 0) {
      ir.CreateMaskedStore(stored, access.address, access.alignment, guard);
    } else if (statement.guard.is(1)) {
      ir.CreateAlignedStore(stored, access.address, access.alignment);
    } else {
      llvm::BasicBlock* then = new_block();
      llvm::BasicBlock* after = new_block();
      ir.CreateCondBr(guard, then, after);
      ir.SetInsertPoint(then);
      ir.CreateAlignedStore(stored, access.address, access.alignment);
      ir.CreateBr(after);
      ir.SetInsertPoint(after);
    }
    if (std::ranges::contains(buffers_read_, statement.buffer)) forget();
  }

  void operator()(const Prefetch& statement) {
    constexpr int kIntoSecondLevel = 2;
    ir.CreateIntrinsic(llvm::Intrinsic::prefetch, {ir.getPtrTy()},
                       {access_to(statement.buffer, statement.offset).address, ir.getInt32(0),
                        ir.getInt32(kIntoSecondLevel), ir.getInt32(1)});
  }

  void operator()(const ClearTile& statement) {
    intrinsic("x86.tilezero", ir.getVoidTy(), {ir.getInt8(statement.tile)});
  }

  void operator()(const MoveTile& statement) {
    Value* address = access_to(statement.buffer, statement.offset).address;
    Value* stride = value(statement.stride * bytes_of(kernel_.buffers[statement.buffer].type));
    const bool stores = statement.direction == MoveTile::kStore;
    intrinsic(stores ? "x86.tilestored64" : "x86.tileloadd64", ir.getVoidTy(),
              {ir.getInt8(statement.tile), address, stride});
    if (stores) forget();
  }

  void operator()(const MultiplyTiles& statement) {
    intrinsic(tile_instruction_for(statement.dot, target_)->intrinsic, ir.getVoidTy(),
              {ir.getInt8(statement.sums), ir.getInt8(statement.first), ir.getInt8(statement.second)});
  }

 private:
  struct Symbol {
    Value* value = nullptr;
    int depth = 0;
  };

  struct Access {
    Value* address = nullptr;
    unsigned lanes = 0;
    int step = 0;  // From lane to lane: 1, 2, or else 0, and then each lane has an address of its own.
    llvm::Align alignment;
  };

  bool is_prepare(const Phase& phase) const {
    return std::ranges::any_of(kernel_.prepare, [&](const Phase& other) { return &other == &phase; });
  }

  // Gives every tile its full size. This is slow, so a phase does it once, and has no smaller tiles for its tails.
  void configure_tiles() {
    constexpr std::size_t kRowBytesAt = 16;
    constexpr std::size_t kRowsAt = 48;
    std::array<std::uint8_t, 64> bytes{1};  // Palette 1.
    for (std::size_t tile = 0; tile < kTileRegisters; ++tile) {
      bytes[kRowBytesAt + 2 * tile] = 4 * kTileSide;
      bytes[kRowsAt + tile] = kTileSide;
    }
    Value* configuration = llvm::ConstantDataVector::get(ir.getContext(), bytes);
    Value* slot = ir.CreateAlloca(configuration->getType());
    ir.CreateStore(configuration, slot);
    intrinsic("x86.ldtilecfg", ir.getVoidTy(), {slot});
  }

  llvm::BasicBlock* new_block() { return llvm::BasicBlock::Create(ir.getContext(), "", &function_); }

  // Common subexpressions are reused only within a basic block. LLVM's CSE pass finds the rest.
  void enter(llvm::BasicBlock* block) {
    ir.SetInsertPoint(block);
    forget();
  }

  void forget() {
    known_.clear();
    of_variables_.clear();
    buffers_read_.clear();
  }

  Value* invariant(llvm::LoadInst* load) {
    load->setMetadata(llvm::LLVMContext::MD_invariant_load, llvm::MDNode::get(ir.getContext(), {}));
    return load;
  }

  Value* table_entry(Argument table, llvm::Type* entry, std::size_t position) {
    return invariant(ir.CreateLoad(entry, ir.CreateConstGEP1_64(entry, function_.getArg(table), position)));
  }

  // Each step of an unrolled sum updates the same accumulators in the same order, so the first one marks a new step.
  static bool starts_another_step(const Statement& statement, const Statements& all) {
    const auto assigns = [](const Statement& any) { return std::holds_alternative<Assign>(any); };
    if (!assigns(statement)) return false;
    const Statement& first = *std::ranges::find_if(all, assigns);
    return &first != &statement && std::get<Assign>(first).target == std::get<Assign>(statement).target;
  }

  // LLVM hoists the loads of later steps to join earlier ones, and a full tile then spills. This fence prevents that,
  // and emits no instruction. Broadcast scalars are forgotten too: loading one again is cheaper than keeping it.
  void separate_loads() {
    ir.CreateFence(llvm::AtomicOrdering::Acquire, llvm::SyncScope::SingleThread);
    std::erase_if(known_, [](const auto& known) { return reads_memory(known.first) && lanes_of(known.second) == 0; });
  }

  void emit(const Statements& statements) {
    std::size_t last_kind = std::variant_npos;
    for (std::span rest(statements); !rest.empty(); rest = rest.subspan(1)) {
      const Statement& statement = rest.front();
      if (starts_another_step(statement, statements)) separate_loads();
      if (std::exchange(last_kind, statement.index()) != statement.index()) {
        const bool shares_loads = instructions_.multiplies_by_lane && std::holds_alternative<Assign>(statement);
        transpositions_ = shares_loads ? neighbouring_scalars_in(rest) : transpositions_in(rest);
      }
      if (starts_with_interleaved_stores(rest)) {
        store_interleaved(std::get<Store>(statement), std::get<Store>(rest[1]));
        rest = rest.subspan(1);
      } else {
        std::visit(*this, statement);
      }
    }
    transpositions_.clear();
  }

  void store_interleaved(const Store& even, const Store& odd) {
    const Access access = access_to(even.buffer, even.offset);
    Value* first = broadcast(value(even.value), access.lanes);
    Value* both = interleaved(first, broadcast(value(odd.value), access.lanes));
    Value* guard = broadcast(value(even.guard), access.lanes);
    if (even.guard.is(1)) {
      ir.CreateAlignedStore(both, access.address, access.alignment);
    } else {
      ir.CreateMaskedStore(both, access.address, access.alignment, interleaved(guard, guard));
    }
    if (std::ranges::contains(buffers_read_, even.buffer)) forget();
  }

  // If a loop does nothing unless a variable is true, it can end as soon as that is false.
  static const If* as_while_loop(const Statements& body) {
    const If* only = body.size() == 1 ? std::get_if<If>(body.data()) : nullptr;
    return only != nullptr && only->condition.op() == Op::kVariable && only->otherwise.empty() ? only : nullptr;
  }

  void loop(const Expr& axis, Value* begin, Value* end, const Statements& body) {
    llvm::BasicBlock* before = ir.GetInsertBlock();
    llvm::BasicBlock* top = new_block();
    llvm::BasicBlock* after = new_block();
    Value* runs = ir.CreateICmpSLT(begin, end);
    runs == ir.getTrue() ? ir.CreateBr(top) : ir.CreateCondBr(runs, top, after);
    enter(top);
    llvm::PHINode* index = ir.CreatePHI(ir.getInt64Ty(), 2);
    index->addIncoming(begin, before);
    const If* whole = as_while_loop(body);
    if (whole != nullptr) {
      llvm::BasicBlock* inside = new_block();
      ir.CreateCondBr(value(whole->condition), inside, after);
      enter(inside);
    }
    // Strength reduction pays only in a reduction's loop. It skips a loop whose index goes through a `freeze`, and
    // doing that to all the others halves the compile time.
    const bool accumulates = !body.empty() && std::holds_alternative<Assign>(body.back());
    symbols_[axis->name] = {accumulates ? index : ir.CreateFreeze(index), ++depth_};
    emit(whole != nullptr ? whole->then : body);
    --depth_;
    Value* next = ir.CreateNSWAdd(index, ir.getInt64(1));
    index->addIncoming(next, ir.GetInsertBlock());
    // With the reduction's loop marked as hot, the register allocator spills the epilogue's constants and not the sums.
    ir.CreateCondBr(ir.CreateICmpNE(next, end), top, after,
                    llvm::MDBuilder(ir.getContext()).createBranchWeights(accumulates ? 1000 : 4, 1));
    after->moveAfter(ir.GetInsertBlock());
    enter(after);
  }

  static unsigned variable_lanes(const Expr& variable) { return variable->lanes() == 1 ? 0 : variable->lanes(); }

  llvm::AllocaInst* slot_of(const Expr& variable) {
    llvm::AllocaInst*& slot = slots_[variable];
    if (slot == nullptr) {
      slot = new llvm::AllocaInst(type(variable.type(), variable_lanes(variable)), 0, "", failed_->getIterator());
    }
    return slot;
  }

  Value* value(const Expr& expr) {
    if (expr.op() == Op::kConstant) return constant(expr);
    auto& memory = expr->contains(Op::kVariable) ? of_variables_ : known_;
    if (const auto found = memory.find(expr); found != memory.end()) return found->second;
    const std::optional<Expr> expansion = expansion_of(expr, instructions_);
    Value* result = expansion ? value(*expansion) : compute(expr);
    memory.emplace(expr, result);
    return result;
  }

  Value* compute(const Expr& expr) {
    switch (expr.op()) {
      case Op::kSize:
      case Op::kAxis:
        return lane_in(expr) ? lane_numbers(DType::kInt64, lane_count(expr)) : symbols_.at(expr->name).value;
      case Op::kVariable:
        return ir.CreateLoad(slot_of(expr)->getAllocatedType(), slot_of(expr));
      case Op::kRead:
        return transpositions_.contains(expr) ? transposed_read(expr) : read(expr);
      case Op::kSum:
        return sum(expr);
      case Op::kAdd:
        if (expr[1].op() == Op::kDot || is_centred_dot(expr[1])) return dot(expr[1], expr[0]);
        if (Value* fused = fused_multiply_add(expr)) return fused;
        break;
      case Op::kDot:
        return dot(expr, Expr::integer(expr.type(), 0));
      case Op::kShuffle:
        return shuffled(expr);
      case Op::kCast:
        if (expr.type() == DType::kInt32 && expr[0].op() == Op::kRound && expr[0].type() == DType::kFloat32)
          return nearest_int32(value(expr[0][0]));
        break;
      case Op::kLt:
      case Op::kLe:
        if (Value* mask = lane_mask(expr)) return mask;
        break;
      default:
        break;
    }
    llvm::SmallVector<Value*, 3> x;
    for (const Expr& operand : expr->operands) x.push_back(value(operand));
    const DType from = expr[0].type();
    switch (expr.op()) {
      case Op::kChecked:
        return checked(x[0], x[1]);
      case Op::kSelect:
        return select(x[0], x[1], x[2]);
      case Op::kCast:
        return cast(expr.type(), from, x[0]);
      case Op::kBitcast:
        if (from == DType::kBool || expr.type() == DType::kBool) return cast(expr.type(), from, x[0]);
        return ir.CreateBitCast(x[0], type(expr.type(), lanes_of(x[0])));
      case Op::kMath:
        return call(table_entry(kMath, ir.getPtrTy(), std::to_underlying(expr->function())), x.front(), x.back());
      case Op::kAcrossLanes:
        return across_lanes(expr->reducer(), from, x[0]);
      default: {
        if (x.size() == 1) return unary(expr.op(), from, x[0]);
        const bool divides = expr.op() == Op::kFloorDiv || expr.op() == Op::kFloorMod;
        const bool is_unsigned = divides && expr[0]->bounds.min >= 0 && expr[1]->bounds.min >= 0;
        return binary(expr.op(), is_unsigned ? DType::kUInt64 : from, x[0], x[1]);
      }
    }
  }

  int depth_of(const Expr& expr) const {
    if (expr.op() == Op::kAxis) return lane_in(expr) ? depth_ + 1 : symbols_.at(expr->name).depth;
    int depth = 0;
    for (const Expr& axis : axes_in(expr)) depth = std::max(depth, depth_of(axis));
    return depth;
  }

  // Outer loops' terms first, so that every partial sum can be hoisted as far as it will go.
  Value* sum(const Expr& expr) {
    llvm::SmallVector<std::pair<int, std::size_t>, 8> order;
    for (std::size_t i = 0; i < expr->operands.size(); ++i) {
      order.emplace_back(reads_memory(expr[i]) ? depth_ + 1 : depth_of(expr[i]), i);
    }
    std::ranges::sort(order);
    Value* total = nullptr;
    for (const auto& [depth, i] : order) {
      Value* term = value(expr[i]);
      if (expr->coefficients[i] != 1) term = binary(Op::kMul, DType::kInt64, term, ir.getInt64(expr->coefficients[i]));
      total = total == nullptr ? term : binary(Op::kAdd, DType::kInt64, total, term);
    }
    return expr->integer == 0 ? total : binary(Op::kAdd, DType::kInt64, total, ir.getInt64(expr->integer));
  }

  // Arithmetic on coordinates is never fused: it often feeds a floor, where one rounding less picks another element.
  Value* fused_multiply_add(const Expr& addition) {
    if (!is_float(addition.type())) return nullptr;
    for (const std::size_t side : {1, 0}) {
      const Expr& term = addition[side];
      if (term.op() != Op::kMul || !reads_memory(term)) continue;
      Value* addend = value(addition[1 - side]);
      Value* first = value(term[0]);
      Value* second = value(term[1]);
      Value* result = multiply_add(first, second, addend);
      // Keeps the factors live. Otherwise the result takes a factor's register, and accumulators move until they spill.
      if (addition[1 - side].op() == Op::kVariable && term[0].op() == Op::kAdd && term[1].op() == Op::kAdd) {
        for (Value* factor : {first, second}) ir.CreateIntrinsic(llvm::Intrinsic::fake_use, {}, {factor});
      }
      return result;
    }
    return nullptr;
  }

  // `addend` plus a dot product, which may be centred.
  Value* dot(const Expr& term, const Expr& addend) {
    const bool is_centred = term.op() != Op::kDot;
    const Expr& products = is_centred ? term[0] : term;
    const Dot wanted = dot_of(*products);
    const Instruction& row = instruction_for(wanted, target_);
    const bool centres = row.needs_centring(wanted);
    check(wanted.m == row.dot.m && wanted.n == row.dot.n && (centres || !is_centred),
          "a dot product has the shape and the signs of its instruction");
    if (row.longest_run > 1) return run_of_dots(row, term, addend);
    Value* start = value(addend);
    Value* first = value(products[0]);
    Value* second = value(products[1]);
    Value* total = dot_add(row, centres, first, second, start);
    if (centres == is_centred) return total;
    // Centring has changed the sum by as much as it makes of a row of zeros.
    const auto zero = [&](DType element) { return constant(Expr::integer(element, 0)); };
    return binary(Op::kSub, wanted.sum, total, dot_add(row, true, zero(wanted.word), second, zero(wanted.sum)));
  }

  // Takes in the like dot products that `addend` ends with.
  Value* run_of_dots(const Instruction& row, const Expr& last, Expr addend) {
    Exprs run{last};
    for (; std::ssize(run) < row.longest_run && addend.op() == Op::kAdd && addend[1].op() == Op::kDot &&
           dot_of(*addend[1]) == row.dot;
         addend = Expr(addend[0]))
      run.push_back(addend[1]);
    llvm::SmallVector<std::pair<Value*, Value*>> factors;
    for (const Expr& each : run | std::views::reverse) {
      Value* first = value(each[0]);
      factors.emplace_back(first, value(each[1]));
    }
    return dot_run(row, factors, value(addend));
  }

  // LLVM makes shuffles of moves of single lanes, but not good ones of a chain of those.
  Value* shuffled(const Expr& shuffle) {
    const std::vector<Lane> lanes = lanes_taken_by(shuffle);
    if (shuffle->operands.size() == 2) {
      Value* first = value(shuffle[0]);
      Value* second = value(shuffle[1]);
      if (lanes_of(first) == lanes.size() && lanes_of(second) == lanes.size()) {
        llvm::SmallVector<int, 16> chosen;
        for (const auto& [vector, number] : lanes)
          chosen.push_back(number + (vector == shuffle[0] ? 0 : static_cast<int>(lanes.size())));
        return ir.CreateShuffleVector(first, second, chosen);
      }
    }
    const auto scalar = [&](const Lane& lane) {
      Value* source = value(lane.vector);
      return lanes_of(source) == 0 ? source : ir.CreateExtractElement(source, lane.number);
    };
    if (lanes.size() == 1) return scalar(lanes[0]);
    Value* vector = llvm::PoisonValue::get(type(shuffle.type(), lanes.size()));
    for (const auto& [number, lane] : std::views::enumerate(lanes))
      vector = ir.CreateInsertElement(vector, scalar(lane), number);
    return vector;
  }

  // The mask of an index comparison that is true on one side of some lane, computed in 32 bits instead of 64.
  Value* lane_mask(const Expr& comparison) {
    if (comparison[0].type() != DType::kInt64 || comparison->is_data) return nullptr;
    const std::optional<Expr> lane = lane_in(comparison);
    if (!lane) return nullptr;
    const Expr margin = comparison[1] - comparison[0] + (comparison.op() == Op::kLe ? 1 : 0);
    const std::optional<Expr> falling = ramp_base(margin, *lane, -1);
    const std::optional<Expr> rising = ramp_base(margin, *lane, 1);
    if (!falling && !rising) return nullptr;
    Value* cut =
        cast(DType::kInt32, DType::kInt64, value(clamp(falling ? *falling : 1 - *rising, 0, extent_of(*lane))));
    Value* before_cut = binary(Op::kLt, DType::kInt32, lane_numbers(DType::kInt32, lane_count(*lane)), cut);
    return falling ? before_cut : ir.CreateNot(before_cut);
  }

  Value* checked(Value* index, Value* extent) {
    Value* fits = binary(Op::kLt, DType::kUInt64, index, extent);
    Value* fails = ir.CreateNot(lanes_of(fits) == 0 ? fits : ir.CreateAndReduce(fits));
    ir.CreateStore(ir.CreateOr(ir.CreateLoad(ir.getInt1Ty(), failed_), fails), failed_);
    return select(fits, index, ir.getInt64(0));
  }

  Access access_to(int buffer, const Expr& offset) { return access_to(buffer, offset, kernel_.buffers[buffer].type); }

  Access access_to(int buffer, const Expr& offset, DType unit) {
    const DType element = kernel_.buffers[buffer].type;
    llvm::Type* stored = ir.getIntNTy(8 * bytes_of(unit));
    const std::optional<Expr> lane = lane_in(offset);
    const int step = lane && stride_along(offset, *lane) == 2 ? 2 : 1;
    std::optional<Expr> first = lane ? ramp_base(offset, *lane, step) : std::nullopt;
    // An offset that holds a vector variable, such as a sum used as an index, is no ramp even if the rest of it is.
    if (first && (*first)->contains(Op::kVariable) && lanes_of(value(*first)) > 0) first.reset();
    // The constant is added last, so that the accesses of a tile share a register and differ by a displacement.
    Polynomial varying(first.value_or(offset));
    const std::int64_t displacement = std::exchange(varying.constant, 0);
    Value* address = buffers_[buffer];
    // So is what follows a variable, as a walk down a tree does, since the rest can then be hoisted.
    for (const Expr& part : with_variables_last(varying)) address = ir.CreateGEP(stored, address, value(part));
    if (displacement != 0) address = ir.CreateGEP(stored, address, ir.getInt64(displacement));
    return {address, first ? lane_count(*lane) : lanes_of(address), first ? step : 0,
            llvm::Align(std::min(bytes_of(element), bytes_of(unit)))};
  }

  Value* zeros() {
    llvm::Module& module = *function_.getParent();
    if (module.global_empty()) {
      auto* array = llvm::ArrayType::get(ir.getInt8Ty(), kZeroBytes);
      llvm::GlobalVariable* global = module.getOrInsertGlobal("zeros", array);
      global->setLinkage(llvm::GlobalValue::PrivateLinkage);
      global->setConstant(true);
      global->setInitializer(llvm::Constant::getNullValue(array));
      global->setAlignment(llvm::Align(64));
    }
    return &*module.global_begin();
  }

  // A table of sixteen floats fits in x86's registers, where a permutation does the work of a gather.
  Value* from_codebook(const Expr& read) {
    constexpr int kEntries = 16;
    const Expr& index = read[0];
    const bool has_code = index.op() == Op::kCast && index[0].type() == DType::kInt32 && index[0].op() == Op::kAnd &&
                          index[0][1].is(kEntries - 1);
    if (!has_code || read.type() != DType::kFloat32 || !read[1].is(1) ||
        !kernel_.buffers[read->id()].elements.is(kEntries))
      return nullptr;
    Value* codes = value(index[0]);
    const auto lanes = static_cast<int>(lanes_of(codes));
    if (lanes < 8 || !target_.triple.starts_with("x86") || 4 * lanes != target_.vector_bytes) return nullptr;
    const auto permuted = [&](const char* name, int first) {
      Value* entries = value(with_operands(read, {lane(lanes) + first, true}));
      return intrinsic(name, entries->getType(), {entries, codes});
    };
    if (lanes == kEntries) return permuted("x86.avx512.permvar.sf.512", 0);
    Value* low = permuted("x86.avx2.permps", 0);
    return select(value(index[0] < lanes), low, permuted("x86.avx2.permps", lanes));
  }

  Value* read(const Expr& expr) {
    if (Value* permuted = from_codebook(expr)) return permuted;
    const DType stored = expr.type() == DType::kBool ? DType::kUInt8 : expr.type();
    const Access access = access_to(expr->id(), expr[0], expr.type());
    Value* guard = value(expr[1]);
    buffers_read_.push_back(expr->id());
    llvm::Type* result = type(stored, access.lanes);
    Value* zero = llvm::Constant::getNullValue(result);
    Value* loaded = nullptr;
    if (access.step == 2) {
      Value* wide = ir.CreateMaskedLoad(type(stored, 2 * access.lanes), access.address, access.alignment,
                                        spaced(broadcast(guard, access.lanes)), spaced(zero));
      loaded = even_lanes(wide);
    } else if (access.lanes > 0 && access.step == 0) {
      loaded = ir.CreateMaskedGather(result, access.address, access.alignment, broadcast(guard, access.lanes), zero);
    } else if (access.lanes > 0 && lanes_of(guard) > 0) {
      loaded = ir.CreateMaskedLoad(result, access.address, access.alignment, guard, zero);
    } else {
      Value* any = lanes_of(guard) == 0 ? guard : ir.CreateOrReduce(guard);
      Value* address = expr[1].is(1) ? access.address : ir.CreateSelect(any, access.address, zeros());
      llvm::LoadInst* load = ir.CreateAlignedLoad(result, address, access.alignment);
      const BufferRole role = kernel_.buffers[expr->id()].role;
      const bool is_constant = role == BufferRole::kInput || (role == BufferRole::kPacked && packed_is_constant_);
      loaded = is_constant ? invariant(load) : load;
      if (lanes_of(guard) > 0) loaded = select(guard, loaded, zero);
    }
    return stored == expr.type() ? loaded : cast(expr.type(), stored, loaded);
  }

  Value* transposed_read(const Expr& wanted) {
    const auto& [along, reads] = transpositions_.at(wanted);
    if (!along) {
      Value* row = value(with_operands(reads[0], {reads[0][0] + lane(kTransposedReads), reads[0][1]}));
      return ir.CreateExtractElement(row, std::ranges::find(reads, wanted) - reads.begin());
    }
    llvm::SmallVector<Value*, 16> rows;
    for (unsigned row = 0; row < lane_count(*along); ++row) {
      const Access access = access_to(wanted->id(), substitute(reads[0][0], {{(*along)->name, row}}), wanted.type());
      rows.push_back(ir.CreateAlignedLoad(type(wanted.type(), kTransposedReads), access.address, access.alignment));
    }
    for (const auto& [read, column] : std::views::zip(reads, columns_of(rows))) known_.emplace(read, column);
    buffers_read_.push_back(wanted->id());
    return known_.at(wanted);
  }

  llvm::Function& function_;
  const Kernel& kernel_;
  const CpuTarget& target_;
  InstructionSet instructions_;
  bool packed_is_constant_ = false;
  llvm::AllocaInst* failed_ = nullptr;
  std::vector<Value*> buffers_;
  int depth_ = 0;
  std::unordered_map<std::string, Symbol> symbols_;
  std::unordered_map<Expr, llvm::AllocaInst*> slots_;
  std::unordered_map<Expr, Value*> known_;
  std::unordered_map<Expr, Value*> of_variables_;
  std::vector<int> buffers_read_;
  std::unordered_map<Expr, Transposition> transpositions_;  // Of the stores or the assignments being emitted.
};

}  // namespace

llvm::Function* emit_phase(llvm::Module& module, const Kernel& kernel, const Phase& phase, const CpuTarget& target,
                           const std::string& name) {
  llvm::IRBuilder<> types(module.getContext());
  llvm::Type* pointer = types.getPtrTy();
  llvm::Type* index = types.getInt64Ty();
  auto* signature =
      llvm::FunctionType::get(types.getInt32Ty(), {pointer, pointer, pointer, index, index, pointer}, false);
  llvm::Function* function = llvm::Function::Create(signature, llvm::Function::ExternalLinkage, name, module);
  PhaseEmitter(*function, kernel, target).emit(phase);
  return function;
}

}  // namespace tilewright
