#include "ir/kernel.h"

#include <algorithm>
#include <set>
#include <span>
#include <utility>

#include "ir/rewrite.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/overloaded.h"
#include "support/text.h"

namespace tilewright {
namespace {

// What every kind of statement has, for walks that treat them alike.
struct Parts {
  Exprs inputs;
  std::optional<Expr> defines;
  std::optional<int> buffer;
  std::vector<const Statements*> bodies;
};

Parts parts_of(const Statement& statement) {
  return std::visit(
      Overloaded{
          [](const For& s) { return Parts{.inputs = {s.begin, s.end}, .defines = s.axis, .bodies = {&s.body}}; },
          [](const If& s) { return Parts{.inputs = {s.condition}, .bodies = {&s.then, &s.otherwise}}; },
          [](const Assign& s) { return Parts{.inputs = {s.value}, .defines = s.target}; },
          [](const Store& s) { return Parts{.inputs = {s.offset, s.value, s.guard}, .buffer = s.buffer}; },
          [](const Prefetch& s) { return Parts{.inputs = {s.offset}, .buffer = s.buffer}; },
          [](const ClearTile& s) { return Parts{.inputs = {s.tile}}; },
          [](const MoveTile& s) {
            return Parts{.inputs = {std::to_underlying(s.direction), s.tile, s.offset, s.stride}, .buffer = s.buffer};
          },
          [](const MultiplyTiles& s) {
            return Parts{.inputs = {std::bit_cast<std::int64_t>(s.dot), s.sums, s.first, s.second}};
          },
      },
      statement);
}

void for_each_buffer(const Statements& statements, const std::function<void(int)>& visit) {
  for (const Statement& statement : statements) {
    const Parts parts = parts_of(statement);
    if (parts.buffer) visit(*parts.buffer);
    for (const Expr& input : parts.inputs) {
      for (const Expr& access : collect(input, Op::kRead)) visit(access->id());
    }
    for (const Statements* body : parts.bodies) for_each_buffer(*body, visit);
  }
}

void verify_names(const Expr& expr, const std::set<std::string>& defined) {
  check(!expr->contains(Op::kLoad) && !expr->contains(Op::kReduce), "a loop program holds no tensor expression");
  rewrite(expr, [&](const Expr& part) -> std::optional<Expr> {
    if (part->name.empty()) return std::nullopt;
    check(defined.contains(part->name), concat("'", part->name, "' is defined before its use"));
    return part;
  });
}

void verify_names(const Statements& statements, std::set<std::string> defined) {
  for (const Statement& statement : statements) {
    const Parts parts = parts_of(statement);
    for (const Expr& input : parts.inputs) verify_names(input, defined);
    if (parts.bodies.empty() && parts.defines) defined.insert((*parts.defines)->name);
    for (const Statements* body : parts.bodies) {
      std::set<std::string> inside = defined;
      if (parts.defines) check(inside.insert((*parts.defines)->name).second, "a loop's axis hides no other");
      verify_names(*body, std::move(inside));
    }
  }
}

void append_hashes(const Statements& statements, std::vector<std::uint64_t>& hashes) {
  hashes.push_back(statements.size());
  for (const Statement& statement : statements) {
    const Parts parts = parts_of(statement);
    hashes.insert(hashes.end(), {statement.index(), parts.defines.value_or(0)->hash,
                                 static_cast<std::uint64_t>(parts.buffer.value_or(-1))});
    for (const Expr& input : parts.inputs) hashes.push_back(input->hash);
    for (const Statements* body : parts.bodies) append_hashes(*body, hashes);
  }
}

}  // namespace

Expr lane(int count) { return axis("lane", count); }

Expr variable(std::string name, DType type, int lanes) {
  return Expr(ExprNode{.op = Op::kVariable, .type = type, .integer = lanes, .name = std::move(name)});
}

Expr read(DType type, int buffer, const Expr& offset, const Expr& guard) {
  if (guard.is(0)) return Expr::integer(type, 0);
  return Expr(ExprNode{.op = Op::kRead, .type = type, .operands = {offset, guard}, .integer = buffer});
}

Expr across_lanes(Reducer reducer, const Expr& vector) {
  return Expr(ExprNode{
      .op = Op::kAcrossLanes, .type = vector.type(), .operands = {vector}, .integer = std::to_underlying(reducer)});
}

Expr shuffle(const std::vector<Lane>& lanes) {
  ExprNode node{.op = Op::kShuffle, .type = lanes.front().vector.type()};
  for (const auto& [vector, number] : lanes) {
    if (!std::ranges::contains(node.operands, vector)) node.operands.push_back(vector);
    node.coefficients.push_back(std::ranges::find(node.operands, vector) - node.operands.begin());
    node.coefficients.push_back(number);
  }
  return Expr(std::move(node));
}

std::vector<Lane> lanes_taken_by(const Expr& shuffle) {
  std::vector<Lane> lanes;
  for (std::size_t i = 0; i < shuffle->coefficients.size(); i += 2)
    lanes.push_back({shuffle[shuffle->coefficients[i]], static_cast<int>(shuffle->coefficients[i + 1])});
  return lanes;
}

void append_if(const Expr& condition, Statements body, Statements& out) {
  if (condition.is(1)) {
    out.append_range(std::move(body));
  } else if (!condition.is(0)) {
    out.emplace_back(If{condition, std::move(body)});
  }
}

std::vector<bool> buffers_used(const Kernel& kernel, const std::vector<Phase>& phases) {
  std::vector<bool> used(kernel.buffers.size());
  for (const Phase& phase : phases) {
    for_each_buffer(phase.body, [&](int buffer) { used.at(static_cast<std::size_t>(buffer)) = true; });
  }
  return used;
}

Exprs collect(const Statements& statements, Op kind) {
  Exprs found;
  for (const Statement& statement : statements) {
    const Parts parts = parts_of(statement);
    found.append_range(collect(parts.inputs, kind));
    for (const Statements* body : parts.bodies) found.append_range(collect(*body, kind));
  }
  return found;
}

std::vector<Dot> dots_of_tiles(const Statements& statements) {
  std::vector<Dot> found;
  for (const Statement& statement : statements) {
    if (const auto* product = std::get_if<MultiplyTiles>(&statement)) found.push_back(product->dot);
    for (const Statements* body : parts_of(statement).bodies) found.append_range(dots_of_tiles(*body));
  }
  return found;
}

void verify(const Kernel& kernel) {
  for (const auto* phases : {&kernel.prepare, &kernel.run}) {
    for (const Phase& phase : *phases) {
      std::set<std::string> defined{phase.item->name, lane(1)->name};
      if (phases == &kernel.run) {
        for (const Expr& size : kernel.sizes) defined.insert(size->name);
      }
      verify_names(phase.body, defined);
      for_each_buffer(phase.body, [&](int buffer) {
        check(buffer >= 0 && std::cmp_less(buffer, kernel.buffers.size()), "a kernel declares its buffers");
      });
    }
  }
}

std::uint64_t fingerprint(const Kernel& kernel) {
  std::vector<std::uint64_t> hashes;
  for (const auto* phases : {&kernel.prepare, &kernel.run}) {
    for (const Phase& phase : *phases) {
      hashes.push_back(phase.item->hash);
      append_hashes(phase.body, hashes);
    }
  }
  return hash_bytes(std::as_bytes(std::span(hashes)));
}

}  // namespace tilewright
