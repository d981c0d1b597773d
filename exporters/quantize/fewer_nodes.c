/* For one token, a quantised product is so quick that ONNX Runtime's cost for each node counts. */
#include "exporters/quantize/quantize.h"

enum {
    FEWEST_SIBLINGS = 3, /* queries, keys and values. For two, the Split costs what is saved */
    MOST_SIBLINGS = 8,
};

typedef struct {
    P2B_VECTOR(const p2b_node *) products;
    p2b_value *results;
} siblings;

static bool are_alike(const p2b_node *a, const p2b_node *b)
{
    return a->graph == b->graph && p2b_input_count(a) == p2b_input_count(b) &&
           p2b_integer_attribute(a, "block_size", 0) == p2b_integer_attribute(b, "block_size", 0);
}

static p2b_value *find_siblings(p2b_call *c)
{
    if (!p2b_same_text(c->node->op->name, P2B_MICROSOFT_DOMAIN ".MatMulNBits") || !c->node->arguments[1]->tensor)
        return NULL;
    siblings *own = p2b_map_get_for(p2b_state_of(c), c->node->arguments[0]);
    if (!own)
        p2b_map_put_for(p2b_state_of(c), c->node->arguments[0], own = P2B_NEW(c->ctx, siblings, 1));
    if (own->products.count < MOST_SIBLINGS && (!own->products.count || are_alike(own->products.at[0], c->node)))
        P2B_PUSH(c->ctx, own->products, c->node);
    p2b_map_put_for(p2b_state_of(c), c->node, own);
    return NULL;
}

/* Each weight keeps its own initializers, which the runtime joins as it loads them. */
static p2b_value *joint_product(p2b_call *c, const siblings *own)
{
    p2b_node *joint = p2b_duplicate(c->ctx, c->node, 1, sizeof *joint);
    p2b_sizes lengths = p2b_sizes_new(c->ctx, (int)own->products.count);
    int64_t rows = 0;
    P2B_EACH (const p2b_node *, product, own->products)
        rows += (lengths.at[product_index] = p2b_size(c, product->result, -1))->min;
    p2b_set_attribute(c->ctx, joint, "N", P2B_VALUE(c, rows));
    for (size_t i = 1; i < p2b_input_count(joint); i++) {
        p2b_value *parts = p2b_list(c->ctx, NULL, own->products.count);
        P2B_EACH (const p2b_node *, product, own->products)
            parts->items[product_index] = product->arguments[i];
        joint->arguments[i] = ATEN(c, cat, parts);
    }
    const p2b_value *y = c->node->result;
    p2b_value *all =
        p2b_typed(c->ctx, y->dtype, p2b_sizes_with(c->ctx, y->sizes, p2b_rank(y) - 1, p2b_int(c->ctx, rows)));
    return ATEN(c, split_with_sizes, p2b_emit_as_given(c, joint->op, all, joint->arguments, joint->argument_count),
                lengths, -1);
}

static p2b_value *join_siblings(p2b_call *c)
{
    siblings *own = p2b_map_get_for(p2b_state_of(c), c->node);
    for (size_t i = 0; own && own->products.count >= FEWEST_SIBLINGS && i < own->products.count; i++)
        if (own->products.at[i] == c->node) {
            own->results = i ? own->results : joint_product(c, own);
            return own->results->items[i];
        }
    return NULL;
}

/* The Add becomes the fused node where it stands, since others may read the sum before the norm does. */
static p2b_value *norm_with_residual(p2b_call *c)
{
    p2b_value *sum = c->node->arguments[0], *gain = c->node->arguments[1];
    p2b_node *add = p2b_operand_of(sum, ONNX_Add, 0) ? sum->producer : NULL;
    if (!add || add->graph != c->node->graph || sum->dtype != P2B_FLOAT || p2b_rank(sum) != 3 || !gain->tensor ||
        gain->dtype != P2B_FLOAT || !p2b_has_operator(c, ONNX_RMSNormalization) ||
        !p2b_sizes_equal(gain->sizes, p2b_sizes_part(c->ctx, sum->sizes, 2, 3)) ||
        p2b_integer_attribute(c->node, "axis", -1) != -1 || !p2b_sizes_equal(add->arguments[0]->sizes, sum->sizes) ||
        !p2b_sizes_equal(add->arguments[1]->sizes, sum->sizes))
        return NULL;
    p2b_value *y = p2b_type_of(c->ctx, c->node->result), *epsilon = p2b_attribute(c->node, "epsilon");
    p2b_value *arguments = LIST(c, add->arguments[0], add->arguments[1], gain, KEY(c, epsilon, epsilon));
    add->op = p2b_onnx_op(c->ctx, P2B_MICROSOFT_DOMAIN, "SkipSimplifiedLayerNormalization", "");
    add->arguments = arguments->items;
    add->argument_count = arguments->count;
    p2b_set_result(add, LIST(c, y, NULL, NULL, sum));
    return y;
}

void p2b_save_nodes(p2b_exporter *exporter)
{
    static const p2b_rewrite FINDING[] = {{find_siblings}, {0}},
                             MERGING[] = {{join_siblings}, {norm_with_residual, {ONNX_RMSNormalization}}, {0}};
    p2b_map *by_input = p2b_map_new(exporter->module->ctx);
    p2b_rewrite_model(exporter, (p2b_pass){FINDING, by_input});
    p2b_rewrite_model(exporter, (p2b_pass){MERGING, by_input});
}
