/* The example's driver, under the control of files in the folder TEST_DRIVER:
 *   calls     It appends a line for each call, with the bytes of a copy or the id of a program.
 *   fault     "FUNCTION N KIND": the Nth call of that function from now fails, crashes, spoils its bytes, or hangs
 *             until `wake` exists. KIND is fail, crash, spoil or hang. The file is then removed.
 *   contrary  If this exists, a program of more cycles takes less time.
 */
#define tilewright_get_driver example_driver
#include "forward.c"
#undef tilewright_get_driver

#include <string.h>

static FILE* open_file(const char* name, const char* mode) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%s", getenv("TEST_DRIVER"), name);
  if (mode != NULL) return fopen(path, mode);
  remove(path);
  return NULL;
}

static int exists(const char* name) {
  FILE* file = open_file(name, "r");
  return file != NULL && fclose(file) == 0;
}

/* Returns the first letter of the fault that is due, or 0. */
static char note_call(const char* function, uint64_t number) {
  FILE* file = open_file("calls", "a");
  if (file == NULL) return 0; /* The session has outlived its test. */
  fprintf(file, "%s %llu\n", function, (unsigned long long)number);
  fclose(file);
  char faulty[16] = "";
  char kind[16] = "";
  int left = 0;
  if ((file = open_file("fault", "r")) == NULL) return 0;
  const int is_meant = fscanf(file, "%15s %d %15s", faulty, &left, kind) == 3 && strcmp(faulty, function) == 0;
  fclose(file);
  if (!is_meant) return 0;
  if (left > 1) {
    file = open_file("fault", "w");
    fprintf(file, "%s %d %s", faulty, left - 1, kind);
    fclose(file);
    return 0;
  }
  open_file("fault", NULL);
  if (kind[0] == 'c') abort();
  while (kind[0] == 'h' && !exists("wake")) usleep(10000);
  return kind[0];
}

#define UNLESS_FAILING(function, number, call) (note_call(function, number) == 'f' ? "the link is down" : (call))

static const char* own_open(void* context, const tilewright_hardware_setting* hardware, size_t count, void** device) {
  puts("A driver may print.");
  fflush(stdout);
  return UNLESS_FAILING("open", count, open_device(context, hardware, count, device));
}

static void own_close(void* device) {
  note_call("close", 0);
  close_device(device);
}

static const char* own_allocate(void* device, uint64_t bytes, uint64_t alignment, uint64_t* address) {
  return UNLESS_FAILING("allocate", bytes, allocate(device, bytes, 64 * alignment, address));
}

static const char* own_copy_in(void* device, uint64_t address, const void* source, size_t bytes) {
  return UNLESS_FAILING("copy_in", bytes, copy_in(device, address, source, bytes));
}

static const char* own_copy_out(void* device, void* destination, uint64_t address, size_t bytes) {
  const char fault = note_call("copy_out", bytes);
  const char* failure = fault == 'f' ? "the link is down" : copy_out(device, destination, address, bytes);
  if (fault == 's') ((char*)destination)[bytes / 2] ^= 1;
  return failure;
}

static const char* own_run(void* device, const tilewright_program* program) {
  return UNLESS_FAILING("run", program->id, run_program(device, program));
}

static const char* own_wait(void* device, double seconds, uint64_t* nanoseconds) {
  const char* failure = UNLESS_FAILING("wait", 0, wait_for_program(device, seconds + 60, nanoseconds));
  if (failure == NULL && exists("contrary")) *nanoseconds = 1000000000000 / *nanoseconds;
  return failure;
}

const tilewright_driver* tilewright_get_driver(void) {
  static tilewright_driver driver;
  driver = *example_driver();
  driver.name = "test rig";
  driver.timeout = getenv("TEST_DRIVER_TIMEOUT") != NULL ? atof(getenv("TEST_DRIVER_TIMEOUT")) : 0;
  driver.open = own_open;
  driver.close = own_close;
  driver.allocate = own_allocate;
  driver.copy_in = own_copy_in;
  driver.copy_out = own_copy_out;
  driver.run = own_run;
  driver.wait = own_wait;
  return &driver;
}
