#include "bridge/formats/pt2/archive.h"

#include <stdlib.h>
#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/formats/file_kinds.h"

enum {
    WORD_LIMIT = 64
};

/* The root is the file's first name, and zipping it again can add or remove folders. */
static bool find_root(p2b_archive *archive, const char *marker)
{
    for (size_t i = 0; i < p2b_zip_count(archive->zip); i++) {
        const char *name = p2b_zip_name(archive->zip, i);
        size_t length = p2b_ends_with(name, marker) ? strlen(name) - strlen(marker) : SIZE_MAX;
        if (length == SIZE_MAX || (length && name[length - 1] != '/' && name[length - 1] != '\\'))
            continue;
        if (archive->root && p2b_after(name, p2b_format(archive->ctx, "%sextra", archive->root)))
            continue;
        if (archive->root)
            p2b_fail(archive->ctx, P2B_INVALID, "%s is a zip file with several archives in it: keep one",
                     archive->file->path);
        archive->root = p2b_substring(archive->ctx, name, length);
    }
    archive->separator =
        p2b_has_entry_with(archive->zip, p2b_format(archive->ctx, "%smodels\\", archive->root ? archive->root : ""))
            ? '\\'
            : '/';
    return archive->root;
}

/* The entries that are named after their program: what stands before the name, and after it. */
static const char *const PROGRAM_ENTRIES[][2] = {
    {"models/", ".json"},
    {"data/weights/", "_weights_config.json"},
    {"data/constants/", "_constants_config.json"},
    {"data/sample_inputs/", ".pt"},
    {"data/weights/", ".pt"},
    {"data/constants/", ".pt"},
};

/* The program's name in a path of that row's kind, or NULL. */
static const char *program_in(p2b_context *ctx, const char *path, const char *const row[2])
{
    const char *rest = p2b_after(path, row[0]);
    return rest && p2b_ends_with(rest, row[1]) ? p2b_substring(ctx, rest, strlen(rest) - strlen(row[1])) : NULL;
}

/* The two names trade places, so this also leads back from the file's path to ours. */
const char *p2b_archive_own_path(const p2b_archive *archive, const char *path)
{
    for (size_t i = 0; archive->program && i < P2B_COUNT(PROGRAM_ENTRIES); i++) {
        const char *const *row = PROGRAM_ENTRIES[i], *name = program_in(archive->ctx, path, row);
        if (name && (p2b_same_text(name, "model") || p2b_same_text(name, archive->program)))
            return p2b_format(archive->ctx, "%s%s%s", row[0], p2b_same_text(name, "model") ? archive->program : "model",
                              row[1]);
    }
    return path;
}

static const char *only_program(const p2b_archive *archive)
{
    p2b_context *ctx = archive->ctx;
    p2b_strings paths = p2b_archive_list(archive, "models/"), names = {0};
    p2b_buffer listed = {0};
    for (size_t i = 0; i < paths.count; i++) {
        const char *name = program_in(ctx, paths.at[i], PROGRAM_ENTRIES[0]);
        if (!name)
            continue;
        p2b_append(ctx, &listed, "%s`%s`", names.count ? ", " : "", name);
        P2B_PUSH(ctx, names, name);
    }
    if (!names.count)
        p2b_fail_without_program(ctx, archive->file, archive->zip);
    if (names.count > 1)
        p2b_fail(
            ctx, P2B_UNSUPPORTED,
            "%s holds %zu programs, and none is called `model`; save one of them alone, with torch.export.save: %s",
            archive->file->path, names.count, listed.at);
    return names.at[0];
}

p2b_archive *p2b_archive_open(p2b_context *ctx, const p2b_file *file)
{
    p2b_archive *archive = P2B_NEW(ctx, p2b_archive, 1);
    p2b_require_kind(ctx, file, P2B_ARCHIVE_FILE);
    *archive = (p2b_archive){ctx, file, p2b_open_archive_zip(ctx, file)};
    archive->added = p2b_map_new(ctx);
    bool has_root = find_root(archive, "archive_format");
    if (!has_root && !find_root(archive, "serialized_exported_program.json"))
        p2b_fail_without_program(ctx, file, archive->zip);
    p2b_zip_entry *byte_order = has_root ? p2b_archive_find(archive, "byteorder") : NULL;
    if (has_root && !p2b_archive_find(archive, "models/model.json"))
        archive->program = only_program(archive);
    if (byte_order && p2b_after(p2b_zip_load(byte_order, WORD_LIMIT), "big"))
        p2b_fail(ctx, P2B_UNSUPPORTED, "%s was saved on a big-endian machine", file->path);
    if (!has_root || p2b_archive_find(archive, "data/weights/model.pt"))
        p2b_modernize_archive(archive, has_root);
    return archive;
}

p2b_zip_entry *p2b_archive_find(const p2b_archive *archive, const char *path)
{
    p2b_zip_entry *added = p2b_map_get(archive->added, path);
    if (added || archive->is_legacy)
        return added;
    char *name = p2b_format(archive->ctx, "%s%s", archive->root, p2b_archive_own_path(archive, path));
    for (char *at = name + strlen(archive->root); (at = strchr(at, '/')); at++)
        *at = archive->separator;
    return p2b_zip_find(archive->zip, name);
}

p2b_span p2b_archive_json_into(p2b_context *scratch, const p2b_archive *archive, const char *path)
{
    p2b_zip_entry *entry = p2b_archive_find(archive, path);
    if (!entry)
        p2b_fail(archive->ctx, P2B_INVALID, "%s is damaged: it has no %s", archive->file->path,
                 p2b_archive_own_path(archive, path));
    const char *text = p2b_zip_load_into(scratch, entry, P2B_MAX_JSON_BYTES);
    const char *unmarked = p2b_after(text, "\xef\xbb\xbf");
    return (p2b_span){unmarked ? unmarked : text, text + entry->size};
}

p2b_span p2b_archive_json(const p2b_archive *archive, const char *path)
{
    return p2b_archive_json_into(NULL, archive, path);
}

/* Folders, and what file managers add. */
static bool is_clutter(const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    return !*name || p2b_after(path, "__MACOSX/") || p2b_after(name, "._") ||
           p2b_has_word(".DS_Store Thumbs.db desktop.ini", name);
}

/* Where the two part, a shorter number comes first: weight_9 before weight_10. */
static int by_path(const void *first, const void *second)
{
    const char *a = *(const char *const *)first, *b = *(const char *const *)second;
    while (*a && *a == *b)
        a++, b++;
    size_t digits = strspn(a, "0123456789"), other_digits = strspn(b, "0123456789");
    return digits != other_digits ? (digits > other_digits) - (digits < other_digits) : strcmp(a, b);
}

p2b_strings p2b_archive_list(const p2b_archive *archive, const char *prefix)
{
    p2b_strings paths = {0};
    for (size_t i = 0; i < p2b_zip_count(archive->zip); i++) {
        const char *below = p2b_after(p2b_zip_name(archive->zip, i), archive->root);
        char *path = p2b_format(archive->ctx, "%s", below ? below : "");
        for (char *at = path; (at = strchr(at, archive->separator)); at++)
            *at = '/';
        if (p2b_after(path, prefix) && !is_clutter(path))
            P2B_PUSH(archive->ctx, paths, p2b_archive_own_path(archive, path));
    }
    if (paths.count)
        qsort((void *)paths.at, paths.count, sizeof *paths.at, by_path);
    return paths;
}

void p2b_archive_add(p2b_archive *archive, const char *path, p2b_zip_entry *entry)
{
    if (!p2b_map_get(archive->added, path))
        P2B_PUSH(archive->ctx, archive->added_paths, path);
    p2b_map_put(archive->added, path, entry);
}

void p2b_archive_add_text(p2b_archive *archive, const char *path, const char *text)
{
    p2b_zip_entry entry = {.name = path, .size = (int64_t)strlen(text), .text = text};
    p2b_archive_add(archive, path, p2b_duplicate(archive->ctx, &entry, 1, sizeof entry));
}
