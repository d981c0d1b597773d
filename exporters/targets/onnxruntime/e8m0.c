/* ONNX Runtime loads no model that uses float8_e8m0fnu, the scale of block formats. So such tensors are held as their
 * bits, which casts compute and read. PyTorch does little else with them than move them. */
#include <math.h>

#include "bridge/ops/build.h"
#include "exporters/targets/onnxruntime/onnxruntime.h"

/* Besides views. Zero has no code, and both a cast of it and zeros() give the bits 0. */
#define MOVING                                                                                                    \
    "clone cat stack index index_select gather embedding repeat repeat_interleave tile flip roll select_scatter " \
    "slice_scatter scatter zeros zeros_like new_zeros cond while_loop scan map _assert_tensor_metadata"

static bool is_held(const p2b_map *held, const p2b_value *x)
{
    return x && p2b_map_get_for(held, x);
}

static void hold(p2b_context *ctx, p2b_map *held, p2b_value *x)
{
    if (!p2b_is_kind(x, P2B_TENSOR) || x->dtype != P2B_FLOAT8_E8M0FNU)
        return;
    x->dtype = P2B_UINT8;
    p2b_map_put_for(held, x, x);
    if (x->tensor) {
        p2b_tensor *bits = p2b_duplicate(ctx, x->tensor, 1, sizeof *bits);
        bits->dtype = P2B_UINT8;
        x->tensor = bits;
    }
}

static p2b_value *decode(const p2b_call *c, p2b_value *bits)
{
    p2b_value *power = ATEN(c, pow, 2.0, ATEN(c, sub, p2b_cast(c, bits, P2B_DOUBLE), P2B_E8M0_BIAS));
    return ATEN(c, where, ATEN(c, eq, bits, P2B_E8M0_NAN), NAN, p2b_cast(c, power, P2B_FLOAT));
}

/* PyTorch rounds float32 without its sign to the nearest power, and upwards from halfway. Subnormal numbers have two
 * codes: the first up to the lowest power, and the second above it. */
static p2b_value *encode(const p2b_call *c, p2b_value *x)
{
    p2b_value *size = ATEN(c, abs, p2b_cast(c, p2b_cast(c, x, P2B_FLOAT), P2B_DOUBLE));
    p2b_value *near = ATEN(c, round, ATEN(c, log2, size));
    p2b_value *is_above = ATEN(c, lt, size, ATEN(c, mul, ATEN(c, pow, 2.0, near), 0.75));
    p2b_value *bits = ATEN(c, add, ATEN(c, sub, near, p2b_cast(c, is_above, P2B_DOUBLE)), P2B_E8M0_BIAS);
    bits = ATEN(c, where, ATEN(c, gt, size, ldexp(1, -P2B_E8M0_BIAS)), ATEN(c, maximum, bits, 1), 0);
    return p2b_cast(c, ATEN(c, where, ATEN(c, lt, size, INFINITY), bits, P2B_E8M0_NAN), P2B_UINT8);
}

typedef struct {
    const p2b_call *c;
    bool has_held;
} operands;

static void note_operand(void *data, p2b_value *x)
{
    operands *all = data;
    hold(all->c->ctx, p2b_state_of(all->c), x);
    all->has_held |= x->dtype == P2B_UINT8 && is_held(p2b_state_of(all->c), x);
}

static void rewrite_cast(p2b_call *c, p2b_value **source)
{
    p2b_require(c, *source && (*source)->dtype, "an operand is missing");
    bool decodes = is_held(p2b_state_of(c), *source);
    if (decodes != is_held(p2b_state_of(c), c->node->result))
        *source = decodes ? decode(c, *source) : encode(c, *source);
}

static p2b_value *work_on_bits(p2b_call *c)
{
    p2b_node *node = c->node;
    operands all = {c};
    p2b_visit(node->result, note_operand, &all);
    for (size_t i = 0; i < node->argument_count; i++)
        p2b_visit(node->arguments[i], note_operand, &all);
    if (!all.has_held)
        return NULL;
    if (p2b_arg_dtype(c, P2B_NO_DTYPE) == P2B_FLOAT8_E8M0FNU)
        node->arguments[p2b_find_parameter(p2b_schema_of(c->ctx, node->op), "dtype")] = P2B_VALUE(c, P2B_UINT8);
    bool is_view = node->op->view && node->op->view != P2B_VIEW_MAYBE && node->op->id != ATEN_sum_to_size;
    bool is_moving = is_view || node->op->id == P2B_NO_OP || p2b_has_word(MOVING, node->op->name);
    if (node->op->id != P2B_NO_OP && p2b_has_word("_to_copy to to_other type_as item copy", node->op->name))
        rewrite_cast(c, &node->arguments[node->op->id == ATEN_copy]);
    else if (!is_moving || p2b_any(c, "reduce"))
        p2b_refuse(c, "float8_e8m0fnu can only be cast, viewed and rearranged; cast it to float32 first");
    return NULL;
}

static void hold_inputs(p2b_call *c, p2b_graph *graph)
{
    P2B_EACH (p2b_value *, input, graph->inputs)
        hold(c->ctx, p2b_state_of(c), input);
}

/* The metadata tells what the program's own inputs and outputs were. */
static void keep_true_types(p2b_context *ctx, const p2b_map *held, p2b_values ports)
{
    P2B_EACH (p2b_value *, bits, ports)
        if (is_held(held, bits)) {
            p2b_value *port = ports.at[bits_index] = p2b_typed(ctx, P2B_FLOAT8_E8M0FNU, bits->sizes);
            port->name = bits->name;
            port->replacement = bits;
        }
}

void p2b_hold_e8m0_as_bits(p2b_module *module)
{
    static const p2b_rewrite REWRITES[] = {{work_on_bits}, {0}};
    p2b_context *ctx = module->ctx;
    p2b_map *held = p2b_map_new(ctx);
    P2B_EACH (p2b_weight *, weight, module->weights) {
        hold(ctx, held, weight->value);
        weight->true_dtype = is_held(held, weight->value) ? P2B_FLOAT8_E8M0FNU : P2B_NO_DTYPE;
    }
    p2b_run_pass(ctx, &(p2b_builder){0}, module->graph, (p2b_pass){REWRITES, held, hold_inputs});
    keep_true_types(ctx, held, module->graph->inputs);
    keep_true_types(ctx, held, module->graph->outputs);
}
