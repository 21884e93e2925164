#include "codegen/values.h"

#include <llvm/Analysis/VectorUtils.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "support/error.h"
#include "support/half.h"
#include "support/text.h"

namespace tilewright {

using llvm::Value;

llvm::Type* ValueBuilder::type(DType element, unsigned lanes) {
  llvm::Type* scalar = ir.getIntNTy(element == DType::kBool ? 1 : 8 * bytes_of(element));
  if (element == DType::kFloat32) scalar = ir.getFloatTy();
  if (element == DType::kFloat64) scalar = ir.getDoubleTy();
  return lanes == 0 ? scalar : llvm::FixedVectorType::get(scalar, lanes);
}

unsigned ValueBuilder::lanes_of(const Value* value) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return vector == nullptr ? 0 : vector->getNumElements();
}

Value* ValueBuilder::broadcast(Value* value, unsigned lanes) {
  return lanes_of(value) >= lanes ? value : ir.CreateVectorSplat(lanes, value);
}

Value* ValueBuilder::constant(const Expr& value) {
  if (is_half(value.type())) return ir.getInt16(narrow_to_half(value.type(), static_cast<float>(value->real)));
  if (is_float(value.type())) return llvm::ConstantFP::get(type(value.type()), value->real);
  return llvm::ConstantInt::get(type(value.type()), value->integer, is_signed(value.type()));
}

Value* ValueBuilder::lane_numbers(DType element, unsigned lanes) {
  llvm::SmallVector<llvm::Constant*, 16> numbers;
  for (unsigned lane = 0; lane < lanes; ++lane) numbers.push_back(llvm::ConstantInt::get(type(element), lane));
  return llvm::ConstantVector::get(numbers);
}

Value* ValueBuilder::cast(DType to, DType from, Value* x) {
  const unsigned lanes = lanes_of(x);
  llvm::Type* result = type(to, lanes);
  llvm::Type* half = x->getType()->getWithNewType(ir.getHalfTy());
  if (from == DType::kFloat16) return ir.CreateFPExt(ir.CreateBitCast(x, half), result);
  if (to == DType::kFloat16) return ir.CreateBitCast(ir.CreateFPTrunc(x, half), result);
  if (to == DType::kBool) return ir.CreateNot(binary(Op::kEq, from, x, llvm::Constant::getNullValue(x->getType())));
  if (is_float(from) && is_float(to)) return ir.CreateFPCast(x, result);
  if (is_float(to)) return is_signed(from) ? ir.CreateSIToFP(x, result) : ir.CreateUIToFP(x, result);
  if (!is_float(from)) return ir.CreateIntCast(x, result, is_signed(from));
  // A value that does not fit would be poison, which could undo a later bounds check.
  if (to == DType::kUInt64) return ir.CreateFreeze(ir.CreateFPToUI(x, result));
  const DType wide = to == DType::kInt64 || to == DType::kUInt32 ? DType::kInt64 : DType::kInt32;
  return ir.CreateTrunc(ir.CreateFreeze(ir.CreateFPToSI(x, type(wide, lanes))), result);
}

Value* ValueBuilder::select(Value* condition, Value* a, Value* b) {
  const unsigned lanes = std::max({lanes_of(condition), lanes_of(a), lanes_of(b)});
  return ir.CreateSelect(broadcast(condition, lanes), broadcast(a, lanes), broadcast(b, lanes));
}

Value* ValueBuilder::multiply_add(Value* a, Value* b, Value* c) {
  const unsigned lanes = std::max({lanes_of(a), lanes_of(b), lanes_of(c)});
  Value* first = broadcast(a, lanes);
  Value* second = broadcast(b, lanes);
  return ir.CreateIntrinsic(llvm::Intrinsic::fmuladd, {first->getType()}, {first, second, broadcast(c, lanes)});
}

Value* ValueBuilder::resized(Value* value, unsigned lanes) {
  if (lanes == 0) return ir.CreateExtractElement(value, std::uint64_t{0});
  if (lanes_of(value) == 0 || lanes_of(value) == lanes) return broadcast(value, lanes);
  llvm::SmallVector<int, 16> chosen;
  for (unsigned lane = 0; lane < lanes; ++lane) chosen.push_back(static_cast<int>(lane % lanes_of(value)));
  return ir.CreateShuffleVector(value, chosen);
}

// A word that was taken from a vector is centred there, so that one instruction serves all the vector's words.
Value* ValueBuilder::centred(Value* words, unsigned lanes) {
  const llvm::APInt signs = llvm::APInt::getSplat(words->getType()->getScalarSizeInBits(), llvm::APInt(8, 0x80));
  auto* picked = llvm::dyn_cast<llvm::ExtractElementInst>(words);
  if (picked == nullptr) return ir.CreateXor(resized(words, lanes), signs);
  return ir.CreateExtractElement(ir.CreateXor(picked->getVectorOperand(), signs), picked->getIndexOperand());
}

// LLVM lets an instruction on floats take a lane only from a vector of floats.
Value* ValueBuilder::as_float_word(Value* word) {
  llvm::Type* real = word->getType()->isIntegerTy(16) ? ir.getHalfTy() : ir.getFloatTy();
  auto* picked = llvm::dyn_cast<llvm::ExtractElementInst>(word);
  if (picked == nullptr) return ir.CreateBitCast(word, real);
  Value* vector = picked->getVectorOperand();
  return ir.CreateExtractElement(ir.CreateBitCast(vector, vector->getType()->getWithNewType(real)),
                                 picked->getIndexOperand());
}

Value* ValueBuilder::as_halves(Value* bits) {
  return ir.CreateBitCast(bits, bits->getType()->getWithNewType(ir.getHalfTy()));
}

Value* ValueBuilder::intrinsic(std::string_view name, llvm::Type* result, llvm::ArrayRef<Value*> operands) {
  const llvm::Intrinsic::ID id = llvm::Intrinsic::lookupIntrinsicID(concat("llvm.", name));
  check(id != llvm::Intrinsic::not_intrinsic, "LLVM knows an instruction's intrinsic");
  return ir.CreateIntrinsic(result, id, operands);
}

Value* ValueBuilder::dot_add(const Instruction& row, bool centres, Value* a, Value* b, Value* c) {
  constexpr unsigned kNarrowestVectorBytes = 16;
  const Dot& dot = row.dot;
  const unsigned block = dot.m * dot.n;
  const unsigned wanted = std::max({lanes_of(a) / dot.m, lanes_of(b) / dot.n, lanes_of(c) / block});
  const auto fewest = static_cast<unsigned>(kNarrowestVectorBytes / bytes_of(dot.sum) / block);
  const unsigned blocks = std::max(wanted, fewest);
  const auto unpacked = [&](Value* words, unsigned rows, DType element) {
    llvm::Type* number = type(element);
    if (is_half(element)) number = element == DType::kFloat16 ? ir.getHalfTy() : ir.getBFloatTy();
    if (is_half(element) && row.takes_lane && lanes_of(words) == 0) words = as_float_word(words);
    return ir.CreateBitCast(resized(words, blocks * rows), llvm::FixedVectorType::get(number, blocks * rows * dot.k));
  };
  // LLVM keeps the order in which the operands are widened, so changing it changes kernels that logs have timed.
  if (!centres) c = resized(c, blocks * block);
  Value* first = unpacked(centres ? centred(a, blocks * dot.m) : a, dot.m, dot.first);
  Value* second = unpacked(b, dot.n, dot.second);
  Value* addend = resized(c, blocks * block);
  if (row.takes_lane && dot.first == dot.second && lanes_of(a) == 0) std::swap(first, second);

  const std::string_view name = row.intrinsics.at(std::countr_zero(blocks / fewest));
  llvm::Type* sums = addend->getType();
  Value* total = nullptr;
  if (dot.k == 1) {  // A plain multiply-add, which takes the sums last.
    total = ir.CreateBitCast(intrinsic(name, first->getType(), {first, second, as_halves(addend)}), sums);
  } else if (row.accumulates) {
    total = intrinsic(name, sums, {addend, first, second});
  } else {
    total = binary(Op::kAdd, dot.sum, addend, intrinsic(name, sums, {first, second}));
  }
  return resized(total, wanted * block);
}

Value* ValueBuilder::dot_run(const Instruction& row, llvm::ArrayRef<std::pair<Value*, Value*>> factors, Value* c) {
  constexpr unsigned kFewestLanes = 4;
  unsigned wanted = lanes_of(c);
  for (const auto& [a, b] : factors) wanted = std::max({wanted, lanes_of(a), lanes_of(b)});
  const unsigned lanes = std::max(wanted, kFewestLanes);
  const std::size_t width = std::countr_zero(lanes / kFewestLanes);
  const auto as_bytes = [&](Value* words) {
    return ir.CreateBitCast(resized(words, lanes), type(DType::kInt8, 4 * lanes));
  };
  llvm::Type* halves = type(DType::kInt16, 2 * lanes);
  Value* pairs = nullptr;
  for (const auto& [a, b] : factors) {
    Value* first = as_bytes(a);
    Value* next = intrinsic(row.intrinsics.at(width), halves, {first, as_bytes(b)});
    pairs = pairs == nullptr ? next : ir.CreateAdd(pairs, next);
  }
  constexpr std::array kWidening{"x86.sse2.pmadd.wd", "x86.avx2.pmadd.wd", "x86.avx512.pmaddw.d.512"};
  Value* sums = intrinsic(kWidening.at(width), type(DType::kInt32, lanes), {pairs, llvm::ConstantInt::get(halves, 1)});
  return resized(ir.CreateAdd(resized(c, lanes), sums), wanted);
}

Value* ValueBuilder::nearest_int32(Value* x) {
  return ir.CreateIntrinsic(llvm::Intrinsic::lrint, {type(DType::kInt32, lanes_of(x)), x->getType()}, {x});
}

Value* ValueBuilder::unary(Op op, DType element, Value* x) {
  switch (op) {
    case Op::kNot:
      return ir.CreateNot(x);
    case Op::kNeg:
      return is_float(element) ? ir.CreateFNeg(x) : ir.CreateNeg(x);
    case Op::kAbs:
      if (is_float(element)) return ir.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x);
      return is_signed(element) ? ir.CreateBinaryIntrinsic(llvm::Intrinsic::abs, x, ir.getFalse()) : x;
    case Op::kSqrt:
      return ir.CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, x);
    case Op::kFloor:
      return ir.CreateUnaryIntrinsic(llvm::Intrinsic::floor, x);
    case Op::kCeil:
      return ir.CreateUnaryIntrinsic(llvm::Intrinsic::ceil, x);
    case Op::kRound:
      return ir.CreateUnaryIntrinsic(llvm::Intrinsic::roundeven, x);
    default:
      throw InternalError("not a unary operator");
  }
}

Value* ValueBuilder::binary(Op op, DType element, Value* a, Value* b) {
  const unsigned lanes = std::max(lanes_of(a), lanes_of(b));
  a = broadcast(a, lanes);
  b = broadcast(b, lanes);
  // Sums of a dot product in float16.
  if (element == DType::kFloat16 && op == Op::kAdd)
    return ir.CreateBitCast(ir.CreateFAdd(as_halves(a), as_halves(b)), a->getType());
  check(!is_half(element), "16-bit floats are cast before arithmetic");
  return is_float(element) ? float_binary(op, a, b) : integer_binary(op, is_signed(element), a, b);
}

Value* ValueBuilder::float_binary(Op op, Value* a, Value* b) {
  switch (op) {
    case Op::kAdd:
      return ir.CreateFAdd(a, b);
    case Op::kSub:
      return ir.CreateFSub(a, b);
    case Op::kMul:
      return ir.CreateFMul(a, b);
    case Op::kDiv:
      return ir.CreateFDiv(a, b);
    case Op::kEq:
      return ir.CreateFCmpOEQ(a, b);
    case Op::kLt:
      return ir.CreateFCmpOLT(a, b);
    case Op::kLe:
      return ir.CreateFCmpOLE(a, b);
    case Op::kMin:
    case Op::kMax: {
      // The select is one instruction and passes on a NaN in b. If a is a constant, the test of a folds away.
      if (llvm::isa<llvm::Constant>(b)) std::swap(a, b);
      Value* chosen = ir.CreateSelect(op == Op::kMin ? ir.CreateFCmpOLT(a, b) : ir.CreateFCmpOGT(a, b), a, b);
      return ir.CreateSelect(ir.CreateFCmpUNO(a, a), a, chosen);
    }
    default:
      throw InternalError("not an operator on floats");
  }
}

Value* ValueBuilder::integer_binary(Op op, bool has_sign, Value* a, Value* b) {
  const auto number = [&](std::uint64_t value) { return llvm::ConstantInt::get(a->getType(), value); };
  const unsigned bits = a->getType()->getScalarSizeInBits();
  switch (op) {
    case Op::kAdd:
      return ir.CreateAdd(a, b);
    case Op::kSub:
      return ir.CreateSub(a, b);
    case Op::kMul:
      return ir.CreateMul(a, b);
    case Op::kDiv:
    case Op::kFloorDiv:
    case Op::kFloorMod:
      return divide(op, has_sign, a, b);
    case Op::kMin:
      return ir.CreateBinaryIntrinsic(has_sign ? llvm::Intrinsic::smin : llvm::Intrinsic::umin, a, b);
    case Op::kMax:
      return ir.CreateBinaryIntrinsic(has_sign ? llvm::Intrinsic::smax : llvm::Intrinsic::umax, a, b);
    case Op::kEq:
      return ir.CreateICmpEQ(a, b);
    case Op::kLt:
      return has_sign ? ir.CreateICmpSLT(a, b) : ir.CreateICmpULT(a, b);
    case Op::kLe:
      return has_sign ? ir.CreateICmpSLE(a, b) : ir.CreateICmpULE(a, b);
    case Op::kAnd:
      return ir.CreateAnd(a, b);
    case Op::kOr:
      return ir.CreateOr(a, b);
    case Op::kXor:
      return ir.CreateXor(a, b);
    case Op::kShiftLeft:
      return ir.CreateSelect(ir.CreateICmpULT(b, number(bits)), ir.CreateShl(a, b), number(0));
    case Op::kShiftRight: {
      Value* in_range = ir.CreateICmpULT(b, number(bits));
      if (has_sign) return ir.CreateAShr(a, ir.CreateSelect(in_range, b, number(bits - 1)));
      return ir.CreateSelect(in_range, ir.CreateLShr(a, b), number(0));
    }
    default:
      throw InternalError("not an operator on integers");
  }
}

// The two divisors that would trap, 0 and -1, are replaced by 1 and put right afterwards.
Value* ValueBuilder::divide(Op op, bool has_sign, Value* a, Value* b) {
  Value* zero = llvm::Constant::getNullValue(a->getType());
  Value* by_zero = ir.CreateICmpEQ(b, zero);
  Value* by_minus_one = has_sign ? ir.CreateICmpEQ(b, llvm::Constant::getAllOnesValue(a->getType())) : by_zero;
  Value* divisor = ir.CreateSelect(ir.CreateOr(by_zero, by_minus_one), llvm::ConstantInt::get(a->getType(), 1), b);
  Value* quotient = has_sign ? ir.CreateSDiv(a, divisor) : ir.CreateUDiv(a, divisor);
  Value* remainder = ir.CreateSub(a, ir.CreateMul(quotient, divisor));
  if (has_sign && op != Op::kDiv) {
    Value* rounded_up =
        ir.CreateAnd(ir.CreateICmpNE(remainder, zero), ir.CreateICmpSLT(ir.CreateXor(a, divisor), zero));
    quotient = ir.CreateAdd(quotient, ir.CreateSExt(rounded_up, a->getType()));
    remainder = ir.CreateAdd(remainder, ir.CreateSelect(rounded_up, divisor, zero));
  }
  if (op == Op::kFloorMod) return remainder;
  return ir.CreateSelect(by_zero, zero, ir.CreateSelect(by_minus_one, ir.CreateNeg(a), quotient));
}

Value* ValueBuilder::across_lanes(Reducer reducer, DType element, Value* vector) {
  if (lanes_of(vector) == 0) return vector;
  check(std::has_single_bit(lanes_of(vector)), "lanes are combined by halves");
  for (int half = static_cast<int>(lanes_of(vector) / 2); half > 0; half /= 2) {
    const auto part = [&](int first) {
      llvm::SmallVector<int, 16> chosen(half);
      std::ranges::iota(chosen, first);
      return ir.CreateShuffleVector(vector, chosen);
    };
    Value* low = part(0);
    vector = binary(operator_of(reducer), element, low, part(half));
  }
  return ir.CreateExtractElement(vector, std::uint64_t{0});
}

Value* ValueBuilder::interleaved(Value* even, Value* odd) {
  return ir.CreateShuffleVector(even, odd, llvm::createInterleaveMask(lanes_of(even), 2));
}

Value* ValueBuilder::spaced(Value* vector) {
  return interleaved(vector, llvm::Constant::getNullValue(vector->getType()));
}

Value* ValueBuilder::even_lanes(Value* vector) {
  return ir.CreateShuffleVector(vector, llvm::createStrideMask(0, 2, lanes_of(vector) / 2));
}

// Vector k holds the rows k, k + 4, ..., so that every shuffle stays within its 128 bits, where it is cheap.
std::array<Value*, 4> ValueBuilder::columns_of(llvm::ArrayRef<Value*> rows) {
  const auto lanes = static_cast<int>(rows.size());
  std::array<Value*, 4> v{};
  for (int k = 0; k < 4; ++k) {
    llvm::SmallVector<Value*, 4> parts;
    for (int row = k; row < lanes; row += 4) parts.push_back(rows[row]);
    v[k] = parts.size() == 1 ? parts[0] : llvm::concatenateVectors(ir, parts);
  }
  const auto shuffled = [&](Value* a, Value* b, std::array<int, 4> pattern) {
    llvm::SmallVector<int, 16> chosen;
    for (int first = 0; first < lanes; first += 4) {
      for (const int source : pattern) chosen.push_back(first + source % 4 + source / 4 * lanes);
    }
    return ir.CreateShuffleVector(a, b, chosen);
  };
  v = {shuffled(v[0], v[1], {0, 4, 1, 5}), shuffled(v[0], v[1], {2, 6, 3, 7}), shuffled(v[2], v[3], {0, 4, 1, 5}),
       shuffled(v[2], v[3], {2, 6, 3, 7})};
  return {shuffled(v[0], v[2], {0, 1, 4, 5}), shuffled(v[0], v[2], {2, 3, 6, 7}), shuffled(v[1], v[3], {0, 1, 4, 5}),
          shuffled(v[1], v[3], {2, 3, 6, 7})};
}

Value* ValueBuilder::call(Value* function, Value* x, Value* y) {
  const unsigned lanes = std::max(lanes_of(x), lanes_of(y));
  if (lanes == 0) {
    llvm::Type* real = ir.getDoubleTy();
    Value* first = ir.CreateFPExt(x, real);
    Value* result =
        ir.CreateCall(llvm::FunctionType::get(real, {real, real}, false), function, {first, ir.CreateFPExt(y, real)});
    return ir.CreateFPTrunc(result, x->getType());
  }
  x = broadcast(x, lanes);
  y = broadcast(y, lanes);
  Value* results = x;
  for (std::uint64_t lane = 0; lane < lanes; ++lane) {
    Value* first = ir.CreateExtractElement(x, lane);
    results = ir.CreateInsertElement(results, call(function, first, ir.CreateExtractElement(y, lane)), lane);
  }
  return results;
}

}  // namespace tilewright
