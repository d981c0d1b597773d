/* Which stored tensors become state or constants, and under which keys. */
#include <string.h>

#include "bridge/formats/pt2/identifiers.h"
#include "bridge/platform/system.h"
#include "bridge/weights/stream.h"
#include "importers/driver/translation.h"

enum {
    LARGEST_INLINED = 1 << 16
};

static bool is_trainable(const p2b_value *value)
{
    return p2b_dtypes[value->dtype].category >= P2B_REAL;
}

/* Export folded a factory call or a Python number into this constant, so that is what it becomes again. */
static p2b_value *as_factory(p2b_translation *t, p2b_value *value)
{
    const p2b_tensor *tensor = value->tensor;
    size_t width = p2b_dtypes[tensor->dtype].size, bytes = (size_t)p2b_tensor_bytes(tensor);
    if (!bytes || bytes > LARGEST_INLINED || !p2b_has_elements(tensor->dtype) || tensor->dtype == P2B_UINT64)
        return value;
    const char *elements = p2b_tensor_load(t->ctx, tensor);
    if (memcmp(elements, elements + width, bytes - width) != 0)
        return value;
    const p2b_call *c = &t->boundary;
    p2b_number number = p2b_load(tensor->dtype, elements, 0);
    p2b_value *fill = p2b_is_real(tensor->dtype) ? P2B_VALUE(c, number.real) : P2B_VALUE(c, number.integer);
    p2b_map_put_for(t->settings, value, value);
    return tensor->rank ? ATEN(c, full, value->sizes, fill, tensor->dtype)
                        : ATEN(c, scalar_tensor, fill, tensor->dtype);
}

/* The same bytes in the dtype that the program had, which nodes view as the graph's again. */
static p2b_value *in_true_dtype(p2b_translation *t, p2b_value *held, p2b_holding holding)
{
    p2b_value *weight = p2b_true_type(t->ctx, held, holding);
    if (!weight)
        return held;
    weight->name = held->name;
    p2b_map_put_for(t->settings, held, held);
    p2b_map_put_for(t->translated, held, p2b_as_held(t, weight, held));
    return weight;
}

/* The weights that our metadata lists come first, in its order. The graph decides what is state. */
void p2b_prepare_weights(p2b_translation *t)
{
    p2b_context *ctx = t->ctx;
    p2b_map *stored = p2b_map_new(ctx), *firsts = p2b_map_new(ctx), *updated = p2b_map_new(ctx);
    P2B_EACH (p2b_port_note *, output, t->notes->outputs)
        if (output->updates_weight)
            p2b_map_put(updated, output->updates_weight, output);
    P2B_EACH (p2b_weight *, weight, t->source->weights)
        if (!p2b_map_get(stored, weight->key))
            p2b_map_put(stored, weight->key, weight);
    P2B_EACH (p2b_weight_note *, note, t->notes->weights) {
        const p2b_weight *found = p2b_map_get(stored, note->value);
        p2b_weight weight = {note->key, note->kind, .position = note->position};
        /* An archive's signature has no mutation of a constant. */
        if (weight.kind == P2B_TENSOR_CONSTANT && p2b_map_get(updated, note->key))
            weight.kind = P2B_NON_PERSISTENT_BUFFER;
        if (!found || p2b_is_state(found) != p2b_is_state(&weight) || p2b_map_get(t->noted_weights, note->key))
            continue;
        weight.requires_grad = note->requires_grad && is_trainable(found->value);
        weight.tied_to = p2b_map_get_for(firsts, found->value);
        weight.value = weight.tied_to ? weight.tied_to->value : in_true_dtype(t, found->value, note->holding);
        p2b_weight *added = p2b_duplicate(ctx, &weight, 1, sizeof weight);
        P2B_PUSH(ctx, t->module->weights, added);
        p2b_map_put(t->noted_weights, note->key, added);
        if (!weight.tied_to)
            p2b_map_put_for(firsts, found->value, added);
        if (weight.kind != P2B_TENSOR_CONSTANT)
            p2b_map_put_for(t->opaque, found->value, added);
    }
    P2B_EACH (p2b_weight *, weight, t->source->weights) {
        bool was_folded = t->notes->are_present && !p2b_is_state(weight) && !p2b_map_get_for(firsts, weight->value);
        if (!p2b_map_get_for(t->translated, weight->value))
            p2b_map_put_for(t->translated, weight->value, was_folded ? as_factory(t, weight->value) : weight->value);
    }
}

typedef struct {
    p2b_context *ctx;
    p2b_map *is_used;
    p2b_values used;
} usage;

static void note_use(void *data, p2b_value *value)
{
    usage *found = data;
    if (value->kind != P2B_TENSOR || !value->tensor || p2b_map_get_for(found->is_used, value))
        return;
    p2b_map_put_for(found->is_used, value, value);
    P2B_PUSH(found->ctx, found->used, value);
}

static void add_weight(p2b_translation *t, p2b_map *added, p2b_weight weight)
{
    if (p2b_map_get_for(added, weight.value))
        return;
    p2b_map_put_for(added, weight.value, weight.value);
    P2B_PUSH(t->ctx, t->module->weights, p2b_duplicate(t->ctx, &weight, 1, sizeof weight));
}

/* State comes first, so that a constant never takes a name from it. */
static void choose_keys(p2b_translation *t)
{
    p2b_context *ctx = t->ctx;
    P2B_VECTOR(p2b_weight *) ordered = {0};
    p2b_strings keys = {0};
    for (int is_state = 1; is_state >= 0; is_state--)
        P2B_EACH (p2b_weight *, weight, t->module->weights)
            if (p2b_is_state(weight) == is_state) {
                p2b_require_utf8(ctx, weight->key);
                P2B_PUSH(ctx, ordered, weight);
                P2B_PUSH(ctx, keys, weight->key);
            }
    p2b_legalize_keys(ctx, keys);
    P2B_EACH (p2b_weight *, weight, ordered) {
        weight->key = keys.at[weight_index];
        t->module->weights.at[weight_index] = weight;
        if (weight->value->name && !weight->tied_to && !p2b_same_text(weight->key, weight->value->name))
            p2b_map_put(t->module->onnx_keys, weight->key, weight->value->name);
    }
}

/* A number such as an epsilon would not survive training. */
static p2b_weight with_its_kind(const p2b_translation *t, p2b_weight weight)
{
    const p2b_value *value = weight.value;
    bool is_learnt = is_trainable(value) && value->tensor->count != 1 && !p2b_map_get_for(t->statistics, value);
    if (weight.kind == P2B_PARAMETER || (t->options->trains_constants && is_learnt))
        weight.kind = is_learnt ? P2B_PARAMETER : P2B_BUFFER;
    weight.requires_grad = weight.kind == P2B_PARAMETER;
    return weight;
}

static void train_chosen(const p2b_translation *t, const char *pattern)
{
    bool has_matched = false;
    P2B_EACH (p2b_weight *, weight, t->module->weights)
        if (is_trainable(weight->value) && p2b_matches_glob(pattern, weight->key)) {
            weight->kind = P2B_PARAMETER;
            has_matched = weight->requires_grad = true;
        }
    if (!has_matched)
        p2b_fail(t->ctx, P2B_USAGE, "--trainable %s: no weight of real numbers has such a name", pattern);
}

void p2b_choose_weights(p2b_translation *t)
{
    usage found = {t->ctx, p2b_map_new(t->ctx)};
    p2b_map *added = p2b_map_new(t->ctx);
    size_t unnamed = 0;
    p2b_visit_graph(t->module->graph, NULL, note_use, &found);
    P2B_EACH (p2b_weight *, weight, t->module->weights)
        p2b_map_put_for(added, weight->value, weight);
    P2B_EACH (p2b_weight *, weight, t->source->weights) {
        p2b_value *value = weight->value;
        if (p2b_map_get_for(found.is_used, value) || !p2b_map_get_for(t->settings, value))
            add_weight(t, added, with_its_kind(t, *weight));
    }
    P2B_EACH (p2b_value *, value, found.used)
        if (!p2b_map_get_for(added, value)) {
            const char *key = value->name ? value->name : p2b_format(t->ctx, "lifted_tensor_%zu", unnamed++);
            p2b_weight constant = {key, P2B_TENSOR_CONSTANT, false, value};
            add_weight(t, added, value->name ? with_its_kind(t, constant) : constant);
        }
    P2B_EACH (const char *, pattern, t->options->trainables)
        train_chosen(t, pattern);
    choose_keys(t);
}
