/* A file is the length of its header in 8 bytes, that header in JSON, and the tensors, which fill the rest. */
#include "bridge/formats/safetensors/checkpoint.h"

#include <stdlib.h>
#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/containers/json.h"

enum {
    PREFIX_BYTES = 8
};

static const char *const DTYPE_NAMES[P2B_DTYPE_COUNT] = {
    [P2B_BOOL] = "BOOL",
    [P2B_UINT8] = "U8",
    [P2B_INT8] = "I8",
    [P2B_UINT16] = "U16",
    [P2B_INT16] = "I16",
    [P2B_UINT32] = "U32",
    [P2B_INT32] = "I32",
    [P2B_UINT64] = "U64",
    [P2B_INT64] = "I64",
    [P2B_HALF] = "F16",
    [P2B_BFLOAT16] = "BF16",
    [P2B_FLOAT] = "F32",
    [P2B_DOUBLE] = "F64",
    [P2B_COMPLEX64] = "C64",
    [P2B_FLOAT8_E4M3FN] = "F8_E4M3",
    [P2B_FLOAT8_E5M2] = "F8_E5M2",
    [P2B_FLOAT8_E4M3FNUZ] = "F8_E4M3FNUZ",
    [P2B_FLOAT8_E5M2FNUZ] = "F8_E5M2FNUZ",
    [P2B_FLOAT8_E8M0FNU] = "F8_E8M0",
};

const char *p2b_safetensors_dtype(p2b_context *ctx, p2b_dtype dtype)
{
    if (!DTYPE_NAMES[dtype])
        p2b_fail(ctx, P2B_UNSUPPORTED, "safetensors cannot hold a weight of %s", p2b_dtypes[dtype].name);
    return DTYPE_NAMES[dtype];
}

typedef struct {
    int64_t start, end;
} range;

typedef struct {
    p2b_context *ctx;
    p2b_checkpoint *checkpoint;
    p2b_file *file;
    const p2b_map *shard_names; /* by key, if there is an index: what this file has of other shards is passed over */
    const char *name;
    int64_t data_start, header_bytes;
    P2B_VECTOR(range) ranges;
} reader;

static void demand(const reader *r, bool holds, const char *key, const char *problem)
{
    if (!holds)
        p2b_fail(r->ctx, P2B_INVALID, "the tensor `%s` %s", key, problem);
}

static p2b_dtype dtype_named(const char *name)
{
    for (int dtype = 0; dtype < P2B_DTYPE_COUNT; dtype++)
        if (DTYPE_NAMES[dtype] && p2b_same_text(DTYPE_NAMES[dtype], name))
            return (p2b_dtype)dtype;
    return P2B_NO_DTYPE;
}

static int64_t integer_at(p2b_context *ctx, json_object *list, size_t index)
{
    return p2b_json_integer(ctx, json_object_array_get_idx(list, index));
}

static void read_tensor(reader *r, const char *key, json_object *record)
{
    p2b_context *ctx = r->ctx;
    json_object *shape = p2b_json_get(ctx, record, "shape"), *offsets = p2b_json_get(ctx, record, "data_offsets");
    size_t rank = p2b_json_length(ctx, shape);
    demand(r, rank <= P2B_MAX_RANK, key, p2b_format(ctx, "is past the limit of %d axes", P2B_MAX_RANK));
    demand(r, p2b_json_length(ctx, offsets) == 2, key, "does not have two offsets");
    range place = {integer_at(ctx, offsets, 0), integer_at(ctx, offsets, 1)};
    demand(r, place.start >= 0 && place.start <= place.end, key, "has impossible offsets");
    demand(r, place.end <= r->file->size - r->data_start, key, "is cut short: it reaches past the end of the file");
    P2B_PUSH(ctx, r->ranges, place);
    int64_t *sizes = P2B_NEW(ctx, int64_t, rank);
    for (size_t axis = 0; axis < rank; axis++)
        sizes[axis] = integer_at(ctx, shape, axis);
    p2b_dtype dtype = dtype_named(p2b_json_text_at(ctx, record, "dtype"));
    p2b_tensor tensor = {dtype,
                         (int)rank,
                         sizes,
                         p2b_count_elements(ctx, dtype ? dtype : P2B_UINT8, (int)rank, sizes),
                         .kind = P2B_IN_FILE,
                         .file = r->file,
                         .start = r->data_start + place.start,
                         .owner = p2b_format(ctx, "the weight `%s`", key)};
    demand(r, !dtype || p2b_tensor_bytes(&tensor) == place.end - place.start, key, "has another length than its shape");
    const char *shard = r->shard_names ? p2b_map_get(r->shard_names, key) : r->name;
    if (!shard || !p2b_same_text(shard, r->name))
        return;
    demand(r, !p2b_map_get(r->checkpoint->tensors, key), key, "is listed twice");
    p2b_map_put(r->checkpoint->tensors, key, p2b_duplicate(ctx, &tensor, 1, sizeof tensor));
    P2B_PUSH(ctx, r->checkpoint->keys, key);
}

static int by_place(const void *first, const void *second)
{
    const range *a = first, *b = second;
    return a->start != b->start ? (a->start > b->start) - (a->start < b->start) : (a->end > b->end) - (a->end < b->end);
}

static void require_no_gaps(const reader *r)
{
    int64_t end = 0;
    if (r->ranges.count)
        qsort(r->ranges.at, r->ranges.count, sizeof(range), by_place);
    for (size_t i = 0; i < r->ranges.count && end >= 0; i++)
        end = r->ranges.at[i].start == end ? r->ranges.at[i].end : -1;
    if (end != r->file->size - r->data_start)
        p2b_fail(r->ctx, P2B_INVALID, "its tensors overlap, or do not fill it");
}

static const char *read_text(reader *r, int64_t start, int64_t size)
{
    if ((r->header_bytes += size) > P2B_MAX_CHECKPOINT_HEADERS)
        p2b_fail(r->ctx, P2B_INVALID, "the headers are past the limit of %d bytes", P2B_MAX_CHECKPOINT_HEADERS);
    char *text = P2B_NEW(r->ctx, char, (size_t)size + 1);
    p2b_file_read(r->ctx, r->file, start, text, (size_t)size);
    return text;
}

/* 0 if the file starts in another way. No text has a zero byte where this length has its highest ones. */
static int64_t header_length(const reader *r, uint8_t start[PREFIX_BYTES + 1])
{
    uint64_t length = 0;
    p2b_file_read(r->ctx, r->file, 0, start, (size_t)p2b_least(r->file->size, PREFIX_BYTES + 1));
    memcpy(&length, start, sizeof length);
    return start[PREFIX_BYTES] == '{' && length <= UINT32_MAX ? (int64_t)length : 0;
}

static void read_shard(reader *r)
{
    p2b_context *ctx = r->ctx;
    uint8_t start[PREFIX_BYTES + 2] = {0};
    int64_t length = header_length(r, start);
    if (!length)
        p2b_fail(ctx, P2B_INVALID, "%s",
                 p2b_after((char *)start, "version h") ? "it is a Git LFS pointer: run `git lfs pull`"
                 : p2b_after((char *)start, "PK") ? "it is a zip file, as torch.save writes: use safetensors' save_file"
                                                  : "it is neither a safetensors file nor the index of several");
    r->data_start = PREFIX_BYTES + length;
    if (r->data_start > r->file->size)
        p2b_fail(ctx, P2B_INVALID, "it is cut short within its header");
    r->ranges.count = 0;
    p2b_span header = p2b_span_of(read_text(r, PREFIX_BYTES, length));
    for (p2b_json_cursor entry = p2b_json_members(ctx, header); p2b_json_next(&entry);) {
        const char *key = p2b_span_text(ctx, entry.key);
        if (!p2b_same_text(key, "__metadata__")) {
            read_tensor(r, key, p2b_json_parse(ctx, entry.value));
            continue;
        }
        for (p2b_json_cursor note = p2b_json_members(ctx, entry.value); p2b_json_next(&note);) {
            const char *dropped = p2b_span_text(ctx, note.key);
            p2b_map_put(r->checkpoint->aliases, dropped, p2b_span_text(ctx, note.value));
        }
    }
    require_no_gaps(r);
}

/* A shard lies beside the index, so a name from it cannot lead elsewhere. */
static void open_shard(reader *r, const char *name)
{
    const char *path = p2b_beside(r->ctx, r->checkpoint->path, name);
    if (strpbrk(name, "/\\:") || !*name || p2b_same_text(name, ".") || !p2b_stays_below(name))
        p2b_fail(r->ctx, P2B_INVALID, "the shard `%s` is no plain file name", name);
    if (!p2b_exists(path))
        p2b_fail(r->ctx, P2B_INVALID, "the shard `%s` is missing", name);
    r->file = p2b_file_open(r->ctx, path);
    r->name = name;
}

static void read_index(reader *r)
{
    p2b_context *ctx = r->ctx;
    p2b_file *index = r->file;
    const char *text = read_text(r, 0, index->size);
    p2b_span places;
    P2B_JSON_FIELDS(ctx, p2b_span_of(strchr(text, '{')), {"weight_map", &places});
    r->shard_names = p2b_span_pairs(ctx, places);
    p2b_map *opened = p2b_map_new(ctx);
    int count = 0;
    for (p2b_json_cursor entry = p2b_json_members(ctx, places); p2b_json_next(&entry); r->file = index) {
        const char *key = p2b_span_text(ctx, entry.key), *name = p2b_span_text(ctx, entry.value);
        if (!p2b_map_get(opened, name)) {
            if (++count > P2B_MAX_SHARDS)
                p2b_fail(ctx, P2B_INVALID, "it is past the limit of %d shards", P2B_MAX_SHARDS);
            p2b_map_put(opened, name, name);
            open_shard(r, name);
            read_shard(r);
        }
        r->file = index;
        demand(r, p2b_map_get(r->checkpoint->tensors, key), key, p2b_format(ctx, "is not in its shard `%s`", name));
    }
}

/* An index may start with white space, or the mark that an editor gives UTF-8. */
static void read_any(void *data)
{
    reader *r = data;
    uint8_t start[PREFIX_BYTES + 2] = {0};
    bool is_index = !header_length(r, start) && start[strspn((char *)start, " \t\r\n\xef\xbb\xbf")] == '{';
    (is_index ? read_index : read_shard)(r);
}

p2b_checkpoint *p2b_open_checkpoint(p2b_context *ctx, const char *path)
{
    p2b_checkpoint checkpoint = {path, {0}, p2b_map_new(ctx), p2b_map_new(ctx)};
    reader *r = p2b_duplicate(ctx, &(reader){ctx, &checkpoint, p2b_file_open(ctx, path), .name = path}, 1, sizeof *r);
    p2b_status status = p2b_guard(ctx, read_any, r);
    if (status != P2B_OK)
        p2b_fail(ctx, status, "%s: %s", r->file->path, ctx->message);
    return p2b_duplicate(ctx, &checkpoint, 1, sizeof checkpoint);
}
