// run_phase ENTRY ITEMS CODE SIZES SCRATCH BUFFER...: runs one phase of a code image, with files as its memory.
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { kFirstFile = 3, kMostFiles = 64 };

typedef int (*Phase)(void* const* buffers, const void* sizes, void* scratch, int64_t begin, int64_t end,
                     const void* math);

// A copy of a file, which ends at a page that cannot be read. Code starts on a page instead.
static void* load(int file, int is_code) {
  const size_t page = (size_t)sysconf(_SC_PAGESIZE);
  const size_t bytes = (size_t)lseek(file, 0, SEEK_END);
  const size_t room = (bytes + page - 1) / page * page;
  char* pages = mmap(NULL, room + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  char* start = pages + (is_code ? 0 : room - bytes);
  mprotect(pages, room, PROT_READ | PROT_WRITE | PROT_EXEC);
  if (bytes == 0 || pread(file, start, bytes, 0) == (ssize_t)bytes) return start;
  perror("read");
  exit(2);
}

int main(int argc, char** argv) {
  const int count = argc - kFirstFile;
  if (count < 3 || count > kMostFiles) return 2;
  int files[kMostFiles];
  void* memory[kMostFiles];
  for (int i = 0; i < count; ++i) {
    files[i] = open(argv[kFirstFile + i], O_RDWR);
    memory[i] = load(files[i], i == 0);
  }
  const Phase phase = (Phase)((uintptr_t)memory[0] + strtoul(argv[1], NULL, 10));
  const int status = phase(memory + 3, memory[1], memory[2], 0, strtol(argv[2], NULL, 10), NULL);
  for (int i = 3; i < count; ++i) {
    const size_t bytes = (size_t)lseek(files[i], 0, SEEK_END);
    if (bytes > 0 && pwrite(files[i], memory[i], bytes, 0) != (ssize_t)bytes) return 2;
  }
  return status;
}
