#include "bridge/verify/npz.h"

#include <stdlib.h>
#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/containers/zip_write.h"
#include "bridge/weights/stream.h"

#define MAGIC "\x93NUMPY"

enum {
    PREAMBLE = 10,
    HEADER_ALIGNMENT = 64,
    LONGEST_HEADER = 1 << 16
};

p2b_npz *p2b_npz_open(p2b_context *ctx, const char *path)
{
    p2b_npz *npz = p2b_duplicate(ctx, &(p2b_npz){ctx, p2b_file_open(ctx, path)}, 1, sizeof *npz);
    char start[sizeof MAGIC] = {0};
    p2b_file_read(ctx, npz->file, 0, start, npz->file->size < PREAMBLE ? 0 : strlen(MAGIC));
    if (!npz->file->size || !(npz->zip = p2b_zip_open(ctx, npz->file)))
        p2b_fail(ctx, P2B_INVALID, "%s is %s", path,
                 p2b_same_text(start, MAGIC) ? "one array without a name: save it with numpy.savez(path, NAME=array)"
                 : p2b_after(start, "PK")    ? "cut short or damaged: its zip directory is missing"
                                             : "not an .npz file: save one with numpy.savez");
    npz->mapped = p2b_file_map(ctx, npz->file);
    for (size_t i = 0; i < p2b_zip_count(npz->zip); i++) {
        const char *name = p2b_zip_name(npz->zip, i);
        if (p2b_ends_with(name, ".npy") && !p2b_after(name, "__MACOSX/"))
            P2B_PUSH(ctx, npz->names, p2b_substring(ctx, name, strlen(name) - strlen(".npy")));
    }
    return npz;
}

static bool is_foreign(p2b_dtype dtype)
{
    return dtype == P2B_BFLOAT16 || p2b_is_float8(dtype);
}

static const char *descriptor_of(p2b_context *ctx, p2b_dtype dtype)
{
    const p2b_dtype_facts *facts = &p2b_dtypes[dtype];
    char order = facts->size == 1 ? '|' : '<';
    if (is_foreign(dtype))
        return p2b_format(ctx, "[('%s', '%cu%zu')]", facts->name, order, facts->size);
    return p2b_format(ctx, "'%c%c%zu'", order,
                      facts->category == P2B_INTEGER && !facts->is_signed ? 'u' : " bifc"[facts->category],
                      facts -> size);
}

typedef struct {
    p2b_npz *npz;
    const char *owner;
    char *header;
} array_file;

static _Noreturn void fail_array(const array_file *array, const char *problem)
{
    p2b_fail(array->npz->ctx, P2B_INVALID, "%s: %s %s", array->npz->file->path, array->owner, problem);
}

/* The header is a Python dict. */
static char *header_value(const array_file *array, const char *key)
{
    char *found = strstr(array->header, p2b_format(array->npz->ctx, "'%s':", key));
    if (!found)
        fail_array(array, "has a damaged header");
    found += strlen(key) + strlen("'':");
    return found + strspn(found, " ");
}

static p2b_dtype read_dtype(const array_file *array, p2b_dtype expected, bool *is_swapped)
{
    p2b_context *ctx = array->npz->ctx;
    char *given = header_value(array, "descr");
    *is_swapped = p2b_after(given, "'>") != NULL;
    if (*is_swapped)
        given[1] = '<';
    for (p2b_dtype dtype = P2B_FLOAT; dtype < P2B_DTYPE_COUNT; dtype++)
        if (p2b_dtypes[dtype].size && p2b_after(given, descriptor_of(ctx, dtype)))
            return dtype;
    if (is_foreign(expected) && given[0] && given[1] &&
        p2b_after(given + 2, p2b_format(ctx, "V%zu'", p2b_dtypes[expected].size)))
        return expected;
    fail_array(array, p2b_after(given, "'|O") ? "holds Python objects, not numbers"
                                              : p2b_format(ctx, "has the dtype %.*s, which no model takes",
                                                           (int)strcspn(given, ","), given));
}

static void read_shape(const array_file *array, p2b_tensor *tensor)
{
    int64_t *sizes = P2B_NEW(array->npz->ctx, int64_t, P2B_MAX_RANK);
    char *at = header_value(array, "shape"), *end;
    if (*at++ != '(')
        fail_array(array, "has a damaged header");
    for (; *at != ')'; at = end + strspn(end, "L, ")) {
        int64_t size = strtoll(at, &end, 10);
        if (end == at || size < 0)
            fail_array(array, "has a damaged shape");
        if (tensor->rank == P2B_MAX_RANK)
            fail_array(array, p2b_format(array->npz->ctx, "is past the limit of %d axes", P2B_MAX_RANK));
        sizes[tensor->rank++] = size;
    }
    tensor->sizes = sizes;
}

static void reorder(p2b_context *ctx, p2b_tensor *tensor, bool is_swapped, bool is_column_major)
{
    int64_t own[P2B_MAX_RANK], given[P2B_MAX_RANK];
    size_t width = p2b_dtypes[tensor->dtype].size, part = p2b_dtypes[p2b_part_dtype(tensor->dtype)].size;
    char *copy = P2B_NEW(ctx, char, (size_t)p2b_tensor_bytes(tensor));
    p2b_row_major_strides(tensor->rank, tensor->sizes, own);
    for (int axis = 0; axis < tensor->rank; axis++)
        given[axis] = !is_column_major ? own[axis] : axis ? given[axis - 1] * tensor->sizes[axis - 1] : 1;
    p2b_copy_strided(copy, own, tensor->elements, given, tensor->rank, tensor->sizes, width);
    for (char *number = copy; is_swapped && number < copy + p2b_tensor_bytes(tensor); number += part)
        for (size_t i = 0; i < part / 2; i++) {
            char byte = number[i];
            number[i] = number[part - 1 - i];
            number[part - 1 - i] = byte;
        }
    tensor->elements = copy;
}

const p2b_tensor *p2b_npz_get(p2b_npz *npz, const char *name, p2b_dtype expected)
{
    p2b_context *ctx = npz->ctx;
    p2b_zip_entry *entry = p2b_zip_find(npz->zip, p2b_format(ctx, "%s.npy", name));
    array_file array = {npz, p2b_format(ctx, "the array `%s`", name)};
    if (!entry)
        return NULL;
    p2b_zip_check(entry, array.owner);
    const char *bytes = entry->is_stored ? npz->mapped + entry->offset : p2b_zip_load(entry, P2B_MAX_ARRAY_BYTES);
    if (entry->size < PREAMBLE + 2 || memcmp(bytes, MAGIC, strlen(MAGIC)) != 0)
        fail_array(&array, "is not in NumPy's format");
    uint32_t length = 0;
    size_t width = bytes[strlen(MAGIC)] == 1 ? 2 : 4, header = PREAMBLE - 2 + width;
    memcpy(&length, bytes + PREAMBLE - 2, width);
    if (length > LONGEST_HEADER || (int64_t)(header + length) > entry->size)
        fail_array(&array, "has a damaged header");
    array.header = p2b_substring(ctx, bytes + header, length);

    bool is_swapped;
    p2b_tensor *tensor =
        p2b_duplicate(ctx, &(p2b_tensor){read_dtype(&array, expected, &is_swapped)}, 1, sizeof *tensor);
    read_shape(&array, tensor);
    double needed = (double)p2b_dtypes[tensor->dtype].size;
    for (int axis = 0; axis < tensor->rank; axis++)
        needed *= (double)tensor->sizes[axis];
    if (needed != (double)(entry->size - (int64_t)(header + length)))
        fail_array(&array, "has more or less data than its shape needs");
    tensor->count = p2b_count_elements(ctx, tensor->dtype, tensor->rank, tensor->sizes);
    tensor->elements = (void *)(bytes + header + length);
    bool is_column_major = p2b_after(header_value(&array, "fortran_order"), "True") != NULL;
    if (tensor->count && (is_swapped || is_column_major))
        reorder(ctx, tensor, is_swapped, is_column_major);
    return tensor;
}

typedef struct {
    p2b_buffer header;
    p2b_streamer *streamer;
} array_source;

static void produce_array(void *data, const void *tensor, p2b_sink sink)
{
    const array_source *source = data;
    sink.take(sink.receiver, source->header.at, source->header.count);
    p2b_tensor_stream(source->streamer, tensor, sink);
}

p2b_output *p2b_npz_draft(p2b_context *ctx, const char *path, p2b_strings names, p2b_tensors arrays)
{
    p2b_streamer *streamer = p2b_streamer_new(ctx);
    p2b_new_entry *entries = P2B_NEW(ctx, p2b_new_entry, arrays.count + 1);
    P2B_EACH (const p2b_tensor *, array, arrays) {
        array_source *source = p2b_duplicate(ctx, &(array_source){.streamer = streamer}, 1, sizeof *source);
        p2b_buffer *header = &source->header;
        p2b_append_bytes(ctx, header, MAGIC "\1\0\0", PREAMBLE);
        p2b_append(ctx, header, "{'descr': %s, 'fortran_order': False, 'shape': (", descriptor_of(ctx, array->dtype));
        for (int axis = 0; axis < array->rank; axis++)
            p2b_append(ctx, header, "%lld,", (long long)array->sizes[axis]);
        p2b_append(ctx, header, ")}");
        p2b_append(ctx, header, "%*s\n", (int)(HEADER_ALIGNMENT - 1 - header->count % HEADER_ALIGNMENT), "");
        memcpy(header->at + PREAMBLE - 2, &(uint16_t){(uint16_t)(header->count - PREAMBLE)}, 2);
        entries[array_index] =
            (p2b_new_entry){p2b_format(ctx, "%s.npy", names.at[array_index]),
                            (int64_t)header->count + p2b_tensor_bytes(array), produce_array, source, array};
    }
    if (!arrays.count) /* libzip writes no file without entries */
        entries[0] = (p2b_new_entry){"empty"};
    return p2b_zip_draft(ctx, path, entries, arrays.count ? arrays.count : 1);
}
