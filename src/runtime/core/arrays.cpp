#include "runtime/core/arrays.h"

#include <algorithm>
#include <string>

#include "runtime/core/routine.h"
#include "support/error.h"

namespace tilewright {
namespace {

class ArrayOutputs : public RoutineOutputs {
 public:
  explicit ArrayOutputs(std::span<const DType> types) : types_(types), arrays_(types.size()) {}

  std::size_t count() const override { return types_.size(); }
  DType type(std::size_t output) const override { return types_[output]; }

  TensorView allocate(std::size_t output, std::span<const std::int64_t> dims) override {
    checked_bytes(type(output), dims);
    Array& array = arrays_[output];
    array = Array(type(output) == DType::kString ? DType::kInt64 : type(output), Dims(dims.begin(), dims.end()));
    return {type(output), array.dims(), array.bytes().data()};
  }

  std::vector<Array> with_strings(const StringTable& strings) && {
    for (std::size_t output = 0; output < count(); ++output) {
      if (type(output) == DType::kString) arrays_[output] = from_handles(arrays_[output], strings);
    }
    return std::move(arrays_);
  }

 private:
  std::span<const DType> types_;
  std::vector<Array> arrays_;
};

}  // namespace

Array to_handles(const Array& array, StringTable& strings) {
  if (array.type() != DType::kString) return array;
  Array handles(DType::kInt64, array.dims());
  std::ranges::transform(array.elements<std::string>(), handles.elements<StringHandle>().begin(),
                         [&](const std::string& text) { return strings.intern(text); });
  return handles;
}

Array from_handles(const Array& handles, const StringTable& strings) {
  Array array(DType::kString, handles.dims());
  std::ranges::transform(handles.elements<StringHandle>(), array.elements<std::string>().begin(),
                         [&](StringHandle handle) { return strings.text(handle); });
  return array;
}

std::vector<Array> call_routine(std::string_view name, std::span<const std::int64_t> options,
                                std::span<const Array> inputs, std::span<const DType> output_types, Draws& draws) {
  const Routine routine = find_routine(name);
  check(routine != nullptr, message("the runtime has the routine '", name, "'"));
  StringTable strings;
  std::vector<Array> held;
  std::vector<TensorView> views;
  for (const Array& input : inputs) {
    held.push_back(to_handles(input, strings));
    views.push_back({input.type(), input.dims(), held.back().bytes().data()});
  }
  ArrayOutputs outputs(output_types);
  ThreadPool pool(1);
  routine({views, options, outputs, strings, pool, draws});
  return std::move(outputs).with_strings(strings);
}

}  // namespace tilewright
