/* What no single node of a quantised model tells: which values are integers of less than a byte, and which
 * initializers are scales. Such integers are held in a byte each, so only operators that know this may take them. */
#include "bridge/base/report.h"
#include "bridge/formats/onnx/read_tensor.h"
#include "importers/driver/translation.h"

static const char QUANTIZERS[] = "QuantizeLinear com.microsoft.QuantizeLinear";
static const char READERS[] = "DequantizeLinear com.microsoft.DequantizeLinear com.microsoft.GatherBlockQuantized Cast";
static const char MOVERS[] = "Identity Reshape Squeeze Transpose Unsqueeze";

static const p2b_packing *packing_of(const p2b_translation *t, const p2b_value *value)
{
    return value ? p2b_map_get_for(t->packings, value) : NULL;
}

const p2b_packing *p2b_input_packing(const p2b_call *c, size_t index)
{
    return packing_of(p2b_translation_of(c), p2b_input(c->node, index));
}

const p2b_packing *p2b_output_packing(const p2b_call *c)
{
    return p2b_wants(c, 0) ? packing_of(p2b_translation_of(c), c->node->result->items[0]) : NULL;
}

p2b_value *p2b_unpacked(const p2b_call *c, p2b_value *bytes, int bits, p2b_sym *count)
{
    p2b_value *all = bytes;
    p2b_require(c, bytes->dtype == P2B_UINT8 && p2b_rank(bytes), "packed numbers must be uint8, with an axis");
    if (bits < 8) {
        p2b_value *shifted =
            ATEN(c, bitwise_right_shift, ATEN(c, unsqueeze, bytes, -1), ATEN(c, arange, 0, 8, bits, P2B_UINT8));
        all = ATEN(c, flatten, ATEN(c, bitwise_and, shifted, (1 << bits) - 1), -2);
    }
    p2b_add_assertion(c, p2b_sym_at_most(count, p2b_size(c, all, -1)), "a packed tensor is too short");
    return p2b_size(c, all, -1) == count ? all : ATEN(c, slice, all, -1, 0, count);
}

/* The state keeps the bytes, and nodes unpack them. */
static void unpack_weight(p2b_translation *t, const p2b_value *stored)
{
    const p2b_call *c = &t->boundary;
    const p2b_packing *packing = stored->tensor->packing;
    p2b_sizes sizes = p2b_sizes_of(t->ctx, packing->rank, packing->sizes);
    p2b_value *x =
        p2b_unpacked(c, p2b_map_get_for(t->translated, stored), packing->bits, p2b_sizes_product(t->ctx, sizes));
    int sign = 1 << (packing->bits - 1);
    if (packing->is_signed)
        x = ATEN(c, sub, p2b_cast(c, ATEN(c, bitwise_xor, x, sign), P2B_INT8), sign);
    p2b_map_put_for(t->translated, stored, p2b_reshaped(c, x, sizes));
    p2b_map_put_for(t->packings, stored, packing);
}

static const p2b_packing *result_packing(const p2b_translation *t, const p2b_node *node)
{
    if (p2b_has_word(MOVERS, node->op->name))
        return packing_of(t, p2b_input(node, 0));
    if (!p2b_has_word(QUANTIZERS, node->op->name))
        return NULL;
    if (p2b_input(node, 2))
        return packing_of(t, p2b_input(node, 2));
    const p2b_value *named = p2b_attribute(node, "output_dtype");
    p2b_packing packing = p2b_packing_from_onnx(p2b_is_kind(named, P2B_SCALAR) ? named->scalar->number.integer : 0);
    return packing.bits ? p2b_duplicate(t->ctx, &packing, 1, sizeof packing) : NULL;
}

/* Dynamic quantisation multiplies the scale that it has found by that of the weights. */
static void mark_weight_scale(p2b_translation *t, const p2b_value *found, const p2b_value *other)
{
    const p2b_node *source = found ? found->producer : NULL;
    if (other && source && p2b_same_text(source->op->name, "DynamicQuantizeLinear"))
        p2b_map_put_for(t->statistics, other, other);
}

static void survey_graph(p2b_translation *t, const p2b_graph *graph);

static void survey_node(p2b_translation *t, const p2b_node *node)
{
    const char *name = node->op->name;
    for (size_t i = 0; i < node->argument_count; i++) {
        const p2b_value *argument = node->arguments[i];
        argument = p2b_is_kind(argument, P2B_KEYWORD) ? argument->items[0] : argument;
        if (p2b_graph_argument(node, i))
            survey_graph(t, p2b_graph_argument(node, i));
        bool is_packed = packing_of(t, argument) ||
                         (p2b_is_kind(argument, P2B_TENSOR) && argument->tensor && argument->tensor->packing);
        if (is_packed && !p2b_has_word(QUANTIZERS, name) && !p2b_has_word(READERS, name) && !p2b_has_word(MOVERS, name))
            p2b_note_refusal(t->ctx, name, "it is not supported on integers of 2 or 4 bits",
                             p2b_describe_origin(t->ctx, node->origin));
    }
    const p2b_packing *packing = result_packing(t, node);
    if (packing && node->result->count && node->result->items[0])
        p2b_map_put_for(t->packings, node->result->items[0], packing);
    for (size_t i = 0; p2b_same_text(name, "Mul") && p2b_input_count(node) == 2 && i < 2; i++)
        mark_weight_scale(t, node->arguments[i], node->arguments[1 - i]);
}

static void survey_graph(p2b_translation *t, const p2b_graph *graph)
{
    P2B_EACH (p2b_node *, node, graph->nodes)
        survey_node(t, node);
    P2B_EACH (p2b_value *, output, graph->outputs)
        if (packing_of(t, output))
            p2b_note_refusal(t->ctx, "an output", "an archive cannot hold integers of 2 or 4 bits",
                             p2b_format(t->ctx, "named %s", output->name));
}

void p2b_prepare_quantized(p2b_translation *t)
{
    t->packings = p2b_map_new(t->ctx);
    P2B_EACH (p2b_weight *, weight, t->source->weights)
        if (weight->value->tensor->packing)
            unpack_weight(t, weight->value);
    survey_graph(t, t->source->graph);
}
