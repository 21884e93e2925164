/* A driver whose device is another process: device.c, which runs the emulator. The two share no memory, as a host and a
 * card on a bus would not. For real hardware, keep these functions and replace what they send. */
#define _GNU_SOURCE
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <tilewright/driver.h>
#include <unistd.h>

#include "wire.h"

struct link {
  pid_t process;
  int socket;
  struct answer answer;
};

static const char* const lost = "the device's process has ended";

static const char* await_answer(struct link* link) {
  errno = 0;
  if (!receive_all(link->socket, &link->answer, sizeof link->answer))
    return errno == EAGAIN ? "the device does not answer" : lost;
  return link->answer.failure[0] != '\0' ? link->answer.failure : NULL;
}

static const char* ask(struct link* link, struct order order, const void* payload, size_t bytes) {
  const int is_sent = send_all(link->socket, &order, sizeof order) && send_all(link->socket, payload, bytes);
  return is_sent ? await_answer(link) : lost;
}

static void close_device(void* device) {
  struct link* link = device;
  kill(link->process, SIGKILL);
  waitpid(link->process, NULL, 0);
  close(link->socket);
  free(link);
}

/* The process gets the other end of the socket as its standard input. */
static struct link* start_process(void) {
  struct link* link = calloc(1, sizeof *link);
  int ends[2];
  if (link == NULL || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    free(link);
    return NULL;
  }
  char* arguments[] = {DEVICE_PROGRAM, NULL};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  const int error = posix_spawn(&link->process, arguments[0], &actions, NULL, arguments, environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  link->socket = ends[0];
  if (error == 0) return link;
  close(ends[0]);
  free(link);
  return NULL;
}

static const char* open_device(void* context, const tilewright_hardware_setting* hardware, size_t count,
                               void** device) {
  (void)context;
  struct setting settings[64] = {0};
  if (count > 64) return "the hardware has too many settings";
  for (size_t i = 0; i < count; ++i) {
    snprintf(settings[i].key, sizeof settings[i].key, "%s", hardware[i].key);
    settings[i].value = hardware[i].value;
  }
  struct link* link = start_process();
  if (link == NULL) return "cannot start " DEVICE_PROGRAM;
  if (ask(link, (struct order){OPEN, 0, count}, settings, count * sizeof *settings) != NULL) {
    close_device(link);
    return "the device cannot be this hardware";
  }
  *device = link;
  return NULL;
}

static const char* allocate(void* device, uint64_t bytes, uint64_t alignment, uint64_t* address) {
  struct link* link = device;
  const char* failure = ask(link, (struct order){ALLOCATE, alignment, bytes}, NULL, 0);
  *address = link->answer.value;
  return failure;
}

static void release(void* device, uint64_t address) { ask(device, (struct order){RELEASE, address, 0}, NULL, 0); }

static const char* copy_in(void* device, uint64_t address, const void* source, size_t bytes) {
  return ask(device, (struct order){COPY_IN, address, bytes}, source, bytes);
}

static const char* copy_out(void* device, void* destination, uint64_t address, size_t bytes) {
  struct link* link = device;
  const char* failure = ask(link, (struct order){COPY_OUT, address, bytes}, NULL, 0);
  return failure != NULL || receive_all(link->socket, destination, bytes) ? failure : lost;
}

static int send_batch(void* device, const tilewright_instruction* instructions, size_t count) {
  const struct link* link = device;
  const uint64_t length = count;
  return !send_all(link->socket, &length, sizeof length) ||
         !send_all(link->socket, instructions, count * sizeof *instructions);
}

static const char* run_program(void* device, const tilewright_program* program) {
  const struct order order = {RUN, 0, 0};
  if (!send_all(((struct link*)device)->socket, &order, sizeof order)) return lost;
  program->decode(program, send_batch, device);
  return send_batch(device, NULL, 0) ? lost : NULL;
}

static const char* wait_for_program(void* device, double seconds, uint64_t* nanoseconds) {
  struct link* link = device;
  const struct timeval limit = {(time_t)seconds, (suseconds_t)(1e6 * (seconds - (double)(time_t)seconds))};
  setsockopt(link->socket, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
  const char* failure = await_answer(link);
  *nanoseconds = link->answer.value;
  return failure;
}

const tilewright_driver* tilewright_get_driver(void) {
  static const tilewright_driver driver = {.size = sizeof driver,
                                           .name = "forwarded emulator",
                                           .open = open_device,
                                           .close = close_device,
                                           .allocate = allocate,
                                           .release = release,
                                           .copy_in = copy_in,
                                           .copy_out = copy_out,
                                           .run = run_program,
                                           .wait = wait_for_program};
  return &driver;
}
