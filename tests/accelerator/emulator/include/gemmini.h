// Stands in for Gemmini's header: the macros that exported programs use, with the same operands, for a 16x16 array.
// Each hands its instruction to `emulator_issue`. The bits are placed here without the emulator's encoder.
#pragma once

#include <stdint.h>
#include <string.h>

typedef int8_t elem_t;
enum { DIM = 16, BANK_NUM = 4, BANK_ROWS = 4096, ACC_ROWS = 1024 };
enum { WEIGHT_STATIONARY = 1, NO_ACTIVATION = 0, RELU = 1, LAYERNORM = 2, IGELU = 3 };
#define GARBAGE_ADDR UINT32_MAX
#define ACC_SCALE_IDENTITY 1.0f

void (*emulator_issue)(int funct, uint64_t rs1, uint64_t rs2);

static inline uint64_t bits_at(int position, uint64_t value) { return value << position; }

static inline uint64_t upper_float(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits_at(32, bits);
}

static inline uint64_t block(uint32_t address, int columns, int rows) {
  return address + bits_at(32, columns) + bits_at(48, rows);
}

#define gemmini_flush(skip) ((void)(skip))
#define gemmini_fence() emulator_issue(127, 0, 0)

#define gemmini_extended3_config_ex(flow, activation, shift, scale, c_step, a_step, flip_a, flip_b, only_steps) \
  emulator_issue(0,                                                                                             \
                 bits_at(2, flow) + bits_at(3, activation) + bits_at(7, only_steps) + bits_at(8, flip_a) +      \
                     bits_at(9, flip_b) + bits_at(16, a_step) + upper_float(scale),                             \
                 (shift) + bits_at(48, c_step))

#define gemmini_extended4_config_ld(step, scale, narrow, block_step, channel)                                         \
  emulator_issue(                                                                                                     \
      0, 1 + bits_at(2, narrow) + bits_at(3, channel) + bits_at(8, 1) + bits_at(16, block_step) + upper_float(scale), \
      step)

#define gemmini_extended2_config_st(step, activation, scale, pool_step, size, width, out_h, out_w, in_h, in_w, top, \
                                    left)                                                                           \
  emulator_issue(0,                                                                                                 \
                 2 + bits_at(2, activation) + bits_at(4, pool_step) + bits_at(6, size) + bits_at(8, top) +          \
                     bits_at(10, left) + bits_at(24, width) + bits_at(32, out_h) + bits_at(40, out_w) +             \
                     bits_at(48, in_h) + bits_at(56, in_w),                                                         \
                 (step) + upper_float(scale))

#define gemmini_config_norm(constant, is_inverse, only_slot, softmax, slot, b, c)                                 \
  emulator_issue(0,                                                                                               \
                 3 + bits_at(8, slot) + bits_at(16, softmax) + bits_at(17, only_slot) + bits_at(18, is_inverse) + \
                     bits_at(32, (uint32_t)(constant)),                                                           \
                 (uint32_t)(b) + bits_at(32, (uint32_t)(c)))

#define TRANSFER(funct, memory, row, columns, rows) \
  emulator_issue(funct, (uintptr_t)(memory), block(row, columns, rows))
#define gemmini_extended_mvin(...) TRANSFER(2, __VA_ARGS__)
#define gemmini_extended_mvin2(...) TRANSFER(1, __VA_ARGS__)
#define gemmini_extended_mvin3(...) TRANSFER(14, __VA_ARGS__)
#define gemmini_extended_mvout(...) TRANSFER(3, __VA_ARGS__)
#define gemmini_extended_mvout_spad(to, step, row, columns, rows) \
  emulator_issue(23, (to) + bits_at(32, step), block(row, columns, rows))

#define TWO_BLOCKS(funct, first, second, columns1, rows1, columns2, rows2) \
  emulator_issue(funct, block(first, columns1, rows1), block(second, columns2, rows2))
#define gemmini_extended_compute_preloaded(...) TWO_BLOCKS(4, __VA_ARGS__)
#define gemmini_extended_compute_accumulated(...) TWO_BLOCKS(5, __VA_ARGS__)
#define gemmini_extended_preload(...) TWO_BLOCKS(6, __VA_ARGS__)
