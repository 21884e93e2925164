// Routines do what no tensor expression can: sorting, NonZero, scatter, strings. A Call step names one, and built
// libraries and the reference interpreter call the same function.
//
// A routine allocates every one of its outputs, once, as soon as it knows the shape, and then fills all of it. It
// reports bad data with `refuse`, and its caller adds the node. It is part of every built library, so it uses no
// streams, <format>, <regex>, std::shared_ptr, or anything else that needs a C library newer than glibc 2.17.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "runtime/core/run_error.h"
#include "runtime/core/string_table.h"
#include "runtime/os/thread_pool.h"
#include "runtime/routines/draws.h"
#include "support/dtype.h"

namespace tilewright {

// A dense, row-major tensor that something else owns. Strings are StringHandles.
struct TensorView {
  DType type = DType::kFloat32;
  std::span<const std::int64_t> dims;
  std::byte* data = nullptr;

  std::int64_t size() const {
    std::int64_t count = 1;
    for (const std::int64_t extent : dims) count *= extent;
    return count;
  }

  std::span<std::byte> bytes() const { return {data, static_cast<std::size_t>(size() * bytes_of(type))}; }

  template <typename T>
  std::span<T> elements() const {
    return {reinterpret_cast<T*>(data), static_cast<std::size_t>(size())};
  }
};

// The size of a tensor whose shape came from outside. Throws RunError if it is negative or absurdly large.
std::int64_t checked_bytes(DType type, std::span<const std::int64_t> dims);

class RoutineOutputs {
 public:
  virtual ~RoutineOutputs() = default;

  virtual std::size_t count() const = 0;
  virtual DType type(std::size_t output) const = 0;
  // The elements start with any values. The view has its own copy of `dims`, and lasts until the routine returns.
  virtual TensorView allocate(std::size_t output, std::span<const std::int64_t> dims) = 0;
};

struct DeviceSlot;

struct RoutineCall {
  std::span<const TensorView> inputs;  // Never to be written.
  std::span<const std::int64_t> options;
  RoutineOutputs& outputs;
  StringTable& strings;
  ThreadPool& pool;
  Draws& draws;
  DeviceSlot* device = nullptr;  // The session's. The reference interpreter has none.
};

using Routine = void (*)(const RoutineCall& call);

// Null if src/runtime/routines has none of that name. Built libraries never call this, since it would link them all.
Routine find_routine(std::string_view name);

}  // namespace tilewright
