// Writes a loop program statement by statement, so that a template reads like the kernel that it makes:
//
//   const Expr total = out.let("total", 0.0F, lanes);
//   out.for_vectors(length, lanes, [&](const Expr& at, const Expr& exists) {
//     out.set(total, total + read(DType::kFloat32, buffer, at, exists));
//   });
//
// Names get a number, so they need not be unique. The simplifier relies on each `limit`, which holds only sizes.
#pragma once

#include <functional>
#include <string_view>

#include "ir/kernel.h"
#include "schedules/analysis/context.h"

namespace tilewright {

class KernelWriter {
 public:
  using Body = std::function<void()>;
  using LoopBody = std::function<void(const Expr& index)>;

  explicit KernelWriter(const Context& context);

  int add_buffer(BufferRole role, DType type, const Expr& elements);

  // Each adds a phase, whose body is written for one work item.
  void prepare(const Expr& items, const LoopBody& body) { kernel_.prepare.push_back(phase(items, body)); }
  Phase& run(const Expr& items, const LoopBody& body) { return kernel_.run.emplace_back(phase(items, body)); }

  // A new variable.
  Expr let(std::string_view name, const Expr& value, std::int64_t lanes = 1);
  void set(const Expr& variable, const Expr& value) { add(Assign{variable, value}); }
  // A name for a value in [0, limit), which keeps the addresses that use it linear.
  Expr index(std::string_view name, const Expr& value, const Expr& limit);

  void loop(std::string_view name, const Expr& begin, const Expr& end, const Expr& limit, const LoopBody& body);
  void loop(std::string_view name, const Expr& count, const LoopBody& body) { loop(name, 0, count, count, body); }
  // `at` has a position in each lane, and `exists` says which of those are below the extent.
  void for_vectors(const Expr& extent, std::int64_t lanes,
                   const std::function<void(const Expr& at, const Expr& exists)>& body);
  void when(const Expr& condition, const Body& body) { append_if(condition, written(body), *open_); }

  // An element of a buffer, or a vector of them.
  Expr at(int buffer, const Expr& offset, const Expr& guard = true) const {
    return read(kernel_.buffers[buffer].type, buffer, offset, guard);
  }
  void store(int buffer, const Expr& offset, const Expr& value, const Expr& guard = true);
  void prefetch(int buffer, const Expr& offset) { add(Prefetch{buffer, offset}); }

  // A formula of the task's inputs, with reads in place of its loads. Nothing is read where `guard` is false.
  Expr evaluated(const Expr& value, const Expr& guard = true) const;
  // Where a load of one of the task's inputs finds its element.
  Expr offset_of(const Expr& load) const;
  void store_output(const Exprs& indices, const Expr& value, const Expr& guard = true);
  void prefetch_output(const Exprs& indices) { prefetch(output(), output_offset(indices)); }

  Kernel finish() &&;

 private:
  void add(Statement statement) { open_->push_back(std::move(statement)); }
  int output() const { return static_cast<int>(workload_.task->inputs.size()); }
  Expr output_offset(const Exprs& indices) const {
    return workload_.layouts.back().offset(indices, workload_.task->output().shape);
  }
  std::string unique(std::string_view name);
  Statements written(const Body& body);
  Phase phase(const Expr& items, const LoopBody& body);

  const Workload& workload_;
  Kernel kernel_;
  Statements* open_ = nullptr;
  Expr scratch_bytes_ = 0;
  int names_ = 0;
};

// Gives each axis its digit of a row-major position.
Bindings digits_of(const Expr& position, const Exprs& axes);

// A shape's axes, but for those of extent 1 and those that are named.
Exprs axes_but(const Shape& shape, const Exprs& left_out);

}  // namespace tilewright
