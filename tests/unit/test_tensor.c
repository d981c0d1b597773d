#include <zip.h>

#include "bridge/ir/tensor.h"
#include "bridge/weights/derived.h"
#include "bridge/weights/stream.h"
#include "tests/unit/support.h"

typedef struct {
    const char *bytes;
    p2b_zip_entry *entry;
} blob;

/* Random bytes, in a zip file of their own. */
static blob make_blob(const char *path, size_t size, int method)
{
    char *bytes = P2B_NEW(ctx, char, size);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (char)random_between(0, 127);
    zip_t *zip = zip_open(path, ZIP_CREATE, NULL);
    assert_int_equal(zip_file_add(zip, "blob", zip_source_buffer(zip, bytes, size, 0), 0), 0);
    assert_int_equal(zip_set_file_compression(zip, 0, method, 0), 0);
    assert_int_equal(zip_close(zip), 0);
    return (blob){bytes, p2b_zip_find(p2b_zip_open(ctx, p2b_file_open(ctx, path)), "blob")};
}

static p2b_tensor view(blob source, p2b_dtype dtype, int rank, const int64_t *sizes, const int64_t *strides,
                       int64_t offset)
{
    int64_t count = p2b_count_elements(ctx, dtype, rank, sizes);
    return (p2b_tensor){dtype,
                        rank,
                        sizes,
                        count,
                        .kind = P2B_IN_BLOB,
                        .blob = source.entry,
                        .strides = strides,
                        .offset = offset,
                        .owner = "the view"};
}

static void collect(void *buffer, const void *bytes, size_t size)
{
    p2b_append_bytes(ctx, buffer, bytes, size);
}

static void assert_streams(p2b_streamer *streamer, blob source, p2b_tensor tensor)
{
    p2b_buffer streamed = {0};
    size_t width = p2b_dtypes[tensor.dtype].size;
    p2b_tensor_stream(streamer, &tensor, (p2b_sink){collect, &streamed});
    assert_int_equal(streamed.count, p2b_tensor_bytes(&tensor));
    for (int64_t i = 0; i < tensor.count; i++) {
        int64_t place = tensor.offset, rest = i;
        for (int axis = tensor.rank - 1; axis >= 0; rest /= tensor.sizes[axis--])
            place += rest % tensor.sizes[axis] * tensor.strides[axis];
        if (memcmp(streamed.at + (size_t)i * width, source.bytes + (size_t)place * width, width) != 0)
            fail_msg("element %lld is wrong", (long long)i);
    }
}

TEST(streams_random_views_of_stored_and_deflated_blobs)
{
    static const p2b_dtype WIDTHS[] = {P2B_UINT8, P2B_HALF, P2B_FLOAT, P2B_INT64, P2B_COMPLEX128};
    p2b_streamer *streamer = p2b_streamer_new(ctx);
    blob blobs[] = {make_blob("stored", 1 << 20, ZIP_CM_STORE), make_blob("deflated", 1 << 20, ZIP_CM_DEFLATE)};
    for (int round = 0; round < 600; round++) {
        int64_t sizes[4], strides[4], offset = random_between(0, 99);
        int rank = (int)random_between(0, 4);
        for (int axis = 0; axis < rank; axis++) {
            sizes[axis] = random_between(0, 6);
            strides[axis] = random_between(0, random_between(0, 1) ? 3 : 3000);
        }
        blob source = blobs[round % 2];
        assert_streams(streamer, source, view(source, WIDTHS[round % 5], rank, sizes, strides, offset));
    }
}

TEST(streams_views_larger_than_its_buffers)
{
    p2b_streamer *streamer = p2b_streamer_new(ctx);
    blob source = make_blob("large", 9 << 20, ZIP_CM_STORE);
    assert_streams(streamer, source, view(source, P2B_INT64, 1, (int64_t[]){9 << 17}, (int64_t[]){1}, 0));
    assert_streams(streamer, source, view(source, P2B_INT64, 1, (int64_t[]){100001}, (int64_t[]){1}, 5));
    assert_streams(streamer, source, view(source, P2B_INT64, 2, (int64_t[]){1051, 1100}, (int64_t[]){1, 1051}, 3));
    /* Even one row is larger than a chunk. */
    assert_streams(streamer, source, view(source, P2B_INT64, 2, (int64_t[]){2, 1100000}, (int64_t[]){7, 1}, 0));
}

TEST(checks_the_crc_even_for_a_part_of_a_blob)
{
    blob source = make_blob("stored", 64, ZIP_CM_STORE);
    p2b_streamer *streamer = p2b_streamer_new(ctx);
    source.entry->crc ^= 1;
    for (int64_t size = 8; size <= 64; size *= 8)
        assert_fails(P2B_INVALID, "the view is damaged",
                     assert_streams(streamer, source, view(source, P2B_UINT8, 1, &size, (int64_t[]){1}, 0)));
}

/* A derived tensor beside the same one in memory, which plain index arithmetic has made. */
typedef struct {
    const p2b_tensor *derived;
    p2b_tensor *expected;
} twins;

static void unravel(const p2b_tensor *tensor, int64_t position, int64_t *index)
{
    for (int axis = tensor->rank - 1; axis >= 0; position /= tensor->sizes[axis--])
        index[axis] = position % tensor->sizes[axis];
}

static int32_t element_at(const p2b_tensor *tensor, const int64_t *index)
{
    int64_t position = 0;
    for (int axis = 0; axis < tensor->rank; axis++)
        position = position * tensor->sizes[axis] + index[axis] % tensor->sizes[axis];
    return ((const int32_t *)tensor->elements)[position];
}

/* Turns, slices, repeats, joins, picks or reshapes along a random axis of three. */
static twins random_step(twins x)
{
    const p2b_tensor *old = x.expected;
    int kind = (int)random_between(0, 5), axis = (int)random_between(0, 2), next = (axis + 1) % 3;
    int64_t size = old->sizes[axis], sizes[3], order[] = {0, 1, 2}, index[3];
    int64_t step = random_between(0, 1) ? random_between(1, 3) : -1, start = random_between(0, size - 1);
    p2b_tensor *picks = p2b_tensor_new(ctx, P2B_INT64, 1, (int64_t[]){2});
    memcpy(picks->elements, (int64_t[]){-1, start}, 2 * sizeof start);
    memcpy(sizes, old->sizes, sizeof sizes);
    order[axis] = next, order[next] = axis;
    if (kind == 0 || kind == 5)
        sizes[axis] = old->sizes[next], sizes[next] = size;
    sizes[axis] = kind == 1                ? (step > 0 ? (size - start - 1) / step : start) + 1
                  : kind == 2 && size == 1 ? 3
                  : kind == 3              ? 2 * size
                  : kind == 4              ? 2
                                           : sizes[axis];
    const p2b_tensor *y = kind == 0   ? p2b_permuted(ctx, x.derived, order)
                          : kind == 1 ? p2b_sliced(ctx, x.derived, axis, start, step, sizes[axis])
                          : kind == 2 ? p2b_repeated_to(ctx, x.derived, 3, sizes)
                          : kind == 3 ? p2b_joined(ctx, (const p2b_tensor *[]){x.derived, old}, 2, axis)
                          : kind == 4 ? p2b_gathered(ctx, x.derived, axis, picks)
                                      : p2b_viewed_as(ctx, x.derived, 3, sizes);
    p2b_tensor *expected = p2b_tensor_new(ctx, P2B_INT32, 3, sizes);
    for (int64_t i = 0; i < expected->count; i++) {
        unravel(kind == 5 ? old : expected, i, index);
        int64_t own = index[axis];
        index[axis] = kind == 0   ? index[next]
                      : kind == 1 ? start + own * step
                      : kind == 4 ? (own ? start : size - 1)
                                  : own;
        index[next] = kind == 0 ? own : index[next];
        ((int32_t *)expected->elements)[i] = element_at(old, index);
    }
    return y ? (twins){y, expected} : x;
}

TEST(reads_any_run_of_views_and_joins_of_each_other)
{
    blob source = make_blob("derived.zip", 1 << 20, ZIP_CM_STORE);
    p2b_reader *reader = p2b_reader_new(ctx);
    for (int round = 0; round < 150; round++) {
        int64_t most = round % 10 ? 9 : 50, strides[3];
        int64_t sizes[] = {random_between(1, most), random_between(1, most), random_between(1, most)};
        p2b_row_major_strides(3, sizes, strides);
        p2b_tensor stored = view(source, P2B_INT32, 3, sizes, strides, 0);
        twins x = {&stored, p2b_tensor_new(ctx, P2B_INT32, 3, sizes)};
        memcpy(x.expected->elements, source.bytes, (size_t)p2b_tensor_bytes(&stored));
        for (int step = 0; step < 4; step++) {
            x = random_step(x);
            int64_t first = random_between(0, 1) * random_between(0, x.expected->count - 1);
            int64_t count = random_between((x.expected->count - first + 1) / 2, x.expected->count - first);
            int32_t *block = P2B_NEW(ctx, int32_t, (size_t)count);
            p2b_open_elements(x.derived);
            p2b_read_block(reader, x.derived, first, count, block);
            assert_memory_equal(block, (int32_t *)x.expected->elements + first, (size_t)count * sizeof *block);
        }
    }
}

TEST(derives_nothing_that_takes_far_more_than_a_copy)
{
    const p2b_tensor *x = p2b_tensor_new(ctx, P2B_INT32, 1, (int64_t[]){2});
    int doublings = 0;
    for (; x; doublings++)
        x = p2b_joined(ctx, (const p2b_tensor *[]){x, x}, 2, 0);
    assert_in_range(doublings, 8, 16);
}

TEST(sizes_cannot_overflow)
{
    assert_fails(P2B_INVALID, "negative", p2b_count_elements(ctx, P2B_FLOAT, 2, (int64_t[]){-1, -1}));
    assert_fails(P2B_INVALID, "past the limit", p2b_count_elements(ctx, P2B_FLOAT, 2, (int64_t[]){4, INT64_MAX}));
    assert_int_equal(p2b_view_span(1, (int64_t[]){3}, (int64_t[]){INT64_MAX}), INT64_MAX);
    assert_int_equal(p2b_view_span(2, (int64_t[]){3, 0}, (int64_t[]){INT64_MAX, 1}), 0);
}

RUN_TESTS(CASE(streams_random_views_of_stored_and_deflated_blobs), CASE(streams_views_larger_than_its_buffers),
          CASE(checks_the_crc_even_for_a_part_of_a_blob), CASE(reads_any_run_of_views_and_joins_of_each_other),
          CASE(derives_nothing_that_takes_far_more_than_a_copy), CASE(sizes_cannot_overflow))
