/* How a tensor is cut into tiles, and how one part of a tiling is read alone. */
#include <string.h>

#include "bridge/weights/derived.h"

enum {
    SHORTEST_READ = 1 << 10, /* below this, with the least room, fewer and shorter writes cost less than the reads */
    SHORTEST_WRITE = 2 << 10,
};

typedef struct {
    p2b_tiling tiling;
    const p2b_tensor *tensor;
    p2b_view view;
} plain_tiling;

static p2b_loss make_rows(p2b_reader *reader, const p2b_tiling *tiling, int64_t first, int64_t count, void *room,
                          p2b_tile_sink sink)
{
    const p2b_tensor *tensor = ((const plain_tiling *)tiling)->tensor;
    int64_t length = tensor->count / tiling->rows;
    p2b_read_block(reader, tensor, first * length, count * length, room);
    sink.put(sink.receiver, tensor, first * tiling->row_bytes, room, (size_t)(count * tiling->row_bytes));
    return (p2b_loss){0};
}

/* Of a transposed matrix, whose columns are read in order. */
static p2b_loss make_columns(p2b_reader *reader, const p2b_tiling *tiling, int64_t first, int64_t count, void *room,
                             p2b_tile_sink sink)
{
    const plain_tiling *plain = (const plain_tiling *)tiling;
    const p2b_tensor *tensor = plain->tensor;
    int64_t width = (int64_t)p2b_dtypes[tensor->dtype].size, sizes[] = {tensor->sizes[0], count};
    p2b_view view = plain->view;
    view.offset += first * view.strides[1];
    p2b_read_view(reader, &(p2b_tensor){tensor->dtype, 2, sizes}, view, 0, sizes[0] * count, room);
    for (int64_t row = 0; row < sizes[0]; row++)
        sink.put(sink.receiver, tensor, (row * tiling->rows + first) * width, (char *)room + row * count * width,
                 (size_t)(count * width));
    return (p2b_loss){0};
}

/* A part of a transposed row would take as many reads as many whole ones, so tiles have whole rows if those fit. */
p2b_tiling *p2b_tiling_of(p2b_context *ctx, const p2b_tensor *tensor, int64_t least_room)
{
    bool is_scattered = p2b_is_scattered(tensor);
    int64_t rows = 1, bytes = p2b_tensor_bytes(tensor), most = is_scattered ? least_room / 3 : 1;
    for (int axis = 0; axis < tensor->rank && (!axis || bytes / rows > most); axis++)
        rows *= tensor->sizes[axis];
    plain_tiling plain = {{make_rows, rows, bytes / rows, is_scattered}, tensor, p2b_view_of(ctx, tensor)};
    if (tensor->rank == 2 && is_scattered && plain.view.strides[0] == 1 &&
        least_room / tensor->sizes[1] < SHORTEST_READ && least_room / tensor->sizes[0] >= SHORTEST_WRITE)
        plain.tiling = (p2b_tiling){make_columns, tensor->sizes[1], bytes / tensor->sizes[1], true};
    return p2b_duplicate(ctx, &plain, 1, sizeof plain);
}

int64_t p2b_tile_rows(const p2b_tiling *tiling, int64_t first, int64_t room_bytes)
{
    int64_t most = (room_bytes / tiling->row_bytes - 1) / 2, left = tiling->rows - first;
    int64_t pairs = (left + 1) / 2, tiles = most > 0 ? (pairs + most - 1) / most : pairs;
    return p2b_least(2 * ((pairs + tiles - 1) / tiles), left);
}

typedef struct {
    const p2b_tensor *part;
    int64_t start, end;
    char *block;
} window;

static void keep_overlap(void *receiver, const p2b_tensor *part, int64_t offset, const void *bytes, size_t size)
{
    const window *w = receiver;
    int64_t start = offset > w->start ? offset : w->start, end = p2b_least(offset + (int64_t)size, w->end);
    if (part == w->part && start < end)
        memcpy(w->block + (start - w->start), (const char *)bytes + (start - offset), (size_t)(end - start));
}

int64_t p2b_compute_from_tiles(p2b_reader *reader, const p2b_tensor *part, int64_t first, int64_t count, void *block)
{
    const p2b_tiling *tiling = part->recipe.tiling;
    int64_t width = (int64_t)p2b_dtypes[part->dtype].size, held = 3;
    void *room = p2b_borrow(reader, &held, (size_t)tiling->row_bytes);
    window w = {part, first * width, (first + count) * width, block};
    P2B_ENSURE(reader->ctx, held == 3);
    for (int64_t row = 0; row < tiling->rows; row += 2)
        tiling->make(reader, tiling, row, p2b_tile_rows(tiling, row, 0), room, (p2b_tile_sink){keep_overlap, &w});
    return count;
}
