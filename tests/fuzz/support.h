/* What the targets share. Each ends the process with abort() on a finding. */
#ifndef FUZZ_SUPPORT_H
#define FUZZ_SUPPORT_H

#include "bridge/base/text.h"

typedef struct {
    const char *at;
    size_t size;
} slice;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Writes a file in the current folder, which is the process's own from the first call on. Returns `name`. */
const char *write_input(const char *name, slice content);

/* A bundle is a zip file's entries as plain text, so that no CRC or offset stands between a mutation and the parser.
 * Each entry follows a line `@@NAME`. Neighbours named OUTER!INNER make up the inner zip file OUTER.
 * Bytes that do not start with an entry are returned as they are. */
slice zip_of_bundle(p2b_context *ctx, slice bundle);

/* Runs `body` on the input in a context of its own. A failure is no finding. */
void run_guarded(void (*body)(p2b_context *, slice), slice input);

/* `option` may be NULL. */
p2b_job *job_with(const char *option, const char *value);
/* Frees the job. A failure that blames pt2bridge, or the machine's memory, is a finding. */
p2b_status finish(p2b_job *job, p2b_status status);

void print_model(const char *path, bool with_tensors);
void inspect_model(const char *path, bool as_json);
void diff_models(const char *path, const char *other);

#endif
