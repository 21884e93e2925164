/* Preloaded under qemu, whose AVX masked loads also read the lanes that are off. A CPU never faults on those, so this
 * gives such a load a page to read. Any other fault still ends the program. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { kPageBytes = 4096 };

/* vmaskmovps, vmaskmovpd or vpmaskmov, from memory. */
static int is_masked_load(const unsigned char* code) {
  return code[0] == 0xc4 && (code[1] & 0x1f) == 2 && (code[3] == 0x2c || code[3] == 0x2d || code[3] == 0x8c);
}

static void on_fault(int number, siginfo_t* fault, void* context) {
  const unsigned char* code = (const unsigned char*)((ucontext_t*)context)->uc_mcontext.gregs[REG_RIP];
  char* page = (char*)fault->si_addr - (uintptr_t)fault->si_addr % kPageBytes;
  if (!is_masked_load(code) ||
      mmap(page, kPageBytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != page)
    signal(number, SIG_DFL);
}

__attribute__((constructor)) static void install(void) {
  const struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
  sigaction(SIGSEGV, &action, 0);
}
