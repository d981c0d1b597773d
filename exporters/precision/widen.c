#include <string.h>

#include "bridge/weights/convert.h"
#include "exporters/precision/precision.h"

typedef struct {
    p2b_context *ctx;
    p2b_widening found;
    int dtypes;                        /* a bit for each that becomes float32 */
    p2b_map *upcast, *wide_parameters; /* sets of values */
    bool has_upcast, has_wide_parameter, has_widened;
} widening;

/* These amplify the rounding of their many inner steps. */
static bool is_delicate(const p2b_node *node)
{
    static const char *const FAMILIES[] = {"linalg", "fft", "stft", "dist", "solve", "cholesky", "inverse", "det"};
    for (size_t i = 0; i < P2B_COUNT(FAMILIES); i++)
        if (strstr(node->op->name, FAMILIES[i]))
            return true;
    return !node->op->id;
}

static void widen(void *data, p2b_value *x)
{
    widening *w = data;
    x = p2b_resolve(x);
    if (x->kind != P2B_TENSOR || !(w->dtypes >> x->dtype & 1))
        return;
    p2b_map_put_for(w->found.dtypes, x, &p2b_dtypes[x->dtype]);
    x->dtype = P2B_FLOAT;
    x->tensor = p2b_converted(w->ctx, x->tensor, P2B_FLOAT);
}

static void note_operand(void *data, p2b_value *x)
{
    widening *w = data;
    widen(w, x);
    const p2b_dtype_facts *former = p2b_map_get_for(w->found.dtypes, x = p2b_resolve(x));
    w->has_widened |= former != NULL;
    w->has_upcast |= (former && former->size < sizeof(float)) || p2b_map_get_for(w->upcast, x);
    w->has_wide_parameter |= p2b_map_get_for(w->wide_parameters, x) != NULL;
}

/* A half model that computes something in float32 has its reasons. */
static p2b_value *widen_node(p2b_call *c)
{
    widening *w = p2b_state_of(c);
    p2b_node *node = c->node;
    w->has_upcast = w->has_wide_parameter = w->has_widened = false;
    for (size_t i = 0; i < node->argument_count; i++)
        p2b_visit(node->arguments[i], note_operand, w);
    bool is_upcast = false;
    P2B_EACH (p2b_value *, result, p2b_items(&node->result))
        if (p2b_is_kind(result, P2B_TENSOR) && result->dtype == P2B_FLOAT && w->has_upcast && !w->has_wide_parameter) {
            p2b_map_put_for(w->upcast, result, result);
            is_upcast = true;
        }
    p2b_visit(node->result, note_operand, w);
    if (is_upcast || is_delicate(node))
        p2b_map_put_for(w->found.wide_origins, node->origin, node);
    if (node->op->id == ATEN_view_dtype && w->has_widened)
        p2b_refuse(c, "it reads the bits of a dtype that --precision changes");
    for (size_t i = 0; node->op->id && i < node->argument_count; i++) {
        p2b_number dtype;
        if (p2b_after(p2b_schema_of(c->ctx, node->op)->at[i].type, "ScalarType") &&
            p2b_known_number(node->arguments[i], &dtype) && (uint64_t)dtype.integer < P2B_DTYPE_COUNT &&
            w->dtypes >> dtype.integer & 1)
            node->arguments[i] = P2B_VALUE(c, P2B_FLOAT);
    }
    return NULL;
}

static void widen_inputs(p2b_call *c, p2b_graph *graph)
{
    P2B_EACH (p2b_value *, input, graph->inputs)
        p2b_visit(input, widen, p2b_state_of(c));
}

static void note_dtype(void *dtypes, p2b_value *x)
{
    *(int *)dtypes |= x->kind == P2B_TENSOR && !p2b_is_complex_number(x) ? 1 << x->dtype : 0;
}

/* In a model of narrower weights and inputs, float64 is there for its digits. Complex numbers keep their parts. */
static bool is_of_doubles(const p2b_module *module)
{
    int given = 0, all = 0;
    P2B_EACH (p2b_weight *, weight, module->weights)
        note_dtype(weight->kind == P2B_PARAMETER ? &given : &all, weight->value);
    P2B_EACH (p2b_value *, input, module->graph->inputs)
        p2b_visit(input, note_dtype, &given);
    p2b_visit_graph(module->graph, note_dtype, note_dtype, &all);
    return given & P2B_ON_DOUBLE && !((given | all) >> P2B_COMPLEX128 & 1);
}

void p2b_widen_program(p2b_exporter *exporter)
{
    static const p2b_rewrite REWRITES[] = {{widen_node}, {0}};
    p2b_module *module = exporter->module;
    p2b_context *ctx = module->ctx;
    widening w = {ctx,
                  {p2b_map_new(ctx), p2b_map_new(ctx)},
                  P2B_ON_HALF | P2B_ON_BFLOAT16 | (is_of_doubles(module) ? P2B_ON_DOUBLE : 0),
                  p2b_map_new(ctx),
                  p2b_map_new(ctx)};
    P2B_EACH (p2b_weight *, weight, module->weights)
        if (weight->kind == P2B_PARAMETER && weight->value->dtype == P2B_FLOAT)
            p2b_map_put_for(w.wide_parameters, weight->value, weight);
    P2B_EACH (p2b_weight *, weight, module->weights)
        widen(&w, weight->value);
    p2b_run_pass(ctx, &(p2b_builder){0}, module->graph, (p2b_pass){REWRITES, &w, widen_inputs});
    exporter->widening = p2b_duplicate(ctx, &w.found, 1, sizeof w.found);
}
