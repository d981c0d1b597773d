#include "exporters/weights/derivations.h"

enum {
    MOST_STEPS_BACK = 64,
    MOST_SOURCES = 64,
    MOST_READINGS = 32, /* of all weights, before anything is written */
    READING_ALLOWANCE = 1 << 26,
    SCANNED_BYTES = 1 << 20,
};

struct p2b_derivations {
    p2b_map *by_value;
    p2b_derivation none;
    p2b_reader *reader;
    char *block;
    double budget; /* in steps of recipes */
};

static struct p2b_derivations *known_to(const p2b_call *c)
{
    p2b_exporter *exporter = p2b_exporter_of(c);
    if (exporter->derivations)
        return exporter->derivations;
    struct p2b_derivations *known = exporter->derivations = P2B_NEW(c->ctx, struct p2b_derivations, 1);
    *known = (struct p2b_derivations){p2b_map_new(c->ctx), .reader = p2b_reader_new(c->ctx),
                                      P2B_NEW(c->ctx, char, SCANNED_BYTES), READING_ALLOWANCE};
    P2B_EACH (p2b_weight *, weight, exporter->module->weights)
        if (!weight->tied_to) {
            p2b_derivation *own = p2b_duplicate(c->ctx, &(p2b_derivation){weight->value->tensor}, 1, sizeof *own);
            P2B_PUSH(c->ctx, own->sources, weight);
            p2b_map_put_for(known->by_value, weight->value, own);
            known->budget += own->tensor ? MOST_READINGS * (double)own->tensor->count : 0;
        }
    for (size_t i = 0; i < exporter->module->mutations.count; i++)
        if (exporter->module->mutations.at[i].weight)
            p2b_map_put_for(known->by_value, exporter->module->mutations.at[i].weight->value, &known->none);
    return known;
}

static bool add_sources(p2b_context *ctx, p2b_derivation *to, const p2b_derivation *from)
{
    P2B_EACH (p2b_weight *, source, from->sources) {
        bool is_new = true;
        P2B_EACH (p2b_weight *, listed, to->sources)
            is_new &= listed != source;
        if (is_new)
            P2B_PUSH(ctx, to->sources, source);
    }
    return to->sources.count <= MOST_SOURCES;
}

static const p2b_derivation *derivation_of(const p2b_call *c, const p2b_value *x, int steps);

static p2b_derivation follow(const p2b_call *c, const p2b_value *x, int steps)
{
    p2b_node *node = x->producer;
    p2b_derivation found = {0};
    if (x->tensor || !node || !node->op->id || steps > MOST_STEPS_BACK)
        return (p2b_derivation){p2b_is_folded(x) ? x->tensor : NULL};
    if (!x->sizes.at || !p2b_sizes_static(x->sizes, NULL))
        return found;
    for (size_t i = 0; i < p2b_input_count(node); i++)
        if (node->arguments[i] && !derivation_of(c, node->arguments[i], steps + 1))
            return found;
    const p2b_tensor **inputs = P2B_NEW(c->ctx, const p2b_tensor *, p2b_input_count(node));
    for (size_t i = 0; i < p2b_input_count(node); i++) {
        const p2b_derivation *input = node->arguments[i] ? derivation_of(c, node->arguments[i], steps + 1) : NULL;
        if (input && !add_sources(c->ctx, &found, input))
            return found;
        inputs[i] = input ? input->tensor : NULL;
    }
    P2B_EACH (p2b_value *, result, p2b_items(&node->result))
        found.tensor = result == x ? p2b_recipe_for(c, node, inputs, result_index) : found.tensor;
    return found;
}

static const p2b_derivation *derivation_of(const p2b_call *c, const p2b_value *x, int steps)
{
    struct p2b_derivations *known = known_to(c);
    const p2b_derivation *found = p2b_map_get_for(known->by_value, x = p2b_current(x));
    if (!found) {
        p2b_derivation made = follow(c, x, steps);
        found = made.tensor ? p2b_duplicate(c->ctx, &made, 1, sizeof made) : &known->none;
        p2b_map_put_for(known->by_value, x, found);
    }
    return found->tensor && found->tensor->count ? found : NULL;
}

const p2b_derivation *p2b_derivation_of(const p2b_call *c, const p2b_value *x)
{
    return p2b_is_kind(x, P2B_TENSOR) ? derivation_of(c, x, 0) : NULL;
}

void p2b_note_derived(const p2b_call *c, const p2b_value *x, const p2b_derivation *derivation)
{
    p2b_map_put_for(known_to(c)->by_value, x, derivation);
}

p2b_weight *p2b_main_source(const p2b_derivation *derivation, bool needs_state)
{
    p2b_weight *main = NULL;
    P2B_EACH (p2b_weight *, source, derivation->sources)
        if ((!needs_state || p2b_is_state(source)) &&
            (!main || source->value->tensor->count > main->value->tensor->count))
            main = source;
    return main;
}

static bool may_read(struct p2b_derivations *known, const p2b_tensor *tensor, int64_t terms)
{
    double work = (double)tensor->count * (double)terms * (tensor->kind == P2B_DERIVED ? tensor->recipe.cost : 1);
    if (work > known->budget)
        return false;
    known->budget -= work;
    p2b_open_elements(tensor);
    return true;
}

bool p2b_scan(const p2b_call *c, const p2b_tensor *tensor, int64_t unit,
              bool (*take)(void *data, const void *elements, int64_t count), void *data)
{
    struct p2b_derivations *known = known_to(c);
    if (tensor->elements)
        return take(data, tensor->elements, tensor->count);
    int64_t most = SCANNED_BYTES / (int64_t)p2b_dtypes[tensor->dtype].size / unit * unit;
    bool all = !tensor->count || (most && may_read(known, tensor, 1));
    for (int64_t first = 0; all && first < tensor->count; first += most) {
        int64_t count = p2b_least(most, tensor->count - first);
        p2b_read_block(known->reader, tensor, first, count, known->block);
        all = take(data, known->block, count);
    }
    return all;
}

typedef struct {
    p2b_dtype dtype;
    int64_t length;
    bool (*holds)(p2b_dtype dtype, const char *row, int64_t length);
} row_test;

static bool test_rows(void *data, const void *elements, int64_t count)
{
    const row_test *test = data;
    bool all = true;
    for (int64_t at = 0; all && at < count; at += test->length)
        all =
            test->holds(test->dtype, (const char *)elements + at * (int64_t)p2b_dtypes[test->dtype].size, test->length);
    return all;
}

bool p2b_holds_for_rows(const p2b_call *c, const p2b_tensor *tensor, int64_t length,
                        bool (*holds)(p2b_dtype dtype, const char *row, int64_t length))
{
    return p2b_scan(c, tensor, length, test_rows, &(row_test){tensor->dtype, length, holds});
}

const p2b_tensor *p2b_evaluated(const p2b_call *c, const p2b_tensor *tensor, int64_t terms)
{
    if (!tensor || tensor->elements)
        return tensor;
    if (!may_read(known_to(c), tensor, terms))
        return NULL;
    p2b_tensor *copy = p2b_tensor_new(c->ctx, tensor->dtype, tensor->rank, tensor->sizes);
    p2b_read_block(known_to(c)->reader, tensor, 0, tensor->count, copy->elements);
    return copy;
}
