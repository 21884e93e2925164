/* The types that all Tilewright libraries share. Later versions of the API only add to the end of
 * tilewright_model_info, and add constants and functions. */
#ifndef TILEWRIGHT_API_VERSION
#define TILEWRIGHT_API_VERSION 1

#include <stddef.h>
#include <stdint.h>

typedef enum tilewright_status {
  TILEWRIGHT_OK = 0,
  TILEWRIGHT_BAD_INPUT = 1,
  TILEWRIGHT_OUT_OF_MEMORY = 2,
  TILEWRIGHT_UNSUPPORTED_CPU = 3,
  TILEWRIGHT_SYSTEM_ERROR = 4
} tilewright_status;

/* Element types, numbered as in ONNX. One that is narrower than a byte takes the low bits of a whole byte. */
enum {
  TILEWRIGHT_FLOAT32 = 1,
  TILEWRIGHT_UINT8 = 2,
  TILEWRIGHT_INT8 = 3,
  TILEWRIGHT_UINT16 = 4,
  TILEWRIGHT_INT16 = 5,
  TILEWRIGHT_INT32 = 6,
  TILEWRIGHT_INT64 = 7,
  TILEWRIGHT_STRING = 8, /* Each element is a tilewright_string. */
  TILEWRIGHT_BOOL = 9,   /* Each element is a byte, 0 or 1. */
  TILEWRIGHT_FLOAT16 = 10,
  TILEWRIGHT_FLOAT64 = 11,
  TILEWRIGHT_UINT32 = 12,
  TILEWRIGHT_UINT64 = 13,
  TILEWRIGHT_BFLOAT16 = 16,
  TILEWRIGHT_FLOAT8E4M3FN = 17,
  TILEWRIGHT_FLOAT8E4M3FNUZ = 18,
  TILEWRIGHT_FLOAT8E5M2 = 19,
  TILEWRIGHT_FLOAT8E5M2FNUZ = 20,
  TILEWRIGHT_UINT4 = 21,
  TILEWRIGHT_INT4 = 22,
  TILEWRIGHT_FLOAT4E2M1 = 23,
  TILEWRIGHT_FLOAT8E8M0 = 24,
  TILEWRIGHT_UINT2 = 25,
  TILEWRIGHT_INT2 = 26,
  TILEWRIGHT_FLOAT6E2M3 = 27,
  TILEWRIGHT_FLOAT6E3M2 = 28
};

/* UTF-8. In an output, a zero byte follows that `size` does not count. */
typedef struct tilewright_string {
  const char* data;
  size_t size;
} tilewright_string;

/* A dense, row-major tensor. It is read where it lies, and needs only its element's alignment. */
typedef struct tilewright_input {
  const char* name; /* NULL for the input at this position. */
  int32_t type;
  int32_t rank;
  const int64_t* shape;
  const void* data;
} tilewright_input;

/* Start with all fields zero, and set what you need of the first three. */
typedef struct tilewright_output {
  const char* name; /* NULL for the output at this position. */
  void* data;       /* Your buffer, or NULL to have the library allocate one, as it must for strings. */
  size_t capacity;  /* The bytes in your buffer. */
  /* Set by a run. `shape` lasts until the output is released; with your own buffer, no longer than the session. */
  int32_t type;
  int32_t rank;
  const int64_t* shape;
  size_t bytes;
  void* allocation; /* The library's. */
} tilewright_output;

typedef struct tilewright_tensor_info {
  const char* name;
  int32_t type;
  int32_t rank;
  const int64_t* shape;         /* -1 for an extent that varies. */
  const char* const* dim_names; /* What the model calls such an extent, or "". */
  int32_t is_optional;          /* An input that has a default. */
} tilewright_tensor_info;

typedef struct tilewright_metadata {
  const char* key;
  const char* value;
} tilewright_metadata;

/* A kernel, or a routine such as a sort. */
typedef struct tilewright_step_info {
  const char* label;
  const char* node;
  const char* workload; /* Tells kernels apart as the tuning log does. "" for a routine. */
  double operations;    /* This and the next are for one call, at the sizes that it was tuned for. */
  double bytes;
} tilewright_step_info;

typedef struct tilewright_model_info {
  int32_t api_version;
  const char* name;
  const char* model_hash;
  const char* target; /* The JSON text of a target file. */
  const char* tool_version;
  size_t input_count;
  const tilewright_tensor_info* inputs;
  size_t output_count;
  const tilewright_tensor_info* outputs;
  size_t metadata_count;
  const tilewright_metadata* metadata;
  size_t step_count;
  const tilewright_step_info* steps;
  size_t size_count;
  const char* const* size_names; /* The model's varying sizes, those that depend on data included. */
} tilewright_model_info;

/* Arrays of yours that a profiled run fills. */
typedef struct tilewright_profile {
  double* seconds; /* This and the next have `step_count` entries. */
  int64_t* calls;
  int64_t* sizes; /* The last value of each of `size_names`. May be NULL. */
} tilewright_profile;

#endif

/* Guarded by itself, since a program may include the header of an older library first. */
#ifndef TILEWRIGHT_HAS_HOST
#define TILEWRIGHT_HAS_HOST

/* What a program with threads and tensors of its own can lend to a run. Either function may be NULL. */
typedef struct tilewright_host {
  void* context;
  /* Calls job(argument, i) for each i below `count`, as many at once as it can, and returns when all have returned. A
   * run calls it once, and keeps the threads that come until it ends. One that comes late or never holds nobody up. */
  void (*parallel_for)(void* context, size_t count, void (*job)(void* argument, size_t i), void* argument);
  int threads; /* The most to borrow, the caller's included. Zero is as for a new session. */
  /* Gives the buffer of outputs[position] once its shape is known, or NULL to have the library allocate it. It is not
   * asked for strings, nor for an output that brings a buffer. Any of the run's threads may call it. */
  void* (*allocate)(void* context, size_t position, int32_t rank, const int64_t* shape);
} tilewright_host;

#endif
