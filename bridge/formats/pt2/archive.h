/* The zip container of a .pt2 file. */
#ifndef P2B_PT2_ARCHIVE_H
#define P2B_PT2_ARCHIVE_H

#include "bridge/base/map.h"
#include "bridge/containers/json.h"
#include "bridge/containers/zip.h"

enum {
    P2B_OLDEST_SCHEMA = 1, /* PyTorch 2.1's, which differs the most */
    P2B_CURRENT_SCHEMA = 8
};

typedef struct {
    p2b_context *ctx;
    const p2b_file *file;
    p2b_zip *zip;
    const char *root; /* "" or a folder with its separator */
    char separator;
    const char *program; /* its name in the file, unless that is `model` */
    p2b_map *added;      /* entries that stand in for the file's own */
    p2b_strings added_paths;
    bool takes_state; /* its weights may lack data, since a checkpoint has them */
    bool is_legacy;   /* only the added entries are in today's layout */
} p2b_archive;

/* An old layout is made to look like today's, and a lone program as if it were called `model`. Any other kind of file
 * fails, with a message that names the kind. */
p2b_archive *p2b_archive_open(p2b_context *ctx, const p2b_file *file);
/* `path` starts below the root. NULL if there is no such entry. */
p2b_zip_entry *p2b_archive_find(const p2b_archive *archive, const char *path);
/* What the file calls that entry, for messages. */
const char *p2b_archive_own_path(const p2b_archive *archive, const char *path);
p2b_span p2b_archive_json(const p2b_archive *archive, const char *path);
/* `scratch` is as for p2b_zip_load_into. */
p2b_span p2b_archive_json_into(p2b_context *scratch, const p2b_archive *archive, const char *path);

/* The paths of the file's own entries that start with `prefix`, sorted, and without clutter. */
p2b_strings p2b_archive_list(const p2b_archive *archive, const char *prefix);
void p2b_archive_add(p2b_archive *archive, const char *path, p2b_zip_entry *entry);
void p2b_archive_add_text(p2b_archive *archive, const char *path, const char *text);
/* legacy_container.c: adds the entries of today's layout. Weights stay where they are. */
void p2b_modernize_archive(p2b_archive *archive, bool has_root);

#endif
