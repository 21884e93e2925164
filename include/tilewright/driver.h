/* How a built library reaches a real accelerator. docs/devices.md is the guide to writing a driver.
 * This is guarded by itself, since the header of every built library repeats it. */
#ifndef TILEWRIGHT_DRIVER_H
#define TILEWRIGHT_DRIVER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One number of the hardware that a model was built for. The keys are those of a hardware file, except that
 * "element_bytes" (1 for int8, 4 for float32) stands for "element". False and true are 0 and 1. */
typedef struct tilewright_hardware_setting {
  const char* key;
  int64_t value;
} tilewright_hardware_setting;

/* In the encoding of docs/emulator.md. Its addresses in main memory are those that `allocate` gave. */
typedef struct tilewright_instruction {
  uint64_t funct;
  uint64_t rs1;
  uint64_t rs2;
} tilewright_instruction;

/* Gets the next instructions, which last until it returns. Other than zero asks for no more. */
typedef int (*tilewright_instruction_sink)(void* argument, const tilewright_instruction* instructions, size_t count);

/* It may have many millions of instructions, so it is decoded in batches. It needs nothing that an earlier program
 * has left in the scratchpad or the accumulator. */
typedef struct tilewright_program {
  /* On one open device, equal ids mean equal instructions. So a driver may translate a program just once. */
  uint64_t id;
  /* Gives `sink` all the instructions, in order. */
  void (*decode)(const struct tilewright_program* program, tilewright_instruction_sink sink, void* argument);
  const void* source; /* For `decode`. */
} tilewright_program;

/* Each function that can fail returns NULL, or else the cause, which is copied before the next call. After a
 * failure, only `close` is called. Calls for one device never overlap, but they may come from any thread.
 *
 * Zero the structure, set `size` to its sizeof, and then set the rest. Later versions only add fields at the end. */
typedef struct tilewright_driver {
  size_t size;
  const char* name; /* Of the kind of device, in printable ASCII. A tuning log files times under it. */
  double timeout;   /* The seconds that a program, or any other call, may take. Zero is 60. */
  void* context;    /* For `open`. */

  /* Once for each session, and again after a failure. It should refuse hardware that the device is not. `device` is
   * the driver's to set, and it is the first argument of all the others. */
  const char* (*open)(void* context, const tilewright_hardware_setting* hardware, size_t count, void** device);
  /* Stops the device, and frees all its memory. */
  void (*close)(void* device);

  /* Memory that the device can address. The address has to be a multiple of `alignment`, and not zero. */
  const char* (*allocate)(void* device, uint64_t bytes, uint64_t alignment, uint64_t* address);
  void (*release)(void* device, uint64_t address);
  /* These two are complete when they return, and are never called while a program runs. */
  const char* (*copy_in)(void* device, uint64_t address, const void* source, size_t bytes);
  const char* (*copy_out)(void* device, void* destination, uint64_t address, size_t bytes);

  /* Starts a program, which can be decoded only until this returns. The next call is `wait`. */
  const char* (*run)(void* device, const tilewright_program* program);
  /* Returns when the program has ended and its stores are in memory, or fails after `seconds`. If the device has a
   * clock, it sets `nanoseconds` to the program's time. Otherwise tuning times `run` and `wait` together. */
  const char* (*wait)(void* device, double seconds, uint64_t* nanoseconds);
} tilewright_driver;

/* A shared library defines this to serve as the driver of the command, of a worker and of Python. */
const tilewright_driver* tilewright_get_driver(void);

#ifdef __cplusplus
}
#endif

#endif
