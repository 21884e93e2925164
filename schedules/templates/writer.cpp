#include "schedules/templates/writer.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "runtime/os/memory.h"
#include "schedules/emit/guards.h"
#include "support/text.h"

namespace tilewright {

KernelWriter::KernelWriter(const Context& context)
    : workload_(context.workload), kernel_{.sizes = workload_.task->sizes} {
  for (const TaskInput& input : workload_.task->inputs)
    add_buffer(BufferRole::kInput, input.type.element, product(input.type.shape));
  const TensorType output = workload_.task->output();
  add_buffer(BufferRole::kOutput, output.element, product(output.shape));
}

int KernelWriter::add_buffer(BufferRole role, DType type, const Expr& elements) {
  Buffer& buffer = kernel_.buffers.emplace_back(role, type, elements);
  if (role == BufferRole::kScratch) {
    buffer.scratch_offset = scratch_bytes_;
    scratch_bytes_ = scratch_bytes_ + ceil_div(elements * bytes_of(type), kCacheLineBytes) * kCacheLineBytes;
  }
  return static_cast<int>(kernel_.buffers.size()) - 1;
}

Expr KernelWriter::let(std::string_view name, const Expr& value, std::int64_t lanes) {
  const Expr made = variable(unique(name), value.type(), static_cast<int>(lanes));
  set(made, value);
  return made;
}

Expr KernelWriter::index(std::string_view name, const Expr& value, const Expr& limit) {
  if (value.op() == Op::kConstant) return value;
  const Expr named = axis(unique(name), limit);
  add(Assign{named, value});
  return named;
}

void KernelWriter::loop(std::string_view name, const Expr& begin, const Expr& end, const Expr& limit,
                        const LoopBody& body) {
  if ((end <= begin).is(1)) return;
  if ((end - begin).is(1)) return body(begin);
  const Expr counter = axis(unique(name), limit);
  add(For{counter, begin, end, written([&] { body(counter); })});
}

// A short run is unrolled, so that each vector takes its own side of a choice between halves of a row.
void KernelWriter::for_vectors(const Expr& extent, std::int64_t lanes,
                               const std::function<void(const Expr&, const Expr&)>& body) {
  constexpr std::int64_t kMostUnrolled = 8;
  const Expr whole = floor_div(extent, lanes);
  const auto positions = [&](const Expr& vector) { return vector * lanes + lane(static_cast<int>(lanes)); };
  if (whole->bounds.max <= kMostUnrolled && whole.as_integer()) {
    for (std::int64_t vector = 0; vector < whole->integer; ++vector) body(positions(vector), true);
  } else {
    loop("vector", whole, [&](const Expr& vector) { body(positions(vector), true); });
  }
  when(0 < floor_mod(extent, lanes), [&] {
    const Expr last = positions(index("last", whole, whole + 1));
    body(last, last < extent);
  });
}

void KernelWriter::store(int buffer, const Expr& offset, const Expr& value, const Expr& guard) {
  if (!guard.is(0)) add(Store{buffer, offset, value, guard});
}

Expr KernelWriter::offset_of(const Expr& load) const {
  return workload_.layouts[load->id()].offset(load->operands, workload_.task->inputs[load->id()].type.shape);
}

Expr KernelWriter::evaluated(const Expr& value, const Expr& guard) const {
  const Expr flat = with_loads(value, [&](const Expr& part, const Exprs& indices) {
    return load(part.type(), part->id(), {offset_of(with_operands(part, indices))});
  });
  return with_guarded_reads({flat}, [&](const Expr&) { return guard; })[0];
}

void KernelWriter::store_output(const Exprs& indices, const Expr& value, const Expr& guard) {
  store(output(), output_offset(indices), evaluated(value, guard), guard);
}

Kernel KernelWriter::finish() && {
  for (Phase& each : kernel_.run) each.scratch_bytes = scratch_bytes_;
  return std::move(kernel_);
}

std::string KernelWriter::unique(std::string_view name) { return concat(name, "_", names_++); }

Statements KernelWriter::written(const Body& body) {
  Statements statements;
  Statements* const outer = std::exchange(open_, &statements);
  body();
  open_ = outer;
  return statements;
}

Phase KernelWriter::phase(const Expr& items, const LoopBody& body) {
  const Expr item = axis("item", items);
  return {item, written([&] { body(items.is(1) ? 0 : item); })};
}

Bindings digits_of(const Expr& position, const Exprs& axes) {
  Bindings digits;
  for (const auto& [each, digit] : std::views::zip(axes, unflatten_index(position, extents_of(axes))))
    digits.emplace(each->name, digit);
  return digits;
}

Exprs axes_but(const Shape& shape, const Exprs& left_out) {
  Exprs axes = axes_of(shape);
  std::erase_if(axes, [&](const Expr& each) { return each.is(0) || std::ranges::contains(left_out, each); });
  return axes;
}

}  // namespace tilewright
