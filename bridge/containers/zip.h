/* Reading zip files. libzip reads the directory and inflates; stored entries are read as plain file ranges. */
#ifndef P2B_CONTAINERS_ZIP_H
#define P2B_CONTAINERS_ZIP_H

#include "bridge/base/file.h"

typedef struct p2b_zip p2b_zip;

typedef struct {
    p2b_zip *zip;
    const char *name;
    uint64_t index;
    int64_t size;
    uint32_t crc, crc_of_pieces; /* see crc.h */
    int64_t bytes_of_pieces;
    bool is_stored, is_checked;
    const p2b_file *file; /* with `offset`, where the plain bytes are, once they have been located */
    int64_t offset;
    const char *owner; /* how messages name it, if it holds a weight */
    const char *text;  /* the bytes of an entry that has been loaded, or is in no file */
} p2b_zip_entry;

/* Takes bytes in order, a piece at a time. */
typedef struct {
    void (*take)(void *receiver, const void *bytes, size_t size);
    void *receiver;
    struct p2b_output *output; /* where `take` puts the bytes, if it does: p2b_output_room then saves a copy */
} p2b_sink;

/* NULL if the file has no zip directory. */
p2b_zip *p2b_zip_open(p2b_context *ctx, const p2b_file *file);
/* The same for a zip file that came out of `outer`, and is a part of `file`. The two share a limit of size. */
p2b_zip *p2b_zip_open_within(p2b_context *ctx, p2b_zip *outer, const p2b_file *file, int64_t start, int64_t size);
size_t p2b_zip_count(const p2b_zip *zip);
const char *p2b_zip_name(const p2b_zip *zip, size_t index);
/* NULL if there is none. One name always gives the same entry. */
p2b_zip_entry *p2b_zip_find(p2b_zip *zip, const char *name);

/* These check the entry's CRC, and name `owner` if it is wrong. */

void p2b_zip_stream(p2b_zip_entry *entry, const char *owner, p2b_sink sink);
/* The whole entry, with a zero byte after it. */
const char *p2b_zip_load(p2b_zip_entry *entry, int64_t size_limit);
/* The same, but the entry does not keep what this loads into `scratch`, so that may close. NULL keeps it. */
const char *p2b_zip_load_into(p2b_context *scratch, p2b_zip_entry *entry, int64_t size_limit);
/* Reads nothing if the entry has been checked before, whole or in pieces. */
void p2b_zip_check(p2b_zip_entry *entry, const char *owner);

/* Sets `file` and `offset`. A compressed entry is inflated into a scratch file. */
void p2b_zip_locate(p2b_zip_entry *entry, const char *owner);

#endif
