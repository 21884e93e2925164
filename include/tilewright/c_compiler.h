/* The Compiler of compiler.h, for C and for other languages' bindings.
 *
 * Zero a structure of options, set its `size` to its sizeof, and then set the fields that you need. Zero or NULL is
 * always the default. Later versions only add fields at the end. Use each compiler from one thread at a time. */
#ifndef TILEWRIGHT_C_COMPILER_H
#define TILEWRIGHT_C_COMPILER_H

#include <stddef.h>
#include <stdint.h>

#include "tilewright/driver.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tilewright_compiler tilewright_compiler;

/* The exit statuses of the `tune` command. After any but the first, see tilewright_compiler_last_error. */
typedef enum {
  TILEWRIGHT_COMPILER_OK = 0,
  TILEWRIGHT_COMPILER_CHECK_FAILED = 1, /* Outputs differ, or a build that requires tuning lacks it. */
  TILEWRIGHT_COMPILER_BAD_INPUT = 2,
  TILEWRIGHT_COMPILER_INTERNAL_ERROR = 3,
  TILEWRIGHT_COMPILER_INTERRUPTED = 130
} tilewright_compiler_status;

typedef struct {
  size_t size;
  const char* log;    /* Without one, trials last as long as the compiler. */
  const char* target; /* "host", a preset or a target file. */
  int threads;
  const char* input_shapes;      /* As "x:1x3x224x224 m:[1,128]". */
  const char* dims;              /* As "batch=1,sequence=128". */
  const char* const* opt_shapes; /* This and `workers` are lists that end in NULL. */
  const char* inputs;
  int freeze_initializers;
  int exact;
  const char* const* workers;
  const char* calibrate;
  const char* scales;
  uint64_t seed;
  void (*on_note)(void* context, const char* text); /* It gets warnings too. */
  void* context;
  double max_error;           /* The error budget, judged on the samples in `calibrate`. DBL_MIN allows no error. */
  const char* metric;         /* "rel-l2", "cosine" or "top1". */
  const char* metric_command; /* Or a shell command that gets a library's path and prints its score. */
  const char* opt_dims;       /* As `dims`. */
  int worker_copies;
  /* For messages: pairs of an option's name in C++ and the host's own, as {"log", "db", NULL}. */
  const char* const* wording;
  const char* host;   /* The CPU beside an accelerator, named like `target`. */
  const char* driver; /* A shared library that drives a real accelerator. */
} tilewright_compiler_options;

/* The model is read when it is first needed. External weights of bytes are looked for in `weights_folder`. */
tilewright_compiler_status tilewright_compiler_open(const char* path, const tilewright_compiler_options* options,
                                                    tilewright_compiler** compiler);
tilewright_compiler_status tilewright_compiler_open_bytes(const void* bytes, size_t count, const char* weights_folder,
                                                          const tilewright_compiler_options* options,
                                                          tilewright_compiler** compiler);
void tilewright_compiler_close(tilewright_compiler* compiler);

/* Any thread may call this. The compiler's call in progress, or else its next, soon ends as interrupted. */
void tilewright_compiler_interrupt(tilewright_compiler* compiler);

/* The JSON that the command prints for the compiler's latest tuning run or build. It lasts until the next. */
const char* tilewright_compiler_summary(const tilewright_compiler* compiler);

/* Of this thread's latest call that failed. */
const char* tilewright_compiler_last_error(void);

/* Calls `visit` for each node of the main graph. `reason` is NULL if the node is supported. */
tilewright_compiler_status tilewright_compiler_nodes(tilewright_compiler* compiler,
                                                     void (*visit)(void* context, const char* name, const char* op_type,
                                                                   const char* domain, const char* reason),
                                                     void* context);

/* Calls `visit` for each open dimension of the inputs, with the name that `dims` takes, and its denotation or "". */
tilewright_compiler_status tilewright_compiler_open_dims(tilewright_compiler* compiler,
                                                         void (*visit)(void* context, const char* name,
                                                                       const char* denotation),
                                                         void* context);

typedef struct {
  size_t size;
  const char* name; /* The prefix of the library's symbols. */
  const char* dump;
  int require_tuned;
  int guard_files; /* Refuse to replace any file that the command would not, such as a header written by hand. */
} tilewright_build_options;

/* With neither limit, tuning stops when trials no longer pay. */
typedef struct {
  size_t size;
  int64_t trials;
  double seconds;
  int (*on_trial)(void* context, int64_t trials, double seconds_left); /* Other than zero stops the run. */
  void* context;
  int no_trials;           /* Only finish with what the log has. */
  const char* time_budget; /* In place of `seconds`, as "1h30m". */
  void (*on_stage)(void* context, const char* text);
  const char* library; /* Also build this. What would stop the build is found before tuning. */
  const tilewright_build_options* build;
} tilewright_tune_options;

typedef struct {
  int64_t trials;
  int64_t failed_trials;
  double default_cost; /* Of one run of the model. */
  double tuned_cost;
  const char* unit; /* "nanoseconds" or "cycles". */
} tilewright_tune_result;

/* `result` may be NULL. */
tilewright_compiler_status tilewright_compiler_tune(tilewright_compiler* compiler,
                                                    const tilewright_tune_options* options,
                                                    tilewright_tune_result* result);

/* Writes the library, static if its path ends in ".a", and its header beside it. */
tilewright_compiler_status tilewright_compiler_build(tilewright_compiler* compiler, const char* path,
                                                     const tilewright_build_options* options);

typedef struct {
  size_t size;
  const char* folder;
  int64_t most_bytes; /* Of all the cache's libraries. Less than zero turns it off. */
  int require_tuned;
  void (*on_warning)(void* context, const char* text); /* Why the cache cannot be used. By default `on_note`. */
} tilewright_cache_options;

/* Calls `load` with the path of the model's shared library in the build cache, after building it if need be. The file
 * lasts only until `load` returns. `context` also goes to `on_warning`. */
tilewright_compiler_status tilewright_compiler_with_cached_build(tilewright_compiler* compiler,
                                                                 const tilewright_cache_options* options,
                                                                 void (*load)(void* context, const char* path),
                                                                 void* context);

/* Against a folder of test data, or if that is NULL against the reference interpreter. */
tilewright_compiler_status tilewright_compiler_verify(tilewright_compiler* compiler, const char* test_data);

/* The emulator as a driver, to try your own against. Its clock gives the emulated cycles at the hardware's rate. */
const tilewright_driver* tilewright_emulator(void);

#ifdef __cplusplus
}
#endif

#endif
