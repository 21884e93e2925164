// run_phase ENTRY ITEMS CODE BUFFER...: runs one phase of a code image, with files as its buffers.
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { kMostBuffers = 8 };

typedef int (*Phase)(void* const* buffers, const void* sizes, void* scratch, int64_t begin, int64_t end,
                     const void* math);

static void* map(const char* path, int protection, int flags) {
  const int file = open(path, O_RDWR);
  void* start = mmap(NULL, (size_t)lseek(file, 0, SEEK_END), PROT_READ | protection, flags, file, 0);
  if (start != MAP_FAILED) return start;
  perror(path);
  exit(2);
}

int main(int argc, char** argv) {
  if (argc < 4 || argc > 4 + kMostBuffers) return 2;
  void* buffers[kMostBuffers];
  for (int i = 4; i < argc; ++i) buffers[i - 4] = map(argv[i], PROT_WRITE, MAP_SHARED);
  const Phase phase = (Phase)((uintptr_t)map(argv[3], PROT_EXEC, MAP_PRIVATE) + strtoul(argv[1], NULL, 10));
  return phase(buffers, NULL, NULL, 0, strtol(argv[2], NULL, 10), NULL);
}
