#include "bridge/formats/pt2/upgrade.h"

#include <string.h>

#include "bridge/containers/zip_write.h"
#include "bridge/formats/pt2/read.h"
#include "bridge/formats/pt2/write.h"

static void produce_entry(void *path, const void *subject, p2b_sink sink)
{
    p2b_zip_entry *entry = (p2b_zip_entry *)subject;
    p2b_zip_stream(entry, entry->owner ? entry->owner : path, sink);
}

void p2b_write_archive(p2b_archive *archive, const char *path)
{
    p2b_context *ctx = archive->ctx;
    P2B_VECTOR(p2b_new_entry) entries = {0};
    for (size_t i = 0; archive->is_legacy && i < P2B_COUNT(P2B_FIXED_ENTRIES); i++)
        p2b_archive_add_text(archive, P2B_FIXED_ENTRIES[i][0], P2B_FIXED_ENTRIES[i][1]);
    p2b_strings paths = archive->is_legacy ? archive->added_paths : p2b_archive_list(archive, "");
    for (size_t i = 0; i < paths.count; i++) {
        const char *name = p2b_format(ctx, "model/%s", paths.at[i]);
        const p2b_zip_entry *entry = p2b_archive_find(archive, paths.at[i]);
        if (!entry || strstr(p2b_format(ctx, "%s/", name), "/../"))
            p2b_fail(ctx, P2B_INVALID, "the name of the entry %s leads out of the archive", paths.at[i]);
        P2B_PUSH(ctx, entries, ((p2b_new_entry){name, entry->size, produce_entry, (void *)paths.at[i], entry}));
    }
    P2B_COMMIT(p2b_zip_draft(ctx, path, entries.at, entries.count));
}

static void read_all(void *archive)
{
    p2b_read_archive(archive);
}

void p2b_upgrade_archive(const p2b_conversion *task)
{
    p2b_context *ctx = task->ctx;
    p2b_archive *archive = p2b_archive_open(ctx, p2b_file_open(ctx, task->source));
    p2b_span program = p2b_archive_json(archive, "models/model.json"), version;
    /* Damage must not be passed on, but what export would refuse may be. */
    p2b_status status = p2b_guard(ctx, read_all, archive);
    if (status != P2B_OK && status != P2B_UNSUPPORTED)
        p2b_fail(ctx, status, "%s", ctx->message);
    ctx->refusals.count = 0;
    P2B_JSON_FIELDS(ctx, program, {"schema_version", &version});
    p2b_check_schema_version(ctx, version);
    p2b_write_archive(archive, task->target);
}
