#include "runtime/core/unpacked_weights.h"

#include <algorithm>
#include <map>
#include <new>
#include <vector>

#include "runtime/os/system.h"

namespace tilewright {
namespace {

using bytecode::Storage;

// Gives back each stored weight after its last reader, so that the sources and their results are never all in memory.
// Every read by a job has a value of its own, so weights that runs read too are never counted down to zero.
class SourceReaders {
 public:
  explicit SourceReaders(const LinkedModel& model) : model_(model) {
    for (const bytecode::Value& value : model.program.values) {
      if (value.storage == Storage::kWeights) ++counts_[value.offset];
    }
  }

  void finish_with(bytecode::ValueId id) {
    const bytecode::Value& value = model_.program.values[id];
    if (id == bytecode::kNoValue || value.storage != Storage::kWeights || --counts_[value.offset] > 0) return;
    std::size_t bytes = bytes_of(value.type);
    for (const bytecode::SizeId extent : value.dims) bytes *= model_.program.sizes[extent];
    forget_pages({model_.weights + value.offset, bytes});
  }

 private:
  const LinkedModel& model_;
  std::map<std::int64_t, int> counts_;  // By offset.
};

Pages unpack(const LinkedModel& model, int threads, bool are_sources_mapped) {
  const bytecode::Program& program = model.program;
  const auto& [bytes, jobs] = program.unpacking;
  Pages unpacked(bytes);
  const Pages transient(std::ranges::max_element(jobs, {}, &bytecode::UnpackJob::transient_bytes)->transient_bytes);
  const auto address_of = [&](bytecode::ValueId id) {
    const bytecode::Value& value = program.values[id];
    if (value.storage == Storage::kWeights) return const_cast<std::byte*>(model.weights) + value.offset;
    return (value.storage == Storage::kUnpacked ? unpacked : transient).data() + value.offset;
  };
  ThreadPool pool(threads);
  SourceReaders readers(model);
  for (const bytecode::UnpackJob& job : jobs) {
    std::fill_n(transient.data(), job.transient_bytes, std::byte{0});
    for (const auto& [buffers, phases] : job.kernels) {
      std::vector<void*> addresses(buffers.size());
      std::ranges::transform(buffers, addresses.begin(), address_of);
      // They cannot fail, since the build has computed the same from the same constants.
      for (const auto& [function, items, scratch_bytes] : phases)
        pool.run(
            {model.phases[function], addresses.data(), nullptr, program.sizes[items], program.sizes[scratch_bytes]});
      if (!are_sources_mapped) continue;
      for (const bytecode::ValueId id : buffers) readers.finish_with(id);
    }
  }
  return unpacked;
}

}  // namespace

UnpackedWeights::~UnpackedWeights() {
  // A program may exit while other threads still run its sessions.
  if (loans_ > 0) pages_.abandon();
}

UnpackedWeights::Loan::Loan(UnpackedWeights& weights, const LinkedModel& model, int threads) : weights_(weights) {
  const bytecode::Unpacking& unpacking = model.program.unpacking;
  if (!unpacking.jobs.empty()) {
    const std::scoped_lock lock(weights.mutex_);
    try {
      if (data() == nullptr) weights.pages_ = unpack(model, threads, weights.are_sources_mapped_);
    } catch (const std::bad_alloc&) {
      throw RunError(message("cannot allocate the ", unpacking.bytes, " bytes that the unpacked weights need"),
                     RunFailure::kOutOfMemory);
    }
  }
  ++weights.loans_;
}

}  // namespace tilewright
