#include "bridge/formats/onnx/external_data.h"

#include <string.h>

#include "bridge/base/destination.h"
#include "bridge/base/text.h"
#include "bridge/base/unicode.h"

/* The onnx package rejects a location with `..` anywhere, or with bytes that are not UTF-8. Those are written as in a
 * URL, so that two models do not come to share their data. */
static const char *as_location(p2b_context *ctx, const char *name)
{
    p2b_buffer location = {0};
    for (const char *at = name; *at;) {
        const char *start = at;
        if (p2b_next_character(&at) >= 0 && !p2b_after(start, ".."))
            p2b_append_bytes(ctx, &location, start, (size_t)(at - start));
        else
            for (; start < at; start++)
                p2b_append(ctx, &location, "%%%02X", (unsigned char)*start);
    }
    return location.at;
}

static bool share_folder(p2b_context *ctx, const char *path, const char *other)
{
    return p2b_same_file(p2b_folder_of(ctx, path), p2b_folder_of(ctx, other));
}

static const char *file_behind(p2b_context *ctx, const char *path)
{
    p2b_destination model = p2b_destination_of(ctx, path);
    if (model.is_stream)
        p2b_fail(ctx, P2B_USAGE,
                 "%s is a stream, so no weights can lie beside it: name a file, or keep them inline (below 2 GiB)",
                 path);
    return model.target;
}

static void require_plain_file(p2b_context *ctx, const char *path)
{
    p2b_destination data = p2b_destination_of(ctx, path);
    if (data.target != path)
        p2b_fail(ctx, P2B_USAGE, "%s is a symbolic link, through which the onnx package reads no weights: remove it",
                 path);
    if (data.is_stream)
        p2b_fail(ctx, P2B_SYSTEM, "cannot write %s: it is not a regular file", path);
}

const char *p2b_data_path(p2b_context *ctx, const char *model)
{
    return p2b_beside(ctx, model, as_location(ctx, p2b_format(ctx, "%s.data", p2b_name_of(model))));
}

/* The data is named after the file and not the link, which may later lead to another model. */
p2b_data_files p2b_data_files_of(p2b_context *ctx, const char *path)
{
    const char *model = file_behind(ctx, path), *data = p2b_data_path(ctx, model);
    const char *name = p2b_name_of(data), *copy = p2b_beside(ctx, path, name);
    require_plain_file(ctx, data);
    const char *behind_copy = p2b_destination_of(ctx, copy).target,
               *namesake = p2b_beside(ctx, path, p2b_name_of(model));
    if (share_folder(ctx, behind_copy, data) && p2b_same_text(p2b_name_of(behind_copy), name))
        return (p2b_data_files){data};
    require_plain_file(ctx, copy);
    if (p2b_exists(namesake) && !p2b_same_file(namesake, model))
        p2b_fail(ctx, P2B_USAGE, "the link %s needs its weights in %s, where those of %s belong: write to %s itself",
                 path, copy, namesake, model);
    return (p2b_data_files){data, copy};
}

const char *p2b_archive_location(p2b_context *ctx, const char *archive, const char *path)
{
    const char *real = p2b_resolve_path(ctx, archive), *name = p2b_name_of(real), *model = file_behind(ctx, path);
    const char *stray = !share_folder(ctx, real, path) ? path : !share_folder(ctx, real, model) ? model : NULL;
    p2b_file_facts facts = p2b_path_facts(real);
    if (facts.type == P2B_NO_FILE)
        p2b_fail_errno(ctx, "read", archive);
    if (stray)
        p2b_fail(ctx, P2B_USAGE, "--weights archive needs %s in the same folder as %s", stray, real);
    if (!p2b_same_text(as_location(ctx, name), name))
        p2b_fail(ctx, P2B_UNSUPPORTED,
                 "the onnx package reads no weights from a file whose name %s: rename %s, or use --weights file",
                 strstr(name, "..") ? "has `..` in it" : "is not UTF-8", real);
    if (facts.hard_links > 1)
        p2b_fail(ctx, P2B_UNSUPPORTED,
                 "the onnx package reads no weights from a file with several hard links: export a copy of %s, or use "
                 "--weights file",
                 real);
    return name;
}
