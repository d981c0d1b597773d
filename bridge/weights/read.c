#include "bridge/weights/read.h"

#include <stdlib.h>
#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/base/text.h"
#include "bridge/platform/system.h"

enum {
    ROOM_BYTES = 16 << 20,
    SHARE = 4, /* each level of recipes takes at most this part of what is left */
    TILE_BYTES = 1 << 20,
    CHEAP_READ_BYTES = 4 << 10,
    LONG_RUN_BYTES = 1 << 10, /* is worth a read of its own */
    MOST_WASTE = 2,
    EVEN_SIDE = 32, /* a box with a multiple of this fills whole vectors and cache lines */
};

p2b_reader *p2b_reader_new(p2b_context *ctx)
{
    char room[P2B_LONGEST_PATH];
    const char *wanted = p2b_variable("PT2BRIDGE_KERNELS", room);
    bool is_scalar = wanted && p2b_same_text(wanted, p2b_scalar_kernels.name);
    return p2b_duplicate(ctx, &(p2b_reader){ctx, is_scalar ? &p2b_scalar_kernels : p2b_fastest_kernels()}, 1,
                         sizeof(p2b_reader));
}

void *p2b_whole_lines(p2b_context *ctx, size_t size)
{
    char *room = P2B_NEW(ctx, char, size + P2B_CACHE_LINE);
    return room + -(uintptr_t)room % P2B_CACHE_LINE;
}

void *p2b_borrow(p2b_reader *reader, int64_t *count, size_t size)
{
    reader->room = reader->room ? reader->room : p2b_whole_lines(reader->ctx, ROOM_BYTES);
    char *start = reader->room + reader->used;
    *count = p2b_least(*count, (int64_t)((ROOM_BYTES - reader->used) / SHARE / size));
    P2B_ENSURE(reader->ctx, *count > 0);
    reader->used += ((size_t)*count * size + P2B_CACHE_LINE - 1) / P2B_CACHE_LINE * P2B_CACHE_LINE;
    return start;
}

void p2b_visit_blobs(const p2b_tensor *tensor, void (*visit)(p2b_zip_entry *blob, const char *owner))
{
    if (tensor->kind == P2B_IN_BLOB)
        visit(tensor->blob, tensor->owner);
    for (size_t i = 0; tensor->kind == P2B_DERIVED && i < tensor->recipe.operand_count; i++)
        p2b_visit_blobs(tensor->recipe.operands[i], visit);
}

void p2b_open_elements(const p2b_tensor *tensor)
{
    p2b_visit_blobs(tensor, p2b_zip_locate);
    p2b_visit_blobs(tensor, p2b_zip_check);
}

static const p2b_tensor *largest_source(const p2b_tensor *tensor)
{
    const p2b_tensor *largest = tensor->kind != P2B_DERIVED && tensor->owner ? tensor : NULL;
    for (size_t i = 0; tensor->kind == P2B_DERIVED && i < tensor->recipe.operand_count; i++) {
        const p2b_tensor *source = largest_source(tensor->recipe.operands[i]);
        largest = source && (!largest || source->count > largest->count) ? source : largest;
    }
    return largest;
}

const char *p2b_owner_of(const p2b_tensor *tensor)
{
    return largest_source(tensor) ? largest_source(tensor)->owner : "a constant";
}

bool p2b_scatters(int rank, const int64_t *sizes, const int64_t *strides)
{
    int64_t outer = INT64_MAX;
    for (int axis = 0; axis < rank; axis++) {
        if (sizes[axis] == 1 || !strides[axis])
            continue;
        if (llabs(strides[axis]) > outer)
            return true;
        outer = llabs(strides[axis]);
    }
    return false;
}

bool p2b_is_scattered(const p2b_tensor *tensor)
{
    return tensor->kind == P2B_IN_BLOB ? p2b_scatters(tensor->rank, tensor->sizes, tensor->strides)
                                       : tensor->kind == P2B_DERIVED && tensor->recipe.is_scattered;
}

/* A box of a view on its way to a block: first into a tile, in the storage's order, and from there into its own. */
typedef struct {
    p2b_reader *reader;
    p2b_view view;
    int rank;
    const int64_t *sizes;
    int64_t width, room;
    char *tile, *spare;
    int64_t box[P2B_MAX_RANK], block_strides[P2B_MAX_RANK], tile_strides[P2B_MAX_RANK];
} gathering;

/* Among those along which the box takes several stored elements. -1 if there is none. */
static int widest_axis(const gathering *g)
{
    const int64_t *strides = g->view.strides;
    int widest = -1;
    for (int axis = 0; axis < g->rank; axis++)
        if (g->box[axis] > 1 && strides[axis] && (widest < 0 || llabs(strides[axis]) > llabs(strides[widest])))
            widest = axis;
    return widest;
}

static int64_t stored_in_box(const gathering *g)
{
    int64_t count = 1;
    for (int axis = 0; axis < g->rank; axis++)
        count *= g->view.strides[axis] ? g->box[axis] : 1;
    return count;
}

typedef void box_reader(gathering *g, int64_t at, char *to);

static void in_halves(gathering *g, box_reader *read, int64_t at, char *to, const int64_t *to_strides)
{
    int axis = widest_axis(g);
    int64_t whole = g->box[axis],
            half = whole > EVEN_SIDE ? (whole / 2 + EVEN_SIDE - 1) / EVEN_SIDE * EVEN_SIDE : whole / 2;
    g->box[axis] = half;
    read(g, at, to);
    g->box[axis] = whole - half;
    read(g, at + half * g->view.strides[axis], to + half * to_strides[axis] * g->width);
    g->box[axis] = whole;
}

/* Halves the box until one read covers it well. */
static void fill_tile(gathering *g, int64_t at, char *to)
{
    int64_t before = 0, span = 1, run = 1, stored[P2B_MAX_RANK];
    bool is_in_order = true;
    for (int axis = 0; axis < g->rank; axis++) {
        int64_t stride = g->view.strides[axis], reach = (g->box[axis] - 1) * llabs(stride);
        before += stride < 0 ? reach : 0;
        span += reach;
        stored[axis] = stride ? g->box[axis] : 1;
        run = stride == 1 && g->box[axis] > 1 ? g->box[axis] : run;
        is_in_order &= !reach || stride == g->tile_strides[axis];
    }
    if (is_in_order && span == stored_in_box(g)) {
        p2b_read_block(g->reader, g->view.storage, at, span, to);
    } else if (run * g->width < LONG_RUN_BYTES && span <= g->room &&
               span <= CHEAP_READ_BYTES / g->width + MOST_WASTE * stored_in_box(g)) {
        p2b_read_block(g->reader, g->view.storage, at - before, span, g->spare);
        p2b_copy_strided(to, g->tile_strides, g->spare + before * g->width, g->view.strides, g->rank, stored,
                         (size_t)g->width);
    } else {
        in_halves(g, fill_tile, at, to, g->tile_strides);
    }
}

static void lay_out_tile(gathering *g)
{
    const int64_t *strides = g->view.strides;
    for (int axis = 0; axis < g->rank; axis++) {
        g->tile_strides[axis] = strides[axis] != 0;
        for (int other = 0; other < g->rank; other++) {
            int64_t lead = llabs(strides[axis]) - llabs(strides[other]);
            if (strides[other] && (lead > 0 || (!lead && other > axis)))
                g->tile_strides[axis] *= g->box[other];
        }
    }
}

static void copy_box(const gathering *g, char *to, const char *from, const int64_t *strides)
{
    if (g->rank == 2 && strides[0] == 1 && g->width <= (int64_t)sizeof(float))
        g->reader->kernels->transpose(to, g->block_strides[0], from, strides[1], g->box[1], g->box[0], g->width);
    else
        p2b_copy_strided(to, g->block_strides, from, strides, g->rank, g->box, (size_t)g->width);
}

static void read_box(gathering *g, int64_t at, char *to)
{
    const char *elements = g->view.storage->elements;
    if (elements) {
        copy_box(g, to, elements + at * g->width, g->view.strides);
    } else if (stored_in_box(g) > g->room) {
        in_halves(g, read_box, at, to, g->block_strides);
    } else {
        lay_out_tile(g);
        fill_tile(g, at, g->tile);
        copy_box(g, to, g->tile, g->tile_strides);
    }
}

/* The indices before `axis` are fixed. A run is then the end of a row, whole rows, and the start of another. */
static void read_run(gathering *g, int axis, int64_t at, int64_t first, int64_t count, char *to)
{
    int64_t row = g->block_strides[axis];
    for (int64_t part; count; first += part, count -= part, to += part * g->width) {
        int64_t start = at + first / row * g->view.strides[axis];
        bool are_whole = first % row == 0 && count >= row;
        part = are_whole ? count / row * row : p2b_least(count, row - first % row);
        memcpy(g->box + axis, g->sizes + axis, (size_t)(g->rank - axis) * sizeof *g->box);
        g->box[axis] = are_whole ? count / row : 1;
        if (are_whole)
            read_box(g, start, to);
        else
            read_run(g, axis + 1, start, first % row, part, to);
    }
}

void p2b_read_view(p2b_reader *reader, const p2b_tensor *tensor, p2b_view view, int64_t first, int64_t count,
                   void *block)
{
    if (p2b_is_row_major(tensor->rank, tensor->sizes, view.strides)) {
        p2b_read_block(reader, view.storage, view.offset + first, count, block);
        return;
    }
    size_t used = reader->used;
    gathering g = {reader, view, tensor->rank, tensor->sizes, (int64_t)p2b_dtypes[tensor->dtype].size};
    g.room = TILE_BYTES / g.width;
    g.tile = p2b_borrow(reader, &g.room, 2 * (size_t)g.width);
    g.spare = g.tile + g.room * g.width;
    p2b_row_major_strides(g.rank, g.sizes, g.block_strides);
    read_run(&g, 0, view.offset, first, count, block);
    reader->used = used;
}

void p2b_read_block(p2b_reader *reader, const p2b_tensor *tensor, int64_t first, int64_t count, void *block)
{
    int64_t width = (int64_t)p2b_dtypes[tensor->dtype].size;
    size_t used = reader->used;
    switch (tensor->kind) {
    case P2B_IN_MEMORY:
        memcpy(block, (const char *)tensor->elements + first * width, (size_t)(count * width));
        break;
    case P2B_IN_FILE:
        p2b_file_read(reader->ctx, tensor->file, tensor->start + first * width, block, (size_t)(count * width));
        if (reader->sums_crcs && tensor->entry && !tensor->entry->is_checked)
            p2b_add_to_crc(&reader->crc, tensor->entry, first * width, block, (size_t)(count * width));
        break;
    case P2B_IN_BLOB: {
        p2b_tensor storage = {tensor->dtype, .kind = P2B_IN_FILE, .file = (p2b_file *)tensor->blob->file,
                              .start = tensor->blob->offset, .entry = tensor->blob};
        p2b_read_view(reader, tensor, (p2b_view){&storage, tensor->strides, tensor->offset}, first, count, block);
        break;
    }
    case P2B_DERIVED:
        for (int64_t done = 0; done < count; reader->used = used)
            done += tensor->recipe.compute(reader, tensor, first + done, count - done, (char *)block + done * width);
    }
}
