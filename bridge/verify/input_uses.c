/* Follows each input through the operators that keep its values, to see whether it is an index, a mask or a size. */
#include <string.h>

#include "bridge/ops/call.h"
#include "bridge/verify/verification.h"

/* Operators of both dialects, by what they do with an argument. */
#define PASS_ALL "Concat Where cat stack where Identity"
#define PASS_FIRST                                                                                                  \
    "Cast CastLike Reshape Squeeze Unsqueeze Flatten Slice Transpose Expand Tile Split Pad Gather GatherElements "  \
    "GatherND "                                                                                                     \
    "_to_copy clone repeat tile flip roll pad constant_pad_nd index index_select gather masked_fill slice_scatter " \
    "select_scatter"
#define MASK_USERS "Not And Or logical_not logical_and logical_or bitwise_not bitwise_and bitwise_or"

typedef struct {
    p2b_map *origins; /* by value: the use of the input whose values it holds */
    int side;
} search;

static void note_table(const search *s, p2b_value *indices, const p2b_value *table, int64_t axis)
{
    p2b_input_use *use = indices ? p2b_map_get_for(s->origins, indices) : NULL;
    if (!use || !p2b_is_kind(table, P2B_TENSOR) || axis < -p2b_rank(table) || axis >= p2b_rank(table))
        return;
    p2b_sym *rows = table->sizes.at[axis < 0 ? axis + p2b_rank(table) : axis], **least = &use->rows[s->side];
    bool is_guess = false; /* only A's sizes are given values */
    if (!p2b_is_static(rows) && s->side)
        return;
    if (!*least || p2b_example(rows, &is_guess) < p2b_example(*least, &is_guess))
        *least = rows;
}

static int64_t integer_or_zero(const p2b_value *value)
{
    return p2b_is_kind(value, P2B_SCALAR) ? value->scalar->number.integer : 0;
}

static void note_indexing(const search *s, const p2b_node *node)
{
    p2b_value **arguments = node->arguments;
    const char *name = node->op->name;
    if (node->argument_count < 2)
        return;
    if (p2b_has_word("Gather GatherElements ScatterElements Scatter", name))
        note_table(s, arguments[1], arguments[0], integer_or_zero(p2b_attribute(node, "axis")));
    if (p2b_is_aten(node->op) && p2b_after(name, "embedding"))
        note_table(s, arguments[1], arguments[0], 0);
    if (p2b_is_aten(node->op) &&
        p2b_has_word("index_select gather scatter scatter_add scatter_reduce scatter_value index_add index_copy", name))
        note_table(s, arguments[2], arguments[0], integer_or_zero(arguments[1]));
    if (node->op->id == ATEN_index || node->op->id == ATEN_index_put)
        P2B_EACH (p2b_value *, indices, p2b_items(&arguments[1]))
            note_table(s, indices, arguments[0], (int64_t)indices_index);
    if (node->op->id == ATEN_one_hot && p2b_is_kind(arguments[1], P2B_SCALAR) && arguments[1]->scalar->min > 0)
        note_table(s, arguments[0], &(p2b_value){P2B_TENSOR, .sizes = {&arguments[1]->scalar, 1}}, 0);
}

static p2b_input_use *origin_of(const search *s, const p2b_node *node)
{
    bool passes_all = p2b_has_word(PASS_ALL, node->op->name);
    for (size_t i = 0; i < node->argument_count && (passes_all || !i); i++)
        P2B_EACH (p2b_value *, argument, p2b_items(&node->arguments[i]))
            if (argument && p2b_map_get_for(s->origins, argument))
                return p2b_map_get_for(s->origins, argument);
    return NULL;
}

static void follow(const search *s, const p2b_graph *graph)
{
    P2B_EACH (p2b_node *, node, graph->nodes) {
        p2b_input_use *use = origin_of(s, node);
        p2b_values results = p2b_items(&node->result);
        bool passes = node->op->view || p2b_passed_on_by(node) || p2b_has_word(PASS_ALL " " PASS_FIRST, node->op->name);
        bool is_to_bool = (p2b_is_aten(node->op) ? results.count && results.at[0] && results.at[0]->dtype == P2B_BOOL
                                                 : integer_or_zero(p2b_attribute(node, "to")) == P2B_BOOL);
        note_indexing(s, node);
        if (use && !use->number && node->op->id == ATEN_item && p2b_is_kind(node->result, P2B_SCALAR))
            use->number = node->result->scalar;
        if (use && (p2b_has_word(MASK_USERS, node->op->name) || (passes && is_to_bool)))
            use->is_mask = true;
        for (size_t i = 0; use && passes && i < results.count; i++)
            p2b_map_put_for(s->origins, results.at[i], use);
        for (size_t i = 0; i < node->argument_count; i++) {
            const p2b_graph *body = p2b_graph_argument(node, i);
            if (body)
                follow(s, body);
            for (size_t j = 0; body && !p2b_is_aten(node->op) && j < body->outputs.count && j < results.count; j++)
                p2b_map_put_for(s->origins, results.at[j], p2b_map_get_for(s->origins, body->outputs.at[j]));
        }
    }
}

void p2b_find_input_uses(p2b_verification *v)
{
    v->uses = P2B_NEW(v->ctx, p2b_input_use, v->a->inputs.count);
    for (int side = 0; side < 1 + (v->b && v->input_partners); side++) {
        const p2b_model *model = side ? v->b : v->a;
        search s = {p2b_map_new(v->ctx), side};
        for (size_t i = 0; i < v->a->inputs.count; i++) {
            const p2b_port *input = model->inputs.at[side ? v->input_partners[i] : i];
            v->uses[i].is_mask |= input->dtype == P2B_BOOL || strcasestr(input->name, "mask");
            if (!p2b_is_real(input->dtype))
                p2b_map_put_for(s.origins, input->value, &v->uses[i]);
        }
        follow(&s, model->module->graph);
    }
}
