#include "runtime/core/c_types.h"
#include "tilewright/driver.h"
#ifdef __cplusplus
extern "C" {
#endif

/* A session has its own threads and working memory. All sessions share the weights. */
typedef struct twmodel_session twmodel_session;

/* Lasts as long as the library is loaded. NULL only if memory has run out. */
const tilewright_model_info* twmodel_info(void);

/* `threads` counts the caller's. Zero means as many as the model was built for, if the process may use that many. */
tilewright_status twmodel_create(int threads, twmodel_session** session);

/* The same, for a library that was built for an accelerator: `driver` takes the emulator's place. The structure is
 * copied, but what it points to has to last. The first run opens the device. If the driver fails or outlasts its
 * timeout, that run gives TILEWRIGHT_SYSTEM_ERROR, and the next one opens the device anew. */
tilewright_status twmodel_create_with_driver(int threads, const tilewright_driver* driver, twmodel_session** session);

/* Runs the model, and fills the outputs that you list. Optional inputs may be left out. Several threads may run one
 * session at once. A failed run leaves nothing to release, and the session usable. */
tilewright_status twmodel_run(twmodel_session* session, const tilewright_input* inputs, size_t input_count,
                              tilewright_output* outputs, size_t output_count);

/* The same, and times each step unless `profile` is NULL. */
tilewright_status twmodel_profile(twmodel_session* session, const tilewright_input* inputs, size_t input_count,
                                  tilewright_output* outputs, size_t output_count, const tilewright_profile* profile);

/* Runs with what `host` lends. For its threads, create the session with one, so that it starts none of its own. */
tilewright_status twmodel_run_on(twmodel_session* session, const tilewright_input* inputs, size_t input_count,
                                 tilewright_output* outputs, size_t output_count, const tilewright_host* host);

/* Frees what a run allocated for these outputs, which makes them ready for the next run. */
void twmodel_release(tilewright_output* outputs, size_t output_count);

/* Why this thread's last failed call failed. */
const char* twmodel_last_error(void);

/* No run may be in progress. NULL is allowed. */
void twmodel_destroy(twmodel_session* session);

#ifdef __cplusplus
}
#endif
