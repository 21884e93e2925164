// Keeps a pool's worker thread off the core of the thread that calls the pool.
//
// Linux tends to wake a thread on its waker's core, and may take milliseconds to move one of them away. If the host
// program or its administrator sets an affinity mask later, as with `taskset -a -p`, the worker stays within that mask.
#pragma once

#include <pthread.h>
#include <sched.h>

namespace tilewright {

// The cores that the calling thread or the process's main thread may use now.
cpu_set_t cores_of_the_program();

class WorkerAffinity {
 public:
  // `cores` are those of the worker's mask that it should use.
  WorkerAffinity(pthread_t worker, const cpu_set_t& cores);

  pthread_t thread() const { return worker_; }
  void avoid(int core, const cpu_set_t& program_cores);

 private:
  cpu_set_t current_mask() const;

  pthread_t worker_;
  cpu_set_t allowed_;
  cpu_set_t last_mask_;  // Any other mask was set by someone else.
};

}  // namespace tilewright
