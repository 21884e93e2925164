// The kernels of a model: one for each distinct workload, lowered and compiled on all cores.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "codegen/codegen.h"
#include "graph/workload.h"
#include "link/kernel_runner.h"

namespace tilewright {

struct ScheduledGraph {
  const Graph& graph;  // Optimised.
  std::vector<Layout> layouts;
  std::vector<SizeValues> typical;  // With several sets, a step has a kernel for each, and a run takes the nearest.
  std::function<Kernel(const Workload&)> lower;  // Called from several threads at once.
  // If set, an existing folder in which each distinct kernel writes SYMBOL.loops, SYMBOL.ll and SYMBOL.s.
  std::string dump_folder;
  // If set, it may give a workload at much larger sizes, which then gets a kernel too.
  std::function<std::optional<Workload>(const Workload&)> at_larger_sizes;
};

// The distinct workloads at all sets of sizes, in order of first use.
std::vector<WorkloadUse> list_workloads(const Graph& graph, const std::vector<Layout>& layouts,
                                        const std::vector<SizeValues>& typical);

// Machine code, which workloads share if their kernels come out the same.
struct KernelCode {
  std::string symbol;  // For profilers and debuggers.
  CodeImage image;
  std::uint32_t first_phase = 0;      // Its first entry in the library's table of phases.
  std::vector<bool> used_to_prepare;  // This and the next are indexed by buffer.
  std::vector<bool> used_to_run;
  std::unique_ptr<CompiledPhases> prepare;
};

struct ModelKernel {
  WorkloadUse use;
  Kernel kernel;
  std::size_t code = 0;
};

// As "node 'stem' (Conv)".
std::string place_of(const std::vector<Origin>& origins);

class KernelSet {
 public:
  KernelSet(const ScheduledGraph& scheduled, const CpuTarget& target);

  // The distinct kernels that can serve a RunTask step.
  std::vector<const ModelKernel*> choices(const Step& step) const;
  std::span<const KernelCode> code() const { return code_; }

  // Runs the `prepare` phases on the inputs that they use. Returns an array for each buffer.
  std::vector<Array> pack(const ModelKernel& kernel, const std::function<Array(std::size_t input)>& constant);

  Kernel lower(const Workload& workload) const { return scheduled_.lower(workload); }
  // Has the kernel's `prepare` phases put in the library. Returns their first entry in the table of phases.
  std::uint32_t add_unpacker(std::string symbol, Kernel kernel);
  // Their code then follows that of the kernels.
  void compile_unpackers(const CpuTarget& target);

 private:
  void compile(const CpuTarget& target);

  const ScheduledGraph& scheduled_;
  ThreadPool pool_;
  std::vector<ModelKernel> kernels_;
  std::unordered_map<std::string, std::size_t> positions_;  // By Workload::id().
  std::unordered_map<std::string, std::string> larger_;     // From such an id to that at larger sizes.
  std::vector<KernelCode> code_;
  std::vector<std::pair<KernelCode, Kernel>> unpackers_;
  std::uint32_t phase_count_ = 0;
};

}  // namespace tilewright
