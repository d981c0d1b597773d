/* Values change their dtype in place, in the graph's order. A node then casts the operands that have another. */
#include "bridge/base/report.h"
#include "bridge/ops/onnx_schema.h"
#include "bridge/passes/passes.h"
#include "bridge/weights/convert.h"
#include "exporters/precision/needs.h"
#include "exporters/precision/precision.h"
#include "exporters/targets/targets.h"
#include "exporters/weights/weights.h"

enum {
    /* A larger parameter is not read ahead: if it does not fit, writing it is refused. */
    LARGEST_SCANNED = 1 << 16
};

static const double LEAST_MOVED_SCALE = 1.0 / 64; /* a smaller one would take an operand's digits */

typedef struct {
    p2b_need need;
    bool stays_wide; /* and so does a layer that reads it */
} note;

typedef struct {
    p2b_dtype narrow;
    p2b_map *notes, *angles;
} narrowing;

static void set_note(const p2b_call *c, const p2b_value *x, note found)
{
    const narrowing *n = p2b_state_of(c);
    p2b_map_put_for(n->notes, x, p2b_duplicate(c->ctx, &found, 1, sizeof found));
}

/* NULL unless `x` was float32. */
static const note *note_of(const p2b_call *c, const p2b_value *x)
{
    const narrowing *n = p2b_state_of(c);
    if (!p2b_is_kind(x, P2B_TENSOR))
        return NULL;
    if (!p2b_map_get_for(n->notes, x) && x->dtype == P2B_FLOAT)
        set_note(c, x, (note){x->tensor ? p2b_need_of_stored(c, x->tensor, n->narrow, false) : P2B_STATISTIC});
    return p2b_map_get_for(n->notes, x);
}

/* A mask leaves `headroom` for what is added to it. */
static p2b_value *in_dtype(const p2b_call *c, p2b_value *x, p2b_dtype dtype, double headroom)
{
    if (x->dtype == P2B_FLOAT && p2b_is_half(dtype) && note_of(c, x)->need == P2B_MASK)
        x = ATEN(c, clamp, x, -p2b_dtypes[dtype].largest / headroom, p2b_dtypes[dtype].largest / headroom);
    return p2b_plain_cast(c, x, dtype);
}

static bool is_narrow(const p2b_call *c, int needs, bool has_wide_operand)
{
    const narrowing *n = p2b_state_of(c);
    p2b_operator_role role = p2b_role_of(c->node);
    bool is_ordinary = needs < 2 << P2B_ORDINARY && (needs >> P2B_ORDINARY || !p2b_has_need(needs, P2B_LARGE_CONSTANT));
    return role && n->narrow != P2B_FLOAT && !p2b_map_get_for(n->angles, c->node) &&
           !p2b_map_get_for(p2b_exporter_of(c)->widening->wide_origins, c->node->origin) &&
           (c->node->op->id ? p2b_runs_without_casts(c, c->node->op, n->narrow) : n->narrow == P2B_HALF) &&
           (role == P2B_LAYER_OPERATOR ? !p2b_has_need(needs, P2B_HUGE)
                                       : is_ordinary && (role == P2B_FOLLOWING_OPERATOR || !has_wide_operand));
}

static bool follows_node(const p2b_call *c, size_t index)
{
    return note_of(c, c->node->arguments[index]) &&
           !(c->node->op->id == ONNX_Resize && p2b_signature_letter(p2b_signature_of(c->node)->inputs, index) == 'F');
}

/* Truths and bytes are exact in a half float. */
static p2b_value *narrow_cast(p2b_call *c)
{
    const narrowing *n = p2b_state_of(c);
    p2b_value *x = c->node->arguments[0], *y = c->node->result;
    if (y->dtype != P2B_FLOAT)
        return NULL;
    bool is_exact = p2b_dtypes[x->dtype].size == 1;
    if (is_exact && !p2b_map_get_for(n->angles, y) && p2b_runs_without_casts(c, &p2b_ops[ONNX_Mul], n->narrow) &&
        !p2b_is_float8(x->dtype)) {
        y->dtype = n->narrow;
        p2b_set_attribute(c->ctx, c->node, "to", P2B_VALUE(c, y->dtype));
    }
    set_note(c, y, (note){is_exact ? P2B_ORDINARY : P2B_POSITION});
    return NULL;
}

/* Attention's scores may overflow before they are scaled down. */
static p2b_value *scale_before_product(p2b_call *c)
{
    p2b_value *product = c->node->arguments[0], *left = p2b_operand_of(product, ONNX_MatMul, 0);
    p2b_number factor;
    if (!left || product->dtype != P2B_FLOAT || p2b_uses(c, product) > 1 ||
        !p2b_known_number(c->node->arguments[1], &factor) ||
        !(c->node->op->id == ONNX_Mul ? fabs(factor.real) < 1 && fabs(factor.real) >= LEAST_MOVED_SCALE
                                      : fabs(factor.real) > 1 && fabs(factor.real) <= 1 / LEAST_MOVED_SCALE))
        return NULL;
    left = p2b_emit(c, c->node->op->id, P2B_VALUES(c, left, c->node->arguments[1]), NULL);
    return ONNX(c, MatMul, left, product->producer->arguments[1]);
}

static int needs_of_outputs(const p2b_call *c, const p2b_graph *graph)
{
    int needs = 0;
    for (size_t i = 0; graph && i < graph->outputs.count; i++)
        needs |= note_of(c, graph->outputs.at[i]) ? 1 << note_of(c, graph->outputs.at[i])->need : 0;
    return needs;
}

static p2b_value *narrow_node(p2b_call *c)
{
    const narrowing *n = p2b_state_of(c);
    p2b_node *node = c->node;
    if (node->op->id == ONNX_Cast)
        return narrow_cast(c);
    int needs = 0;
    bool has_wide_operand = false, has_kept_operand = false;
    for (size_t i = 0; i < node->argument_count; i++) {
        const note *own = follows_node(c, i) ? note_of(c, node->arguments[i]) : NULL;
        needs |= own ? 1 << own->need : needs_of_outputs(c, p2b_graph_argument(node, i));
        has_wide_operand |= own && own->need >= P2B_ORDINARY && node->arguments[i]->dtype != n->narrow;
        has_kept_operand |= own && own->stays_wide;
    }
    p2b_dtype dtype = needs && !has_kept_operand && is_narrow(c, needs, has_wide_operand) ? n->narrow : P2B_FLOAT;
    note after = {dtype == P2B_FLOAT ? p2b_need_after(node, needs) : P2B_ORDINARY,
                  has_kept_operand && node->op->id == ONNX_Transpose};
    for (size_t i = 0; i < node->argument_count; i++)
        if (note_of(c, node->arguments[i]) && !(node->op->id == ONNX_Shape || node->op->id == ONNX_Size))
            node->arguments[i] = in_dtype(c, node->arguments[i], follows_node(c, i) ? dtype : P2B_FLOAT, 2);
    P2B_EACH (p2b_value *, result, p2b_items(&node->result))
        if (result && result->dtype == P2B_FLOAT) {
            result->dtype = dtype;
            set_note(c, result, after);
        }
    if (node->op->id == ONNX_Attention && dtype != P2B_FLOAT)
        p2b_set_attribute(c->ctx, node, "softmax_precision", P2B_VALUE(c, P2B_FLOAT));
    return NULL;
}

static p2b_dtype former_dtype(const p2b_call *c, const p2b_value *x)
{
    const p2b_dtype_facts *former = p2b_map_get_for(p2b_exporter_of(c)->widening->dtypes, x);
    return former ? (p2b_dtype)(former - p2b_dtypes) : P2B_FLOAT;
}

static void narrow_weight(const p2b_call *c, const p2b_weight *weight)
{
    const narrowing *n = p2b_state_of(c);
    p2b_value *x = weight->value;
    bool is_kept = p2b_is_kept_float(p2b_exporter_of(c), weight);
    bool is_trusted = n->narrow == P2B_FLOAT || (weight->kind == P2B_PARAMETER && x->tensor->count > LARGEST_SCANNED);
    p2b_need need = is_trusted ? P2B_ORDINARY : p2b_need_of_stored(c, x->tensor, n->narrow, p2b_is_state(weight));
    bool fits = need <= P2B_ORDINARY && !weight->true_dtype && !p2b_map_get_for(n->angles, x);
    const p2b_tensor *tensor = p2b_converted(c->ctx, x->tensor,
                                             is_kept ? former_dtype(c, x)
                                             : fits  ? n->narrow
                                                     : P2B_FLOAT);
    x->tensor = tensor ? tensor : x->tensor;
    x->dtype = x->tensor->dtype;
    set_note(c, x, (note){need < P2B_ORDINARY ? P2B_ORDINARY : need, is_kept && x->dtype != n->narrow});
    if (need == P2B_HUGE && !is_kept)
        p2b_warn(c->ctx,
                 p2b_format(
                     c->ctx,
                     "`%s` has a number beyond the range of %s, so it stays float32, and so does what follows from it",
                     weight->key, p2b_dtypes[n->narrow].name));
}

/* Of the program's own input or output. Numbers and the parts of complex tensors stay as they are. */
static p2b_dtype port_dtype(const p2b_call *c, const p2b_value *port)
{
    const narrowing *n = p2b_state_of(c);
    return port->kind != P2B_TENSOR || !p2b_is_real(port->dtype) ? P2B_FLOAT
           : p2b_exporter_of(c)->options->keeps_io_types         ? former_dtype(c, port)
                                                                 : n->narrow;
}

static void narrow_inputs(p2b_call *c, p2b_graph *graph)
{
    const p2b_module *module = p2b_exporter_of(c)->module;
    if (graph != module->graph)
        return;
    P2B_EACH (p2b_weight *, weight, module->weights)
        if (!weight->tied_to && weight->value->dtype == P2B_FLOAT && weight->value->tensor)
            narrow_weight(c, weight);
    P2B_EACH (p2b_value *, input, graph->inputs)
        if (p2b_is_kind(input, P2B_TENSOR) && input->dtype == P2B_FLOAT) {
            input->dtype = port_dtype(c, module->arguments.at[input_index]);
            set_note(c, input, (note){P2B_ORDINARY});
        }
}

/* The new value of a weight or an input has that one's dtype. */
static p2b_dtype output_dtype(const p2b_call *c, size_t index)
{
    const p2b_module *module = p2b_exporter_of(c)->module;
    size_t first_mutation = module->results.count - module->mutations.count;
    if (index >= first_mutation) {
        p2b_mutation mutation = module->mutations.at[index - first_mutation];
        return (mutation.weight ? mutation.weight->value : module->graph->inputs.at[mutation.input])->dtype;
    }
    const p2b_value *x = module->graph->outputs.at[index];
    p2b_dtype dtype = port_dtype(c, module->results.at[index]);
    if (note_of(c, x)->need != P2B_HUGE || !p2b_is_half(dtype))
        return dtype;
    p2b_warn(c->ctx, p2b_format(c->ctx, "output %zu may lie beyond the range of %s, so it stays float32", index,
                                p2b_dtypes[dtype].name));
    return P2B_FLOAT;
}

/* A subgraph takes and gives float32. */
static void narrow_outputs(p2b_call *c, p2b_graph *graph)
{
    P2B_EACH (p2b_value *, output, graph->outputs) {
        if (!note_of(c, output))
            continue;
        bool is_main = graph == p2b_exporter_of(c)->module->graph;
        p2b_value *cast = in_dtype(c, output, is_main ? output_dtype(c, output_index) : P2B_FLOAT, 1);
        p2b_place(c->ctx, graph->outputs.at[output_index] = cast);
        if (cast == output)
            continue;
        set_note(c, cast, *note_of(c, output));
        if (is_main && output->producer && cast->producer) { /* the output keeps its name */
            cast->name = output->name;
            output->name = NULL;
        }
    }
}

void p2b_narrow_model(p2b_exporter *exporter)
{
    static const p2b_rewrite SCALING[] = {{scale_before_product, {ONNX_Mul, ONNX_Div}}, {0}},
                             REWRITES[] = {{narrow_node}, {0}};
    p2b_module *module = exporter->module;
    narrowing n = {p2b_precision_dtype(exporter->options), p2b_map_new(module->ctx), p2b_map_new(module->ctx)};
    module->precision = n.narrow;
    if (n.narrow == P2B_HALF)
        p2b_rewrite_model(exporter, (p2b_pass){SCALING, .counts_uses = true});
    p2b_find_angles(module->graph, n.angles);
    p2b_rewrite_model(exporter, (p2b_pass){REWRITES, &n, narrow_inputs, narrow_outputs});
    p2b_merge_equal_nodes(module);
    p2b_drop_unused_nodes(module);
    exporter->derivations = NULL; /* they have the former dtypes */
}
