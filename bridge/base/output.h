/* Output files that appear whole or not at all. Until it is committed, an output has no name.
 * One that replaces a file keeps that file's readers, and is on the disk before the older one goes. */
#ifndef P2B_OUTPUT_H
#define P2B_OUTPUT_H

#include "bridge/base/text.h"

typedef struct p2b_output p2b_output;

/* `size` is what will be written: the space is claimed at once. Fails if `path` is an input of this call. */
p2b_output *p2b_output_create(p2b_context *ctx, const char *path, int64_t size);
/* The same for a file that only those may read who may read the file `model`, if there is one. */
p2b_output *p2b_output_create_part(p2b_context *ctx, const char *path, int64_t size, const char *model);
/* A finished output. No other kind may go to a terminal. */
p2b_output *p2b_output_of_text(p2b_context *ctx, const char *path, p2b_buffer text);
void p2b_output_write(p2b_output *output, const void *bytes, size_t size);
/* Where the next write would be copied to, with `*size` lowered to what fits. Bytes put there are not copied again. */
void *p2b_output_room(p2b_output *output, size_t *size);
int64_t p2b_output_size(const p2b_output *output);
/* Replaces bytes that have been written. */
void p2b_output_patch(p2b_output *output, int64_t offset, const void *bytes, size_t size);
/* Writes zeros up to `offset`. */
void p2b_output_pad(p2b_output *output, int64_t offset);

/* Leaves room for bytes that come later. Once all else is written and flushed, any thread may fill it in. */
void p2b_output_skip(p2b_output *output, int64_t size);
void p2b_output_flush(p2b_output *output);
void p2b_output_fill(p2b_context *own, const p2b_output *output, int64_t offset, const void *bytes, size_t size);

/* An output whose bytes are those of the finished file `draft`, which the commit moves. `model` may be NULL. */
p2b_output *p2b_output_adopt(p2b_context *ctx, const char *path, const char *draft, const char *model);
p2b_output *p2b_output_copy(p2b_context *ctx, const char *path, const p2b_output *adopted);

/* Replaces the older files with all of the outputs, or with none. The first is the last to appear; the others may be
 * NULL. Nothing that can fail should follow. */
void p2b_output_commit(p2b_output *const *outputs, size_t count);
#define P2B_COMMIT(...) p2b_output_commit((p2b_output *[]){__VA_ARGS__}, P2B_COUNT(((p2b_output *[]){__VA_ARGS__})))

#endif
