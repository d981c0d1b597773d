#include <zip.h>

#include "bridge/ir/tensor.h"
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

static void widen_and_add_position(const p2b_tensor *derived, int64_t first, int64_t count, const void *source,
                                   void *block)
{
    for (int64_t i = 0; i < count; i++)
        p2b_store(derived->dtype, block, i,
                  p2b_integer_number(p2b_load(derived->recipe.operand->dtype, source, i).integer + first + i));
}

TEST(computes_a_recipe_over_a_transposed_view_and_over_another_recipe)
{
    const int64_t rows = 701, columns = 503, sizes[] = {rows, columns}, strides[] = {1, rows};
    blob source = make_blob("derived.zip", (size_t)(rows * columns) * sizeof(int16_t), ZIP_CM_STORE);
    p2b_tensor stored = view(source, P2B_INT16, 2, sizes, strides, 0);
    p2b_tensor once = {
        P2B_INT32, 2, sizes, stored.count, .kind = P2B_DERIVED, .recipe = {widen_and_add_position, &stored}};
    p2b_tensor twice = {
        P2B_INT64, 2, sizes, stored.count, .kind = P2B_DERIVED, .recipe = {widen_and_add_position, &once}};
    p2b_buffer streamed = {0};
    p2b_tensor_stream(p2b_streamer_new(ctx), &twice, (p2b_sink){collect, &streamed});
    assert_int_equal(streamed.count, p2b_tensor_bytes(&twice));
    for (int64_t i = 0; i < twice.count; i++)
        assert_int_equal(p2b_load(P2B_INT64, streamed.at, i).integer,
                         p2b_load(P2B_INT16, source.bytes, i % columns * rows + i / columns).integer + 2 * i);
}

TEST(sizes_cannot_overflow)
{
    assert_fails(P2B_INVALID, "negative", p2b_count_elements(ctx, P2B_FLOAT, 2, (int64_t[]){-1, -1}));
    assert_fails(P2B_INVALID, "past the limit", p2b_count_elements(ctx, P2B_FLOAT, 2, (int64_t[]){4, INT64_MAX}));
    assert_int_equal(p2b_view_span(1, (int64_t[]){3}, (int64_t[]){INT64_MAX}), INT64_MAX);
    assert_int_equal(p2b_view_span(2, (int64_t[]){3, 0}, (int64_t[]){INT64_MAX, 1}), 0);
}

RUN_TESTS(CASE(streams_random_views_of_stored_and_deflated_blobs), CASE(streams_views_larger_than_its_buffers),
          CASE(checks_the_crc_even_for_a_part_of_a_blob),
          CASE(computes_a_recipe_over_a_transposed_view_and_over_another_recipe), CASE(sizes_cannot_overflow))
