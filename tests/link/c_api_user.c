/* Uses two models through the C API. `first` gives 2 * x + x of float[4,64]; `second` gives x * x of float[n], and
 * returns its strings `words` as they are. */
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "first.h"
#include "second.h"

enum { kCount = 4 * 64 };

static int allocations;

void* __libc_malloc(size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

void* malloc(size_t bytes) {
  __atomic_add_fetch(&allocations, 1, __ATOMIC_RELAXED);
  return __libc_malloc(bytes);
}

void* aligned_alloc(size_t alignment, size_t bytes) {
  __atomic_add_fetch(&allocations, 1, __ATOMIC_RELAXED);
  return __libc_memalign(alignment, bytes);
}

void* mmap(void* at, size_t bytes, int protection, int flags, int file, off_t offset) {
  __atomic_add_fetch(&allocations, 1, __ATOMIC_RELAXED);
  return (void*)syscall(SYS_mmap, at, bytes, protection, flags, file, offset);
}

static const int64_t kShape[] = {4, 64};

static void run_first(first_session* session, float value) {
  float x[kCount];
  float y[kCount];
  for (int k = 0; k < kCount; ++k) x[k] = value + (float)k;
  const tilewright_input input = {"x", TILEWRIGHT_FLOAT32, 2, kShape, x};
  tilewright_output output = {.data = y, .capacity = sizeof y};
  assert(first_run(session, &input, 1, &output, 1) == TILEWRIGHT_OK);
  assert(output.rank == 2 && output.shape[1] == 64 && output.bytes == sizeof y);
  for (int k = 0; k < kCount; ++k) assert(y[k] == 3 * x[k]);
}

static void* run_first_often(void* session) {
  static int callers;
  const int caller = __atomic_add_fetch(&callers, 1, __ATOMIC_RELAXED);
  for (int k = 0; k < 2000; ++k) run_first(session, (float)(caller * k));
  return NULL;
}

static void expect_refusal(first_session* session, tilewright_input input, tilewright_output output, const char* text) {
  assert(first_run(session, &input, 1, &output, 1) == TILEWRIGHT_BAD_INPUT);
  assert(strstr(first_last_error(), text) != NULL && output.allocation == NULL);
  run_first(session, 1);
}

static void check_refusals(first_session* session) {
  static float x[kCount + 1];
  static float y[kCount];
  const int64_t wrong[] = {4, 63};
  const int64_t negative[] = {-4, 64};
  const int kFloat = TILEWRIGHT_FLOAT32;
  const tilewright_input good = {NULL, kFloat, 2, kShape, x};
  const tilewright_output any = {0};
  expect_refusal(session, (tilewright_input){"z", kFloat, 2, kShape, x}, any, "no input 'z'; it has 'x'");
  expect_refusal(session, (tilewright_input){"x", TILEWRIGHT_INT32, 2, kShape, x}, any,
                 "is int32[4,64], but the model expects float32[4,64]");
  expect_refusal(session, (tilewright_input){"x", 99, 2, kShape, x}, any, "unknown type 99");
  expect_refusal(session, (tilewright_input){"x", kFloat, 1, kShape, x}, any, "is float32[4], but");
  expect_refusal(session, (tilewright_input){"x", kFloat, 2, wrong, x}, any, "is float32[4,63], but");
  expect_refusal(session, (tilewright_input){"x", kFloat, 2, negative, x}, any, "negative extent");
  expect_refusal(session, (tilewright_input){"x", kFloat, 2, NULL, x}, any, "no shape");
  expect_refusal(session, (tilewright_input){"x", kFloat, 2, kShape, NULL}, any, "NULL");
  expect_refusal(session, (tilewright_input){"x", kFloat, 2, kShape, (char*)x + 1}, any, "not aligned");
  expect_refusal(session, good, (tilewright_output){.name = "z"}, "no output 'z'; it has 'y'");
  expect_refusal(session, good, (tilewright_output){.data = y, .capacity = 8},
                 "needs 1024 bytes, but its buffer has 8");
  expect_refusal(session, good, (tilewright_output){.data = x + 1, .capacity = sizeof y}, "overlaps input 'x'");
}

static void check_outputs_of_the_library(void) {
  second_session* session = NULL;
  assert(second_create(-1, &session) == TILEWRIGHT_BAD_INPUT && session == NULL);
  assert(second_create(1, &session) == TILEWRIGHT_OK);
  const tilewright_model_info* info = second_info();
  assert(info->api_version == TILEWRIGHT_API_VERSION && strcmp(info->name, "second") == 0 && info->input_count == 2);
  assert(info->inputs[0].shape[0] == -1 && strcmp(info->inputs[0].dim_names[0], "n") == 0);

  const float x[] = {1, 2, 3};
  const tilewright_string words[] = {{"one, not this", 3}, {NULL, 0}};
  const int64_t three = 3;
  const int64_t two = 2;
  const tilewright_input inputs[] = {{"words", TILEWRIGHT_STRING, 1, &two, words},
                                     {"x", TILEWRIGHT_FLOAT32, 1, &three, x}};
  tilewright_output outputs[2] = {{0}};
  assert(second_run(session, inputs, 2, outputs, 2) == TILEWRIGHT_OK);
  assert(second_run(session, inputs, 2, outputs, 2) == TILEWRIGHT_BAD_INPUT && strstr(second_last_error(), "release"));
  second_release(outputs, 2);
  assert(second_run(session, inputs, 2, outputs, 2) == TILEWRIGHT_OK);
  second_destroy(session);

  const tilewright_string* echoed = outputs[1].data;
  assert(outputs[0].shape[0] == 3 && ((float*)outputs[0].data)[2] == 9);
  assert(strcmp(echoed[0].data, "one") == 0 && echoed[1].size == 0);
  second_release(outputs, 2);
}

int main(void) {
  first_session* session = NULL;
  assert(first_create(2, &session) == TILEWRIGHT_OK);
  const int after_creating = allocations;
  for (int k = 0; k < 3; ++k) run_first(session, (float)k);
  assert(after_creating > 0 && allocations == after_creating);

  check_refusals(session);
  pthread_t callers[4];
  for (int k = 0; k < 4; ++k) pthread_create(&callers[k], NULL, run_first_often, session);
  for (int k = 0; k < 4; ++k) pthread_join(callers[k], NULL);
  check_outputs_of_the_library();
  first_destroy(session);
  return 0;
}
