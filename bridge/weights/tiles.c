/* How a tiling is cut, and how one of its parts is read alone. */
#include <string.h>

#include "bridge/weights/read.h"

int64_t p2b_tile_rows(const p2b_tiling *tiling, int64_t first, int64_t room_bytes)
{
    int64_t pairs = (room_bytes / tiling->row_bytes - 1) / 2;
    return p2b_least(pairs > 0 ? 2 * pairs : 2, tiling->rows - first);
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
