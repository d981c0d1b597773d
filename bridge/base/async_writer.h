/* Writes a file through a ring of fixed buffers. A second thread empties them, so that reading and checking weights
 * overlaps with writing them. It starts only once a buffer is full. */
#ifndef P2B_BASE_ASYNC_WRITER_H
#define P2B_BASE_ASYNC_WRITER_H

#include "bridge/base/file.h"

typedef struct p2b_async_writer p2b_async_writer;

p2b_async_writer *p2b_async_writer_new(p2b_context *ctx, const p2b_file *file);
void *p2b_async_writer_room(p2b_async_writer *writer, size_t *size);
void p2b_async_writer_append(p2b_async_writer *writer, const void *bytes, size_t size);
int64_t p2b_async_writer_size(const p2b_async_writer *writer);
void p2b_async_writer_skip(p2b_async_writer *writer, int64_t size);
/* Replaces bytes that have been appended. */
void p2b_async_writer_patch(p2b_async_writer *writer, int64_t offset, const void *bytes, size_t size);
/* Returns when all is in the file. */
void p2b_async_writer_finish(p2b_async_writer *writer);

#endif
