/* Proves that a lowered value has no negative element, which spares an index its check. */
#include "bridge/weights/stream.h"
#include "exporters/checks/checks.h"

enum {
    DEEPEST_PROOF = 16,
    LARGEST_SCANNED_BLOB = 1 << 20
};

static bool is_never_negative(const p2b_call *c, const p2b_value *x, int depth);

static bool has_no_negative_element(const p2b_tensor *tensor)
{
    for (int64_t i = 0; i < tensor->count; i++)
        if (!(p2b_load(tensor->dtype, tensor->elements, i).real >= 0))
            return false;
    return true;
}

typedef struct {
    p2b_streamer *streamer;
    const p2b_tensor *tensor;
    size_t position;
    bool has_negative;
} scan;

static void note_signs(void *data, const void *bytes, size_t size)
{
    scan *s = data;
    for (size_t i = 0; i < size; i++) /* the last byte of an element has its sign */
        s->has_negative |= ++s->position % p2b_dtypes[s->tensor->dtype].size == 0 && ((const int8_t *)bytes)[i] < 0;
}

static void scan_signs(void *data)
{
    scan *s = data;
    p2b_tensor_stream(s->streamer, s->tensor, (p2b_sink){note_signs, s});
}

/* Such as a table of positions. State proves nothing, since users may replace it. */
static bool is_constant_without_negative(const p2b_call *c, const p2b_value *x)
{
    p2b_exporter *exporter = p2b_exporter_of(c);
    if (!exporter->streamer) {
        exporter->streamer = p2b_streamer_new(c->ctx);
        P2B_EACH (p2b_weight *, weight, exporter->module->weights)
            if (p2b_is_state(weight))
                p2b_map_put_for(exporter->verdicts, weight->value, p2b_bool(c->ctx, false));
    }
    scan s = {exporter->streamer, x->tensor};
    return !p2b_map_get_for(exporter->verdicts, x) && (x->dtype == P2B_INT64 || x->dtype == P2B_INT32) &&
           p2b_blob_of(x->tensor) && x->tensor->blob->size <= LARGEST_SCANNED_BLOB &&
           p2b_tensor_bytes(x->tensor) <= x->tensor->blob->size && p2b_succeeds(c->ctx, scan_signs, &s) &&
           !s.has_negative;
}

static bool makes_no_negative(const p2b_call *c, const p2b_value *x, int depth)
{
    const p2b_node *node = x->producer;
    p2b_value *const *inputs = node->arguments;
    const char *name = node->op->name;
    if (p2b_has_word("ArgMax ArgMin NonZero Shape", name) || (node->op->id == ONNX_TopK && x == node->result->items[1]))
        return true;
    if (p2b_has_word("Expand Gather GatherElements Identity Reshape Slice Split Squeeze Transpose Unsqueeze", name))
        return is_never_negative(c, inputs[0], depth);
    if (node->op->id == ONNX_Cast)
        return !p2b_is_real(inputs[0]->dtype) && p2b_dtypes[inputs[0]->dtype].size < p2b_dtypes[x->dtype].size &&
               is_never_negative(c, inputs[0], depth);
    if (node->op->id == ONNX_Mod) /* which takes the divisor's sign */
        return !p2b_attribute(node, "fmod") && is_never_negative(c, inputs[1], depth);
    bool needs_all = p2b_has_word("Add Concat CumSum Div Min Mul Range Where", name), all = true, any = false;
    for (size_t i = 0; (needs_all || node->op->id == ONNX_Max) && i < p2b_input_count(node); i++) {
        bool holds = (node->op->id == ONNX_CumSum && i) || is_never_negative(c, inputs[i], depth);
        all &= holds;
        any |= holds;
    }
    return needs_all ? all : any;
}

static bool is_never_negative(const p2b_call *c, const p2b_value *x, int depth)
{
    p2b_map *verdicts = p2b_exporter_of(c)->verdicts;
    if (x->dtype == P2B_BOOL || x->dtype == P2B_UINT8)
        return true;
    p2b_sym *known = p2b_map_get_for(verdicts, x);
    if (!known && depth < DEEPEST_PROOF) {
        known = p2b_bool(c->ctx, p2b_is_folded(x) ? p2b_has_elements(x->dtype) && has_no_negative_element(x->tensor)
                                 : x->tensor      ? is_constant_without_negative(c, x)
                                                  : x->producer && makes_no_negative(c, x, depth + 1));
        p2b_map_put_for(verdicts, x, known);
    }
    return known && p2b_is(known, true);
}

bool p2b_is_never_negative(const p2b_call *c, const p2b_value *x)
{
    return is_never_negative(c, x, 0);
}
