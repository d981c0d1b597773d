#include "bridge/formats/pt2/saved_file.h"

#include <string.h>

#include "bridge/base/limits.h"

p2b_saved_file p2b_open_saved(const p2b_archive *archive, const p2b_file *file, int64_t start, int64_t size,
                              bool takes_subclasses)
{
    p2b_context *ctx = archive->ctx;
    p2b_saved_file saved = {size ? p2b_zip_open_within(ctx, archive->zip, file, start, size) : NULL};
    if (!saved.zip || !p2b_zip_count(saved.zip))
        p2b_fail(ctx, P2B_INVALID, "it is cut short or damaged: its zip directory is missing");
    const char *first = p2b_zip_name(saved.zip, 0);
    saved.root = p2b_substring(ctx, first, strcspn(first, "/"));
    p2b_zip_entry *pickle = p2b_zip_find(saved.zip, p2b_format(ctx, "%s/data.pkl", saved.root));
    p2b_zip_entry *order = p2b_zip_find(saved.zip, p2b_format(ctx, "%s/byteorder", saved.root));
    if (!pickle)
        p2b_fail(ctx, P2B_INVALID, "it has no data.pkl");
    if (order && p2b_after(p2b_zip_load(order, P2B_MAX_PICKLE_BYTES), "big"))
        p2b_fail(ctx, P2B_UNSUPPORTED, "it was saved on a big-endian machine");
    saved.content =
        p2b_unpickle(ctx, p2b_zip_load(pickle, P2B_MAX_PICKLE_BYTES), (size_t)pickle->size, takes_subclasses);
    return saved;
}

p2b_zip_entry *p2b_saved_storage(p2b_context *ctx, p2b_saved_file saved, const p2b_pickled_tensor *tensor)
{
    return p2b_zip_find(saved.zip, p2b_format(ctx, "%s/data/%s", saved.root, tensor->storage));
}
