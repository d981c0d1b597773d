/* An archive without data does not say which keys are tied. Its graph does: it reads one key for all of a group. */
#include <string.h>

#include "bridge/base/limits.h"
#include "bridge/base/report.h"
#include "bridge/formats/safetensors/checkpoint.h"
#include "bridge/weights/convert.h"

enum {
    MOST_SHOWN = 3
};

typedef struct {
    p2b_context *ctx;
    p2b_module *module;
    const p2b_checkpoint *checkpoint;
    p2b_map *by_key, *by_value;
    p2b_map *read;    /* the weights that the graph reads */
    p2b_map *leaders; /* by weight: one that it is tied to */
    p2b_map *stored;  /* by leader: the last tensor that the checkpoint has for its group */
} loading;

static p2b_weight *leader_of(const loading *l, p2b_weight *weight)
{
    p2b_weight *leader = weight;
    while (p2b_map_get_for(l->leaders, leader))
        leader = p2b_map_get_for(l->leaders, leader);
    if (leader != weight)
        p2b_map_put_for(l->leaders, weight, leader);
    return leader;
}

static bool lacks_data(const p2b_weight *weight)
{
    return p2b_lacks_data(weight->value->tensor);
}

static bool may_be_tied(const p2b_weight *a, const p2b_weight *b)
{
    return a && b && p2b_is_state(a) && p2b_is_state(b) && a->value->dtype == b->value->dtype &&
           p2b_sizes_equal(a->value->sizes, b->value->sizes);
}

static void tie(const loading *l, p2b_weight *a, p2b_weight *b)
{
    if (leader_of(l, a) != leader_of(l, b))
        p2b_map_put_for(l->leaders, leader_of(l, a), leader_of(l, b));
}

static void note_read(void *data, p2b_value *x)
{
    const loading *l = data;
    p2b_weight *weight = p2b_map_get_for(l->by_value, p2b_current(x));
    if (weight)
        p2b_map_put_for(l->read, weight, weight);
}

static const char *last_name(const char *key)
{
    return strrchr(key, '.') ? strrchr(key, '.') + 1 : key;
}

/* A layer that leaves its own weight unread, and reads another module's of that name and type. */
static void tie_by_readers(const loading *l, const p2b_node *node)
{
    for (size_t i = 0; node->origin->module_path && i < node->argument_count; i++) {
        p2b_weight *read = p2b_map_get_for(l->by_value, p2b_current(node->arguments[i]));
        p2b_weight *own =
            read ? p2b_map_get(l->by_key, p2b_format(l->ctx, "%s.%s", node->origin->module_path, last_name(read->key)))
                 : NULL;
        bool are_both_stored =
            own && p2b_map_get(l->checkpoint->tensors, read->key) && p2b_map_get(l->checkpoint->tensors, own->key);
        if (may_be_tied(read, own) && !are_both_stored && lacks_data(read) && !p2b_map_get_for(l->read, own))
            tie(l, own, read);
    }
}

static void tie_by_storage(const loading *l)
{
    p2b_map *owners = p2b_map_new(l->ctx);
    P2B_EACH (p2b_weight *, weight, l->module->weights) {
        const p2b_tensor *stored = p2b_map_get(l->checkpoint->tensors, weight->key);
        if (stored && may_be_tied(weight, p2b_map_get_for(owners, stored)))
            tie(l, weight, p2b_map_get_for(owners, stored));
        else if (stored)
            p2b_map_put_for(owners, stored, weight);
    }
}

static void find_stored(const loading *l)
{
    P2B_EACH (p2b_weight *, weight, l->module->weights)
        if (p2b_map_get(l->checkpoint->tensors, weight->key))
            p2b_map_put_for(l->stored, leader_of(l, weight), p2b_map_get(l->checkpoint->tensors, weight->key));
}

static void **slot_for_type(p2b_map *map, const p2b_value *x)
{
    intptr_t type[1 + P2B_MAX_RANK] = {x->dtype};
    memcpy(type + 1, x->sizes.at, (size_t)x->sizes.count * sizeof *type);
    return p2b_map_slot(map, type, (size_t)(1 + x->sizes.count) * sizeof *type);
}

/* The stored key may belong to a module that is never called, as T5's `shared` or the head around BERT's decoder. It
 * must be the only one of its type that is stored and unread, and the group must be tied already, or lie within it. */
static void tie_to_unread(const loading *l)
{
    static const p2b_weight SEVERAL = {0};
    p2b_map *spares = p2b_map_new(l->ctx), *members = p2b_map_new(l->ctx);
    P2B_EACH (p2b_weight *, weight, l->module->weights) {
        if (leader_of(l, weight) != weight)
            p2b_map_put_for(members, leader_of(l, weight), weight);
        else if (p2b_is_state(weight) && p2b_map_get_for(l->stored, weight) && !p2b_map_get_for(l->read, weight))
            *slot_for_type(spares, weight->value) = *slot_for_type(spares, weight->value) ? (void *)&SEVERAL : weight;
    }
    P2B_EACH (p2b_weight *, weight, l->module->weights) {
        p2b_weight *spare = *slot_for_type(spares, weight->value);
        if (!spare || spare == &SEVERAL || !lacks_data(weight) || !may_be_tied(spare, weight) ||
            !p2b_map_get_for(l->read, weight) || p2b_map_get_for(l->stored, leader_of(l, weight)) ||
            !p2b_same_text(last_name(spare->key), last_name(weight->key)))
            continue;
        size_t owner = (size_t)(last_name(spare->key) - spare->key);
        if (!p2b_map_get_for(members, weight) && (!owner || strncmp(spare->key, weight->key, owner) != 0))
            continue;
        p2b_warn(l->ctx,
                 p2b_format(l->ctx, "`%s` is not in %s, and is taken to be tied to `%s`, which nothing else reads",
                            weight->key, l->checkpoint->path, spare->key));
        tie(l, weight, spare);
        *slot_for_type(spares, weight->value) = NULL;
    }
}

static void find_ties(const loading *l)
{
    p2b_visit_graph(l->module->graph, NULL, note_read, (void *)l);
    P2B_EACH (p2b_weight *, weight, l->module->weights) {
        const char *alias = p2b_map_get(l->checkpoint->aliases, weight->key);
        p2b_weight *other = weight->tied_to ? (p2b_weight *)weight->tied_to
                            : alias         ? p2b_map_get(l->by_key, alias)
                                            : NULL;
        if (weight->tied_to || (may_be_tied(weight, other) && !p2b_map_get(l->checkpoint->tensors, weight->key)))
            tie(l, weight, other);
    }
    tie_by_storage(l);
    P2B_EACH (p2b_node *, node, l->module->graph->nodes)
        tie_by_readers(l, node);
    find_stored(l);
    tie_to_unread(l);
}

static const char *describe_sizes(p2b_context *ctx, const p2b_tensor *tensor)
{
    p2b_buffer text = {0};
    p2b_append(ctx, &text, "%s[", tensor->dtype ? p2b_dtypes[tensor->dtype].name : "an unknown dtype");
    for (int axis = 0; axis < tensor->rank; axis++)
        p2b_append(ctx, &text, "%s%lld", axis ? ", " : "", (long long)tensor->sizes[axis]);
    p2b_append(ctx, &text, "]");
    return text.at;
}

static bool is_convertible(p2b_dtype dtype)
{
    return p2b_is_real(dtype) && !p2b_is_float8(dtype);
}

/* NULL if the weight can be had. */
static const char *problem_with(const loading *l, const p2b_weight *weight, const p2b_tensor *stored)
{
    const p2b_tensor *own = weight->value->tensor;
    if (!stored)
        return p2b_is_state(weight) ? "is missing"
               : lacks_data(weight) ? "has no data, and no checkpoint holds a constant or a non-persistent buffer: "
                                      "trace with a real one"
                                    : NULL;
    bool fits = stored->rank == own->rank &&
                (!own->rank || !memcmp(stored->sizes, own->sizes, (size_t)own->rank * sizeof *own->sizes)) &&
                (stored->dtype == own->dtype || (is_convertible(stored->dtype) && is_convertible(own->dtype)));
    return fits ? NULL
                : p2b_format(l->ctx, "is %s there, but %s in the archive", describe_sizes(l->ctx, stored),
                             describe_sizes(l->ctx, own));
}

static const p2b_tensor *stored_for(const loading *l, p2b_weight *weight)
{
    return p2b_is_state(weight) || lacks_data(weight) ? p2b_map_get_for(l->stored, leader_of(l, weight)) : NULL;
}

/* NULL if there are none. */
static const char *describe_strangers(const loading *l)
{
    p2b_buffer text = {0};
    size_t count = 0;
    P2B_EACH (const char *, key, l->checkpoint->keys)
        if (!p2b_map_get(l->by_key, key) && count++ < MOST_SHOWN)
            p2b_append(l->ctx, &text, "%s`%s`", text.count ? ", " : "", key);
    return count ? p2b_format(l->ctx, "%s has %zu %s that the model lacks: %s%s", l->checkpoint->path, count,
                              count > 1 ? "keys" : "key", text.at, count > MOST_SHOWN ? ", ..." : "")
                 : NULL;
}

static void require_all(const loading *l)
{
    size_t count = 0;
    P2B_EACH (p2b_weight *, weight, l->module->weights) {
        const char *problem = problem_with(l, weight, stored_for(l, weight));
        if (problem)
            p2b_add_detail(l->ctx, p2b_format(l->ctx, "`%s` %s", weight->key, problem));
        count += problem != NULL;
    }
    const char *strangers = describe_strangers(l);
    if (strangers)
        (count ? p2b_add_detail : p2b_warn)(l->ctx, strangers);
    if (count)
        p2b_fail(l->ctx, P2B_INVALID, "%s does not fit the model:", l->checkpoint->path);
}

void p2b_take_state(p2b_module *module, const p2b_checkpoint *checkpoint)
{
    p2b_context *ctx = module->ctx;
    loading l = {ctx,
                 module,
                 checkpoint,
                 p2b_map_new(ctx),
                 p2b_map_new(ctx),
                 p2b_map_new(ctx),
                 p2b_map_new(ctx),
                 p2b_map_new(ctx)};
    P2B_EACH (p2b_weight *, weight, module->weights) {
        p2b_map_put(l.by_key, weight->key, weight);
        if (!weight->tied_to)
            p2b_map_put_for(l.by_value, weight->value, weight);
    }
    find_ties(&l);
    require_all(&l);
    p2b_map *firsts = p2b_map_new(ctx);
    P2B_EACH (p2b_weight *, weight, module->weights) {
        const p2b_tensor *stored = stored_for(&l, weight);
        const p2b_weight *first = p2b_map_get_for(firsts, leader_of(&l, weight));
        if (first) {
            weight->value->replacement = weight->value == first->value ? NULL : first->value;
            weight->value = first->value;
            weight->tied_to = first;
        } else if (stored) {
            p2b_map_put_for(firsts, leader_of(&l, weight), weight);
            weight->value->tensor = p2b_converted(ctx, stored, weight->value->dtype);
        }
    }
}
