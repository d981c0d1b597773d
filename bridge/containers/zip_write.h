/* Writes a zip file whose entries are stored, aligned, and the same in every run. */
#ifndef P2B_CONTAINERS_ZIP_WRITE_H
#define P2B_CONTAINERS_ZIP_WRITE_H

#include "bridge/base/output.h"
#include "bridge/containers/zip.h"

typedef struct {
    const char *name;
    int64_t size;
    /* Gives the entry's bytes, and may fail. If it is NULL, `subject` is those bytes. */
    void (*produce)(void *producer, const void *subject, p2b_sink sink);
    void *producer;
    const void *subject;
} p2b_new_entry;

/* Leaves the commit to the caller. */
p2b_output *p2b_zip_draft(p2b_context *ctx, const char *path, const p2b_new_entry *entries, size_t count);

#endif
