/* A program with a driver of its own, which first gives a bad address and then hangs for good. It prints the hardware,
 * and each run's status and error. The model takes float32[1,16,8,8]. */
#include <stdio.h>
#include <string.h>

#include "model.h"

static int openings = 0;

static const char* open_device(void* context, const tilewright_hardware_setting* hardware, size_t count,
                               void** device) {
  for (size_t i = 0; i < count; ++i) {
    if (strstr("element_bytes extensions dim", hardware[i].key) != NULL)
      printf("%s%s=%d", i > 0 ? " " : "", hardware[i].key, (int)hardware[i].value);
  }
  puts("");
  *device = context;
  ++openings;
  return NULL;
}

static const char* allocate(void* device, uint64_t bytes, uint64_t alignment, uint64_t* address) {
  while (*(volatile int*)device > 1) continue;
  *address = bytes / alignment * alignment + 1;
  return NULL;
}

static void close_device(void* device) { (void)device; }
/* Stands for the functions that no run gets as far as. */
static void unreached(void) { puts("unreached"); }

int main(void) {
  static const float x[16 * 8 * 8];
  const int64_t shape[] = {1, 16, 8, 8};
  const tilewright_input input = {NULL, TILEWRIGHT_FLOAT32, 4, shape, x};
  const tilewright_driver driver = {sizeof driver,
                                    "stubborn",
                                    0.1,
                                    &openings,
                                    open_device,
                                    close_device,
                                    allocate,
                                    (void (*)(void*, uint64_t))unreached,
                                    (const char* (*)(void*, uint64_t, const void*, size_t))unreached,
                                    (const char* (*)(void*, void*, uint64_t, size_t))unreached,
                                    (const char* (*)(void*, const tilewright_program*))unreached,
                                    (const char* (*)(void*, double, uint64_t*))unreached};
  model_session* session = NULL;
  if (model_create_with_driver(1, &driver, &session) != TILEWRIGHT_OK) return 1;
  for (int run = 0; run < 2; ++run) {
    tilewright_output output = {0};
    const int status = model_run(session, &input, 1, &output, 1);
    printf("%d %s\n", status, model_last_error());
  }
  model_destroy(session);
  return 0;
}
