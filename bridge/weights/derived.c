#include "bridge/weights/derived.h"

#include <string.h>

#include "bridge/base/limits.h"

enum {
    DEEPEST = 16, /* a reader's room lasts for so many levels */
    COSTLIEST = 1024,
    VIEW_WASTE = 2,
    SMALL_BYTES = 256 << 10, /* may be read in any order */
};

static bool has_fair_count(int rank, const int64_t *sizes)
{
    double count = 1;
    for (int axis = 0; axis < rank; axis++)
        count *= (double)sizes[axis];
    return rank <= P2B_MAX_RANK && count > 0 && count < (double)P2B_MAX_TENSOR_BYTES / sizeof(max_align_t);
}

const p2b_tensor *p2b_derived(p2b_context *ctx, p2b_dtype dtype, int rank, const int64_t *sizes, p2b_recipe recipe)
{
    double cost = 0;
    for (size_t i = 0; i < recipe.operand_count; i++) {
        const p2b_tensor *operand = recipe.operands[i];
        if (!operand)
            return NULL;
        p2b_recipe own = operand->kind == P2B_DERIVED ? operand->recipe : (p2b_recipe){.cost = 1};
        cost += (double)own.cost * recipe.cost;
        recipe.depth = recipe.depth > own.depth ? recipe.depth : own.depth + 1;
        recipe.is_scattered |= p2b_is_scattered(operand);
    }
    if (cost > COSTLIEST || recipe.depth > DEEPEST || !has_fair_count(rank, sizes))
        return NULL;
    recipe.cost = (int)cost;
    recipe.operands = p2b_duplicate(ctx, recipe.operands, recipe.operand_count, sizeof(p2b_tensor *));
    p2b_tensor tensor = {dtype,
                         rank,
                         p2b_duplicate(ctx, sizes, (size_t)rank, sizeof *sizes),
                         p2b_count_elements(ctx, dtype, rank, sizes),
                         .kind = P2B_DERIVED,
                         .recipe = recipe};
    return p2b_duplicate(ctx, &tensor, 1, sizeof tensor);
}

static int64_t compute_view(p2b_reader *reader, const p2b_tensor *derived, int64_t first, int64_t count, void *block)
{
    p2b_read_view(reader, derived, *(const p2b_view *)derived->recipe.settings, first, count, block);
    return count;
}

/* A view in the making. Views of views are one view, and that of a blob's view is the blob's. */
typedef struct {
    const p2b_tensor *storage;
    bool is_of_blob;
    int rank;
    int64_t offset, sizes[P2B_MAX_RANK], strides[P2B_MAX_RANK];
} draft;

static draft whole(const p2b_tensor *x)
{
    draft d = {x, false, x->rank};
    for (int axis = 0; axis < x->rank; axis++)
        d.sizes[axis] = x->sizes[axis];
    p2b_row_major_strides(d.rank, d.sizes, d.strides);
    return d;
}

static draft draft_of(const p2b_tensor *x)
{
    draft d = whole(x);
    p2b_view view = {x, d.strides};
    if (x->kind == P2B_IN_BLOB)
        view = (p2b_view){x, x->strides, x->offset};
    if (x->kind == P2B_DERIVED && x->recipe.compute == compute_view)
        view = *(const p2b_view *)x->recipe.settings;
    for (int axis = 0; axis < x->rank; axis++)
        d.strides[axis] = view.strides[axis];
    d.storage = view.storage;
    d.offset = view.offset;
    d.is_of_blob = x->kind == P2B_IN_BLOB;
    return d;
}

static const p2b_tensor *finished(p2b_context *ctx, const draft *d)
{
    if (!has_fair_count(d->rank, d->sizes))
        return NULL;
    p2b_view view = {d->storage, p2b_duplicate(ctx, d->strides, (size_t)d->rank, sizeof *d->strides), d->offset};
    if (d->is_of_blob) {
        p2b_tensor *tensor = p2b_duplicate(ctx, d->storage, 1, sizeof *tensor);
        tensor->rank = d->rank;
        tensor->sizes = p2b_duplicate(ctx, d->sizes, (size_t)d->rank, sizeof *d->sizes);
        tensor->count = p2b_count_elements(ctx, tensor->dtype, d->rank, d->sizes);
        tensor->strides = view.strides;
        tensor->offset = view.offset;
        return tensor;
    }
    bool skips = !p2b_is_row_major(d->rank, d->sizes, d->strides);
    if (skips && p2b_is_scattered(d->storage) && p2b_tensor_bytes(d->storage) > SMALL_BYTES)
        return NULL;
    return p2b_derived(ctx, d->storage->dtype, d->rank, d->sizes,
                       (p2b_recipe){compute_view, p2b_duplicate(ctx, &view, 1, sizeof view), &d->storage, 1,
                                    .cost = skips ? VIEW_WASTE : 1,
                                    .is_scattered = p2b_scatters(d->rank, d->sizes, d->strides)});
}

p2b_view p2b_view_of(p2b_context *ctx, const p2b_tensor *x)
{
    static const int64_t STRIDE = 1;
    draft d = draft_of(x);
    if (d.is_of_blob) {
        p2b_tensor *all = p2b_duplicate(ctx, x, 1, sizeof *all);
        all->rank = 1;
        all->count = x->blob->size / (int64_t)p2b_dtypes[x->dtype].size;
        all->sizes = &all->count;
        all->strides = &STRIDE;
        all->offset = 0;
        d.storage = all;
    }
    return (p2b_view){d.storage, p2b_duplicate(ctx, d.strides, (size_t)d.rank, sizeof *d.strides), d.offset};
}

const p2b_tensor *p2b_viewed(p2b_context *ctx, p2b_view view, int rank, const int64_t *sizes)
{
    if (!view.storage)
        return NULL;
    draft d = {view.storage, view.storage->kind == P2B_IN_BLOB, rank, view.offset};
    for (int axis = 0; axis < rank; axis++) {
        d.sizes[axis] = sizes[axis];
        d.strides[axis] = view.strides[axis];
    }
    return finished(ctx, &d);
}

/* Whether only axes of size 1 come or go. `to` then gets the strides of the others. */
static bool carry_strides(const draft *from, draft *to)
{
    int own = 0;
    for (int axis = 0; axis < to->rank; axis++) {
        while (own < from->rank && from->sizes[own] == 1)
            own++;
        if (to->sizes[axis] != 1 && (own == from->rank || from->sizes[own] != to->sizes[axis]))
            return false;
        to->strides[axis] = to->sizes[axis] == 1 ? 0 : from->strides[own++];
    }
    return true;
}

const p2b_tensor *p2b_viewed_as(p2b_context *ctx, const p2b_tensor *x, int rank, const int64_t *sizes)
{
    if (!x || !has_fair_count(rank, sizes) || p2b_count_elements(ctx, x->dtype, rank, sizes) != x->count)
        return NULL;
    draft from = draft_of(x), to = from;
    for (to.rank = 0; to.rank < rank; to.rank++)
        to.sizes[to.rank] = sizes[to.rank];
    if (carry_strides(&from, &to))
        return finished(ctx, &to);
    if (!p2b_is_row_major(from.rank, from.sizes, from.strides)) {
        to.storage = x;
        to.is_of_blob = false;
        to.offset = 0;
    }
    p2b_row_major_strides(rank, sizes, to.strides);
    return finished(ctx, &to);
}

const p2b_tensor *p2b_permuted(p2b_context *ctx, const p2b_tensor *x, const int64_t *order)
{
    if (!x)
        return NULL;
    draft from = draft_of(x), to = from;
    for (int axis = 0; axis < to.rank; axis++) {
        to.sizes[axis] = from.sizes[order[axis]];
        to.strides[axis] = from.strides[order[axis]];
    }
    return finished(ctx, &to);
}

const p2b_tensor *p2b_repeated_to(p2b_context *ctx, const p2b_tensor *x, int rank, const int64_t *sizes)
{
    if (!x || x->rank > rank)
        return NULL;
    draft from = draft_of(x), to = from;
    bool changes = rank != x->rank;
    to.rank = rank;
    for (int axis = 0, own = x->rank - rank; axis < rank; axis++, own++) {
        bool is_kept = own >= 0 && from.sizes[own] == sizes[axis];
        if (!is_kept && own >= 0 && from.sizes[own] != 1)
            return NULL;
        to.sizes[axis] = sizes[axis];
        to.strides[axis] = is_kept ? from.strides[own] : 0;
        changes |= !is_kept;
    }
    return changes ? finished(ctx, &to) : x;
}

const p2b_tensor *p2b_sliced(p2b_context *ctx, const p2b_tensor *x, int axis, int64_t start, int64_t step,
                             int64_t length)
{
    double last = (double)start + (double)step * (double)(length - 1);
    if (!x || length < 1 || start < 0 || start >= x->sizes[axis] || last < 0 || last >= (double)x->sizes[axis])
        return NULL;
    draft d = draft_of(x);
    d.offset += start * d.strides[axis];
    d.strides[axis] *= length > 1 ? step : 1;
    d.sizes[axis] = length;
    return finished(ctx, &d);
}

/* The elements of `x` from one index of the axes before `axis` to the next. */
static int64_t row_length(const p2b_tensor *x, int axis)
{
    int64_t length = 1;
    for (; axis < x->rank; axis++)
        length *= x->sizes[axis];
    return length;
}

/* What a run has of one part lies together in that part. Only whole rows, or a piece of one part, are done at once. */
static int64_t compute_join(p2b_reader *reader, const p2b_tensor *derived, int64_t first, int64_t count, void *block)
{
    int axis = *(const int *)derived->recipe.settings;
    int64_t width = (int64_t)p2b_dtypes[derived->dtype].size, row = row_length(derived, axis), room = count;
    char *pieces = first % row == 0 && count >= 2 * row ? p2b_borrow(reader, &room, (size_t)width) : NULL;
    int64_t rows = pieces ? room / row : 0, start = 0;
    for (size_t i = 0; i < derived->recipe.operand_count; i++) {
        const p2b_tensor *part = derived->recipe.operands[i];
        int64_t own = row_length(part, axis), skipped = first % row - start;
        if (!rows && skipped < own) {
            count = p2b_least(count, own - skipped);
            p2b_read_block(reader, part, first / row * own + skipped, count, block);
            return count;
        }
        if (rows) {
            p2b_read_block(reader, part, first / row * own, rows * own, pieces);
            p2b_copy_strided((char *)block + start * width, (int64_t[]){row, 1}, pieces, (int64_t[]){own, 1}, 2,
                             (int64_t[]){rows, own}, (size_t)width);
        }
        start += own;
    }
    return rows * row;
}

const p2b_tensor *p2b_joined(p2b_context *ctx, const p2b_tensor *const *parts, size_t count, int axis)
{
    if (!parts[0])
        return NULL;
    draft d = whole(parts[0]);
    for (size_t i = 1; i < count; i++) {
        for (int other = 0; other < d.rank; other++)
            if (!parts[i] || parts[i]->rank != d.rank || (other != axis && parts[i]->sizes[other] != d.sizes[other]))
                return NULL;
        d.sizes[axis] += parts[i]->sizes[axis];
    }
    return p2b_derived(ctx, parts[0]->dtype, d.rank, d.sizes,
                       (p2b_recipe){compute_join, p2b_duplicate(ctx, &axis, 1, sizeof axis), parts, count, .cost = 1});
}

static int64_t compute_gather(p2b_reader *reader, const p2b_tensor *derived, int64_t first, int64_t count, void *block)
{
    const p2b_tensor *x = derived->recipe.operands[0], *positions = derived->recipe.operands[1];
    int axis = *(const int *)derived->recipe.settings;
    int64_t inner = row_length(x, axis + 1), row = first / inner, size = x->sizes[axis];
    int64_t position = (p2b_load(positions->dtype, positions->elements, row % positions->count).integer + size) % size;
    count = p2b_least(count, inner - first % inner);
    p2b_read_block(reader, x, (row / positions->count * size + position) * inner + first % inner, count, block);
    return count;
}

const p2b_tensor *p2b_gathered(p2b_context *ctx, const p2b_tensor *x, int axis, const p2b_tensor *positions)
{
    if (!x || !positions || x->rank + positions->rank > P2B_MAX_RANK)
        return NULL;
    int64_t sizes[P2B_MAX_RANK], size = x->sizes[axis], position = 0;
    int rank = x->rank + positions->rank - 1;
    for (int64_t i = 0; i < positions->count; i++)
        if ((position = p2b_load(positions->dtype, positions->elements, i).integer) < -size || position >= size)
            return NULL;
    for (int i = 0; i < rank; i++)
        sizes[i] = i < axis                     ? x->sizes[i]
                   : i < axis + positions->rank ? positions->sizes[i - axis]
                                                : x->sizes[i - positions->rank + 1];
    if (positions->count == 1)
        return p2b_viewed_as(ctx, p2b_sliced(ctx, x, axis, (position + size) % size, 1, 1), rank, sizes);
    /* Each row is a read of its own, which costs as much as this many elements. */
    int64_t cost = 1 + COSTLIEST / 8 / row_length(x, axis + 1);
    if (p2b_is_scattered(x) && p2b_tensor_bytes(x) > SMALL_BYTES)
        return NULL;
    return p2b_derived(ctx, x->dtype, rank, sizes,
                       (p2b_recipe){compute_gather, p2b_duplicate(ctx, &axis, 1, sizeof axis),
                                    (const p2b_tensor *[]){x, positions}, 2, .cost = (int)cost});
}
