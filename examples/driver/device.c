/* Stands in for hardware: it carries out the orders of forward.c on Tilewright's emulator, until its input ends. */
#include <stdio.h>
#include <stdlib.h>
#include <tilewright/c_compiler.h>
#include <unistd.h>

#include "wire.h"

static const tilewright_driver* emulator;
static void* device;

static void* grown(void* block, size_t bytes) {
  block = realloc(block, bytes + 1);
  if (block == NULL) exit(EXIT_FAILURE);
  return block;
}

static void receive(void* bytes, size_t count) {
  if (!receive_all(STDIN_FILENO, bytes, count)) exit(EXIT_SUCCESS);
}

static void answer(const char* failure, uint64_t value) {
  struct answer reply = {.value = value};
  if (failure != NULL) snprintf(reply.failure, sizeof reply.failure, "%s", failure);
  send_all(STDIN_FILENO, &reply, sizeof reply);
}

static void open_emulator(size_t count) {
  struct setting* settings = grown(NULL, count * sizeof *settings);
  tilewright_hardware_setting* hardware = grown(NULL, count * sizeof *hardware);
  receive(settings, count * sizeof *settings);
  for (size_t i = 0; i < count; ++i) hardware[i] = (tilewright_hardware_setting){settings[i].key, settings[i].value};
  answer(emulator->open(emulator->context, hardware, count, &device), 0);
  free(hardware);
  free(settings);
}

static void copy(struct order order) {
  void* bytes = grown(NULL, order.count);
  if (order.kind == COPY_IN) {
    receive(bytes, order.count);
    answer(emulator->copy_in(device, order.address, bytes, order.count), 0);
  } else {
    const char* failure = emulator->copy_out(device, bytes, order.address, order.count);
    answer(failure, 0);
    if (failure == NULL) send_all(STDIN_FILENO, bytes, order.count);
  }
  free(bytes);
}

struct listing {
  tilewright_instruction* instructions;
  size_t count;
};

static void decode(const tilewright_program* program, tilewright_instruction_sink sink, void* argument) {
  const struct listing* listing = program->source;
  sink(argument, listing->instructions, listing->count);
}

static void run(void) {
  static uint64_t programs = 0;
  struct listing listing = {NULL, 0};
  for (uint64_t more = 1; more > 0; listing.count += more) {
    receive(&more, sizeof more);
    listing.instructions = grown(listing.instructions, (listing.count + more) * sizeof *listing.instructions);
    receive(listing.instructions + listing.count, more * sizeof *listing.instructions);
  }
  const tilewright_program program = {++programs, decode, &listing};
  uint64_t nanoseconds = 0;
  const char* failure = emulator->run(device, &program);
  if (failure == NULL) failure = emulator->wait(device, 60, &nanoseconds);
  answer(failure, nanoseconds);
  free(listing.instructions);
}

int main(void) {
  emulator = tilewright_emulator();
  for (struct order order;;) {
    receive(&order, sizeof order);
    if (order.kind == OPEN) {
      open_emulator(order.count);
    } else if (order.kind == ALLOCATE) {
      uint64_t address = 0;
      const char* failure = emulator->allocate(device, order.count, order.address, &address);
      answer(failure, address);
    } else if (order.kind == RELEASE) {
      emulator->release(device, order.address);
      answer(NULL, 0);
    } else if (order.kind == RUN) {
      run();
    } else {
      copy(order);
    }
  }
}
