/* Proves that a lowered integer value has no negative element, which spares an index its check. Arithmetic may wrap
 * around, so the proof is a bound on the elements. INFINITY stands for no proof. */
#include "bridge/base/limits.h"
#include "bridge/weights/stream.h"
#include "exporters/checks/checks.h"

enum {
    DEEPEST_PROOF = 16,
    LARGEST_SCANNED_BLOB = 1 << 20
};

static double bound_of(const p2b_call *c, const p2b_value *x, int depth);

/* With a sign. For int64, the last real below that, which stands for all above it. */
static double largest_of(p2b_dtype dtype)
{
    return floor(nextafter(ldexp(1, 8 * (int)p2b_dtypes[dtype].size - 1), 0));
}

static double largest_element(const p2b_tensor *tensor)
{
    double most = p2b_has_elements(tensor->dtype) ? 0 : INFINITY;
    for (int64_t i = 0; i < tensor->count && isfinite(most); i++) {
        double element = p2b_load(tensor->dtype, tensor->elements, i).real;
        most = element >= 0 ? fmax(most, element) : INFINITY;
    }
    return most;
}

typedef struct {
    p2b_streamer *streamer;
    const p2b_tensor *tensor;
    size_t position;
    uint64_t bits; /* of all elements together, which is no less than any */
} scan;

static void note_bits(void *data, const void *bytes, size_t size)
{
    scan *s = data;
    for (size_t i = 0; i < size; i++)
        s->bits |= (uint64_t)((const uint8_t *)bytes)[i] << 8 * (s->position++ % p2b_dtypes[s->tensor->dtype].size);
}

static void scan_bits(void *data)
{
    scan *s = data;
    p2b_tensor_stream(s->streamer, s->tensor, (p2b_sink){note_bits, s});
}

/* Such as a table of positions. State proves nothing, since users may replace it. */
static double bound_of_stored(const p2b_call *c, const p2b_value *x)
{
    p2b_exporter *exporter = p2b_exporter_of(c);
    if (!exporter->distrusts_state) {
        exporter->distrusts_state = true;
        P2B_EACH (p2b_weight *, weight, exporter->module->weights)
            if (p2b_is_state(weight))
                p2b_map_put_for(exporter->verdicts, weight->value, p2b_real(c->ctx, INFINITY));
    }
    scan s = {p2b_streamer_of(c), x->tensor};
    bool is_scanned = !p2b_map_get_for(exporter->verdicts, x) && (x->dtype == P2B_INT64 || x->dtype == P2B_INT32) &&
                      p2b_blob_of(x->tensor) && x->tensor->blob->size <= LARGEST_SCANNED_BLOB &&
                      p2b_tensor_bytes(x->tensor) <= x->tensor->blob->size && p2b_succeeds(c->ctx, scan_bits, &s);
    return is_scanned ? (double)s.bits : INFINITY;
}

static double bound_of_result(const p2b_call *c, const p2b_value *x, int depth)
{
    const p2b_node *node = x->producer;
    p2b_value *const *inputs = node->arguments;
    const char *name = node->op->name;
    p2b_op_id op = node->op->id;
    if (p2b_has_word("ArgMax ArgMin NonZero Shape", name) || (op == ONNX_TopK && x == node->result->items[1]))
        return P2B_LONGEST_AXIS;
    if (p2b_has_word("Expand Gather GatherElements Identity Reshape Slice Split Squeeze Transpose Unsqueeze", name) ||
        (op == ONNX_Cast && !p2b_is_real(inputs[0]->dtype)))
        return bound_of(c, inputs[0], depth);
    if (op == ONNX_Mod) /* which takes the divisor's sign */
        return p2b_attribute(node, "fmod") ? INFINITY : bound_of(c, inputs[1], depth);
    if (op == ONNX_CumSum)
        return P2B_LONGEST_AXIS * bound_of(c, inputs[0], depth);
    if (op == ONNX_Range)
        return bound_of(c, inputs[0], depth) + P2B_LONGEST_AXIS * bound_of(c, inputs[2], depth);
    if (!p2b_has_word("Add Concat Div Max Min Mul Where", name))
        return INFINITY;
    double most = op == ONNX_Mul, least = INFINITY;
    for (size_t i = 0; i < p2b_input_count(node); i++) {
        double own = bound_of(c, inputs[i], depth);
        most = op == ONNX_Add ? most + own : op == ONNX_Mul ? most * own : fmax(most, own);
        least = fmin(least, own);
    }
    return op == ONNX_Max && isfinite(least) ? fmin(most, largest_of(x->dtype)) : most;
}

static double bound_of(const p2b_call *c, const p2b_value *x, int depth)
{
    p2b_map *verdicts = p2b_exporter_of(c)->verdicts;
    if (x->dtype == P2B_BOOL || x->dtype == P2B_UINT8)
        return x->dtype == P2B_BOOL ? 1 : UINT8_MAX;
    p2b_sym *known = p2b_map_get_for(verdicts, x);
    if (!known && depth < DEEPEST_PROOF) {
        double bound = p2b_is_folded(x) ? largest_element(x->tensor)
                       : x->tensor      ? bound_of_stored(c, x)
                       : x->producer    ? bound_of_result(c, x, depth + 1)
                                        : INFINITY;
        p2b_map_put_for(verdicts, x, known = p2b_real(c->ctx, bound <= largest_of(x->dtype) ? bound : INFINITY));
    }
    return known ? known->number.real : INFINITY;
}

bool p2b_is_never_negative(const p2b_call *c, const p2b_value *x)
{
    return isfinite(bound_of(c, x, 0));
}
