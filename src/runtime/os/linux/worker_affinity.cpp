#include "runtime/os/linux/worker_affinity.h"

#include <unistd.h>

namespace tilewright {

cpu_set_t cores_of_the_program() {
  cpu_set_t own{};
  cpu_set_t main{};
  ::sched_getaffinity(0, sizeof own, &own);
  ::sched_getaffinity(::getpid(), sizeof main, &main);
  CPU_OR(&own, &own, &main);
  return own;
}

WorkerAffinity::WorkerAffinity(pthread_t worker, const cpu_set_t& cores)
    : worker_(worker), allowed_(cores), last_mask_(current_mask()) {}

cpu_set_t WorkerAffinity::current_mask() const {
  cpu_set_t mask{};
  ::pthread_getaffinity_np(worker_, sizeof mask, &mask);
  return mask;
}

void WorkerAffinity::avoid(int core, const cpu_set_t& program_cores) {
  const cpu_set_t current = current_mask();
  if (!CPU_EQUAL(&current, &last_mask_)) allowed_ = last_mask_ = current;
  // Someone may have set the very mask that the worker had. So it gets a core back only if the program may still use
  // it.
  cpu_set_t wanted{};
  CPU_OR(&wanted, &current, &program_cores);
  CPU_AND(&wanted, &wanted, &allowed_);
  CPU_CLR(core, &wanted);
  if (CPU_COUNT(&wanted) > 0 && ::pthread_setaffinity_np(worker_, sizeof wanted, &wanted) == 0) last_mask_ = wanted;
}

}  // namespace tilewright
