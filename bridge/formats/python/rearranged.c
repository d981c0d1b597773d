/* Values that only rearrange weights, as exporters and our rules do for a product or a recurrent layer. */
#include "bridge/formats/python/writer.h"
#include "bridge/weights/derived.h"

enum {
    MOST_STEPS = 2048,
    DEEPEST_STEP = 24
};

/* Elements of a weight in row-major order. */
typedef struct {
    p2b_value *weight;
    int64_t first, count;
} run;

typedef struct {
    p2b_context *ctx;
    P2B_VECTOR(run) runs;
    int steps, depth;
} trace;

static int64_t length_of(const p2b_value *x, int start, int end)
{
    int64_t product = 1;
    for (int axis = start; axis < end; axis++)
        product *= x->sizes.at[axis]->number.integer;
    return product;
}

static int64_t wrapped(const p2b_value *number, int64_t length)
{
    int64_t value = number ? number->scalar->number.integer : 0;
    return value >= 0 ? value : value < -length ? 0 : value + length;
}

static bool has_static_numbers(const p2b_node *node)
{
    for (size_t i = 1; i < node->argument_count; i++)
        if (p2b_is_kind(node->arguments[i], P2B_SCALAR) && !p2b_is_static(node->arguments[i]->scalar))
            return false;
    return true;
}

static bool follow(trace *t, p2b_value *x, int64_t first, int64_t count);

static bool follow_part(trace *t, const p2b_node *node, int64_t first, int64_t count)
{
    p2b_value *whole = node->arguments[0];
    if (!p2b_sizes_static(whole->sizes, NULL) || (node->op->id == ATEN_slice && !p2b_is(node->arguments[4]->scalar, 1)))
        return false;
    int rank = whole->sizes.count, axis = (int)wrapped(node->arguments[1], rank);
    int64_t inner = length_of(whole, axis + 1, rank), stride = length_of(whole, axis, rank);
    int64_t start = inner * wrapped(node->arguments[2], length_of(whole, axis, axis + 1));
    int64_t row = node->op->id == ATEN_select ? inner : length_of(node->result, axis, rank);
    for (int64_t taken; count; first += taken, count -= taken) {
        taken = row - first % row < count ? row - first % row : count;
        if (!follow(t, whole, first / row * stride + start + first % row, taken))
            return false;
    }
    return true;
}

static bool follow_parts(trace *t, const p2b_node *node, int64_t first, int64_t count)
{
    int rank = node->result->sizes.count, axis = (int)wrapped(node->arguments[1], rank);
    int64_t row = length_of(node->result, axis, rank), end = first + count;
    for (int64_t at = first / row * row; at < end;)
        P2B_EACH (p2b_value *, part, p2b_items(&node->arguments[0])) {
            if (part->sizes.count != rank || !p2b_sizes_static(part->sizes, NULL) ||
                part->dtype != node->result->dtype || ++t->steps > MOST_STEPS)
                return false;
            int64_t length = length_of(part, axis, rank), from = at > first ? at : first,
                    to = at + length < end ? at + length : end;
            if (from < to && !follow(t, part, at / row * length + from - at, to - from))
                return false;
            at += length;
        }
    return true;
}

static bool follow(trace *t, p2b_value *x, int64_t first, int64_t count)
{
    const p2b_node *node = x->producer;
    run *last = t->runs.count ? &t->runs.at[t->runs.count - 1] : NULL;
    if (++t->steps > MOST_STEPS || t->depth == DEEPEST_STEP || !p2b_sizes_static(x->sizes, NULL))
        return false;
    if (x->tensor && last && last->weight == x && last->first + last->count == first)
        last->count += count;
    else if (x->tensor)
        P2B_PUSH(t->ctx, t->runs, ((run){x, first, count}));
    if (x->tensor || !node || !has_static_numbers(node))
        return x->tensor;
    t->depth++;
    bool is_followed = p2b_only_reshapes(node)    ? follow(t, node->arguments[0], first, count)
                       : node->op->id == ATEN_cat ? follow_parts(t, node, first, count)
                                                  : (node->op->id == ATEN_slice || node->op->id == ATEN_select) &&
                                                        follow_part(t, node, first, count);
    t->depth--;
    return is_followed;
}

p2b_rearranged p2b_rearranged_weights(p2b_context *ctx, p2b_value *x, bool transposes)
{
    p2b_rearranged found = {0};
    trace t = {ctx};
    if (transposes && x->producer && x->producer->op->id == ATEN_permute &&
        wrapped(x->producer->arguments[1]->items[0], 2) == 1) {
        x = x->producer->arguments[0];
        transposes = false;
    }
    int rank = x->sizes.count;
    int64_t *sizes = P2B_NEW(ctx, int64_t, (size_t)rank);
    if (!p2b_sizes_static(x->sizes, sizes) || !length_of(x, 0, rank) || !follow(&t, x, 0, length_of(x, 0, rank)))
        return found;
    const p2b_tensor **pieces = P2B_NEW(ctx, const p2b_tensor *, t.runs.count);
    for (size_t i = 0; i < t.runs.count; i++) {
        const p2b_tensor *whole = t.runs.at[i].weight->tensor;
        pieces[i] =
            p2b_sliced(ctx, p2b_viewed_as(ctx, whole, 1, &whole->count), 0, t.runs.at[i].first, 1, t.runs.at[i].count);
        P2B_PUSH(ctx, found.sources, t.runs.at[i].weight);
    }
    p2b_value *only = t.runs.count == 1 ? t.runs.at[0].weight : NULL;
    found.weight = only && !transposes && p2b_sizes_equal(only->sizes, x->sizes) ? only : NULL;
    found.tensor = found.weight
                       ? only->tensor
                       : p2b_viewed_as(ctx, only ? pieces[0] : p2b_joined(ctx, pieces, t.runs.count, 0), rank, sizes);
    found.tensor = transposes ? p2b_permuted(ctx, found.tensor, (int64_t[]){1, 0}) : found.tensor;
    return found;
}
