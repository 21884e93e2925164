// The table of backends.
#include <algorithm>
#include <array>

#include "compiler/accelerator/backend.h"
#include "compiler/cpu/backend.h"
#include "target/accelerator/accelerator.h"
#include "target/cpu.h"

namespace tilewright {
namespace {

struct BackendRow {
  std::string_view name;  // As Processor::backend gives it.
  std::unique_ptr<Backend> (*open)(Model, const Testbed&, const CompilerOptions&);
  std::optional<Tolerance> (*own_tolerance)(const LibraryInfo&, const Notes&) = nullptr;
};

template <typename Kind>
std::unique_ptr<Backend> open(Model model, const Testbed& testbed, const CompilerOptions& options) {
  return std::make_unique<Kind>(std::move(model), testbed, options);
}

constexpr auto kBackends = std::to_array<BackendRow>({
    {.name = kCpuBackend, .open = open<CpuBackend>, .own_tolerance = rounded_rows_tolerance},
    {.name = kAcceleratorBackend, .open = open<AcceleratorBackend>, .own_tolerance = int8_tolerance},
});

}  // namespace

std::unique_ptr<Backend> open_backend(Model model, const Testbed& testbed, const CompilerOptions& options) {
  const auto* row = std::ranges::find(kBackends, testbed.target()->backend(), &BackendRow::name);
  check(row != kBackends.end(), "every kind of target has a backend");
  return row->open(std::move(model), testbed, options);
}

std::optional<Tolerance> own_tolerance(const LibraryInfo& library, const Notes& on_note) {
  for (const BackendRow& row : kBackends) {
    if (row.own_tolerance == nullptr) continue;
    if (const std::optional<Tolerance> tolerance = row.own_tolerance(library, on_note)) return tolerance;
  }
  return std::nullopt;
}

}  // namespace tilewright
