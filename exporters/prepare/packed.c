/* The true number of a packed sequence's rows passes through the operators that treat each row alike. */
#include "bridge/base/report.h"
#include "exporters/prepare/prepare.h"

typedef struct {
    p2b_call *c;
    p2b_map *packed; /* values whose recorded type is untrue */
    const p2b_value *found;
    bool has_several;
} walk;

static void find_packed(void *data, p2b_value *value)
{
    walk *w = data;
    if (!p2b_map_get_for(w->packed, value))
        return;
    w->has_several |= w->found && w->found->sizes.at[0] != value->sizes.at[0];
    w->found = value;
}

static void free_rows(const walk *w, p2b_value *x, p2b_sym *rows)
{
    p2b_require(w->c, p2b_is_kind(x, P2B_TENSOR) && p2b_rank(x), "a packed sequence must have an axis");
    x->sizes = p2b_sizes_with(w->c->ctx, x->sizes, 0, rows);
    p2b_map_put_for(w->packed, x, x);
}

static bool broadcasts_over_rows(const walk *w, const p2b_node *node)
{
    for (size_t i = 0; i < node->argument_count; i++) {
        const p2b_value *x = node->arguments[i];
        bool spans = p2b_is_kind(x, P2B_TENSOR) && p2b_rank(x) == p2b_rank(node->result);
        if (p2b_is_kind(x, P2B_TENSOR) &&
            (p2b_map_get_for(w->packed, x) ? !spans : spans && !p2b_is(x->sizes.at[0], 1)))
            return false;
    }
    return true;
}

static void follow_node(void *data)
{
    walk *w = data;
    p2b_call *c = w->c;
    p2b_node *node = c->node;
    const char *name = node->op->name;
    bool reduces = p2b_has_word("sum mean amax amin", name), normalizes = p2b_has_word("softmax log_softmax", name);
    bool takes_rows = (reduces || normalizes) && p2b_has_axis(p2b_arg_axes(c, "dim", p2b_rank(w->found)), 0);
    if (node->op->id == ATEN__assert_tensor_metadata || (reduces && takes_rows))
        return;
    p2b_require(c, node->result || node->op->infer != p2b_infer_broadcast, "the node has no result");
    bool keeps_rows =
        node->op->infer == p2b_infer_broadcast ? broadcasts_over_rows(w, node)
        : node->op->id == ATEN_embedding
            ? w->found == node->arguments[1]
            : w->found == node->arguments[0] &&
                  (reduces || normalizes || p2b_has_word("to _to_copy clone alias contiguous dropout", name) ||
                   (p2b_has_word("linear layer_norm rms_norm", name) && p2b_rank(w->found) > 1));
    if (!keeps_rows || w->has_several || p2b_map_get_for(w->packed, w->found) != w->found)
        p2b_refuse(c, "it reads a packed sequence, whose type PyTorch has recorded wrongly");
    free_rows(w, node->result, w->found->sizes.at[0]);
}

static void start_packing(void *data)
{
    walk *w = data;
    p2b_values results = p2b_items(&w->c->node->result);
    p2b_require(w->c, results.count == 2 && p2b_is_kind(results.at[1], P2B_TENSOR) && p2b_rank(results.at[1]) == 1,
                "the node has the wrong number of results");
    free_rows(w, results.at[0], p2b_fresh_symbol(w->c->ctx, P2B_INT64, 0, INT64_MAX));
    results.at[1]->dtype = P2B_INT64; /* the counts are recorded as reals */
    p2b_map_put_for(w->packed, results.at[1], w->c->node);
}

static void free_in(p2b_context *ctx, const p2b_graph *graph, p2b_map **packed)
{
    P2B_EACH (p2b_node *, node, graph->nodes) {
        bool packs = node->op->id == ATEN__pack_padded_sequence;
        *packed = *packed || !packs ? *packed : p2b_map_new(ctx);
        walk w = {&(p2b_call){ctx, NULL, node}, *packed};
        for (size_t i = 0; i < node->argument_count; i++) {
            if (w.packed)
                p2b_visit(node->arguments[i] = p2b_resolve(node->arguments[i]), find_packed, &w);
            if (p2b_graph_argument(node, i))
                free_in(ctx, p2b_graph_argument(node, i), packed);
        }
        if (w.found || packs)
            p2b_note_if_refused(ctx, node, w.found ? follow_node : start_packing, &w);
    }
}

void p2b_free_packed_rows(p2b_module *module)
{
    free_in(module->ctx, module->graph, &(p2b_map *){NULL});
}
