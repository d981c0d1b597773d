/* A model that says it was rounded or quantised. A's weights are replaced by B's quantised ones, once each is shown to
 * be A's own, rounded. So the outputs need to agree only to the rounding of activations, and a fault cannot hide under
 * the much larger error of the weights. */
#include <math.h>
#include <string.h>

#include "bridge/containers/json_write.h"
#include "bridge/verify/verification.h"

/* Relative errors of one layer. Runtimes round the input of a quantised product to int8. */
static const double ACTIVATION_GRAIN = 0.008, INT8_GRAIN = 0.016, INT4_GRAIN = 0.12;
/* Where both models quantise their activations, this is enough to make some round the other way. */
static const double FLIPPING_GRAIN = 0x1p-10;

typedef struct {
    p2b_verification *v;
    p2b_json *changes;
    p2b_tensors arrays;
} request;

static void add_array(request *r, const char *role, const p2b_tensor *tensor)
{
    p2b_json_add(r->v->ctx, r->changes, "%s:%zu", role, r->arrays.count);
    P2B_PUSH(r->v->ctx, r->arrays, tensor);
}

static p2b_map *by_key(p2b_context *ctx, p2b_entries entries)
{
    p2b_map *map = p2b_map_new(ctx);
    P2B_EACH (p2b_entry *, entry, entries)
        p2b_map_put(map, entry->key, entry);
    return map;
}

static void add_state(request *r, p2b_entries entries)
{
    P2B_EACH (p2b_entry *, entry, entries)
        if (!p2b_blob_of(entry->tensor)) {
            p2b_json_add(r->v->ctx, r->changes, "{key:%s", entry->key);
            add_array(r, "values", entry->tensor);
            p2b_json_add(r->v->ctx, r->changes, "}");
        }
}

/* By source: how many of its elements B holds. Any but in a view's codes count as too many. */
static p2b_map *count_copies(p2b_context *ctx, const p2b_model *b)
{
    p2b_map *copies = p2b_map_new(ctx), *parts = p2b_map_new(ctx);
    P2B_EACH (p2b_entry *, entry, b->state)
        if (entry->encoding) {
            p2b_map_put(parts, entry->encoding->scales, entry);
            p2b_map_put(parts, entry->encoding->zeros ? entry->encoding->zeros : entry->encoding->scales, entry);
        }
    P2B_EACH (p2b_entry *, entry, b->state) {
        const p2b_encoding *e = entry->encoding;
        p2b_strings sources = entry->sources.count ? entry->sources : (p2b_strings){&entry->key, 1};
        for (size_t i = 0; i < sources.count && !p2b_map_get(parts, entry->key); i++) {
            if (!p2b_map_get(copies, sources.at[i]))
                p2b_map_put(copies, sources.at[i], P2B_NEW(ctx, double, 1));
            *(double *)p2b_map_get(copies, sources.at[i]) +=
                e && e->is_view ? (double)e->sizes[0] * (double)e->sizes[1] : INFINITY;
        }
    }
    return copies;
}

/* By first key: a JSON list of all the keys of a weight. */
static p2b_map *list_ties(p2b_context *ctx, const p2b_model *a)
{
    p2b_map *ties = p2b_map_new(ctx);
    P2B_EACH (p2b_entry *, entry, a->state) {
        if (!entry->tied_to)
            p2b_map_put(ties, entry->key, P2B_NEW(ctx, p2b_json, 1));
        p2b_json_add(ctx, p2b_map_get(ties, entry->tied_to ? entry->tied_to : entry->key), "%s", entry->key);
    }
    return ties;
}

static void add_codes(request *r, const p2b_entry *codes, const p2b_entry *scales, const p2b_entry *zeros,
                      const p2b_json *tied)
{
    const p2b_encoding *e = codes->encoding;
    const p2b_tensor *tensor = codes->tensor;
    p2b_json_add(r->v->ctx, r->changes,
                 "{key:%s tied:[%p] bits:%d block:%lld is_transposed:%i is_signed:%i sizes:[%lld %lld] offset:%lld "
                 "strides:[%lld %lld]",
                 codes->sources.at[0], tied, e->bits, (long long)e->block, e->is_transposed,
                 tensor->packing ? tensor->packing->is_signed : tensor->dtype == P2B_INT8, (long long)e->sizes[0],
                 (long long)e->sizes[1], (long long)e->offset, (long long)e->strides[0], (long long)e->strides[1]);
    add_array(r, "codes", tensor);
    add_array(r, "scales", scales->tensor);
    if (zeros)
        add_array(r, "zeros", zeros->tensor);
    p2b_json_add(r->v->ctx, r->changes, "}");
}

static double grain_of(const p2b_encoding *encoding)
{
    return encoding->bits == 4 ? INT4_GRAIN : INT8_GRAIN;
}

/* A recording must have A's own outputs. Two ONNX models, or one and its import, may hold the same codes. */
static void add_quantized(request *r)
{
    p2b_verification *v = r->v;
    p2b_map *in_a = by_key(v->ctx, v->a->state), *in_b = by_key(v->ctx, v->b->state);
    p2b_map *copies = count_copies(v->ctx, v->b), *ties = v->a->archive ? list_ties(v->ctx, v->a) : NULL;
    size_t unfollowed = 0;
    P2B_EACH (p2b_entry *, entry, v->b->state) {
        const p2b_encoding *e = entry->encoding;
        const char *key = e && entry->sources.count ? entry->sources.at[0] : NULL;
        if (!key || p2b_map_get(in_a, entry->key))
            continue;
        const p2b_entry *source = p2b_map_get(in_a, key), *scales = p2b_map_get(in_b, e->scales);
        if (ties && !v->options->record && source && !source->tied_to && scales &&
            *(double *)p2b_map_get(copies, key) <= (double)source->tensor->count) {
            add_codes(r, entry, scales, e->zeros ? p2b_map_get(in_b, e->zeros) : NULL, p2b_map_get(ties, key));
        } else {
            v->grain = fmax(v->grain, grain_of(e));
            unfollowed++;
        }
    }
    if (unfollowed)
        P2B_NOTE(v, "A cannot be run with %zu of B's quantised weights, so the tolerance allows for their rounding",
                 unfollowed);
}

static void note_grain(p2b_verification *v, const p2b_model *model)
{
    v->grain = fmax(v->grain, model->precision == P2B_FLOAT ? 0 : p2b_dtypes[model->precision].epsilon / 2);
    P2B_EACH (p2b_entry *, entry, model->state)
        v->grain = fmax(v->grain, entry->encoding ? ACTIVATION_GRAIN : 0);
}

/* A half model that was widened is still compared with one that rounds. */
static void note_weights_grain(p2b_verification *v)
{
    P2B_EACH (p2b_entry *, entry, v->a->state)
        if (v->b->precision && p2b_is_half(entry->tensor->dtype))
            v->grain = fmax(v->grain, p2b_dtypes[entry->tensor->dtype].epsilon / 2);
}

/* What a model shows of having been made smaller, by any tool. */
typedef struct {
    double weights, halves, bytes, nibbles; /* elements */
    p2b_dtype half;
    size_t quantizers;
    bool rounds_to_half;
} census;

static void count_operators(census *found, const p2b_graph *graph)
{
    P2B_EACH (p2b_node *, node, graph->nodes) {
        const char *name = node->op->name;
        const p2b_value *to = node->op->id == ONNX_Cast ? p2b_attribute(node, "to") : NULL;
        found->quantizers += strstr(name, "Quantize") || strstr(name, "NBits") || strstr(name, "QLinear") ||
                             p2b_after(name, "quantize_per");
        found->rounds_to_half |= p2b_is_kind(to, P2B_SCALAR) && p2b_is(to->scalar, P2B_HALF);
        for (size_t i = 0; i < node->argument_count; i++)
            if (p2b_graph_argument(node, i))
                count_operators(found, p2b_graph_argument(node, i));
    }
}

static census take_census(const p2b_model *model)
{
    census found = {0};
    if (!model->module)
        return found;
    P2B_EACH (p2b_weight *, weight, model->module->weights) {
        const p2b_tensor *x = weight->value->tensor;
        double count = x && x->count > 1 ? (double)x->count : 0;
        found.weights += x && x->dtype != P2B_INT64 ? count : 0;
        found.half = count > 0 && p2b_is_half(x->dtype) ? x->dtype : found.half;
        found.halves += count > 0 && p2b_is_half(x->dtype) ? count : 0;
        found.bytes += count > 0 && (x->dtype == P2B_INT8 || x->dtype == P2B_UINT8) ? count : 0;
        found.nibbles += count > 0 && x->packing ? count : 0;
    }
    count_operators(&found, model->module->graph);
    P2B_EACH (p2b_node *, node, model->module->graph->nodes)
        found.nibbles += strstr(node->op->name, "NBits") && p2b_integer_attribute(node, "bits", 4) < 8;
    return found;
}

/* One stray cast does not make B a half model: most of its weights must be halves. */
static void note_foreign_grain(p2b_verification *v)
{
    census a = take_census(v->a), b = take_census(v->b);
    double own = v->grain;
    bool is_b_half = 2 * b.halves > b.weights, is_a_half = 2 * a.halves > a.weights;
    v->has_narrow_range = own > 0 || is_a_half || is_b_half || a.rounds_to_half;
    if (is_a_half || is_b_half)
        v->grain = fmax(v->grain, p2b_dtypes[is_b_half ? b.half : a.half].epsilon / 2);
    bool is_same_arithmetic = v->a->format == P2B_ONNX && v->b->format == P2B_ONNX && a.quantizers == b.quantizers &&
                              v->options->runtime <= P2B_ONNXRUNTIME && !v->options->runner;
    if (a.quantizers && !is_same_arithmetic)
        v->grain = fmax(v->grain, FLIPPING_GRAIN);
    if (own == 0 && v->a->module && b.quantizers && b.bytes > 0 && !a.quantizers && a.bytes == 0) {
        v->grain = b.nibbles > 0 ? INT4_GRAIN : INT8_GRAIN;
        v->has_narrow_range = true;
        P2B_NOTE(v, "B is quantised and A is not, so the tolerance allows for that rounding");
    } else if (own == 0 && is_b_half && v->a->module && !a.half) {
        P2B_NOTE(v, "B has %s weights and A has not, so the tolerance allows for that rounding",
                 p2b_dtypes[b.half].name);
    }
}

void p2b_follow_changed_weights(p2b_verification *v)
{
    request r = {v, P2B_NEW(v->ctx, p2b_json, 1)};
    if (v->a->archive) {
        add_state(&r, v->a->state);
        add_state(&r, v->a->constants);
    }
    if (v->b) {
        note_grain(v, v->a);
        note_grain(v, v->b);
        note_weights_grain(v);
        add_quantized(&r);
        note_foreign_grain(v);
    }
    const char *error = r.arrays.count && v->reference ? p2b_change_weights(v->reference, r.changes, r.arrays) : NULL;
    if (error && !v->problem)
        v->problem = p2b_format(v->ctx, "B's weights do not fit A's: %.600s", error);
}

bool p2b_may_differ_in_dtype(const p2b_verification *v, p2b_dtype in_a, p2b_dtype in_b)
{
    return v->b && (v->a->precision || v->b->precision) && in_a != in_b && p2b_is_real(in_a) && p2b_is_real(in_b) &&
           p2b_has_elements(in_a) && p2b_has_elements(in_b);
}

const p2b_tensor *p2b_in_dtype(const p2b_verification *v, const p2b_tensor *x, p2b_dtype dtype)
{
    if (!p2b_may_differ_in_dtype(v, x->dtype, dtype))
        return x;
    p2b_tensor *result = p2b_tensor_new(v->ctx, dtype, x->rank, x->sizes);
    for (int64_t i = 0; i < x->count; i++) {
        double number = p2b_real_at(x, i), largest = p2b_dtypes[dtype].largest;
        p2b_store(dtype, result->elements, i,
                  p2b_real_number(isfinite(number) ? fmax(-largest, fmin(number, largest)) : number));
    }
    return result;
}
