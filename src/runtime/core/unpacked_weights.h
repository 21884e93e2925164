// The weights that a library stores narrow, or once for all its variants, in the form in which its kernels read them
// (see bytecode::Unpacking).
#pragma once

#include <atomic>
#include <cstddef>
#include <mutex>

#include "runtime/core/executor.h"
#include "runtime/os/memory.h"
#include "runtime/os/threads.h"

namespace tilewright {

// All sessions of a model share one. The first makes the weights, and they then last as long as this does.
class UnpackedWeights {
 public:
  // A session's hold on them. Loans may be taken from several threads at once.
  class Loan {
   public:
    // Throws RunError, after which it may be tried again.
    Loan(UnpackedWeights& weights, const LinkedModel& model, int threads);
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan() { --weights_.loans_; }

    const std::byte* data() const { return weights_.pages_.data(); }

   private:
    UnpackedWeights& weights_;
  };

  // If the stored weights are mapped from a file, their pages are given back as soon as they have been unpacked.
  constexpr explicit UnpackedWeights(bool are_sources_mapped = false) : are_sources_mapped_(are_sources_mapped) {}
  UnpackedWeights(const UnpackedWeights&) = delete;
  UnpackedWeights& operator=(const UnpackedWeights&) = delete;
  ~UnpackedWeights();

 private:
  bool are_sources_mapped_;
  ConstantMutex mutex_;
  Pages pages_;
  std::atomic<int> loans_ = 0;
};

}  // namespace tilewright
