/* Tunes a model that is in memory, checks it, and builds its library:  tune_c TRIALS OUT.so < MODEL.onnx */
#include <stdio.h>
#include <stdlib.h>
#include <tilewright/c_compiler.h>

static void check(tilewright_compiler_status status) {
  if (status == TILEWRIGHT_COMPILER_OK) return;
  fprintf(stderr, "error: %s\n", tilewright_compiler_last_error());
  exit((int)status);
}

static void print_note(void* context, const char* text) { fprintf(context, "note: %s\n", text); }

static char* read_all(FILE* file, size_t* count) {
  char* bytes = NULL;
  *count = 0;
  for (size_t room = 1 << 16; !feof(file); room *= 2) {
    bytes = realloc(bytes, room);
    if (bytes == NULL || ferror(file)) exit(2);
    *count += fread(bytes + *count, 1, room - *count, file);
  }
  return bytes;
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: tune_c TRIALS OUT.so < MODEL.onnx\n");
    return 2;
  }
  size_t count;
  char* model = read_all(stdin, &count);
  const tilewright_compiler_options options = {.size = sizeof options, .on_note = print_note, .context = stderr};
  tilewright_compiler* compiler;
  check(tilewright_compiler_open_bytes(model, count, NULL, &options, &compiler));
  free(model);

  const tilewright_tune_options tuning = {.size = sizeof tuning, .trials = atoll(argv[1])};
  tilewright_tune_result tuned;
  check(tilewright_compiler_tune(compiler, &tuning, &tuned));
  printf("%lld trials: %.0f to %.0f %s\n", (long long)tuned.trials, tuned.default_cost, tuned.tuned_cost, tuned.unit);

  check(tilewright_compiler_verify(compiler, NULL));
  check(tilewright_compiler_build(compiler, argv[2], NULL));
  printf("Wrote %s\n", argv[2]);
  tilewright_compiler_close(compiler);
  return 0;
}
