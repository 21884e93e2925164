/* A host program that watches what a library does to it: guest LIBRARY OTHER_LIBRARY
 * Both give x * x + x of float[256,256], on two threads. */
#define _GNU_SOURCE
#include <assert.h>
#include <dirent.h>
#include <dlfcn.h>
#include <fenv.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "model.h"

enum { kSide = 256, kCount = kSide * kSide };

struct guest {
  void* handle;
  model_session* sessions[2];
  __typeof__(model_run)* run;
};

static struct guest load(const char* path) {
  struct guest guest = {.handle = dlopen(path, RTLD_NOW)};
  assert(guest.handle != NULL);
  __typeof__(model_create)* create = dlsym(guest.handle, "model_create");
  for (int k = 0; k < 2; ++k) assert(create(2, &guest.sessions[k]) == TILEWRIGHT_OK);
  guest.run = dlsym(guest.handle, "model_run");
  return guest;
}

static void unload(struct guest guest) {
  __typeof__(model_destroy)* destroy = dlsym(guest.handle, "model_destroy");
  for (int k = 0; k < 2; ++k) destroy(guest.sessions[k]);
  assert(dlclose(guest.handle) == 0);
}

static void call(struct guest guest, int session, int seed) {
  static float x[kCount];
  static float y[kCount];
  const int64_t shape[] = {kSide, kSide};
  const int place = seed * 61 % kCount;
  x[place] = (float)(seed % 100);
  const tilewright_input input = {"x", TILEWRIGHT_FLOAT32, 2, shape, x};
  tilewright_output output = {.data = y, .capacity = sizeof y};
  assert(guest.run(guest.sessions[session], &input, 1, &output, 1) == TILEWRIGHT_OK);
  assert(y[place] == x[place] * x[place] + x[place]);
}

static int count_entries(const char* path) {
  DIR* folder = opendir(path);
  int count = 0;
  while (readdir(folder) != NULL) ++count;
  closedir(folder);
  return count;
}

static long resident_pages(void) {
  FILE* file = fopen("/proc/self/statm", "r");
  long size = 0;
  long resident = 0;
  assert(fscanf(file, "%ld %ld", &size, &resident) == 2);
  fclose(file);
  return resident;
}

static int is_asleep(const char* thread) {
  char text[512];
  snprintf(text, sizeof text, "/proc/self/task/%s/stat", thread);
  FILE* file = fopen(text, "r");
  assert(fgets(text, sizeof text, file) != NULL);
  fclose(file);
  return strrchr(text, ')')[2] == 'S';
}

/* A thread that spun for ever would keep this from returning. */
static void await_sleep(void) {
  for (int awake = 2; awake > 1; usleep(1000)) {
    DIR* folder = opendir("/proc/self/task");
    awake = 0;
    for (struct dirent* entry; (entry = readdir(folder)) != NULL;)
      awake += entry->d_name[0] != '.' && !is_asleep(entry->d_name);
    closedir(folder);
  }
}

/* Those that the process handles, ignores or blocks. */
static unsigned long signals_in_use(void) {
  sigset_t blocked;
  sigprocmask(SIG_BLOCK, NULL, &blocked);
  unsigned long used = 0;
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction action;
    if (sigaction(signal, NULL, &action) == 0 && (action.sa_handler != SIG_DFL || sigismember(&blocked, signal))) {
      used |= 1UL << (signal - 1);
    }
  }
  return used;
}

static unsigned vector_mode(void) {
  const unsigned kFlags = 0x3f;
  return __builtin_ia32_stmxcsr() & ~kFlags;
}

int main(int argc, char** argv) {
  assert(argc == 3);
  fesetround(FE_UPWARD);
  const unsigned mode = vector_mode();
  const unsigned long signals = signals_in_use();
  const int threads = count_entries("/proc/self/task");
  const int files = count_entries("/proc/self/fd");

  const struct guest first = load(argv[1]);
  for (int k = 0; k < 2000; ++k) call(first, 0, k);
  const long pages = resident_pages();
  const int busy_threads = count_entries("/proc/self/task");
  assert(busy_threads > threads);
  for (int k = 0; k < 100000; ++k) call(first, 0, k);
  assert(resident_pages() <= pages + 64 && count_entries("/proc/self/task") == busy_threads);
  assert(count_entries("/proc/self/fd") == files && signals_in_use() == signals);
  await_sleep();

  const pid_t child = fork();
  call(first, 1, 7);
  if (child == 0) {
    unload(first);
    _exit(0);
  }
  int status = 1;
  assert(waitpid(child, &status, 0) == child && status == 0);

  long settled = 0;
  for (int round = 0; round < 200; ++round) {
    const struct guest second = load(argv[2]);
    for (int k = 0; k < 4; ++k) call(k < 2 ? first : second, k % 2, round + k);
    unload(second);
    if (round == 20) settled = resident_pages();
  }
  assert(resident_pages() <= settled + 64 && dlopen(argv[2], RTLD_NOW | RTLD_NOLOAD) == NULL);
  unload(first);
  /* A thread that has been joined may be listed for a moment longer. */
  while (count_entries("/proc/self/task") != threads) usleep(1000);
  assert(count_entries("/proc/self/fd") == files && signals_in_use() == signals);
  assert(vector_mode() == mode && fegetround() == FE_UPWARD);
  return 0;
}
