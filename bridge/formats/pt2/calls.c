#include "bridge/formats/pt2/calls.h"

#include <string.h>

#include "bridge/base/report.h"
#include "bridge/ir/module.h"
#include "bridge/ir/sym_text.h"
#include "bridge/ops/aten_schema.h"
#include "bridge/ops/build.h"
#include "bridge/ops/defined.h"

void p2b_add_argument(p2b_saved_call *call, const char *name, p2b_value *value)
{
    P2B_PUSH(call->ctx, call->names, name);
    P2B_PUSH(call->ctx, call->arguments, value);
}

p2b_values p2b_with_keywords(const p2b_saved_call *call)
{
    P2B_EACH (const char *, name, call->names)
        if (*name)
            call->arguments.at[name_index] = p2b_keyword(call->ctx, name, call->arguments.at[name_index]);
    return call->arguments;
}

/* These cast the number as they would a tensor. PyTorch's other operators reject one that their dtype cannot hold. */
#define WRAPPING \
    "add sub rsub mul div_rounded floor_divide remainder fmod eq ne lt le gt ge bitwise_and bitwise_or bitwise_xor"

static void find_large(void *found, p2b_value *value)
{
    *(bool *)found |= value->kind == P2B_SCALAR && value->dtype == P2B_UINT64;
}

/* The result's dtype, or for a comparison that of its tensor. */
static p2b_dtype working_dtype(const p2b_node *node, p2b_values results)
{
    p2b_dtype dtype = results.count && results.at[0] ? results.at[0]->dtype : P2B_NO_DTYPE;
    for (size_t i = 0; dtype == P2B_BOOL && i < node->argument_count; i++)
        if (p2b_is_kind(node->arguments[i], P2B_TENSOR))
            dtype = node->arguments[i]->dtype;
    return dtype;
}

/* No expression can hold a Python integer from 2^63 on, so each becomes the number that its operator makes of it.
 * Returns why that cannot be done, or NULL. */
static const char *settle_large_integers(p2b_context *ctx, p2b_node *node, p2b_values results)
{
    for (size_t i = 0; i < node->argument_count; i++) {
        p2b_value *argument = node->arguments[i];
        bool is_large = false;
        p2b_visit(argument, find_large, &is_large);
        if (!is_large)
            continue;
        const char *type = p2b_schema_of(ctx, node->op)->at[i].type;
        p2b_dtype dtype = working_dtype(node, results);
        if (argument->kind != P2B_SCALAR || !(p2b_after(type, "Tensor") || p2b_after(type, "Scalar")))
            return "it has a setting of 2^63 or more";
        if (p2b_dtypes[dtype].category >= P2B_REAL)
            node->arguments[i] = p2b_scalar(ctx, p2b_real(ctx, argument->scalar->number.real));
        else if (dtype == P2B_UINT64 || p2b_has_word(WRAPPING, node->op->name))
            node->arguments[i] = p2b_scalar(ctx, p2b_int(ctx, argument->scalar->number.integer));
        else
            return p2b_format(ctx, "%s cannot hold its argument of 2^63 or more", p2b_dtypes[dtype].name);
    }
    return NULL;
}

/* The same among the operands of Python's arithmetic, such as `_operator.lt`. */
static const char *settle_large_operands(const char *function, p2b_sym **operands, size_t count)
{
    const char *dot = strrchr(function, '.');
    bool compares = dot && p2b_has_word("eq ne lt le gt ge", dot + 1), gives_real = p2b_ends_with(function, ".truediv");
    for (size_t i = 0; i < count; i++)
        gives_real |= operands[i]->dtype == P2B_DOUBLE;
    for (size_t i = 0; i < count; i++) {
        if (operands[i]->dtype != P2B_UINT64)
            continue;
        /* The JSON parser reads any larger number as the largest. */
        if (gives_real ? (uint64_t)operands[i]->number.integer == UINT64_MAX : !compares)
            return "arithmetic on sizes is limited to 64 bits with a sign";
        /* As a real, the largest int64 is 2^63 too. */
        operands[i] = p2b_real(operands[i]->ctx, gives_real ? operands[i]->number.real : 0x1p64);
    }
    return NULL;
}

/* NULL if the call is no arithmetic on sizes that we know. */
static p2b_sym *evaluate(p2b_saved_call *s)
{
    const char *name = s->origin->operator_name;
    p2b_value *first = s->arguments.count ? s->arguments.at[0] : NULL;
    P2B_VECTOR(p2b_sym *) numbers = {0};
    for (size_t i = 0; i < s->arguments.count; i++)
        P2B_EACH (p2b_value *, item, p2b_items(&s->arguments.at[i]))
            if (p2b_is_kind(item, P2B_SCALAR))
                P2B_PUSH(s->ctx, numbers, item->scalar);
    if ((s->refusal = settle_large_operands(name, numbers.at, numbers.count)))
        return NULL;
    if (!p2b_is_kind(first, P2B_TENSOR)) {
        bool is_python = p2b_after(name, "_operator.") || p2b_after(name, "math.") || p2b_after(name, "torch.");
        return is_python ? p2b_sym_call(strrchr(name, '.') + 1, numbers.at, numbers.count) : NULL;
    }
    if (p2b_same_text(name, "aten.sym_numel.default"))
        return p2b_sizes_product(s->ctx, first->sizes);
    if (first->layout && p2b_same_text(name, "aten.sym_storage_offset.default"))
        return first->layout->offset;
    bool is_size = p2b_same_text(name, "aten.sym_size.int");
    if (numbers.count != 1 || !first->sizes.count ||
        !(is_size || (first->layout && p2b_same_text(name, "aten.sym_stride.int"))))
        return NULL;
    p2b_call call = {s->ctx};
    int axis = p2b_axis(&call, p2b_static(&call, numbers.at[0], "the axis of a size"), first->sizes.count);
    return (is_size ? first->sizes : first->layout->strides).at[axis];
}

static void bind_by_name(p2b_saved_call *s, p2b_node *node)
{
    const p2b_schema *schema = p2b_schema_of(s->ctx, node->op);
    for (size_t i = 0; i < s->arguments.count; i++) {
        const char *name = s->names.at[i];
        bool is_positional = !*name && i < schema->count && p2b_after(node->op->overloads, "functorch.");
        int index = is_positional ? (int)i : p2b_find_parameter(schema, name);
        if (index < 0 && p2b_same_text(name, "self") && p2b_find_parameter(schema, "input") == 0)
            index = 0; /* as the in-place form calls it */
        if (index >= 0)
            node->arguments[index] = s->arguments.at[i];
        else if (p2b_same_text(name, "out") && p2b_is_kind(s->arguments.at[i], P2B_TENSOR))
            node->written = s->arguments.at[i];
        else if (!p2b_has_word(P2B_PLACEMENT_ARGUMENTS, name))
            s->refusal = p2b_format(s->ctx, "it has an unknown argument `%s`", name);
    }
}

/* The wrappers give their last list as separate arguments. */
static void bind_by_position(p2b_saved_call *s, p2b_node *node)
{
    size_t last = node->argument_count - 1, given = s->arguments.count;
    if (given < last)
        p2b_fail(s->ctx, P2B_INVALID, "%s has too few arguments", s->origin->operator_name);
    bool is_spread = given != last + 1 || !p2b_is_kind(s->arguments.at[last], P2B_LIST);
    for (size_t i = 0; i < last; i++)
        node->arguments[i] = s->arguments.at[i];
    for (size_t i = last; is_spread && i < given; i++)
        if (p2b_is_kind(s->arguments.at[i], P2B_LIST))
            s->refusal = "it has more arguments than we know";
    node->arguments[last] = is_spread ? p2b_list(s->ctx, s->arguments.at + last, given - last) : s->arguments.at[last];
}

static void add_node(p2b_saved_call *s, p2b_op_form form, p2b_graph *graph)
{
    p2b_node *node = p2b_node_new(s->ctx, form.op, graph, s->origin);
    if (form.op->id == P2B_NO_OP)
        p2b_bind_as_given(s->ctx, node, s->names, s->arguments);
    else
        (p2b_after(form.op->overloads, "higher_order.") ? bind_by_position : bind_by_name)(s, node);
    node->written = form.is_in_place ? node->arguments[0] : node->written;
    node->is_copy = form.is_copy;
    node->memory_format = (unsigned char)s->memory_format;
    node->is_placed = true;
    if (!s->refusal)
        s->refusal = settle_large_integers(s->ctx, node, s->results);
    if (s->refusal)
        return;
    p2b_values flat = {0}; /* a list among several results is spliced in */
    P2B_EACH (p2b_value *, result, s->results)
        for (size_t i = 0; i < (result ? p2b_items(&result).count : 1); i++)
            P2B_PUSH(s->ctx, flat, result ? p2b_items(&result).at[i] : NULL);
    flat = form.op->id == P2B_NO_OP ? p2b_add_changed_results(s->ctx, node, flat) : flat;
    bool has_changes = form.op->id == P2B_NO_OP && node->arguments[P2B_DEFINED_CHANGED]->count;
    p2b_set_result(node, s->results.count > 1 || has_changes ? p2b_list(s->ctx, flat.at, flat.count)
                         : s->results.count                  ? s->results.at[0]
                                                             : NULL);
    P2B_PUSH(s->ctx, graph->nodes, node);
}

/* For tracing, torchvision declares that nms keeps at least 2 boxes. The operator itself may keep fewer. */
static void widen_count_of_boxes(const p2b_value *kept)
{
    p2b_sym *count = p2b_is_kind(kept, P2B_TENSOR) && p2b_rank(kept) == 1 ? kept->sizes.at[0] : NULL;
    if (count && count->role == P2B_DATA_SIZE && count->min == P2B_UNENFORCED_LOWER_BOUND)
        p2b_sym_widen(count);
}

/* Whether this is PyTorch's own assertion of that bound, which reads "not count < 2". */
static bool asserts_widened_bound(const p2b_saved_call *s)
{
    const p2b_value *holds = s->arguments.count ? s->arguments.at[0] : NULL;
    p2b_sym *broken = p2b_is_kind(holds, P2B_SCALAR) ? p2b_sym_not(holds->scalar) : NULL;
    return broken && broken->kind == P2B_SYM_LESS && broken->operands[0]->is_widened &&
           p2b_is(broken->operands[1], P2B_UNENFORCED_LOWER_BOUND);
}

void p2b_bind_call(p2b_saved_call *call, p2b_op_form form, p2b_graph *graph)
{
    p2b_origin *origin = call->origin;
    p2b_values first = call->results.count ? p2b_items(call->results.at) : call->results;
    origin->node_name = first.count && first.at[0] && first.at[0]->name ? first.at[0]->name : origin->operator_name;
    p2b_value *result = call->results.count == 1 ? call->results.at[0] : NULL;
    if (form.op && form.op->id == ATEN_nms)
        widen_count_of_boxes(result);
    if (form.op && form.op->id == ATEN__assert_scalar && asserts_widened_bound(call))
        return;
    bool is_arithmetic = !form.op && p2b_is_kind(result, P2B_SCALAR);
    p2b_sym *computed = is_arithmetic ? evaluate(call) : NULL;
    if (computed) {
        result->scalar = computed;
        result->dtype = computed->dtype;
    } else if (form.op) {
        add_node(call, form, graph);
    }
    if (!computed && (!form.op || call->refusal))
        p2b_note_refusal(call->ctx, origin->operator_name, form.op || is_arithmetic ? call->refusal : NULL,
                         p2b_describe_origin(call->ctx, origin));
}

void p2b_keep_call(const p2b_saved_call *call, bool is_bare, p2b_graph *graph)
{
    p2b_context *ctx = call->ctx;
    const char *name = call->origin->operator_name, *dot = strchr(name, '.');
    if (!dot || dot == name)
        p2b_fail(ctx, P2B_UNSUPPORTED, "the text form lacks the operator `%s`", name);
    p2b_node *node = P2B_NEW(ctx, p2b_node, 1);
    *node = (p2b_node){p2b_onnx_op(ctx, p2b_substring(ctx, name, (size_t)(dot - name)), dot + 1, ""),
                       p2b_with_keywords(call).at,
                       call->arguments.count,
                       .origin = call->origin,
                       .graph = graph,
                       .is_placed = true};
    is_bare &= call->results.count == 1 && call->results.at[0] && call->results.at[0]->name;
    p2b_set_result(node, is_bare ? call->results.at[0] : p2b_list(ctx, call->results.at, call->results.count));
    P2B_PUSH(ctx, graph->nodes, node);
}
