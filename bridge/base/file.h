/* Files that close with the context. Every function fails with P2B_SYSTEM and the system's reason. */
#ifndef P2B_FILE_H
#define P2B_FILE_H

#include "bridge/base/context.h"
#include "bridge/platform/files.h"

typedef struct p2b_file {
    const char *path;
    int descriptor;
    int64_t size;
    bool may_rest;    /* it is closed between uses, since a model may have more such files than a process may open */
    FILE *stream;     /* NULL, or it owns the descriptor */
    const char *lent; /* NULL, or the bytes, which are then in no file and can only be read */
} p2b_file;

/* An input: no output of the same call may replace it. */
p2b_file *p2b_file_open(p2b_context *ctx, const char *path);
/* Around each use of a file that may rest. They do nothing to any other. */
void p2b_file_wake(p2b_context *ctx, p2b_file *file);
void p2b_file_rest(p2b_file *file);
/* An empty file without a name, in the system's temporary folder. */
p2b_file *p2b_file_scratch(p2b_context *ctx);
/* A new folder beside a path, or for NULL in the system's temporary one. It goes with its files when `ctx` closes. */
const char *p2b_temporary_folder(p2b_context *ctx, const char *beside);
/* All its bytes, until the context closes. */
const char *p2b_file_map(p2b_context *ctx, const p2b_file *file);
/* Reading past the end is P2B_INVALID. */
void p2b_file_read(p2b_context *ctx, const p2b_file *file, int64_t offset, void *bytes, size_t size);
void p2b_file_append(p2b_context *ctx, p2b_file *file, const void *bytes, size_t size);

/* Closes the descriptor, if it is not negative, when the context closes. */
p2b_file *p2b_file_new(p2b_context *ctx, const char *path);
/* "cannot VERB PATH: the reason in errno" */
_Noreturn void p2b_fail_errno(p2b_context *ctx, const char *verb, const char *path);

/* The absolute path with links followed, or `path` itself if nothing is there. */
const char *p2b_resolve_path(p2b_context *ctx, const char *path);
const char *p2b_folder_of(p2b_context *ctx, const char *path);
/* `name` in the folder of `path`. */
char *p2b_beside(p2b_context *ctx, const char *path, const char *name);

#endif
