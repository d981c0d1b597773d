/* Gives each layer its place among the submodules, and then each other weight. */
#include <string.h>

#include "bridge/formats/python/layer_kinds.h"
#include "bridge/weights/stream.h"

enum {
    MOST_SETTING_ELEMENTS = 64
};

#define BATCH_COUNT "num_batches_tracked"

typedef P2B_VECTOR(p2b_part *) part_list;

typedef struct {
    p2b_python *py;
    p2b_context *ctx;
    P2B_VECTOR(p2b_candidate *) layers;
    p2b_map *weights, *holders; /* by value: its weight, and all its parts */
    p2b_map *products;          /* by value: how often it is the second operand of one */
    p2b_map *chains, *is_read;  /* by value: the recurrent layer that gives it; whether a node so far reads it */
    p2b_map *built, *consumed;
} planner;

static const char *key_of(const planner *p, const p2b_slot *slot)
{
    return ((const p2b_weight *)p2b_map_get_for(p->weights, slot->stored.sources.at[0]))->key;
}

static const char *last_name(const char *key)
{
    return strrchr(key, '.') ? strrchr(key, '.') + 1 : key;
}

static const char *owner_in(p2b_context *ctx, const char *key)
{
    return strrchr(key, '.') ? p2b_substring(ctx, key, (size_t)(strrchr(key, '.') - key)) : "";
}

static const char *constructor_of(const planner *p, const p2b_candidate *layer)
{
    const p2b_tensor *first = layer->slots.at[0].stored.tensor;
    const p2b_weight *weight = p2b_map_get_for(p->weights, layer->slots.at[0].stored.sources.at[0]);
    p2b_buffer text = {0};
    p2b_append(p->ctx, &text, "nn.%s(", layer->kind);
    if (layer->is_recurrent)
        p2b_append(p->ctx, &text, "%lld, ", (long long)first->sizes[1]);
    p2b_append(p->ctx, &text, "%s", layer->settings);
    if (layer->is_recurrent && layer->nodes.count > 1)
        p2b_append(p->ctx, &text, ", num_layers=%zu", layer->nodes.count);
    if (first->dtype != P2B_FLOAT)
        p2b_append(p->ctx, &text, ", dtype=torch.%s", p2b_dtypes[first->dtype].name);
    bool is_number =
        !p->py->keeps_keys && first->count == 1 && p2b_is_state(weight); /* which an archive does not train */
    p2b_append(p->ctx, &text, ")%s", weight->requires_grad || is_number ? "" : ".requires_grad_(False)");
    return text.at;
}

/* Whether the submodule has exactly the layer's tensors. */
static bool has_slots(const p2b_part *part, const p2b_candidate *layer)
{
    const p2b_part *first = p2b_child(part, layer->slots.at[0].name), *count = p2b_child(part, BATCH_COUNT);
    for (size_t i = 0; i < layer->slots.count; i++) {
        const p2b_slot *slot = &layer->slots.at[i];
        const p2b_part *child = p2b_child(part, slot->name);
        if (!child || !child->value || child->value != slot->stored.weight ||
            child->kind != (slot->is_buffer ? P2B_BUFFER : P2B_PARAMETER) ||
            (!slot->is_buffer && child->requires_grad != first->requires_grad))
            return false;
    }
    return part->parent && part->children.count == layer->slots.count + layer->counts_batches &&
           (!layer->counts_batches || (count && count->kind == P2B_BUFFER));
}

static p2b_part *existing_part(const planner *p, const p2b_candidate *layer, const char *constructor)
{
    const part_list *holders = p2b_map_get_for(p->holders, layer->slots.at[0].stored.weight);
    p2b_part *alike = NULL;
    for (size_t i = 0; holders && i < holders->count; i++) {
        p2b_part *part = holders->at[i]->parent;
        if (has_slots(part, layer) && !part->constructor)
            return part;
        alike = has_slots(part, layer) && p2b_same_text(part->constructor, constructor) ? part : alike;
    }
    return alike;
}

/* A key of PyTorch's that the layer would have to change, or whose tensor it would. */
static bool would_lose_key(const planner *p, const p2b_slot *slot)
{
    const char *key = key_of(p, slot), *name = last_name(key);
    bool is_pytorchs = name != key && (p2b_ends_with(name, "weight") || p2b_ends_with(name, "bias") ||
                                       p2b_after(name, "weight_") || p2b_after(name, "bias_"));
    bool is_folded_bias = p2b_same_text(name, "weight_bias");
    return is_pytorchs && !is_folded_bias && (!slot->stored.weight || !p2b_same_text(name, slot->name));
}

/* A copy in another layout would train apart from the weight's other uses. */
static bool would_untie(const planner *p, const p2b_candidate *layer)
{
    const p2b_rearranged *stored = &layer->slots.at[0].stored;
    const int *products = p2b_map_get_for(p->products, stored->sources.at[0]);
    return !stored->weight && !layer->is_recurrent && stored->sources.at[0]->uses > (*products ? *products : 1);
}

static const char *named_by_key(const planner *p, const p2b_candidate *layer)
{
    for (size_t i = 0; i < layer->slots.count; i++) {
        const char *key = key_of(p, &layer->slots.at[i]);
        if (last_name(key) != key && p2b_same_text(last_name(key), layer->slots.at[i].name))
            return owner_in(p->ctx, key);
    }
    return NULL;
}

/* Without the words by which frameworks tell a layer's tensors apart. */
static const char *stem_of(p2b_context *ctx, const char *key)
{
    static const char ROLES[] = "w W weight weights kernel scale gamma embeddings const ReadVariableOp MatMul Conv2D";
    char *path = p2b_format(ctx, "%s", key);
    for (char *slash = path; (slash = strchr(slash, '/'));)
        *slash = '.';
    p2b_buffer stem = {0};
    P2B_EACH (const char *, part, p2b_split(ctx, path, '.')) {
        p2b_strings words = p2b_split(ctx, p2b_python_name(ctx, part), '_');
        size_t kept = 0;
        while (kept < words.count && !p2b_has_word(ROLES, words.at[kept]))
            kept++;
        for (size_t i = 0; i < kept && *words.at[0]; i++)
            p2b_append(ctx, &stem, "%s%s", i ? "_" : stem.count ? "." : "", words.at[i]);
    }
    return !stem.count || *stem.at <= '9' || p2b_after(stem.at, "onnx_") || p2b_after(stem.at, "val_") ||
                   p2b_after(stem.at, "lifted_")
               ? NULL
               : stem.at;
}

static const char *as_path(p2b_context *ctx, const char *scope)
{
    p2b_buffer path = {0};
    P2B_EACH (const char *, part, p2b_split(ctx, scope, '.'))
        p2b_append(ctx, &path, "%s%s", part_index ? "." : "", p2b_python_name(ctx, part));
    return path.at;
}

static const char *path_for(const planner *p, const p2b_candidate *layer)
{
    const char *path = named_by_key(p, layer), *scope = layer->nodes.at[0]->origin->module_path;
    path = path ? path : scope ? as_path(p->ctx, scope) : stem_of(p->ctx, key_of(p, &layer->slots.at[0]));
    return path ? path : p2b_lower_case(p->ctx, layer->kind);
}

static p2b_part *new_part(planner *p, const p2b_candidate *layer, const char *constructor)
{
    p2b_buffer signature = {0};
    p2b_append(p->ctx, &signature, "%s", constructor);
    for (size_t i = 0; i < layer->slots.count; i++) {
        const p2b_slot *slot = &layer->slots.at[i];
        if (would_lose_key(p, slot) || slot->stored.tensor->dtype != layer->slots.at[0].stored.tensor->dtype)
            return NULL;
        const p2b_node *node = layer->nodes.at[0];
        bool is_whole =
            slot->stored.weight || (!i && !layer->is_recurrent &&
                                    slot->stored.sources.at[0] == node->arguments[node->op->id == ATEN_addmm ? 2 : 1]);
        p2b_append(p->ctx, &signature, " %d%p", !slot->stored.weight,
                   is_whole ? (void *)slot->stored.sources.at[0] : (void *)slot);
    }
    p2b_part *part = p2b_map_get(p->built, signature.at);
    if (part || would_untie(p, layer))
        return part;
    p2b_map_put(p->built, signature.at, part = p2b_add_part(p->py, path_for(p, layer)));
    for (size_t i = 0; i < layer->slots.count; i++) {
        const p2b_slot *slot = &layer->slots.at[i];
        p2b_weight like = {.kind = slot->is_buffer ? P2B_BUFFER : P2B_PARAMETER, .value = slot->stored.weight};
        p2b_hold_tensor(p->py, p2b_add_child(p->py, part, slot->name), slot->stored.tensor, &like);
        P2B_EACH (p2b_value *, source, slot->stored.sources)
            p2b_map_put_for(p->consumed, source, source);
    }
    if (layer->counts_batches)
        p2b_hold_tensor(p->py, p2b_add_child(p->py, part, BATCH_COUNT), p2b_tensor_new(p->ctx, P2B_INT64, 0, NULL),
                        &(p2b_weight){.kind = P2B_BUFFER});
    return part;
}

static bool is_zero(const p2b_value *x)
{
    while (x->producer && x->producer->op->view && p2b_is_kind(x->producer->arguments[0], P2B_TENSOR))
        x = x->producer->arguments[0];
    p2b_op_id op = x->producer ? x->producer->op->id : P2B_NO_OP;
    return op == ATEN_zeros || ((op == ATEN_full || op == ATEN_scalar_tensor) &&
                                p2b_is(x->producer->arguments[op == ATEN_full]->scalar, 0));
}

/* Gives the last node the states of all levels: those of each kind together. */
static p2b_value *gather_states(p2b_context *ctx, const p2b_candidate *layer)
{
    size_t depth = layer->nodes.count;
    p2b_node *last = layer->nodes.at[depth - 1];
    size_t kinds = last->result->count - 1;
    p2b_value *first = p2b_list(ctx, NULL, kinds * depth), *results = p2b_list(ctx, NULL, 1 + kinds * depth);
    bool are_zeros = true;
    results->items[0] = last->result->items[0];
    for (size_t i = 0; i < first->count; i++) {
        p2b_node *level = layer->nodes.at[i % depth];
        are_zeros &= is_zero(first->items[i] = p2b_items(&level->arguments[1]).at[i / depth]);
        results->items[1 + i] = level->result->items[1 + i / depth];
    }
    p2b_set_result(last, results);
    return are_zeros ? NULL : first;
}

static bool place(planner *p, const p2b_candidate *layer)
{
    const char *constructor = constructor_of(p, layer);
    p2b_part *part = (p->py->keeps_keys ? existing_part(p, layer, constructor) : new_part(p, layer, constructor));
    if (!part)
        return false;
    part->constructor = constructor;
    p2b_node *last = layer->nodes.at[layer->nodes.count - 1];
    p2b_value *states = layer->is_recurrent ? gather_states(p->ctx, layer) : NULL;
    P2B_EACH (p2b_node *, node, layer->nodes) {
        memset((void *)node->arguments, 0, node->argument_count * sizeof(p2b_value *));
        node->is_placed = node == last;
    }
    last->arguments[0] = layer->input;
    last->arguments[1] = states;
    p2b_layer call = {part, layer->is_recurrent ? layer->nodes.count : 0};
    p2b_map_put_for(p->py->layers, last, p2b_duplicate(p->ctx, &call, 1, sizeof call));
    return true;
}

static void note_read(void *planner_, p2b_value *value)
{
    p2b_map_put_for(((planner *)planner_)->is_read, value, value);
}

static bool joins_chain(const planner *p, p2b_candidate *chain, const p2b_candidate *next)
{
    p2b_node *node = next->nodes.at[0], *first = chain->nodes.at[0];
    P2B_EACH (p2b_node *, level, chain->nodes)
        for (size_t i = 1; i < level->result->count; i++)
            if (p2b_map_get_for(p->is_read, level->result->items[i]))
                return false;
    const char *own = node->origin->module_path, *other = first->origin->module_path;
    bool is_same_module = p->py->keeps_keys ? p2b_same_text(owner_in(p->ctx, key_of(p, next->slots.at)),
                                                            owner_in(p->ctx, key_of(p, chain->slots.at)))
                                            : own && other && p2b_same_text(own, other);
    return is_same_module && next->input->uses == 1 && node->graph == first->graph && p2b_add_level(p->py, chain, node);
}

static void collect(planner *p, const p2b_graph *graph)
{
    P2B_EACH (p2b_node *, node, graph->nodes) {
        for (size_t i = 0; i < node->argument_count; i++) {
            p2b_visit(node->arguments[i], note_read, p);
            if (p2b_graph_argument(node, i))
                collect(p, p2b_graph_argument(node, i));
        }
        p2b_candidate found = p2b_layer_of(p->py, node);
        if (!found.kind)
            continue;
        if (node->op->id == ATEN_matmul && node->arguments[1]->tensor)
            ++*(int *)p2b_map_get_for(p->products, node->arguments[1]);
        p2b_candidate *layer = found.is_recurrent ? p2b_map_get_for(p->chains, found.input) : NULL;
        if (!layer || !joins_chain(p, layer, &found))
            P2B_PUSH(p->ctx, p->layers, layer = p2b_duplicate(p->ctx, &found, 1, sizeof found));
        if (found.is_recurrent)
            p2b_map_put_for(p->chains, node->result->items[0], layer);
    }
    P2B_EACH (p2b_value *, output, graph->outputs)
        p2b_visit(output, note_read, p);
}

static bool is_free(const planner *p, const p2b_candidate *layer)
{
    P2B_EACH (p2b_node *, node, layer->nodes)
        if (!node->is_placed || p2b_map_get_for(p->py->layers, node))
            return false;
    return true;
}

/* A product waits for its bias, and a layer that a key names comes before one that must make do. */
static void place_all(planner *p)
{
    p2b_map *biased = p2b_map_new(p->ctx);
    P2B_EACH (p2b_candidate *, layer, p->layers)
        if (layer->nodes.count > 1 && !layer->is_recurrent)
            p2b_map_put_for(biased, layer->nodes.at[0], layer);
    for (int round = 0; round < 3; round++)
        P2B_EACH (p2b_candidate *, layer, p->layers) {
            bool waits = layer->nodes.count == 1 && p2b_map_get_for(biased, layer->nodes.at[0]);
            if (round == (waits ? 2 : !named_by_key(p, layer)) && is_free(p, layer))
                place(p, layer);
        }
}

/* A small tensor that no module owns is a number of the graph, which no checkpoint has. */
static p2b_weight as_held(const p2b_weight *weight)
{
    p2b_weight held = *weight;
    if (held.kind == P2B_BUFFER && !strchr(held.key, '.') && held.value->tensor->count <= MOST_SETTING_ELEMENTS)
        held.kind = P2B_TENSOR_CONSTANT;
    return held;
}

/* The end of a long name tells most. */
static const char *constant_name(p2b_context *ctx, const char *key)
{
    const char *name = p2b_python_name(ctx, strrchr(key, '/') ? strrchr(key, '/') + 1 : key);
    return *name > '9' ? name : p2b_format(ctx, "constant_%s", name);
}

/* A constant without axes is a plain number in arithmetic with its own dtype. */
static void inline_numbers(const planner *p, const p2b_graph *graph)
{
    P2B_EACH (p2b_node *, node, graph->nodes) {
        for (size_t i = 0; i < node->argument_count; i++)
            if (p2b_graph_argument(node, i))
                inline_numbers(p, p2b_graph_argument(node, i));
        const p2b_weight *weight =
            p2b_has_word("add sub mul div eq ne lt le gt ge", node->op->name) && node->arguments[1]
                ? p2b_map_get_for(p->weights, node->arguments[1])
                : NULL;
        const p2b_value *x = weight ? node->arguments[0] : NULL;
        if (!p2b_is_kind(x, P2B_TENSOR) ||
            (p->py->keeps_keys ? weight->kind : as_held(weight).kind) != P2B_TENSOR_CONSTANT ||
            weight->value->sizes.count || x->dtype != weight->value->dtype ||
            (x->dtype != P2B_FLOAT && x->dtype != P2B_INT64))
            continue;
        p2b_number number = p2b_load(x->dtype, p2b_tensor_load(p->ctx, weight->value->tensor), 0);
        node->arguments[1] =
            p2b_scalar(p->ctx, x->dtype == P2B_FLOAT ? p2b_real(p->ctx, number.real) : p2b_int(p->ctx, number.integer));
    }
}

void p2b_find_layers(p2b_python *py)
{
    p2b_context *ctx = py->ctx;
    planner p = {py, ctx};
    p2b_map **maps[] = {&p.weights, &p.holders, &p.products, &p.chains, &p.is_read, &p.built, &p.consumed};
    for (size_t i = 0; i < P2B_COUNT(maps); i++)
        *maps[i] = p2b_map_new(ctx);
    P2B_EACH (p2b_weight *, weight, py->module->weights) {
        if (!weight->tied_to) {
            p2b_map_put_for(p.weights, weight->value, weight);
            p2b_map_put_for(p.products, weight->value, P2B_NEW(ctx, int, 1));
            p2b_map_put_for(p.holders, weight->value, P2B_NEW(ctx, part_list, 1));
        }
        if (!py->keeps_keys || weight->kind == P2B_TENSOR_CONSTANT)
            continue;
        p2b_hold_weight(py, weight);
        part_list *holders = p2b_map_get_for(p.holders, weight->value);
        P2B_PUSH(ctx, *holders, py->tensors.at[py->tensors.count - 1]);
    }
    inline_numbers(&p, py->module->graph);
    collect(&p, py->module->graph);
    place_all(&p);
    p2b_drop_idle_nodes(py);
    P2B_EACH (p2b_weight *, weight, py->module->weights) {
        p2b_weight held = py->keeps_keys ? *weight : as_held(weight);
        bool is_wanted = weight->value->uses || (p2b_is_state(&held) && !p2b_map_get_for(p.consumed, weight->value));
        if (held.kind == P2B_TENSOR_CONSTANT)
            held.key = constant_name(ctx, held.key);
        if (is_wanted && !p2b_map_get_for(py->parts, weight->value))
            p2b_hold_weight(py, &held);
    }
}
