/* The folding kernels that move elements. Rules give them axes that count from the front and exist; sizes and
 * indices come from the model, and are checked. */
#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/ops/fold.h"
#include "bridge/ops/onnx_infer.h"

/* A strided view of a constant. */
typedef struct {
    int rank;
    int64_t sizes[P2B_MAX_RANK], strides[P2B_MAX_RANK], offset;
} view;

static view view_of(const p2b_tensor *x)
{
    view whole = {x->rank};
    memcpy(whole.sizes, x->sizes, (size_t)x->rank * sizeof *x->sizes);
    p2b_row_major_strides(x->rank, x->sizes, whole.strides);
    return whole;
}

static char *element_at(const p2b_tensor *x, int64_t index)
{
    return (char *)x->elements + index * (int64_t)p2b_dtypes[x->dtype].size;
}

static p2b_tensor *copy_out(const p2b_folding *f, const p2b_tensor *x, const view *part)
{
    p2b_tensor *result = p2b_folded_result(f, part->rank, part->sizes);
    if (result && result->count) {
        view to = view_of(result);
        p2b_copy_strided(result->elements, to.strides, element_at(x, part->offset), part->strides, part->rank,
                         part->sizes, p2b_dtypes[x->dtype].size);
    }
    return result;
}

static void copy_in(p2b_tensor *result, int64_t offset, const p2b_tensor *x)
{
    view to = view_of(result), from = view_of(x);
    if (x->count)
        p2b_copy_strided(element_at(result, offset), to.strides, x->elements, from.strides, x->rank, x->sizes,
                         p2b_dtypes[x->dtype].size);
}

static const int64_t *integers(const p2b_folding *f, size_t index)
{
    return p2b_folded_input(f, index)->elements;
}

void p2b_broadcast_numbers(int *rank, int64_t *sizes, int other_rank, const int64_t *other_sizes)
{
    for (; *rank < other_rank; ++*rank) {
        memmove(sizes + 1, sizes, (size_t)*rank * sizeof *sizes);
        sizes[0] = 1;
    }
    for (int i = 0, axis = *rank - other_rank; i < other_rank; i++, axis++)
        sizes[axis] = sizes[axis] == 1 ? other_sizes[i] : sizes[axis];
}

p2b_tensor *p2b_fold_broadcast(const p2b_folding *f, const p2b_tensor *x, int rank, const int64_t *sizes)
{
    view own = view_of(x), wide = {rank};
    for (int axis = 0, i = x->rank - rank; axis < rank; axis++, i++) {
        if (i >= 0 && x->sizes[i] != 1 && x->sizes[i] != sizes[axis])
            return NULL;
        wide.sizes[axis] = sizes[axis];
        wide.strides[axis] = i < 0 || x->sizes[i] == 1 ? 0 : own.strides[i];
    }
    if (x->rank == rank && !memcmp(x->sizes, sizes, (size_t)rank * sizeof *sizes))
        return (p2b_tensor *)x;
    int64_t limit = f->limit / (int64_t)p2b_dtypes[f->dtype].size * (int64_t)p2b_dtypes[x->dtype].size;
    return copy_out(&(p2b_folding){f->ctx, f->node, x->dtype, limit}, x, &wide);
}

p2b_tensor *p2b_fold_expand(const p2b_folding *f)
{
    const p2b_tensor *x = p2b_folded_input(f, 0);
    view wide = view_of(x);
    p2b_broadcast_numbers(&wide.rank, wide.sizes, (int)p2b_folded_input(f, 1)->count, integers(f, 1));
    return p2b_fold_broadcast(f, x, wide.rank, wide.sizes);
}

static p2b_tensor *reshaped(const p2b_folding *f, int rank, const int64_t *sizes)
{
    p2b_tensor *result = p2b_duplicate(f->ctx, p2b_folded_input(f, 0), 1, sizeof *result);
    result->rank = rank;
    result->sizes = p2b_duplicate(f->ctx, sizes, (size_t)rank, sizeof *sizes);
    return p2b_count_elements(f->ctx, f->dtype, rank, sizes) == result->count ? result : NULL;
}

p2b_tensor *p2b_fold_reshape(const p2b_folding *f)
{
    int rank = (int)p2b_folded_input(f, 1)->count;
    for (int axis = 0; axis < rank; axis++)
        if (integers(f, 1)[axis] < 0)
            return NULL;
    return reshaped(f, rank, integers(f, 1));
}

p2b_tensor *p2b_fold_squeeze(const p2b_folding *f)
{
    const p2b_tensor *x = p2b_folded_input(f, 0);
    view left = {0};
    for (int axis = 0; axis < x->rank; axis++)
        if (!p2b_has_axis(p2b_listed_axes(f->node, 1, x->rank), axis))
            left.sizes[left.rank++] = x->sizes[axis];
    return reshaped(f, left.rank, left.sizes);
}

p2b_tensor *p2b_fold_unsqueeze(const p2b_folding *f)
{
    const p2b_tensor *x = p2b_folded_input(f, 0);
    view wide = {x->rank + (int)p2b_folded_input(f, 1)->count};
    for (int axis = 0, taken = 0; axis < wide.rank; axis++)
        wide.sizes[axis] = p2b_has_axis(p2b_listed_axes(f->node, 1, wide.rank), axis) ? 1 : x->sizes[taken++];
    return reshaped(f, wide.rank, wide.sizes);
}

p2b_tensor *p2b_fold_transpose(const p2b_folding *f)
{
    const p2b_tensor *x = p2b_folded_input(f, 0);
    view own = view_of(x), turned = {x->rank};
    for (int axis = 0; axis < x->rank; axis++) {
        int64_t from = p2b_attribute(f->node, "perm")->items[axis]->scalar->number.integer;
        turned.sizes[axis] = own.sizes[from];
        turned.strides[axis] = own.strides[from];
    }
    return copy_out(f, x, &turned);
}

static int64_t clamped(int64_t index, int64_t size, int64_t least, int64_t most)
{
    index += index < 0 ? size : 0;
    return index < least ? least : index > most ? most : index;
}

p2b_tensor *p2b_fold_slice(const p2b_folding *f)
{
    const p2b_tensor *x = p2b_folded_input(f, 0);
    view part = view_of(x);
    for (int64_t i = 0; i < p2b_folded_input(f, 1)->count; i++) {
        int64_t axis = integers(f, 3)[i], step = p2b_folded_input(f, 4) ? integers(f, 4)[i] : 1, size = x->sizes[axis];
        if (!step)
            return NULL;
        int64_t most = step > 0 ? size : size - 1;
        int64_t start = clamped(integers(f, 1)[i], size, 0, most),
                end = clamped(integers(f, 2)[i], size, -(step < 0), most);
        int64_t distance = step > 0 ? end - start : start - end;
        part.sizes[axis] = distance > 0 && size ? (distance - 1) / (step > 0 ? step : -step) + 1 : 0;
        part.offset += start * part.strides[axis];
        part.strides[axis] *= part.sizes[axis] > 1 ? step : 1;
    }
    return copy_out(f, x, &part);
}

p2b_tensor *p2b_fold_concat(const p2b_folding *f)
{
    int axis = (int)p2b_integer_attribute(f->node, "axis", 0);
    view whole = view_of(p2b_folded_input(f, 0));
    size_t count = p2b_input_count(f->node);
    for (size_t i = 1; i < count; i++) {
        const p2b_tensor *part = p2b_folded_input(f, i);
        for (int other = 0; other < whole.rank; other++)
            if (part->rank != whole.rank || (other != axis && part->sizes[other] != whole.sizes[other]))
                return NULL;
        whole.sizes[axis] += part->sizes[axis];
    }
    p2b_tensor *result = p2b_folded_result(f, whole.rank, whole.sizes);
    int64_t offset = 0;
    for (size_t i = 0; result && i < count; i++) {
        copy_in(result, offset, p2b_folded_input(f, i));
        offset += p2b_extent(p2b_folded_input(f, i), axis, whole.rank);
    }
    return result;
}

p2b_tensor *p2b_fold_pad(const p2b_folding *f)
{
    const p2b_tensor *x = p2b_folded_input(f, 0), *fill = p2b_folded_input(f, 2);
    const int64_t *pads = integers(f, 1);
    view whole = view_of(x);
    for (int i = 0; i < 2 * x->rank; i++) {
        if (pads[i] < 0 || pads[i] > f->limit || !fill)
            return NULL;
        whole.sizes[i % x->rank] += pads[i];
    }
    p2b_tensor *result = fill && x->rank ? p2b_fold_broadcast(f, fill, whole.rank, whole.sizes) : NULL;
    int64_t offset = 0;
    for (int axis = 0; result && axis < x->rank; axis++)
        offset = offset * whole.sizes[axis] + pads[axis];
    if (result)
        copy_in(result, offset, x);
    return result;
}

/* -1 if it is out of range. */
static int64_t index_at(const p2b_tensor *indices, int64_t at, int64_t size)
{
    int64_t index = p2b_load(indices->dtype, indices->elements, at).integer;
    return index < -size || index >= size ? -1 : index < 0 ? index + size : index;
}

p2b_tensor *p2b_fold_gather(const p2b_folding *f)
{
    const p2b_tensor *x = p2b_folded_input(f, 0), *indices = p2b_folded_input(f, 1);
    int axis = (int)p2b_integer_attribute(f->node, "axis", 0);
    view taken = {x->rank + indices->rank - 1};
    if (taken.rank > P2B_MAX_RANK || axis >= x->rank)
        return NULL;
    for (int i = 0; i < taken.rank; i++)
        taken.sizes[i] = i < axis                   ? x->sizes[i]
                         : i < axis + indices->rank ? indices->sizes[i - axis]
                                                    : x->sizes[i - indices->rank + 1];
    p2b_tensor *result = p2b_folded_result(f, taken.rank, taken.sizes);
    int64_t inner = p2b_extent(x, axis + 1, x->rank);
    for (int64_t row = 0; result && row * inner < result->count; row++) {
        int64_t index = index_at(indices, row % indices->count, x->sizes[axis]);
        if (index < 0)
            return NULL;
        memcpy(element_at(result, row * inner), element_at(x, (row / indices->count * x->sizes[axis] + index) * inner),
               (size_t)inner * p2b_dtypes[x->dtype].size);
    }
    return result;
}

p2b_tensor *p2b_fold_scatter(const p2b_folding *f)
{
    const p2b_tensor *x = p2b_folded_input(f, 0), *indices = p2b_folded_input(f, 1), *updates = p2b_folded_input(f, 2);
    int scattered = (int)p2b_integer_attribute(f->node, "axis", 0);
    view whole = view_of(x);
    bool is_plain =
        !p2b_attribute(f->node, "reduction") && indices->rank == x->rank && indices->count == updates->count;
    p2b_tensor *result = is_plain ? copy_out(f, x, &whole) : NULL;
    for (int64_t at = 0; result && at < indices->count; at++) {
        int64_t position = 0, rest = at;
        for (int axis = x->rank - 1; axis >= 0; rest /= indices->sizes[axis--]) {
            int64_t index = axis == scattered ? index_at(indices, at, x->sizes[axis]) : rest % indices->sizes[axis];
            if (index < 0 || index >= x->sizes[axis])
                return NULL;
            position += index * whole.strides[axis];
        }
        memcpy(element_at(result, position), element_at(updates, at), p2b_dtypes[x->dtype].size);
    }
    return result;
}
